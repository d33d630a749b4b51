"""What follows the findings: the proof, the shapes, and where the seconds go."""

from collections.abc import Iterator
from fnmatch import fnmatch

from rich.console import Console

from coldwarm import registry
from coldwarm.protocol.parts import PARTS
from coldwarm.registry import layer_name
from coldwarm.report import layout, terminal_top
from coldwarm.report.words import name_of, phase_name
from coldwarm.results.model import Layer, Outside, Result, Sample, Start, Times
from coldwarm.value_text import counted, from_home, listed, seconds, size

PART_NAMES = {
    "compiler_imports": "the compiler's imports",
    "bytecode": "missing bytecode",
    "build": "builder and inputs",
    "toolchain": "toolchain set-up",
    "compile": "kernel compiles",
    "autotune": "autotuning",
    "program": "the program's own work",
    "weights": "weight loading",
    "graph_capture": "CUDA graph capture",
    "children": "child processes",
    "gc": "garbage collection",
}
PEAKS = {
    "peak memory, all processes": "peak_tree_bytes",
    "peak memory, largest process": "peak_host_bytes",
    "peak device memory": "peak_device_bytes",
}
RESULTS_A_TABLE = 4


def part_name(part: str) -> str:
    return PART_NAMES.get(part, phase_name(part))


def show_proofs(out: Console, results: list[Result], whole: bool = False) -> None:
    layout.heading(out, "Proof")
    for result in results:
        text = " ".join([*_proof(result), *(caveats(result) if whole else ())])
        layout.paragraph(out, f"{name_of(result)}: {text}", indent=2, hang=2)
        reasons = result.outside.reasons.items() if whole and result.outside else ()
        whys = [f"{from_home(path)} was taken for a cache, since {why}." for path, why in reasons]
        for line in (*whys, *_processes(result)):
            layout.paragraph(out, line, indent=4, hang=2)


def show(out: Console, results: list[Result]) -> None:
    if not results:
        return
    show_proofs(out, results, whole=True)
    _shapes(out, [result for result in results if len(result.shapes) > 1])
    layout.heading(out, "Where a start goes, in seconds")
    for first in range(0, len(results), RESULTS_A_TABLE):
        _parts(out, results[first : first + RESULTS_A_TABLE])
    for result in results:
        if saving := result.saving:
            text = (
                f"{name_of(result)}: the largest removable part of a warm start is "
                f"{part_name(saving.part)}, {seconds(saving.saves_s)}. {saving.advice}"
            )
            layout.paragraph(out, text, indent=2, hang=2)
    for result in (result for result in results if not result.eager):
        terminal_top.show(out, result, name_of(result) if len(results) > 1 else "")


def _shown_sample(result: Result) -> Sample:
    """One that has the result's verdict."""
    whole = [sample for sample in result.samples if sample.warm]
    return next((sample for sample in whole if sample.verdict == result.verdict), whole[0])


def _proof(result: Result) -> Iterator[str]:
    sample = _shown_sample(result)
    if any(start and start.layers for start in (sample.cold, sample.warm)):
        lead = f"cold: {activity(sample.cold)}. Warm" if sample.cold else "warm"
        yield f"{lead}: {activity(sample.warm)}."
        if "counters" not in result.rests_on:
            yield "There were no counters, so the verdict rests on files and child processes."
    else:
        yield "no cache lookup, no cache file and no compiler in either start."
    outside = result.outside
    if outside and not (
        outside.covered or outside.removed or outside.uncovered or outside.why_not_checked
    ):
        yield "It used no cache outside the sandbox."
    if same := [check.against for check in result.checks if check.outcome == "same"]:
        yield f"Output matches {listed(same)}."


