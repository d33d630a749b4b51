"""What steady state shows, in itself and warm against cold."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from coldwarm.judge import summary
from coldwarm.judge.steady_summary import known, worst_state
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result, Sample, Start
from coldwarm.results.steady import Steady
from coldwarm.value_text import seconds

Shapes = dict[str, Steady]

FALSE_ALARMS = 0.001  # the chance, for each result, that noise alone makes warm look worse
# Smaller differences are not worth a finding, however sure they are.
LEAST_RATIO = {"wall": 1.2, "device": 1.05, "memory": 1.1}
LEAST_BYTES = 16 * 2**20
THROTTLED = 0.9  # of the highest clock


def findings(result: Result) -> list[Finding]:
    """At most one finding of each kind, whatever the number of shapes."""
    warm = {shape.name: shape.steady for shape in result.shapes if shape.steady}
    rules = (_not_timed, _compiled_again, _timers_disagree, _throttled, _shared)
    found = [rule(warm) for rule in rules]
    found += [] if result.route else [_launch_bound(warm)]  # no route would change that
    found += [_unsettled(result), *_warm_against_cold(result), _autotuned_again(result)]
    return [_advised(finding, result) for finding in known(found)]


def _advised(finding: Finding, result: Result) -> Finding:
    more = (each.advice.get(finding.code) for each in summary.integrations_of(result))
    return replace(finding, advice=" ".join([finding.advice, *filter(None, more)]))


def _not_timed(shapes: Shapes) -> Finding | None:
    problems = [f"a later call raised {steady.error}" for steady in shapes.values() if steady.error]
    raised = bool(problems)
    problems += [text for steady in shapes.values() for text in steady.refusals]
    if not problems:
        return None
    names = [name for name, steady in shapes.items() if steady.error or steady.refusals]
    return Finding(
        code="not-timed",
        message=f"Part of the steady state was not measured on {_on(names, shapes)}.",
        advice="Make the workload safe to call many times, or pass --no-steady."
        if raised
        else "The figures that are shown still hold. docs/steady-state.md says what each needs.",
        lines=list(dict.fromkeys(problems)),
    )


def _compiled_again(shapes: Shapes) -> Finding | None:
    spent = {name: steady.compiling_s for name, steady in shapes.items() if steady.compiling_s}
    if not spent:
        return None
    return Finding(
        code="compiled-again",
        message=f"Calls after the first compiled again on {_on(spent, shapes)}. They took "
        f"{seconds(sum(spent.values()))}, which the steady-state figures leave out.",
        advice="Look for a value that changes between calls, such as a counter.",
    )


def _timers_disagree(shapes: Shapes) -> Finding | None:
    apart = [(name, s, s.check) for name, s in shapes.items() if s.check and not s.check.agrees]
    if not apart:
        return None
    name, steady, check = apart[0]
    if check.method == "profiler" and check.device_s < (steady.device_s or 0):
        advice = "This method also counts the time in which the GPU waits. --method auto does not."
    elif check.method == "profiler":
        advice = "The profiler reads high, so trust the lower. Measure again on an idle GPU."
    else:
        advice = "Measure again on an idle GPU, and compare with --method graph or --method loop."
    return Finding(
        code="timers-disagree",
        message=f"Two timers disagree on {_on([each[0] for each in apart], shapes)}. For {name}, "
        f"{steady.method} gives {seconds(steady.device_s)} and {check.method} "
        f"{seconds(check.device_s)}.",
        advice=advice,
    )


def _throttled(shapes: Shapes) -> Finding | None:
    slowed = {
        name: gpu
        for name, steady in shapes.items()
        if (gpu := steady.gpu) and gpu.throttled_by and gpu.sm_mhz and gpu.max_sm_mhz
        if gpu.sm_mhz < THROTTLED * gpu.max_sm_mhz
    }
    if not (worst := worst_state(list(slowed.values()))):
        return None
    return Finding(
        code="gpu-throttled",
        message=f"The GPU ran at {worst.sm_mhz} of {worst.max_sm_mhz} MHz on "
        f"{_on(slowed, shapes)}, held back by: {', '.join(worst.throttled_by or ())}.",
        advice="Compare these times only with others that were taken under the same limit.",
    )


def _shared(shapes: Shapes) -> Finding | None:
    worst = worst_state(known(steady.gpu for steady in shapes.values()))
    if not worst or not (others := worst.other_processes):
        return None
    return Finding(
        code="gpu-shared",
        message=f"{others} other process{'es' if others > 1 else ''} had the GPU open meanwhile.",
        advice="Any work of theirs is in these times. Use an idle GPU: --device cuda:N.",
    )


def _launch_bound(shapes: Shapes) -> Finding | None:
    names = [name for name, steady in shapes.items() if steady.launch_bound]
    if not names:
        return None
    steady = shapes[names[0]]
    busy_s = steady.device_s
    if steady.check and steady.check.method == "profiler":
        busy_s = min(steady.check.device_s, busy_s or math.inf)
    message = (
        f"The host is the limit on {_on(names, shapes)}. For {names[0]} a call takes "
        f"{seconds(steady.wall_s)}" + (f", and its kernels {seconds(busy_s)}" if busy_s else "")
    )
    advice = "Faster kernels would not help. Give each call more work"
    if steady.graph_replay_s is None:
        message += f". Graph replay was not timed: {steady.no_graph_replay or 'it was not tried'}."
        return Finding(code="launch-bound", message=message, advice=f"{advice}, or fewer launches.")
    message += f"; replayed as a CUDA graph it takes {seconds(steady.graph_replay_s)}."
    return Finding(code="launch-bound", message=message, advice=f"{advice}, or capture it.")


def _unsettled(result: Result) -> Finding | None:
    # A busy machine makes one start drift. Only the workload makes them all drift.
    every = [shape.name for shape in result.shapes]
    names, sides = [], _by_side(result)
    for name in every:
        settled = [one.settled for side in sides.values() for one in side[name]]
        if len(settled) >= 4 and all(flag is False for flag in settled):
            names.append(name)
    if not names:
        return None
    return Finding(
        code="unsettled",
        message=f"The time per call was still drifting on {_on(names, every)}, in every start.",
        advice="Raise --max-time or --warmup, or look for state that grows with each call.",
    )


def _warm_against_cold(result: Result) -> Iterator[Finding]:
    sides = _by_side(result)
    chance = FALSE_ALARMS / (2 * len(result.shapes) + 2)

    def compare(what: str, kind: str, read: Callable[[str], Iterable[float | None]]) -> list[str]:
        cold, warm = ([value for value in read(side) if value] for side in ("cold", "warm"))
        if not _clearly_more(cold, warm, LEAST_RATIO[kind], chance):
            return []
        before, after = statistics.median(cold), statistics.median(warm)
        if kind != "memory":
            return [f"{what}: {seconds(after)} against {seconds(before)}"]
        enough = after - before >= LEAST_BYTES
        return [f"{what}: {after / 1e6:.0f} MB against {before / 1e6:.0f} MB"] if enough else []

    def times(shape: str, kind: str) -> Callable[[str], Iterable[float | None]]:
        return lambda side: (getattr(one, f"{kind}_s") for one in sides[side][shape])

    def peaks(place: str) -> Callable[[str], Iterable[float | None]]:
        return lambda side: (getattr(one, f"peak_{place}_bytes") for one in _starts(result, side))

    slower = [
        line
        for shape in result.shapes
        for kind in ("device", "wall")
        for line in compare(f"{kind} time of {shape.name}", kind, times(shape.name, kind))
    ]
    if slower:
        yield Finding(
            code="warm-slower",
            message=f"After a warm start, calls are slower than after a cold one ({slower[0]}).",
            advice="The cache may restore other kernels, or other tuning, than the cold start "
            "ran. Compare --kernels with and without it.",
            lines=slower[1:],
        )
    larger = [
        line
        for place in ("device", "host")
        for line in compare(f"peak {place} memory", "memory", peaks(place))
    ]
    if larger:
        yield Finding(
            code="warm-larger",
            message=f"A warm start takes more memory than a cold one ({'; '.join(larger)}).",
            advice="Set memory limits by the warm figure.",
        )


def warm_may_be_slower(sample: Sample) -> bool:
    """Whether one sample gives a reason to compare in the next ones too."""
    colds, warms = (start.shapes if start else [] for start in (sample.cold, sample.warm))
    for cold, warm in zip(colds, warms, strict=False):
        for kind in ("device", "wall"):
            before, after = (getattr(call.steady, f"{kind}_s", None) for call in (cold, warm))
            if before and after and after >= LEAST_RATIO[kind] * before:
                return True
    return False


def _clearly_more(cold: list[float], warm: list[float], least_ratio: float, chance: float) -> bool:
    """Student's t on the logarithms. One start on either side has no spread to go by."""
    if min(len(cold), len(warm)) < 2 or min(warm) <= max(cold):
        return False
    if statistics.median(warm) < least_ratio * statistics.median(cold):
        return False
    from coldwarm.judge.statistics import logs, two_samples  # NumPy is large, and seldom needed

    estimate = two_samples(logs(cold, "s"), logs(warm, "s"))
    return estimate.difference > estimate.margin(chance)


