"""The table of the steady state, and the tables of the top kernels."""

import os
import re
from collections.abc import Iterator

from coldwarm.report.terminal.layout import Element, Heading, Line, Paragraph, Table
from coldwarm.results.model import Result
from coldwarm.results.steady import Profile, Spread, Steady
from coldwarm.value_text import counted, seconds

METHODS = {
    "profiler": "kernel time by the profiler",
    "serial-profiler": "kernel time by the profiler, one kernel at a time",
    "held-events": "an event pair per call, on a held stream",
    "events": "an event pair per call",
    "loop": "one event pair round a loop",
    "graph": "graph replay",
}
# These parts of a C++ name do not help to tell two kernels apart.
NAME_NOISE = re.compile(r"^void |at::native::|\(anonymous namespace\)::")
LONGEST_NAME = 64


def tables(results: list[Result]) -> Iterator[Element]:
    timed = {
        result.id: shapes
        for result in results
        if (shapes := {s.name: s.steady for s in result.shapes if s.steady and s.steady.wall_s})
    }
    steadies = [steady for shapes in timed.values() for steady in shapes.values()]
    if not steadies:
        return
    rows = []
    for result_id, shapes in timed.items():
        rows.append([result_id])
        rows += [[f" {name}", *_cells(each, steadies).values()] for name, each in shapes.items()]
    yield Heading("Steady state, per call")
    yield Table(["", *_cells(steadies[0], steadies)], rows)
    yield from (Paragraph(line, hang=0) for line in _legend(steadies))
    for result_id, shapes in timed.items():
        for name, steady in shapes.items():
            if steady.profile:
                yield Heading(f"Top {steady.profile.kind} of {result_id}, {name}")
                yield _profile(steady.profile)
    if files := [path for steady in steadies for path in steady.files]:
        folder = os.path.dirname(files[0])
        yield Line()
        yield Line(f"Traces (*.trace.json) and stacks (*.folded): {len(files)} files in {folder}")


def _cells(steady: Steady, every: list[Steady]) -> dict[str, str]:
    """Return one shape's row by its headers. It has each column that any of `every` row needs."""
    cells = {
        "call 2": seconds(steady.second_call_s),
        "call 3": seconds(steady.third_call_s),
        "wall": seconds(steady.wall_s),
        "wall\n±": _spread(steady.wall_s, steady.wall),
        "wall\nn": _count(steady.wall),
    }
    if timers := _timers(every):
        stars = timers.index((str(steady.method), str(steady.l2))) if steady.device_s else 0
        cells["device"] = seconds(steady.device_s) + "*" * stars
        cells["device\n±"] = _spread(steady.device_s, steady.device)
        cells["device\nn"] = _count(steady.device)
    if any(each.graph_replay_s for each in every):
        cells["replay"] = seconds(steady.graph_replay_s)
    units = {_rate(each)[1] for each in every} - {""}
    if len(units) == 1:
        cells[units.pop()] = _rate(steady)[0]
    elif units:
        cells["rate"] = " ".join(_rate(steady)).replace("tokens", "tok")
    return cells


def _legend(steadies: list[Steady]) -> Iterator[str]:
    sync = "a synchronise after each call" if steadies[0].sync_each else "calls back to back"
    stream = ", on a stream of its own" if any(s.stream == "own" for s in steadies) else ""
    yield (
        f"wall: host clock, {sync}{stream}. n: calls timed. ±: half of the quartile range, "
        "or of the range between starts if that is wider."
    )
    for number, (method, l2) in enumerate(_timers(steadies)):
        checks = {s.check.method for s in steadies if s.check and s.method == method} - {"host"}
        checked = f", checked against {' or '.join(sorted(checks))}" if checks else ""
        yield f"device{'*' * number}: {METHODS.get(method, method)}, L2 {l2}{checked}."
    if any(steady.graph_replay_s for steady in steadies):
        yield "replay: wall time of a launch-bound call, once it is captured in a CUDA graph."
    if rates := [s.copy_bytes_per_second for s in steadies if s.copy_bytes_per_second]:
        yield f"A large copy on this GPU moves {max(rates) / 1e9:,.0f} GB/s, read plus written."
    if any(steady.changes_inputs for steady in steadies):
        yield "A workload that changes its inputs got a fresh copy of them for each call."


def _timers(steadies: list[Steady]) -> list[tuple[str, str]]:
    """Return each device timer in use with its L2 setting, the most common first."""
    timers = [(str(steady.method), str(steady.l2)) for steady in steadies if steady.device_s]
    return sorted(dict.fromkeys(timers), key=timers.count, reverse=True)


def _spread(median_s: float | None, spread: Spread | None) -> str:
    if not median_s or spread is None or spread.samples < 3:
        return "-"
    share = spread.noise_s / median_s
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def _count(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    return str(spread.calls) if spread.calls < 10_000 else f"{spread.calls / 1000:.0f}k"


def _rate(steady: Steady) -> tuple[str, str]:
    """Return a rate and its unit. Tokens are per wall time, and a GPU's bytes per device time."""
    moving_s = steady.wall_s if steady.stream is None else steady.device_s
    if steady.tokens and steady.wall_s:
        return _number(steady.tokens / steady.wall_s), "tokens/s"
    if steady.bytes and moving_s:
        return _number(steady.bytes / moving_s / 1e9), "GB/s"
    return "-", ""


def _number(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.1f}M"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _profile(profile: Profile) -> Table:
    rows = []
    for kernel in profile.top:
        name = NAME_NOISE.sub("", kernel.name)
        name = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."
        share = f"{kernel.time_s / profile.total_s:.1%}" if profile.total_s else "-"
        rows.append([name, seconds(kernel.time_s), share, f"{round(kernel.launches, 1):g}"])
    total = f"total of {counted(profile.distinct, profile.kind.removesuffix('s'))}"
    rows.append([total, seconds(profile.total_s), "", ""])
    count = "launches" if profile.kind == "kernels" else "runs"
    return Table(["", "per call", "share", count], rows)
