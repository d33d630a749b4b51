"""What `tune` may try, from the costs and the findings of a start."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import InvalidVersion, Version

from coldwarm import registry
from coldwarm.evidence.accesses import Place
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.tuning.decision import least_gain_s
from coldwarm.judge import findings, misses
from coldwarm.judge.verdict import Case
from coldwarm.plugin import Cure
from coldwarm.protocol.parts import Part
from coldwarm.results.findings import Finding
from coldwarm.timeline.attribution import StartTimeline

COMPILING: tuple[Part, ...] = ("compile", "toolchain", "autotune")
CURED_BY_SETTINGS = ("cache-off", "never-stored", "bypassed", "not-loaded", "key-changed")
RELAXED_FOR = 2  # the collector is relaxed for this many times the length of the start
UNKNOWN_RISK = "a finding advises it, but it is not known to be right on every input"

CACHES = Cure("caches", "ship the compile caches")
REFILL = Cure("second-fill", "fill the caches once more", parts=COMPILING, share=0.5, fill="again")
BYTECODE = Cure("bytecode", "ship Python's bytecode", parts=("bytecode",))
COLLECTOR = Cure("collector", "collect garbage less often during the start", parts=("gc",))
HASH_SEED = Cure(
    "hash-seed",
    "pin Python's hash seed",
    misses.HASH_SEED.env,
    fill="anew",
    changes_code=True,
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A cure as it applies to this program."""

    cure: Cure
    expected_s: float = 0.0
    asked_for: bool = False
    prelude: str = ""  # its call of `coldwarm.hook.prelude`, if no variable can make it
    needs: Sequence[str] = ()  # paths in the folder of `cure.needs`
    packages: Sequence[str] = ()  # it holds only for today's versions of these
    measure: Callable[[Evidence], float] | None = None  # its cost, where that is not in parts

    def cost_s(self, start: Evidence) -> float | None:
        """Return the cost that it should remove, or None if it names none."""
        if self.measure:
            return self.measure(start)
        return cost_s(start, self.cure.parts, self.cure.named) if self.cure.parts else None


@dataclass(frozen=True)
class TuningInputs:
    """The start that is to be cured, and what is known about it."""

    warm: Evidence
    start_s: float
    cold: Evidence  # the start that filled its caches
    versions: Mapping[str, str]
    env: Mapping[str, str]
    shipped: Sequence[str] = ()  # folders
    files: Sequence[str] = ()  # that the program opens
    has_bytecode: bool = False  # it is ready to be shipped


def cost_s(start: Evidence, parts: Sequence[str], named: str = "") -> float:
    """Return how long the start waited for these parts, until every request had an answer."""
    steps = (step for step in StartTimeline(start).whole_path if step.cost.part in parts)
    return sum(s.ended - s.began for s in steps if re.search(named, s.cost.name))


def known_cures() -> dict[str, Cure]:
    """Return the integrations' cures."""
    return {cure.name: cure for each in registry.integrations() for cure in each.cures}


def named_cures() -> dict[str, Cure]:
    """Return the cures that --cure can name."""
    return known_cures() | {cure.name: cure for cure in (HASH_SEED, COLLECTOR)}


def offers(seen: TuningInputs) -> list[Candidate]:
    """Return the cures for each cost that is worth removing, the largest expected gain first."""
    found = [*_for_any_program(seen), *_of_integrations(seen)]
    covered = [each.cure.env for each in found]
    found += [
        each
        for each in _of_findings(seen)
        if not any(each.cure.env.items() <= env.items() for env in covered)
    ]
    worth = [each for each in found if each.expected_s >= least_gain_s(seen.start_s)]
    return sorted(worth, key=lambda each: -each.expected_s)


def _expected(cure: Cure, seen: TuningInputs) -> Candidate:
    return Candidate(cure, cure.share * cost_s(seen.warm, cure.parts, cure.named))


def _for_any_program(seen: TuningInputs) -> Iterator[Candidate]:
    if seen.has_bytecode:
        yield replace(_expected(BYTECODE, seen), prelude="use_bytecode()")
    relaxed_s = round(RELAXED_FOR * seen.start_s, 1)
    yield replace(_expected(COLLECTOR, seen), prelude=f"relax_collector({relaxed_s})")
    # New keys would be new in the next start too.
    again = {file.folder for file in seen.warm.written if file.role in ("program", "toolchain")}
    if again.intersection(seen.shipped) and "key-changed" not in (f.code for f in _findings(seen)):
        yield _expected(REFILL, seen)


def _of_integrations(seen: TuningInputs) -> Iterator[Candidate]:
    used = {file.layer for start in (seen.cold, seen.warm) for file in start.written}
    used |= {lookup.layer for start in (seen.cold, seen.warm) for lookup in start.lookups}
    for cure in known_cures().values():
        if not cure.parts or (cure.layers and used.isdisjoint(cure.layers)):
            continue
        is_set = all(isinstance(k, str) and seen.env.get(k) == v for k, v in cure.env.items())
        if is_set or is_too_new(cure, seen.versions):
            continue
        needs = needed(cure, seen.files)
        if needs or not cure.needs:
            yield replace(_expected(cure, seen), needs=needs)


def needed(cure: Cure, files: Iterable[str]) -> list[str]:
    found = (re.search(cure.needs.pattern, path) for path in files) if cure.needs else ()
    return sorted({each[1] for each in found if each})


def is_too_new(cure: Cure, versions: Mapping[str, str]) -> bool:
    """Whether one of these versions does not have the cure's setting yet."""
    return any(_older(versions.get(name), since) for name, since in cure.since.items())


def _older(version: str | None, since: tuple[int, ...]) -> bool:
    try:
        return Version(version or "").release[: len(since)] < since
    except InvalidVersion:
        return False


def still_wrong(
    cold: Evidence,
    warm: Evidence,
    uncovered: Iterable[Place] = (),
    explanation: misses.Explanation | None = None,
) -> list[Finding]:
    """Return the findings of a start on shipped caches, each of which has a folder by then."""
    cold = replace(cold, unwritable=())
    warm = replace(warm, without_default_folder=(), folders=cold.folders)
    return findings.for_sample(Case(cold, warm, uncovered=tuple(uncovered)), explanation)


def _findings(seen: TuningInputs) -> list[Finding]:
    return still_wrong(seen.cold, seen.warm)


def _of_findings(seen: TuningInputs) -> Iterator[Candidate]:
    """Yield the advice that is a setting. Giving a cache a folder is part of shipping it."""
    folders = {setting for cache in registry.caches() for setting in cache.move}
    expected_s = cost_s(seen.warm, COMPILING)
    for finding in _findings(seen):
        env = {k: v for k, v in finding.env.items() if seen.env.get(k) != v and k not in folders}
        if env and finding.code in CURED_BY_SETTINGS:
            yield Candidate(_cure_of(finding.code, env), expected_s)
        elif finding.code == "key-changed" and "PYTHONHASHSEED" not in seen.env:
            yield Candidate(HASH_SEED, expected_s)


def _cure_of(code: str, env: Mapping[str, str | None]) -> Cure:
    for cure in known_cures().values():
        if env.items() <= cure.env.items():
            return cure
    text = ", ".join(f"unset {k}" if v is None else f"set {k}={v}" for k, v in env.items())
    if code == "cache-off":
        return Cure(text, text, dict(env.items()), fill="anew")
    name = " --cure ".join(f"advised:{k}={v or ''}" for k, v in env.items())
    return Cure(name, text, dict(env.items()), fill="anew", risk=UNKNOWN_RISK)
