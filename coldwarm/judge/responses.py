"""Compare a server's warm responses with its cold ones, and size its start-up probe."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from coldwarm.evidence.observed import Response
from coldwarm.results.model import Check
from coldwarm.results.server import ProbeBudget
from coldwarm.value_text import listed

PROBE_MARGIN = 1.5
PROBE_PERIODS_S = (1, 2, 5, 10)
MOST_PROBES = 60
# Numbers with a fraction may differ by this much. Whole numbers, such as token ids, must be equal.
TOLERANCE = {"rel_tol": 1e-3, "abs_tol": 1e-5}
# Two cold starts' timings can agree within that tolerance, so only rounding is allowed there.
ROUNDING = {"rel_tol": 1e-6}
ABSENT = object()
EVENT_LINE = re.compile(r"(data|event|id|retry)?:|$")

Path = tuple[str | int, ...]


class Compared(NamedTuple):
    check: Check
    needs_second_cold: bool = False  # A second cold start must show whether it always differs.


def compare_responses(warm: Sequence[Response], colds: Sequence[Sequence[Response]]) -> Compared:
    """Return the worst outcome of the requests. `colds` has the responses of each cold start.

    The first of them filled the warm start's cache. The others show what differs in any case.
    """
    found = [
        _compare(response, [r for cold in colds for r in cold if r.name == response.name])
        for response in warm
    ] or [_outcome("unchecked", "there was no response")]
    outcomes = {each.check.outcome for each in found}
    worst = next(outcome for outcome in ("different", "unchecked", "same") if outcome in outcomes)
    details = [each.check.detail for each in found if each.check.outcome == worst]
    detail = "; ".join([text for text in details if text][:3])
    needs_second_cold = any(each.needs_second_cold for each in found)
    return _outcome(worst, detail, needs_second_cold)


def _outcome(outcome: Any, detail: str = "", needs_second_cold: bool = False) -> Compared:
    return Compared(Check(against="cold", outcome=outcome, detail=detail), needs_second_cold)


def _compare(warm: Response, colds: list[Response]) -> Compared:
    if not colds:
        return _outcome("unchecked", f"no cold start answered {warm.name}")
    if warm.sha256 == colds[0].sha256:
        return _outcome("same")
    if any(response.body is None for response in (warm, *colds)):
        return _outcome(
            "unchecked", f"the response to {warm.name} differs, and is too large to read"
        )
    first, *others = map(_content, colds)
    varying = {field for other in others for field in _differing(first, other)}
    compared, left_out = 0, []
    for path, old, new in _leaves(first, _content(warm)):
        field = _field(path)
        if cause := [field[:n] for n in range(len(field) + 1) if field[:n] in varying]:
            left_out.append(cause[0])
        elif _equal(old, new, TOLERANCE):
            compared += 1
        else:
            detail = f"in the response to {warm.name}, {_named(path)} {_difference(old, new)}"
            if others:
                return _outcome("different", detail)
            detail += ", and it takes a second cold start to tell whether that is the cache's doing"
            return _outcome("unchecked", detail, needs_second_cold=True)
    if not left_out:
        return _outcome("same")
    if not compared:
        return _outcome("unchecked", f"the response to {warm.name} differs between cold starts too")
    names = listed(map(_named, dict.fromkeys(left_out)))
    return _outcome("same", f"{warm.name} leaves out what differs between cold starts: {names}")


def _differing(first: Any, other: Any) -> set[Path]:
    return {
        _field(path)
        for path, old, new in _leaves(first, other)
        # A list of numbers is a tensor, but a number alone may be a timing.
        if not _equal(old, new, TOLERANCE if _in_list(path) else ROUNDING)
    }


def repeated_fields(
    real: Sequence[Sequence[Response]], copies: Sequence[Sequence[Response]]
) -> list[str]:
    """Name the fields that differ between any two real starts, and between no two copies."""
    if len(real) < 2 or len(copies) < 2:
        return []
    found = []
    for answers in zip(*real, *copies, strict=True):
        if all(each.body is not None for each in answers):
            contents = list(map(_content, answers))
            among_real, among_copies = (
                [_differing(*pair) for pair in itertools.combinations(side, 2)]
                for side in (contents[: len(real)], contents[len(real) :])
            )
            # In one pair two lists may differ in length, and in another only in their items.
            always = set.intersection(*({_without_indices(f) for f in each} for each in among_real))
            fresh = set().union(*among_copies)
            repeated = (
                field
                for field in always
                if not any(field[: len(other)] == other[: len(field)] for other in fresh)
            )
            found += [f"{name} of {answers[0].name}" for name in sorted(map(_named, repeated))]
    return found


def _without_indices(field: Path) -> Path:
    return _without_indices(field[:-1]) if _in_list(field) else field


def _content(response: Response) -> Any:
    """Parse a body: JSON into its value, a stream into its events, and other text into lines."""
    assert response.body is not None
    try:
        text = response.body.decode("utf-8-sig")
    except UnicodeDecodeError:
        return response.body
    if (whole := _json(text)) is not text:
        return whole
    text = re.sub(r"\r\n?", "\n", text)
    if "text/event-stream" in response.content_type.lower() or all(
        map(EVENT_LINE.match, text.split("\n"))
    ):
        events = (re.findall(r"^data: ?(.*)", event, re.MULTILINE) for event in text.split("\n\n"))
        if data := [_json("\n".join(lines)) for lines in events if lines]:
            return data
    lines = [_json(line) for line in text.split("\n") if line.strip()]
    if lines and all(isinstance(line, dict | list) for line in lines):
        return lines
    return {f"line {number}": line for number, line in enumerate(lines, 1)}


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _leaves(old: Any, new: Any) -> Iterator[tuple[Path, Any, Any]]:
    """Yield each pair of values at which two documents end, or stop having the same structure."""
    stack: list[tuple[Path, Any, Any]] = [((), old, new)]
    while stack:
        path, old, new = stack.pop()
        if isinstance(old, dict) and isinstance(new, dict) and (old or new):
            keys = reversed(old | new)
            stack += [((*path, key), old.get(key, ABSENT), new.get(key, ABSENT)) for key in keys]
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) > 0:
            stack += [((*path, index), old[index], new[index]) for index in range(len(old))[::-1]]
        else:
            yield path, old, new


def _field(path: Path) -> Path:
    """Replace a path's list indices by -1, since what varies in one item may vary in any."""
    return tuple(-1 if isinstance(step, int) else step for step in path)


