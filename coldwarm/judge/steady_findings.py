"""What steady state shows, in itself and warm against cold."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from coldwarm.judge import summary
from coldwarm.judge.statistics import logs, two_samples
from coldwarm.judge.steady_summary import known, worst_state
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result, Sample, Start
from coldwarm.results.steady import Steady
from coldwarm.value_text import seconds

Shapes = dict[str, Steady]

FALSE_ALARMS = 0.001  # With this probability, noise alone makes a result's warm starts look worse.
# Smaller differences are not worth a finding, however sure they are.
LEAST_RATIO = {"wall_s": 1.2, "device_s": 1.05, "peak_host_bytes": 1.1, "peak_device_bytes": 1.1}
LEAST_BYTES = 16 * 2**20
THROTTLED = 0.9  # A GPU is throttled below this share of its highest clock rate.


def findings(result: Result) -> list[Finding]:
    """Return at most one finding of each kind, whatever the number of shapes."""
    warm = {shape.name: shape.steady for shape in result.shapes if shape.steady}
    rules = (_not_timed, _compiled_again, _timers_disagree, _throttled, _shared)
    found = [finding for rule in rules for finding in rule(warm)]
    found += [] if result.route else _launch_bound(warm)  # No route would change that.
    found += [*_unsettled(result), *_warm_against_cold(result), *_autotuned_again(result)]
    return [_advised(finding, result) for finding in found]


def _advised(finding: Finding, result: Result) -> Finding:
    more = (each.advice.get(finding.code) for each in summary.integrations_of(result))
    return replace(finding, advice=" ".join([finding.advice, *filter(None, more)]))


def _not_timed(shapes: Shapes) -> Iterator[Finding]:
    problems = [f"a later call raised {steady.error}" for steady in shapes.values() if steady.error]
    raised = bool(problems)
    problems += [text for steady in shapes.values() for text in steady.refusals]
    if not problems:
        return
    names = [name for name, steady in shapes.items() if steady.error or steady.refusals]
    yield Finding(
        code="not-timed",
        message=f"Part of the steady state was not measured on {_on(names, shapes)}.",
        advice="Make the workload safe to call many times, or pass --no-steady."
        if raised
        else "The figures that are shown still hold. docs/steady-state.md says what each needs.",
        lines=list(dict.fromkeys(problems)),
    )


def _compiled_again(shapes: Shapes) -> Iterator[Finding]:
    spent = {name: steady.compiling_s for name, steady in shapes.items() if steady.compiling_s}
    if spent:
        yield Finding(
            code="compiled-again",
            message=f"Calls after the first compiled again on {_on(spent, shapes)}. They took "
            f"{seconds(sum(spent.values()))}, which the steady-state figures leave out.",
            advice="Look for a value that changes between calls, such as a counter.",
        )


def _timers_disagree(shapes: Shapes) -> Iterator[Finding]:
    apart = [(name, s, s.check) for name, s in shapes.items() if s.check and not s.check.agrees]
    if not apart:
        return
    name, steady, check = apart[0]
    if check.method == "profiler" and check.device_s < (steady.device_s or 0):
        advice = "This method also counts the time in which the GPU waits. --method auto does not."
    elif check.method == "profiler":
        advice = "The profiler reads high, so trust the lower. Measure again on an idle GPU."
    else:
        advice = "Measure again on an idle GPU, and compare with --method graph or --method loop."
    yield Finding(
        code="timers-disagree",
        message=f"Two timers disagree on {_on([each[0] for each in apart], shapes)}. For {name}, "
        f"{steady.method} gives {seconds(steady.device_s)} and {check.method} "
        f"{seconds(check.device_s)}.",
        advice=advice,
    )


def _throttled(shapes: Shapes) -> Iterator[Finding]:
    slowed = {
        name: gpu
        for name, steady in shapes.items()
        if (gpu := steady.gpu) and gpu.throttled_by and gpu.sm_mhz and gpu.max_sm_mhz
        if gpu.sm_mhz < THROTTLED * gpu.max_sm_mhz
    }
    if worst := worst_state(list(slowed.values())):
        yield Finding(
            code="gpu-throttled",
            message=f"The GPU ran at {worst.sm_mhz} of {worst.max_sm_mhz} MHz on "
            f"{_on(slowed, shapes)}, held back by: {', '.join(worst.throttled_by or ())}.",
            advice="Compare these times only with others that were taken under the same limit.",
        )


def _shared(shapes: Shapes) -> Iterator[Finding]:
    worst = worst_state(known(steady.gpu for steady in shapes.values()))
    if not worst or not (others := worst.other_processes):
        return
    yield Finding(
        code="gpu-shared",
        message=f"{others} other process{'es' if others > 1 else ''} had the GPU open meanwhile.",
        advice="These times may include their work. Use an idle GPU: --device cuda:N.",
    )


def _launch_bound(shapes: Shapes) -> Iterator[Finding]:
    names = [name for name, steady in shapes.items() if steady.launch_bound]
    if not names:
        return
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
        advice += ", or fewer launches."
    else:
        message += f"; replayed as a CUDA graph it takes {seconds(steady.graph_replay_s)}."
        advice += ", or capture it in a CUDA graph."
    yield Finding(code="launch-bound", message=message, advice=advice)


def _unsettled(result: Result) -> Iterator[Finding]:
    # A busy machine makes one start drift. Only the workload makes them all drift.
    every = [shape.name for shape in result.shapes]
    cold, warm = (_steady_by_shape(result, side) for side in ("cold", "warm"))
    settled = {name: [one.settled for one in cold[name] + warm[name]] for name in every}
    names = [name for name, flags in settled.items() if len(flags) >= 4 and set(flags) == {False}]
    if names:
        yield Finding(
            code="unsettled",
            message=f"The time per call was still drifting on {_on(names, every)}, in every start.",
            advice="Raise --max-time or --warmup, or look for state that grows with each call.",
        )


def _warm_against_cold(result: Result) -> Iterator[Finding]:
    alpha = FALSE_ALARMS / (2 * len(result.shapes) + 2)
    cold, warm = (_steady_by_shape(result, side) for side in ("cold", "warm"))
    slower = []
    for shape, kind in itertools.product(result.shapes, ("device", "wall")):
        if medians := _clear_rise(cold[shape.name], warm[shape.name], f"{kind}_s", alpha):
            before, after = map(seconds, medians)
            slower.append(f"{kind} time of {shape.name}: {after} against {before}")
    if slower:
        yield Finding(
            code="warm-slower",
            message=f"After a warm start, calls are slower than after a cold one ({slower[0]}).",
            advice="The cache may restore other kernels, or other tuning, than the cold start "
            "ran. Compare --kernels with and without it.",
            lines=slower[1:],
        )
    colds, warms, larger = _starts(result, "cold"), _starts(result, "warm"), []
    for place in ("device", "host"):
        medians = _clear_rise(colds, warms, f"peak_{place}_bytes", alpha)
        if medians and medians[1] - medians[0] >= LEAST_BYTES:
            before, after = (f"{size / 1e6:.0f} MB" for size in medians)
            larger.append(f"peak {place} memory: {after} against {before}")
    if larger:
        yield Finding(
            code="warm-larger",
            message=f"A warm start takes more memory than a cold one ({'; '.join(larger)}).",
            advice="Set memory limits by the warm figure.",
        )


def warm_may_be_slower(sample: Sample) -> bool:
    """Return whether one sample gives a reason to time the next cold starts' steady state too."""
    colds, warms = (start.shapes if start else [] for start in (sample.cold, sample.warm))
    for cold, warm in zip(colds, warms, strict=False):
        for key in ("device_s", "wall_s"):
            before, after = (getattr(call.steady, key, None) for call in (cold, warm))
            if before and after and after >= LEAST_RATIO[key] * before:
                return True
    return False