def caveats(result: Result) -> Iterator[str]:
    """What was done to the starts, what could not be done, and the further starts asked for."""
    sample = _shown_sample(result)
    for number, (start, verdict) in enumerate(
        zip(sample.later_warm, sample.later_verdicts, strict=False), 2
    ):
        yield f"Warm start {number}: {verdict}, {seconds(start.first_run_s or start.ready_s)}."
    if result.baseline and result.cold:
        off, cold = (t.first_run_s or t.ready_s for t in (result.baseline, result.cold))
        yield f"With the disk cache off: {seconds(off)}, against {seconds(cold)} when filling it."
    if result.why_no_baseline:
        yield f"There is no figure with the disk cache off: {result.why_no_baseline}."
    remote = [pattern for cache in registry.caches() for pattern in cache.detach]
    removed = [name for name, value in result.env.items() if value is None]
    if detached := [name for name in removed if any(fnmatch(name, glob) for glob in remote)]:
        yield f"Remote caches were detached, by unsetting {listed(detached, 8)}."
    outside = result.outside or Outside()
    if outside.covered:
        paths = listed(map(from_home, outside.covered), 8)
        yield f"Covered with a private folder, so that the cold start was cold: {paths}."
    if outside.removed:
        yield f"--prepare-cold removed {listed(map(from_home, outside.removed), 8)}."
    if outside.uncovered:
        paths = listed(map(from_home, outside.uncovered), 8)
        yield f"Not covered: {paths} ({outside.why_not_covered})."
    if outside.made_once:
        yield (
            f"The program makes {listed(map(from_home, outside.made_once))} only when absent. That "
            "was taken for your data; if it is a cache, remove it with --prepare-cold."
        )
    if outside.why_not_checked:
        yield f"Outside files were not checked: {outside.why_not_checked}."


def activity(start: Start | None) -> str:
    return _layers(start.layers if start else {})


def _layers(layers: dict[str, Layer]) -> str:
    told = [(layer_name(name), _deeds(layer)) for name, layer in layers.items()]
    return "; ".join(f"{name} {deeds}" for name, deeds in told if deeds) or "nothing"


def _deeds(layer: Layer) -> str:
    deeds = [
        counted(number, *nouns)
        for number, *nouns in (
            (layer.hits, "hit"),
            (layer.misses, "miss", "misses"),
            (layer.bypasses, "bypass", "bypasses"),
            (layer.builds, "build"),
        )
        if number
    ]
    if layer.hits is None and layer.files_read:
        deeds.insert(0, f"{layer.files_read} {'reused' if layer.toolchain else 'loaded'}")
    if layer.files_written:
        large = f" ({size(layer.bytes_written)})" if layer.bytes_written >= 10**7 else ""
        deeds.append(f"{layer.files_written} written{large}")
    return ", ".join(deeds)


def _processes(result: Result) -> list[str]:
    warm = _shown_sample(result).warm
    lines = {each.label: _layers(each.layers) for each in (warm.processes if warm else [])}
    differ = len(set(lines.values())) > 1
    return [f"warm, {label}: {text}" for label, text in lines.items()] if differ else []


def _shapes(out: Console, results: list[Result]) -> None:
    results = [result for result in results if result.verdict != "none"]
    if not results:
        return
    layout.heading(out, "First call of each shape")
    table = layout.table("", "shape", "graph", "disk cache", "cold", "warm", "steady", left=4)
    for result in results:
        for index, shape in enumerate(result.shapes):
            layout.add_row(
                table,
                "" if index else name_of(result),
                shape.name,
                "first" if not index else "recompiled" if shape.recompiled else "reused",
                "-" if shape.verdict in (None, "none") else str(shape.verdict),
                seconds(shape.cold.first_call_s),
                seconds(shape.warm.first_call_s),
                seconds(shape.steady.wall_s if shape.steady else None),
            )
    out.print(table)


def _parts(out: Console, results: list[Result]) -> None:
    """Code that compiles nothing is the floor, and needs only one column."""
    columns: dict[str, Times] = {}
    for result in results:
        assert result.warm
        if result.verdict != "none" and result.cold:
            columns[f"{name_of(result)}\ncold"] = result.cold
        columns[f"{name_of(result)}\nwarm"] = result.warm
    table = layout.table("", *columns)
    for part in PARTS:
        values = [times.parts.get(f"{part}_s", 0.0) for times in columns.values()]
        if max(values) >= 0.005:
            layout.add_row(table, part_name(part), *(f"{v:.2f}" if v else "" for v in values))
    serves = any(times.serving for times in columns.values())
    goal = "ready" if serves else "exit" if results[0].command else "result"
    layout.add_row(table, f"spawn to {goal}", *(f"{t.ready_s:.2f}" for t in columns.values()))
    for title, key in PEAKS.items():
        peaks = [getattr(times, key) for times in columns.values()]
        if any(peaks):
            layout.add_row(table, title, *map(size, peaks))
    out.print(table)
