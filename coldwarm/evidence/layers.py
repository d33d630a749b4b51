"""Count what a start did with each cache layer."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from coldwarm.evidence.model import Evidence, File, Window, in_windows
from coldwarm.protocol.events import Lookup
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S
from coldwarm.results.model import Layer


def count(evidence: Evidence) -> dict[str, Layer]:
    """For all that the verdict covers."""
    layers = count_lookups(evidence, evidence.covered_lookups())
    new_layers: dict[str, Layer] = defaultdict(Layer)

    def layer_of(name: str, role: str) -> Layer:
        layer = layers.get(name) or new_layers[name]
        layer.toolchain = role in ("toolchain", "driver", "scratch")
        return layer

    for build in evidence.covered_builds():
        layer_of(build.layer, build.role).builds += 1
    for file in evidence.covered_writes():
        if file.role != "inert":
            layer = layer_of(file.layer, file.role)
            layer.files_written += 1
            layer.bytes_written += file.size
    used = {file.path: file for file in _in(evidence.windows, _used(evidence))}
    for file in used.values():
        layer = layer_of(file.layer, file.role)
        layer.files_read = (layer.files_read or 0) + 1
    return {**layers, **new_layers}


def count_lookups(evidence: Evidence, lookups: Iterable[Lookup]) -> dict[str, Layer]:
    """A hit on what the same start has just compiled is not counted: no cache served it."""
    layers: dict[str, Layer] = {}
    for lookup in lookups:
        layer = layers.setdefault(lookup.layer, Layer(hits=0, misses=0, bypasses=0, stored=0))
        assert layer.hits is not None and layer.misses is not None
        assert layer.bypasses is not None and layer.stored is not None
        if lookup.outcome == "hit":
            layer.hits += lookup.key not in evidence.missed_keys
        elif lookup.outcome == "miss":
            layer.misses += 1
            layer.stored += evidence.stored(lookup)
        else:
            layer.bypasses += 1
    return layers


def _used(evidence: Evidence) -> list[File]:
    return [file for file in (*(evidence.read or ()), *evidence.loaded) if file.role != "inert"]


def _in(windows: Sequence[Window], files: list[File]) -> list[File]:
    return [file for file in files if in_windows(windows, file.t, FILE_CLOCK_LAG_S)]
