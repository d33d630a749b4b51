"""What `tune` may try, from the costs and the findings of a start."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from msgspec import structs

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.judge import findings, misses
from coldwarm.judge.tuning import least_gain_s
from coldwarm.judge.verdict import Case
from coldwarm.plugin import Cure
from coldwarm.protocol.parts import Part
from coldwarm.results.findings import Finding
from coldwarm.timeline.booking import Booked

Ships = Literal["caches", "others", "bytecode"]
COMPILING: tuple[Part, ...] = ("compile", "toolchain", "autotune")
CURED_BY_SETTINGS = ("cache-off", "never-stored", "bypassed", "not-loaded", "key-changed")
CALM_FOR = 2  # times the start
MUCH_BYTECODE = 0.1  # of the start
NOT_SHIPPED = (
    "That cache is filled again in each new container. It is not in the saved folder, since "
    "shipping it was not measured to help."
)

CACHES = Cure("caches", "ship the compile caches")
OTHERS = Cure(
    "other-folders", "ship what lies outside the documented caches", parts=COMPILING, share=0.85
)
REFILL = Cure("second-fill", "fill the caches once more", parts=COMPILING, share=0.5, fill="again")
BYTECODE = Cure("bytecode", "ship Python's bytecode", parts=("bytecode",), fill="again")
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
    ships: Ships | None = None
    calm_s: float = 0.0  # for so long, the collector's thresholds are high
    hides: Mapping[str, Sequence[str]] = field(default_factory=dict)  # packages, by importer
    needs: Sequence[str] = ()  # paths in the folder of `cure.needs`
    measure: Callable[[Evidence], float] | None = None  # its cost, where that is not in parts

    @property
    def needs_caches(self) -> bool:
        return self.cure.fill != "no" and self.ships != "bytecode"

    def cost_s(self, start: Evidence) -> float | None:
        if self.measure:
            return self.measure(start)
        known = self.cure.parts and self.ships != "others"  # a driver's work has no part
        return cost_s(start, self.cure.parts, self.cure.named) if known else None


@dataclass(frozen=True)
class Seen:
    """The start that is to be cured."""

    warm: Evidence
    start_s: float
    cold: Evidence  # that which filled its cache
    versions: Mapping[str, str]
    env: Mapping[str, str]
    shipped: Sequence[str] = ()  # folders
    others: Sequence[str] = ()  # that could be shipped too
    files: Sequence[str] = ()  # that the program opens
    has_bytecode: bool = False  # it is ready to be shipped


def cost_s(start: Evidence, parts: Sequence[str], named: str = "") -> float:
    """What the start waited for, until every request had an answer."""
    steps = (step for step in Booked(start).whole_path if step.thing.part in parts)
    return sum(s.ended - s.began for s in steps if re.search(named, s.thing.name))


def lacks_bytecode(start: Evidence) -> bool:
    whole_s = sum(step.ended - step.began for step in Booked(start).whole_path)
    return cost_s(start, BYTECODE.parts) > MUCH_BYTECODE * whole_s


def known_cures() -> dict[str, Cure]:
    """Those that can be asked for by name."""
    return {cure.name: cure for each in registry.integrations() for cure in each.cures}


def offers(seen: Seen) -> list[Candidate]:
    """Those for a cost that is worth removing, with the largest expected gain first."""
    found = [*_for_any_program(seen), *_of_integrations(seen)]
    covered = [each.cure.env for each in found]
    found += [
        each
        for each in _of_findings(seen)
        if not any(each.cure.env.items() <= env.items() for env in covered)
    ]
    worth = [each for each in found if each.expected_s >= least_gain_s(seen.start_s)]
    return sorted(worth, key=lambda each: -each.expected_s)


def _expected(cure: Cure, seen: Seen) -> Candidate:
    return Candidate(cure, cure.share * cost_s(seen.warm, cure.parts, cure.named))


def _for_any_program(seen: Seen) -> Iterator[Candidate]:
    bytecode = replace(BYTECODE, fill="no") if seen.has_bytecode else BYTECODE
    yield replace(_expected(bytecode, seen), ships="bytecode")
    yield replace(_expected(COLLECTOR, seen), calm_s=round(CALM_FOR * seen.start_s, 1))
    made = {file.folder for file in seen.warm.written if file.role != "inert"}
    if made.intersection(seen.others):
        others = _expected(OTHERS, seen)
        expected_s = max(others.expected_s, least_gain_s(seen.start_s))
        yield replace(others, ships="others", expected_s=expected_s)
    # New keys would be new in the next start too.
    again = {file.folder for file in seen.warm.written if file.role in ("program", "toolchain")}
    if again.intersection(seen.shipped) and "key-changed" not in (f.code for f in _findings(seen)):
        yield _expected(REFILL, seen)


def _of_integrations(seen: Seen) -> Iterator[Candidate]:
    used = {file.layer for start in (seen.cold, seen.warm) for file in start.written}
    used |= {lookup.layer for start in (seen.cold, seen.warm) for lookup in start.lookups}
    for cure in known_cures().values():
        if not cure.parts or (cure.layers and used.isdisjoint(cure.layers)):
            continue
        is_set = all(isinstance(k, str) and seen.env.get(k) == v for k, v in cure.env.items())
        if is_set or any(_older(seen.versions.get(k), v) for k, v in cure.since.items()):
            continue
        needs = needed(cure, seen.files)
        if needs or not cure.needs:
            yield replace(_expected(cure, seen), needs=needs)


def needed(cure: Cure, files: Iterable[str]) -> list[str]:
    found = (re.search(cure.needs.pattern, path) for path in files) if cure.needs else ()
    return sorted({each[1] for each in found if each})


def _older(version: str | None, since: tuple[int, ...]) -> bool:
    numbers = tuple(map(int, re.findall(r"\d+", version or "")))
    return bool(numbers) and numbers[: len(since)] < since


def still_wrong(cold: Evidence, warm: Evidence) -> list[Finding]:
    """The findings of a start on a shipped cache, which has given each cache a folder."""
    return findings.for_sample(Case(cold, replace(warm, lent=(), folders=cold.folders)))


def with_left_out(found: list[Finding], warm: Evidence, folders: Sequence[str]) -> list[Finding]:
    """What is rebuilt only in `folders`, which are not shipped, needs no search for a cause."""
    written = {file.folder for file in warm.covered_writes() if file.role != "inert"}
    if not written or not written.issubset(folders):
        return found
    return [
        structs.replace(each, advice=NOT_SHIPPED) if each.code == "rebuilt" else each
        for each in found
    ]


def _findings(seen: Seen) -> list[Finding]:
    return still_wrong(seen.cold, seen.warm)


def _of_findings(seen: Seen) -> Iterator[Candidate]:
    """Advice that is a setting. Giving a cache a folder is part of shipping it."""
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
    changes_code = code not in ("cache-off", "never-stored")
    text = ", ".join(f"unset {k}" if v is None else f"set {k}={v}" for k, v in env.items())
    return Cure(text, text, dict(env.items()), fill="anew", changes_code=changes_code)
