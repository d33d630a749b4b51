"""Count what a start did with each cache layer."""

from collections.abc import Iterable

from coldwarm.evidence.model import Evidence, File, in_windows
from coldwarm.protocol.events import Lookup
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S
from coldwarm.results.model import Layer


def count(evidence: Evidence) -> dict[str, Layer]:
    """Count the lookups, builds and files of each layer, for all that the verdict covers."""
    layers = count_lookups(evidence, evidence.covered_lookups())

    def layer_of(name: str, role: str) -> Layer:
        layer = layers.setdefault(name, Layer())
        layer.toolchain = role in ("toolchain", "driver", "scratch")
        return layer

    for build in evidence.covered_builds():
        layer_of(build.layer, build.role).builds += 1
    for file in evidence.covered_writes():
        if file.role != "inert":
            layer = layer_of(file.layer, file.role)
            layer.files_written += 1
            layer.bytes_written += file.size
    for file in _covered_reads(evidence):
        layer = layer_of(file.layer, file.role)
        layer.files_read = (layer.files_read or 0) + 1
    return layers


def count_lookups(evidence: Evidence, lookups: Iterable[Lookup]) -> dict[str, Layer]:
    """Count these lookups by layer. Hits on what the same start has compiled are left out."""
    layers: dict[str, Layer] = {}
    for lookup in lookups:
        layer = layers.setdefault(lookup.layer, Layer(hits=0, misses=0, bypasses=0, stored=0))
        if lookup.outcome == "hit":
            layer.hits = (layer.hits or 0) + (lookup.key not in evidence.missed_keys)
        elif lookup.outcome == "miss":
            layer.misses = (layer.misses or 0) + 1
            layer.stored = (layer.stored or 0) + evidence.stored(lookup)
        else:
            layer.bypasses = (layer.bypasses or 0) + 1
    return layers


def _covered_reads(evidence: Evidence) -> Iterable[File]:
    """Return each file that the covered work read or loaded, once."""
    used = (file for file in (*(evidence.read or ()), *evidence.loaded) if file.role != "inert")
    return {f.path: f for f in used if in_windows(evidence.windows, f.t, FILE_CLOCK_LAG_S)}.values()
