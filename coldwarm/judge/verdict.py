"""From the evidence of a cold and a warm start to a verdict. Speed is no part of it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from coldwarm.evidence import layers
from coldwarm.evidence.model import Evidence, File, Window
from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S
from coldwarm.results.model import Layer, Verdict

BEST_TO_WORST: tuple[Verdict, ...] = ("hit", "none", "partial", "miss", "unproven")


class Work(NamedTuple):
    """The layers in which a start did each thing."""

    loaded: set[str]
    compiled: set[str]
    stored: set[str]
    toolchain_built: set[str]

    @property
    def any(self) -> bool:
        return bool(self.loaded or self.compiled)


class Case(NamedTuple):
    """All that a verdict rests on."""

    cold: Evidence | None  # None for a package or eager code, which no start has to fill
    warm: Evidence
    eager: bool = False
    first: Evidence | None = None  # the untimed start before them


def judge(case: Case) -> Verdict:
    cold, warm = case.cold, case.warm
    if blind_spots(warm) or (cold and (not_cold(cold, warm) or blind_spots(cold))):
        return "unproven"
    if leaks(case):
        return "unproven"
    if fell_back(warm):
        return "none"
    promoted = promoted_layers(cold) if cold and not case.eager else set()
    after = work(warm, promoted=promoted)
    if cold is None:
        return _from_work(after) if after.any else "none"
    before = work(cold, promoted=promoted)
    if not after.any:
        return "unproven" if before.any else "none"
    verdict = _from_work(after)
    return "unproven" if verdict == "hit" and not before.stored else verdict


def judge_shape(warm: Evidence, shape: str, overall: Verdict) -> Verdict | None:
    """`none` for a shape that an earlier graph served."""
    if shape not in warm.shape_windows:
        return None
    if overall in ("unproven", "none"):
        return overall
    done = work(warm, [warm.shape_windows[shape]])
    return _from_work(done) if done.any else "none"


def worst(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    found = {verdict for verdict in verdicts if verdict}
    if {"hit", "none"} <= found:  # it compiled in some samples only: something leaks
        return "unproven"
    return max(found, key=BEST_TO_WORST.index, default=None)


def _from_work(done: Work) -> Verdict:
    if not done.loaded:
        return "miss"
    return "partial" if done.compiled or done.toolchain_built else "hit"


def work(
    evidence: Evidence,
    windows: Sequence[Window] | None = None,
    promoted: frozenset[str] | set[str] = frozenset(),
) -> Work:
    """`promoted` names layers of the toolchain that count as the program's own here."""
    done = Work(set(), set(), set(), set())
    has_probe = {f.layer for f in _files(evidence) if _is_counted(f, evidence)}
    scratch = {file.layer for file in _files(evidence) if file.role == "scratch"}
    for name, layer in layers.count(evidence, windows).items():
        wrote = layer.files_written > 0 and name not in scratch
        if layer.toolchain and name not in promoted:
            if layer.builds or wrote:
                done.toolchain_built.add(name)
        elif layer.hits is not None or name in has_probe:
            _add_counted(done, name, layer)
        else:
            if layer.files_read:
                done.loaded.add(name)
            if layer.builds or wrote:
                done.compiled.add(name)
            if layer.files_written:
                done.stored.add(name)
    return done


def _add_counted(done: Work, name: str, layer: Layer) -> None:
    # Files say little here: a damaged entry is read too, and a hit may unpack kernels.
    if layer.hits:
        done.loaded.add(name)
    if layer.misses or layer.bypasses or layer.builds:
        done.compiled.add(name)
    if layer.stored:
        done.stored.add(name)


def _is_counted(file: File, evidence: Evidence) -> bool:
    return file.layer in evidence.watched and file.role != "inert"


def _files(evidence: Evidence) -> list[File]:
    return [*evidence.written, *(evidence.read or ())]


def promoted_layers(cold: Evidence) -> set[str]:
    """Where the program has no cache layer of its own, a driver's or the temp folder may be it."""
    own = work(cold)
    if own.stored or own.compiled - {"compiler"} or cold.covered_notes("graph"):
        return set()
    roles = {"driver", "scratch"} if own.compiled else {"driver"}
    return {file.layer for file in cold.covered_writes() if file.role in roles}


def not_cold(cold: Evidence, warm: Evidence) -> bool:
    return bool(cold.outside or warm.outside or foreign_hits(cold))


def leaks(case: Case) -> list[str]:
    """What a compiler wrote outside the sandbox, so that a later start had no need to run it."""
    if case.cold is None or work(case.warm).loaded:
        return []
    return (_spared(case.first, case.cold) if case.first else []) or _spared(case.cold, case.warm)


def _spared(first: Evidence, later: Evidence) -> list[str]:
    again = {build.output for build in later.builds}
    # A brief compiler may have run unseen, if its output was written again.
    again |= {
        build.output
        for build in first.builds
        if build.output and build.ended - build.began < LONGEST_LOOK_AWAY_S
        if later.output_stamps.get(build.output)
        not in (None, first.output_stamps.get(build.output))
    }
    built = first.covered_builds()
    kept = [b.output for b in built if b.outside and b.output and b.output not in again]
    return kept if len(later.covered_builds()) < len(built) else []


def foreign_hits(cold: Evidence) -> set[str]:
    """Layers that hit in an empty sandbox."""
    counted = layers.count_lookups(cold, (e for e in cold.covered_lookups() if e.key))
    hit = {name for name, layer in counted.items() if layer.hits}
    # Without keys, a hit is foreign only if the start compiled nothing there itself.
    for name, layer in layers.count_lookups(cold, cold.covered_lookups()).items():
        if layer.hits and not layer.misses and not cold.stored_keys and name not in counted:
            hit.add(name)
    return hit


def blind_spots(evidence: Evidence) -> list[str]:
    """Evidence that should be there and is not, as with a version that the probes do not know."""
    spots = [f"{each.what}: {each.error}" for each in evidence.blind]
    asked = {lookup.layer for lookup in evidence.lookups}
    if not asked:
        silent = {file.layer for file in evidence.covered_writes() if _is_counted(file, evidence)}
        spots += [f"{layer} entries were written, but nothing counted them" for layer in silent]
    return spots


def fell_back(evidence: Evidence) -> bool:
    """The compiler failed on everything, and the error was suppressed."""
    return bool(evidence.covered_notes("compile-error")) and not evidence.covered_lookups()


def rests_on(cold: Evidence, warm: Evidence) -> list[str]:
    counters = ["counters"] if cold.covered_lookups() or warm.covered_lookups() else []
    return [*counters, "files", "child processes"]
