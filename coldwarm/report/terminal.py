"""The results of `run` and `exec` in the terminal, in full."""

import itertools

from rich.console import Console

from coldwarm.report import grid, layout, steady, terminal_detail, terminal_server
from coldwarm.report.words import name_of, plain, speedup
from coldwarm.results.model import Result, Run, Times
from coldwarm.value_text import counted, listed, seconds, size


def show(out: Console, run: Run) -> None:
    by_scenario = itertools.groupby(run.results, key=lambda result: result.scenario)
    for index, (name, group) in enumerate(by_scenario):
        results = list(group)
        if index:
            out.print()
        layout.paragraph(out, title(name, results, run))
        out.print()
        (_command_table if results[0].command else _scenario_table)(out, results)
        findings(out, results)
        terminal_server.show(out, results)
        terminal_detail.show(out, [result for result in results if result.warm])
        steady.render(out, [result for result in results if not result.command])


def title(name: str, results: list[Result], run: Run) -> str:
    machine = run.machine_of(results[0])
    devices = {result.device for result in results if result.device}
    places = []
    # A command chooses its device unseen, so all that it could have used are named.
    if devices - {"cpu"} or (machine.gpus and not devices):
        places.append(machine.gpus[0].name if machine.gpus else "a GPU")
    if "cpu" in devices or not devices:
        places.append(f"{machine.cpu or 'the CPU'} ({counted(machine.cores or 0, 'core')})")
    versions: dict[str, list[str]] = {}
    for result in results:
        if result.framework != "python" and result.framework in result.versions:
            versions.setdefault(result.framework, []).append(result.versions[result.framework])
    samples = max(len(result.samples) for result in results)
    parts = [
        f"{name} on {' and '.join(places)}",
        *(f"{k} {listed(v)}" for k, v in versions.items()),
    ]
    if samples:
        parts.append(f"medians of {samples} samples" if samples > 1 else "1 sample")
    return ", ".join(parts) + ("" if run.complete else " (not complete)")


def row_name(result: Result, results: list[Result]) -> str:
    mixed = len({each.device for each in results if each.device}) > 1
    name = name_of(result)
    return f"{name} (cpu)" if mixed and result.device == "cpu" else name


def _scenario_table(out: Console, results: list[Result]) -> None:
    headers = ["verdict", "compile +\nfirst run", "cache load\n+ run", "speed-up\n(range)"]
    headers += ["spawn to\nresult", "cache\nsize", "steady\nstate", "calls to\nbeat eager"]
    rows: list[list[grid.Cell]] = []
    for result in results:
        cold, warm = result.cold or Times(), result.warm or Times()
        rows.append(
            [
                row_name(result, results),
                outcome(result),
                seconds(cold.first_run_s),
                seconds(warm.first_run_s),
                _speedup(result),
                _pair(seconds(cold.ready_s), seconds(warm.ready_s)),
                size(result.cache_bytes),
                _steady(result),
                _break_even(result),
            ]
        )
    grid.show(out, headers, rows)


def _command_table(out: Console, results: list[Result]) -> None:
    starts = [times for result in results for times in (result.cold, result.warm) if times]
    goals = {"ready_s": "ready" if any(times.serving for times in starts) else "exit"}
    if any(times.first_response_s for times in starts):
        goals["first_response_s"] = "response"
    headers = [f"{side}: spawn\nto {goal}" for goal in goals.values() for side in ("cold", "warm")]
    rows: list[list[grid.Cell]] = []
    for result in results:
        sides = [times or Times() for times in (result.cold, result.warm)]
        figures = [seconds(getattr(times, key)) for key in goals for times in sides]
        rows.append(
            [name_of(result), outcome(result), *figures, _speedup(result), size(result.cache_bytes)]
        )
    grid.show(out, ["verdict", *headers, "speed-up\n(range)", "cache\nsize"], rows)


def outcome(result: Result) -> str:
    return (result.verdict or "-") if result.status == "ok" else result.status


def _pair(cold: str, warm: str) -> tuple[str, ...]:
    return ("-",) if cold == warm == "-" else (f"{cold} cold", f"{warm} warm")


def _speedup(result: Result) -> tuple[str, ...]:
    ratio = speedup(result)
    if ratio is None:
        return ("-",)
    digits = 0 if ratio.median >= 100 else 1
    spread = f"({ratio.low:.{digits}f}-{ratio.high:.{digits}f})"
    return (f"{ratio.median:.{digits}f}x", *([spread] if len(result.samples) > 1 else []))


def _steady(result: Result) -> tuple[str, ...]:
    first = result.shapes[0].steady if result.shapes else None
    if first is None or first.wall_s is None:
        return ("-",)
    if first.device_s is None:
        return (seconds(first.wall_s),)
    return f"{seconds(first.wall_s)} wall", f"{seconds(first.device_s)}  GPU"


def _break_even(result: Result) -> tuple[str, ...]:
    if result.break_even is None:
        return ("-",)
    calls = result.break_even.cold_calls, result.break_even.warm_calls
    if calls == (None, None):
        return ("never",)
    return f"{_roughly(calls[0])} if cold", f"{_roughly(calls[1])} if warm"


def _roughly(calls: int | None) -> str:
    """Two digits: the figure is a quotient of two differences."""
    if calls is None:
        return "never"
    rounded = float(f"{calls:.2g}")
    for suffix, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if rounded >= 10 * scale or (rounded >= scale and suffix != "k"):
            return f"{rounded / scale:g}{suffix}"
    return f"{rounded:g}"


def findings(out: Console, results: list[Result]) -> None:
    """What several results share word for word is said once."""
    said: dict[tuple[str, ...], list[str]] = {}
    for result in results:
        name = name_of(result)
        explained = result.status == "wrong-output" and result.findings
        if result.reason and not explained:
            said.setdefault((result.status, result.reason, ""), []).append(name)
        if result.note:
            said.setdefault(("note", result.note, ""), []).append(name)
        for each in result.findings:
            said.setdefault((each.code, each.message, each.advice, *each.lines), []).append(name)
    if said:
        layout.heading(out, "Findings")
    advised = set()
    for (code, message, advice, *lines), names in said.items():
        first, *output = message.split("\n  ")  # a server's last lines follow its error
        layout.paragraph(out, f"{', '.join(names)} [{code}] {first}", indent=2, hang=2)
        for line in (*output, *lines):
            out.print("      " + plain(line), soft_wrap=True)
        if advice and advice not in advised:
            layout.paragraph(out, f"-> {advice}", indent=4, hang=3)
        advised.add(advice)
