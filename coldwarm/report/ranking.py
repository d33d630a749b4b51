"""Sentences that compare a scenario's implementations. They claim nothing inside the noise."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from coldwarm.judge.statistics import USUAL_NOISE
from coldwarm.judge.summary import Timing, call_timing, start_timing
from coldwarm.report.result_text import calls, name_of
from coldwarm.results.model import Result
from coldwarm.value_text import listed, seconds

WARM_WORK = {
    "hit": "cache load + run",
    "partial": "a partly missed warm run",
    "miss": "a missed warm run",
    "unproven": "an unproven warm run",
}


def rivals(results: Sequence[Result]) -> list[Result]:
    """Return the implementations that can be compared: none, or two and more."""
    measured = [r for r in results if r.status == "ok" and r.warm and not r.command]
    return measured if len(measured) > 1 else []


def leaders(results: Sequence[Result]) -> Iterator[str]:
    """Say which of these rivals starts soonest, and which is fastest afterwards."""
    for state in ("warm", "cold"):
        timing = partial(start_timing, state=state)
        if lead := _lead(results, timing, "starts soonest", "about as soon"):
            yield f"{state.capitalize()}, {lead}."
    shapes = {result.shapes[0].name for result in results if call_timing(result)}
    if len(shapes) == 1:
        untimed = listed((name_of(r) for r in results if not call_timing(r)), nothing="")
        call = f" a call of {shapes.pop()}" if any(r.shapes[1:] for r in results) else " a call"
        if lead := _lead(results, call_timing, "is fastest", "about as fast", call):
            yield f"Afterwards, {lead}{untimed and f'; calls of {untimed} were not timed'}."
    if any(finding.code == "host-busy" for result in results for finding in result.findings):
        yield "The machine was busy, so this order is uncertain."


def compile_costs(results: Sequence[Result]) -> Iterator[str]:
    """Say what compiling costs each rival, cold and warm, and when that pays."""
    for result in rivals(results):
        cold, warm = result.cold, result.warm
        if not result.eager and cold and warm and result.verdict in WARM_WORK:
            costs = (
                f"{name_of(result)}: compile + first run takes {seconds(cold.first_run_s)}, "
                f"{WARM_WORK[result.verdict]} {seconds(warm.first_run_s)}."
            )
            yield f"{costs} {_payoff(result, results)}".rstrip()


def about_as_soon(result: Result, best: Result) -> bool:
    ours, theirs = start_timing(result, "warm"), start_timing(best, "warm")
    return bool(ours and theirs and ours.is_about(theirs))


def _lead(
    results: Sequence[Result],
    timing: Callable[[Result], Timing | None],
    wins: str,
    tie: str,
    unit: str = "",
) -> str:
    """Name the result with the shortest timing, and those that are within the noise of it."""
    timed = sorted((t, name_of(r, results)) for r in results if (t := timing(r)))
    if len(timed) < 2:
        return ""
    (best, winner), *others = timed
    close = [(each, name) for each, name in others if each.is_about(best)]
    tied = [name for each, name in close if each.time_s <= best.time_s * (1 + USUAL_NOISE)]
    unclear = [name for _, name in close if name not in tied]
    sentence = f"{winner} {wins} ({seconds(best.time_s)}{unit})"
    if tied:
        sentence += f", and {listed(tied)} {tie}"
    if unclear:
        sentence += f", but the samples are too noisy to rule out {listed(unclear)}"
    return sentence


def _payoff(result: Result, results: Sequence[Result]) -> str:
    """Say after how many calls compiling pays, or nothing where that is unknown."""
    if even := result.break_even:
        eager = even.against.partition("/")[2]
        if not (even.cold_calls or even.warm_calls):
            return f"Compiling never pays, since a call of {eager} is faster."
        cold, warm = (
            "at once" if number == 1 else f"after about {calls(number)} calls"
            for number in (even.cold_calls, even.warm_calls)
        )
        return f"Against {eager}, compiling pays {cold} if cold, and {warm} if warm."
    ours, eagers = call_timing(result), [each for each in results if each.eager]
    if ours and len(eagers) == 1 and (theirs := call_timing(eagers[0])) and ours.is_about(theirs):
        return f"A call takes about as long as one of {name_of(eagers[0])}."
    return ""
