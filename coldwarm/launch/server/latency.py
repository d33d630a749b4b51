"""A request's latency once the server is warm."""

import statistics
import time

from msgspec.structs import replace

from coldwarm.evidence.observed import Response
from coldwarm.launch.server.exchange import NoReply, Reply, exchange
from coldwarm.launch.server.options import Repeats, Request
from coldwarm.results.steady import Spread, Steady

FEWEST_CALLS = 3  # One call warms up, and two more give a spread.


def with_latency(
    first: Response, request: Request, host: str, repeats: Repeats, deadline: float
) -> Response:
    replies: list[Reply] = []
    began, error = time.monotonic(), None
    while len(replies) < FEWEST_CALLS or (
        len(replies) < repeats.calls and time.monotonic() - began < repeats.seconds
    ):
        left = deadline - time.monotonic()
        slowest = max((reply.ended - reply.sent for reply in replies), default=0.0)
        if left <= 1.5 * slowest:  # A server that is left in mid-answer stops badly.
            break
        try:
            reply = exchange(request, host, left)
        except NoReply as why:
            error = f"when it was repeated, {request.name} {why}"
            break
        if not reply.good:
            error = f"when it was repeated, {request.name} {reply}"
            break
        replies.append(reply._replace(body=b""))
    if error:
        return replace(first, steady=Steady(error=error))
    if len(replies) < FEWEST_CALLS:
        refusal = f"{request.name} could not be repeated {FEWEST_CALLS} times within --timeout"
        return replace(first, steady=Steady(refusals=[refusal]))
    second_call_s, *times = (reply.ended - reply.sent for reply in replies)
    q1, median, q3 = statistics.quantiles(times, method="inclusive")
    mean, count = statistics.fmean(times), len(times)
    steady = Steady(
        wall_s=median,
        method="host",
        window_s=time.monotonic() - began,
        wall=Spread(q1_s=q1, q3_s=q3, mean_s=mean, samples=count, calls=count),
        second_call_s=second_call_s,
        third_call_s=times[0],
        warmup_calls=1,
    )
    first_byte_s = statistics.median(reply.first_byte - reply.sent for reply in replies[1:])
    return replace(first, steady=steady, steady_first_byte_s=first_byte_s)