def _in_list(path: Path) -> bool:
    return bool(path) and isinstance(path[-1], int)


def _equal(old: Any, new: Any, tolerance: dict[str, float]) -> bool:
    if {type(old), type(new)} not in ({float}, {int, float}):
        return type(old) is type(new) and bool(old == new)
    try:
        close = math.isclose(old, new, **tolerance)
    except OverflowError:
        return False
    return close or (math.isnan(old) and math.isnan(new))


def _named(path: Path) -> str:
    steps = (f".{s}" if isinstance(s, str) else "[]" if s < 0 else f"[{s}]" for s in path)
    return "".join(steps).removeprefix(".") or "the body"


def _difference(old: Any, new: Any) -> str:
    """Describe a difference without quoting text, since a server may repeat a secret."""
    if new is ABSENT or old is ABSENT:
        return "is missing" if new is ABSENT else "is new"
    if isinstance(old, list) and isinstance(new, list):
        return f"has a length of {len(new)}, not {len(old)}"
    if all(isinstance(value, int | float | None) for value in (old, new)):
        return f"is {json.dumps(new)}, not {json.dumps(old)}"
    return "is different"


def probe_budget(cold_s: float, reply_s: float | None = None) -> ProbeBudget:
    """Size a probe for the slowest cold start, and for the slowest good reply to the probe."""
    needed_s = PROBE_MARGIN * cold_s
    fitting = (period for period in PROBE_PERIODS_S if needed_s <= period * MOST_PROBES)
    period_s = next(fitting, PROBE_PERIODS_S[-1])
    # The first probe can come at once, so n failures allow only n - 1 periods.
    failures = max(math.ceil(needed_s / period_s) + 1, 3)
    timeout_s = math.ceil(PROBE_MARGIN * reply_s) if reply_s else None
    return ProbeBudget(
        period_s=period_s, failure_threshold=failures, cold_s=cold_s, timeout_s=timeout_s
    )


def describe_budget(budget: ProbeBudget) -> str:
    period_s, failures = budget.period_s, budget.failure_threshold
    timeout = f"timeoutSeconds: {budget.timeout_s}, " if budget.timeout_s else ""
    return (
        f"To survive a miss, give the start-up probe {period_s * failures} s: in Kubernetes, a "
        f"startupProbe with {timeout}periodSeconds: {period_s} and failureThreshold: {failures}."
    )
