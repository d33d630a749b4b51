"""The evidence behind each verdict, and the caveats that go with it."""

from collections.abc import Iterator
from fnmatch import fnmatch

from coldwarm import registry
from coldwarm.report.result_text import grouped, name_of
from coldwarm.report.terminal.layout import Element, Heading, Paragraph
from coldwarm.results.model import Layer, Outside, Result, Sample, Start
from coldwarm.value_text import counted, from_home, listed, seconds, size


def proof(results: list[Result], with_reasons: bool = False) -> Iterator[Element]:
    """Yield each result's evidence. `with_reasons` adds why a folder was taken for a cache."""
    if results:
        yield Heading("Proof")
    for result in results:
        yield Paragraph(f"{name_of(result)}: {' '.join(_evidence(result))}", 2)
        for path, why in result.outside.reasons.items() if with_reasons and result.outside else ():
            yield Paragraph(f"{from_home(path)} was taken for a cache, since {why}.", 4)
        warm = _shown_sample(result).warm or Start()
        processes = {each.label: activity(each.layers) for each in warm.processes}
        if len(set(processes.values())) > 1:
            yield from (Paragraph(f"warm, {label}: {did}", 4) for label, did in processes.items())


def caveats(results: list[Result]) -> Iterator[Element]:
    """Say what coldwarm did to the starts or could not do, and how the further starts went."""
    results = [result for result in results if result.warm and result.samples]
    pairs = ((text, name_of(result)) for result in results for text in _caveats(result))
    for text, alike in grouped(pairs, lambda pair: pair[0]).items():
        whose = f"{listed(name for _, name in alike)}: " if len(alike) < len(results) else ""
        yield Paragraph(whose + text)


def activity(layers: dict[str, Layer]) -> str:
    """Say what a start did with each layer, as in "FX graph 2 hits; C++ kernel 2 loaded"."""
    counts = [(registry.layer_name(name), _counts(layer)) for name, layer in layers.items()]
    return "; ".join(f"{name} {text}" for name, text in counts if text) or "nothing"


def _shown_sample(result: Result) -> Sample:
    """Return the first sample that has the result's verdict, or else the first that finished."""
    return max(result.samples, key=lambda each: (bool(each.warm), each.verdict == result.verdict))


def _evidence(result: Result) -> Iterator[str]:
    sample = _shown_sample(result)
    cold, warm = (start.layers if start else {} for start in (sample.cold, sample.warm))
    if cold or warm:
        lead = f"cold: {activity(cold)}. Warm" if sample.cold else "warm"
        yield f"{lead}: {activity(warm)}."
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


def _caveats(result: Result) -> Iterator[str]:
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
    if result.image:  # A container keeps no file, so none outside needs a check.
        yield from result.image.unseen
    elif outside.why_not_checked:
        yield f"Outside files were not checked: {outside.why_not_checked}."


def _counts(layer: Layer) -> str:
    counts = [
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
        counts.insert(0, f"{layer.files_read} {'reused' if layer.toolchain else 'loaded'}")
    if layer.files_written:
        large = f" ({size(layer.bytes_written)})" if layer.bytes_written >= 10**7 else ""
        counts.append(f"{layer.files_written} written{large}")
    return ", ".join(counts)
