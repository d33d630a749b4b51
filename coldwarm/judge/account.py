"""The account of a start: what it loaded, compiled and stored, and what nothing explains."""

import os
from collections.abc import Collection
from typing import NamedTuple

from coldwarm import registry
from coldwarm.evidence import layers
from coldwarm.evidence.model import Evidence, File
from coldwarm.protocol.events import Lookup
from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S
from coldwarm.results.model import Layer


class Work(NamedTuple):
    """The layers from which a start loaded, and those in which it compiled, stored or built."""

    loaded: set[str]
    compiled: set[str]
    stored: set[str]
    toolchain_built: set[str]

    @property
    def any(self) -> bool:
        return bool(self.loaded or self.compiled)


def work(evidence: Evidence, promoted: Collection[str] = ()) -> Work:
    """Return what a start did. The toolchain layers in `promoted` count as the program's own."""
    done = Work(set(), set(), set(), set())
    blamed = {file.layer for file in _new_entries(evidence)}
    for name, layer in layers.count(evidence).items():
        built = bool(layer.builds) or name in blamed
        if layer.toolchain and name not in promoted:
            done.toolchain_built.update([name] if built else [])
            continue
        # Where there are counters, a read says little: a damaged entry is read too.
        counted = layer.hits is not None or name in evidence.watched
        if layer.hits if counted else layer.files_read:
            done.loaded.add(name)
        if built or layer.misses or layer.bypasses:
            done.compiled.add(name)
        if layer.stored if counted else layer.files_written:
            done.stored.add(name)
    return done


def _new_entries(evidence: Evidence) -> list[File]:
    """Return the entries that the start wrote, except those that a declared rule excuses."""
    written = [file for file in evidence.covered_writes() if file.role != "inert"]
    if not written:
        return []
    hit = {each.layer for each in evidence.lookups if each.outcome == "hit"}
    # The temp folder is a cache only beside files that an earlier start left and this one used.
    reused = {_temp_group(file) for file in evidence.read or () if file.role == "scratch"}

    def is_excused(file: File) -> bool:
        if file.role == "scratch":
            return _temp_group(file) not in reused
        unpacks = not hit.isdisjoint(registry.layer(file.layer).unpacked_by)
        return unpacks and file.key in evidence.inherited_keys

    return [file for file in written if not is_excused(file)]


def _temp_group(file: File) -> tuple[str, str]:
    """Return the subfolder of the temp folder that holds a file, and the file's suffix."""
    subfolders = file.path.split("/")[1:-1]
    return subfolders[0] if subfolders else "", os.path.splitext(file.path)[1]


def uncounted_entries(evidence: Evidence) -> list[File]:
    """Return new entries that no counted miss explains, as from a process without the hook."""
    missed = {each.layer for each in evidence.lookups if each.outcome != "hit"}
    counted = {each.layer for each in evidence.lookups} | evidence.watched
    return [file for file in _new_entries(evidence) if file.layer in counted - missed]


def stored_uncounted(cold: Evidence) -> bool:
    """Return whether the start filled the cache of a compiler that has no counters."""
    counted = {each.name for each in registry.owners(e.layer for e in cold.lookups)}
    return any(
        counted.isdisjoint(each.name for each in registry.owners([layer]))
        for layer in work(cold).stored
    )


def unstored_hits(warm: Evidence) -> list[Lookup]:
    """Return the hits on keys that no start had stored in this sandbox."""
    known = warm.inherited_keys | {each.key for each in warm.lookups if each.outcome != "hit"}
    return [
        each
        for each in warm.covered_lookups()
        if each.outcome == "hit" and each.key and each.key not in known
        if not registry.layer(each.layer).shipped
    ]


def served_from_elsewhere(warm: Evidence, folders: Collection[str]) -> bool:
    """Return whether a start loaded entries that did not come from these sandbox folders."""
    keyed = registry.keyed_layers()
    if any(each.layer in keyed for each in unstored_hits(warm)):
        return True
    used = (*(warm.read or ()), *warm.loaded)
    is_known = warm.read is not None and bool(work(warm).loaded)
    return is_known and not any(file.folder in folders for file in used)


def promoted_layers(cold: Evidence, warm: Evidence | None = None) -> set[str]:
    """Return the driver's or temp layers that count as the program's, if it has no others."""
    own = work(cold)
    if own.stored or own.compiled - {"compiler"} or cold.covered_notes("graph"):
        return set()
    reused = warm is not None and any(file.role == "scratch" for file in warm.read or ())
    roles = {"driver", "scratch"} if own.compiled or reused else {"driver"}
    return {file.layer for file in cold.covered_writes() if file.role in roles}


def skipped_builds(first: Evidence, later: Evidence) -> list[str]:
    """Return what a compiler wrote outside the sandbox, and the later start did not build again."""
    again = {build.output for build in later.builds}
    # An output that was written again came from a compiler's cache, or from a brief, unseen run.
    restored = any(owner.wrappers for owner in registry.owners(work(later).loaded))
    again |= {
        build.output
        for build in first.builds
        if build.output and (restored or build.ended - build.began < LONGEST_LOOK_AWAY_S)
        if later.output_stamps.get(build.output)
        not in (None, first.output_stamps.get(build.output))
    }
    built = first.covered_builds()
    kept = [b.output for b in built if b.outside and b.output and b.output not in again]
    return kept if len(later.covered_builds()) < len(built) else []


def foreign_hits(cold: Evidence) -> set[str]:
    """Return the layers that had a hit although the sandbox was empty."""
    lookups = [each for each in cold.covered_lookups() if not registry.layer(each.layer).shipped]
    keyed = layers.count_lookups(cold, (each for each in lookups if each.key))
    # Without keys, a hit is foreign only if the start compiled nothing there itself.
    keyless: dict[str, Layer] = {} if cold.stored_keys else layers.count_lookups(cold, lookups)
    return {name for name, layer in keyed.items() if layer.hits} | {
        name
        for name in keyless.keys() - keyed.keys()
        if keyless[name].hits
        if not keyless[name].misses
    }


def blind_spots(evidence: Evidence) -> list[str]:
    """Describe the evidence that is missing, as with a version that the probes do not know."""
    spots = [f"{each.what}: {each.error}" for each in evidence.blind]
    if not evidence.lookups:
        silent = {file.layer for file in _new_entries(evidence)} & evidence.watched
        spots += [
            f"{name} entries were written, but nothing counted them" for name in sorted(silent)
        ]
    return spots