def _clear_rise(
    colds: Sequence[Steady | Start], warms: Sequence[Steady | Start], key: str, alpha: float
) -> tuple[float, float] | None:
    """Return the cold and the warm median of `key`, if Student's t shows the warm one higher."""
    cold, warm = (
        [value for one in side if (value := getattr(one, key))] for side in (colds, warms)
    )
    if min(len(cold), len(warm)) < 2 or min(warm) <= max(cold):
        return None
    before, after = statistics.median(cold), statistics.median(warm)
    estimate = two_samples(logs(cold, "s"), logs(warm, "s"))
    is_clear = after >= LEAST_RATIO[key] * before and estimate.difference > estimate.margin(alpha)
    return (before, after) if is_clear else None


def _autotuned_again(result: Result) -> Iterator[Finding]:
    warm, cold = (
        max((start.autotune_runs or 0 for start in _starts(result, side)), default=0)
        for side in ("warm", "cold")
    )
    has_cold = bool(_starts(result, "cold"))
    if not warm or (result.verdict == "miss" and not has_cold):  # The start had no cache to load.
        return
    against = f", against {cold} in the cold one" * has_cold
    yield Finding(
        code="autotuned-again",
        message=f"The warm start benchmarked autotune candidates again: {warm}{against}. "
        "That costs time, and another candidate may win.",
        advice="Let the compiler store the winning candidate in its cache.",
    )


def _starts(result: Result, side: str) -> list[Start]:
    return known(getattr(sample, side) for sample in result.samples)


def _steady_by_shape(result: Result, side: str) -> dict[str, list[Steady]]:
    """Return each shape's figures in each of the "cold" or the "warm" starts."""
    found: dict[str, list[Steady]] = defaultdict(list)
    for call in (call for start in _starts(result, side) for call in start.shapes):
        found[call.name] += [call.steady] if call.steady else []
    return found


def _on(names: Iterable[str], every: Iterable[str]) -> str:
    some = list(names)
    return "every shape" if len(some) == len(list(every)) > 1 else ", ".join(some)
