"""The steady-state table, and the kernel tables."""

import os
import re
from collections.abc import Callable, Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from coldwarm.report import words
from coldwarm.report.layout import WIDTH, TrimmedTable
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
# What C++ adds to a kernel's name without telling two kernels apart.
NAME_NOISE = re.compile(r"^void |at::native::|\(anonymous namespace\)::")


def render(console: Console, results: list[Result]) -> None:
    timed = {
        result.id: shapes
        for result in results
        if (shapes := {s.name: s.steady for s in result.shapes if s.steady and s.steady.wall_s})
    }
    steadies = [steady for shapes in timed.values() for steady in shapes.values()]
    if not steadies:
        return
    _print(console, "\nSteady state, per call", style="bold")
    _print(console, _times(timed, steadies))
    for line in _legend(steadies):
        _print(console, line, style="dim")
    for result_id, shapes in timed.items():
        for name, steady in shapes.items():
            if steady.profile:
                _print_profile(console, f"{result_id}, {name}", steady.profile)
    files = [path for steady in steadies for path in steady.files]
    if files:
        folder = words.plain(os.path.dirname(files[0]))
        text = f"\nTraces (*.trace.json) and stacks (*.folded): {len(files)} files in {folder}"
        console.print(Text(text), soft_wrap=True)


def _times(timed: dict[str, dict[str, Steady]], steadies: list[Steady]) -> Table:
    columns: list[tuple[str, Callable[[Steady], str]]] = [
        ("call 2", lambda steady: seconds(steady.second_call_s)),
        ("call 3", lambda steady: seconds(steady.third_call_s)),
        ("wall", lambda steady: seconds(steady.wall_s)),
        ("±", lambda steady: _spread(steady.wall_s, steady.wall)),
        ("n", lambda steady: _count(steady.wall)),
    ]
    if any(steady.device_s for steady in steadies):
        columns += [
            ("device", lambda steady: seconds(steady.device_s) + _mark(steady, steadies)),
            ("±", lambda steady: _spread(steady.device_s, steady.device)),
            ("n", lambda steady: _count(steady.device)),
        ]
    if any(steady.graph_replay_s for steady in steadies):
        columns.append(("replay", lambda steady: seconds(steady.graph_replay_s)))
    units = {_rate(steady)[1] for steady in steadies} - {""}
    if len(units) == 1:
        columns.append((units.pop(), lambda steady: _rate(steady)[0]))
    elif units:
        columns.append(("rate", lambda steady: " ".join(_rate(steady)).replace("tokens", "tok")))

    table = _table()
    table.add_column(overflow="fold")
    for title, _ in columns:
        table.add_column(title, justify="right", no_wrap=True)
    for result_id, shapes in timed.items():
        table.add_row(Text(words.plain(result_id), style="bold"))
        for name, steady in shapes.items():
            table.add_row(Text(f" {words.plain(name)}"), *(cell(steady) for _, cell in columns))
    return table


def _legend(steadies: list[Steady]) -> Iterable[str]:
    sync = "a synchronise after each call" if steadies[0].sync_each else "calls back to back"
    stream = ", on a stream of its own" if any(s.stream == "own" for s in steadies) else ""
    yield (
        f"wall: host clock, {sync}{stream}. n: calls timed. ±: half of the quartile range, "
        "or of the range between starts if that is wider."
    )
    for number, (method, l2) in enumerate(_ways(steadies)):
        checks = {s.check.method for s in steadies if s.check and s.method == method} - {"host"}
        checked = f", checked against {' or '.join(sorted(checks))}" if checks else ""
        yield words.plain(f"device{'*' * number}: {METHODS.get(method, method)}, L2 {l2}{checked}.")
    if any(steady.graph_replay_s for steady in steadies):
        yield "replay: wall time of a launch-bound call, once it is captured in a CUDA graph."
    if rates := [s.copy_bytes_per_second for s in steadies if s.copy_bytes_per_second]:
        yield f"A large copy on this GPU moves {max(rates) / 1e9:,.0f} GB/s, read plus written."
    if any(steady.changes_inputs for steady in steadies):
        yield "A workload that changes its inputs got a fresh copy of them for each call."


def _ways(steadies: list[Steady]) -> list[tuple[str, str]]:
    """The device methods in use, the most common first."""
    ways = [(str(steady.method), str(steady.l2)) for steady in steadies if steady.device_s]
    return sorted(dict.fromkeys(ways), key=ways.count, reverse=True)


def _mark(steady: Steady, steadies: list[Steady]) -> str:
    way = str(steady.method), str(steady.l2)
    return "*" * _ways(steadies).index(way) if steady.device_s else ""


def _spread(median_s: float | None, spread: Spread | None) -> str:
    if not median_s or spread is None or spread.samples < 3:
        return "-"
    between_starts = (spread.highest_s or 0) - (spread.lowest_s or 0)
    share = max(spread.q3_s - spread.q1_s, between_starts) / 2 / median_s
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def _count(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    return str(spread.calls) if spread.calls < 10_000 else f"{spread.calls / 1000:.0f}k"


def _rate(steady: Steady) -> tuple[str, str]:
    """Tokens over the time that a user waits; bytes over the time in which they move."""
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


def _print_profile(console: Console, title: str, profile: Profile) -> None:
    _print(console, f"\nTop {profile.kind} of {words.plain(title)}", style="bold")
    table = _table()
    table.add_column(no_wrap=True, overflow="ellipsis", max_width=min(console.width, WIDTH) - 30)
    for heading in ("per call", "share", "launches" if profile.kind == "kernels" else "runs"):
        table.add_column(heading, justify="right", no_wrap=True)
    for kernel in profile.top:
        table.add_row(
            Text(words.plain(NAME_NOISE.sub("", kernel.name))),
            seconds(kernel.time_s),
            f"{kernel.time_s / profile.total_s:.1%}" if profile.total_s else "-",
            f"{round(kernel.launches, 1):g}",
        )
    total = f"total of {counted(profile.distinct, profile.kind.removesuffix('s'))}"
    table.add_row(total, seconds(profile.total_s), style="bold")
    _print(console, table)


def _table() -> Table:
    return TrimmedTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))


def _print(console: Console, what: str | Table, style: str = "") -> None:
    console.print(Text(what, style) if isinstance(what, str) else what, width=WIDTH)
