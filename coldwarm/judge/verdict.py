"""Give a verdict on the evidence of a cold and a warm start. Speed is no part of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from coldwarm import registry
from coldwarm.evidence.accesses import Place
from coldwarm.evidence.model import Evidence, in_windows
from coldwarm.judge import account
from coldwarm.judge.account import Work, work
from coldwarm.protocol.events import NoteKind, Unwatched
from coldwarm.results.model import Verdict

BEST_TO_WORST: tuple[Verdict, ...] = ("hit", "none", "partial", "miss", "unproven")
RAN_EAGER: tuple[NoteKind, ...] = ("compile-error", "recompile-limit", "fell-back")


@dataclass(frozen=True)
class Case:
    """All that a verdict rests on."""

    cold: Evidence | None  # A package or eager code has none, since no start has to fill it.
    warm: Evidence
    eager: bool = False
    first: Evidence | None = None  # This untimed start came before the other two.
    uncovered: tuple[Place, ...] = ()  # A cold start finds these outside caches filled.
    given: tuple[str, ...] = ()  # These sandbox folders hold copies of the user's caches.
    like: Evidence | None = None  # The start has an image's own caches, and this one had none.

    def __post_init__(self) -> None:
        if self.cold and not self.cold.keys_on_disk <= self.warm.inherited_keys:
            keys = self.warm.inherited_keys | self.cold.keys_on_disk
            object.__setattr__(self, "warm", replace(self.warm, inherited_keys=keys))


def judge(case: Case) -> Verdict:
    """Return the verdict on the warm start, by the rules in docs/verdicts.md."""
    if _lacks_proof(case):
        return "unproven"
    verdict = _balance(case)
    # Reads of an image's files leave no trace, so only counters show that its caches were used.
    if case.like and verdict in ("hit", "none") and work(case.like).any:
        verdict = (
            "unproven" if verdict == "none" or account.stored_uncounted(case.like) else verdict
        )
    if case.like and verdict == "hit" and case.warm.outside:  # It hit in a volume.
        return "unproven"
    if unwatched(case.warm):
        return "partial" if verdict in ("hit", "partial") else "unproven"
    if any(map(case.warm.covered_notes, RAN_EAGER)):
        return "none" if not case.warm.covered_lookups() else _at_best_partial(verdict)
    return verdict


def _lacks_proof(case: Case) -> bool:
    """Return whether evidence is missing, or a cache lies where the sandbox does not reach."""
    cold, warm = case.cold, case.warm
    if account.blind_spots(warm) or case.uncovered:
        return True
    if cold is None:
        return bool(
            case.given and (warm.outside or account.served_from_elsewhere(warm, case.given))
        )
    elsewhere = account.foreign_hits(cold) or account.unstored_hits(warm) or leaks(case)
    return bool(cold.outside or warm.outside or elsewhere or account.blind_spots(cold))


def _balance(case: Case) -> Verdict:
    cold, warm = case.cold, case.warm
    promoted = account.promoted_layers(cold, warm) if cold and not case.eager else set()
    after = work(warm, promoted=promoted)
    before = work(cold, promoted=promoted) if cold else after
    if not after.any:
        return "unproven" if before.any else "none"
    verdict = _from_work(after)
    # Each layer that the warm start loaded from must have been filled, here or ahead of time.
    filled = {file.layer for file in cold.written if file.role != "inert"} if cold else after.loaded
    filled |= before.stored | {name for name in after.loaded if registry.layer(name).shipped}
    return "unproven" if verdict == "hit" and not after.loaded <= filled else verdict


def _at_best_partial(verdict: Verdict) -> Verdict:
    return "partial" if verdict == "hit" else verdict


def judge_shape(warm: Evidence, shape: str, overall: Verdict) -> Verdict | None:
    """Return the verdict on one shape. It is "none" if an earlier shape's graph served it."""
    if shape not in warm.shape_windows:
        return None
    if overall in ("unproven", "none"):
        return overall
    done = work(warm.of_shape[shape])
    return _from_work(done) if done.any else "none"


def worst(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    found = {verdict for verdict in verdicts if verdict}
    if {"hit", "none"} <= found:  # Only some samples compiled, so the others were not cold.
        return "unproven"
    return max(found, key=BEST_TO_WORST.index, default=None)


def _from_work(done: Work) -> Verdict:
    if not done.loaded:
        return "miss"
    return "partial" if done.compiled or done.toolchain_built else "hit"


def leaks(case: Case) -> list[str]:
    """Return what a compiler built outside the sandbox in one start, and not in the next."""
    if case.cold is None:
        return []
    spared = account.skipped_builds(case.first, case.cold) if case.first else []
    return spared or account.skipped_builds(case.cold, case.warm)


def unwatched(warm: Evidence) -> list[Unwatched]:
    return [each for each in warm.unwatched if in_windows(warm.windows, each.t)]


def rests_on(cold: Evidence, warm: Evidence) -> list[str]:
    counters = ["counters"] if cold.covered_lookups() or warm.covered_lookups() else []
    return [*counters, "files", "child processes"]