def _autotuned_again(result: Result) -> Finding | None:
    warm, cold = (
        max((start.autotune_runs or 0 for start in _starts(result, side)), default=0)
        for side in ("warm", "cold")
    )
    has_cold = bool(_starts(result, "cold"))
    if not warm or (result.verdict == "miss" and not has_cold):  # it met no cache
        return None
    against = f", against {cold} in the cold one" * has_cold
    return Finding(
        code="autotuned-again",
        message=f"The warm start benchmarked autotune candidates again: {warm}{against}. "
        "That costs time, and another candidate may win.",
        advice="Have the choice stored.",
    )


def _starts(result: Result, side: str) -> list[Start]:
    return known(getattr(sample, side) for sample in result.samples)


def _by_side(result: Result) -> dict[str, dict[str, list[Steady]]]:
    """For cold and warm, each shape's figures in each start."""
    sides: dict[str, dict[str, list[Steady]]] = {
        side: defaultdict(list) for side in ("cold", "warm")
    }
    for side, shapes in sides.items():
        for call in (call for start in _starts(result, side) for call in start.shapes):
            shapes[call.name] += [call.steady] if call.steady else []
    return sides


def _on(names: Iterable[str], every: Iterable[str]) -> str:
    some = list(names)
    return "every shape" if len(some) == len(list(every)) > 1 else ", ".join(some)
