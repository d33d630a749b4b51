"""Why one side, B, missed what another, A, holds. Each is a start's keys or a folder's."""

import fnmatch
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.judge import key_diff, misses
from coldwarm.judge.key_diff import KeyChange
from coldwarm.judge.pairing import Candidates
from coldwarm.protocol.events import Lookup
from coldwarm.redact import HIDDEN
from coldwarm.registry import caches_named
from coldwarm.results.cache_keys import CacheKeys, KeyGroup
from coldwarm.results.findings import Finding
from coldwarm.value_text import counted, listed

WATCH = "coldwarm watch --json {}.json -- COMMAND"


@dataclass
class Side:
    """The keys of A or B as lookups. A folder's entry is taken for a hit."""

    name: str
    is_start: bool
    lookups: list[Lookup] = field(default_factory=list)
    groups: dict[tuple[str, str | None], KeyGroup] = field(default_factory=dict)
    unstored: dict[tuple[str, str | None], Lookup] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: CacheKeys, name: str) -> "Side":
        side = cls(name, keys.is_of_start)
        for group in keys.groups:
            for key in group.keys:
                lookup = Lookup(
                    layer=group.layer,
                    outcome=key.outcome or "hit",
                    name=key.name,
                    key=key.key,
                    cause=key.cause,
                    reason=key.reason,
                    components={} if key.components is None else group.shared | key.components,
                )
                side.lookups.append(lookup)
                side.groups[_id(lookup)] = group
                if key.stored is False:
                    side.unstored[_id(lookup)] = lookup
        return side

    @property
    def keyed(self) -> list[Lookup]:
        return [each for each in self.lookups if each.key and each.outcome in ("hit", "miss")]

    @property
    def held(self) -> dict[tuple[str, str | None], Lookup]:
        return {_id(each): each for each in self.keyed if _id(each) not in self.unstored}

    def listed_layers(self, other: "Side") -> set[str]:
        """Return the layers in which it would show a key of the other side's, if it had it.

        Some caches' files do not tell their keys. And a start that hits a graph does not look up
        its kernels, which a folder holds all the same.
        """
        own = {layer for layer, _ in self.groups}
        layers = own | registry.keyed_layers()
        if self.is_start and not other.is_start:
            return {name for name in layers if own.isdisjoint(registry.layer(name).unpacked_by)}
        return layers


def count(held: CacheKeys, asked: CacheKeys) -> tuple[int, int]:
    """Return how many keys B has, and how many of them A holds."""
    a, b = Side.of(held, "A"), Side.of(asked, "B")
    layers = a.listed_layers(b)
    wanted = {_id(each) for each in b.keyed if each.layer in layers}
    return len(wanted), len(wanted & a.held.keys())


def findings(
    held: CacheKeys, asked: CacheKeys, names: tuple[str, str] = ("A", "B")
) -> list[Finding]:
    """Return one finding for each cause. `names` are what the messages call the two sides."""
    a, b = Side.of(held, names[0]), Side.of(asked, names[1])
    there, layers = a.held, a.listed_layers(b)
    wanted = [e for e in b.lookups if e.outcome == "miss" or (e.key and e.layer in layers)]
    new = [each for each in wanted if each.outcome in ("hit", "miss") and _id(each) not in there]
    pairs, alone = _paired(a, b, [each for each in new if _id(each) not in a.unstored])
    changes = key_diff.between(_uppermost(pairs))
    alone += [each for each in new if _id(each) in a.unstored]
    refused = [each for each in b.keyed if each.outcome == "miss" and _id(each) in there]
    return [
        *_key_changed(a, b, changes),
        *_no_entry(a, b, _unexplained(alone, [*(each.new for each in changes), *refused])),
        *_not_loaded(a, b, refused),
        *misses.bypassed([each for each in b.lookups if each.outcome == "bypass"]),
        *misses.switched_off(Evidence(lookups=tuple(b.lookups))),
    ]


def _id(lookup: Lookup) -> tuple[str, str | None]:
    return lookup.layer, lookup.key


def _paired(
    a: Side, b: Side, new: list[Lookup]
) -> tuple[list[tuple[Lookup, Lookup]], list[Lookup]]:
    """Return the new keys that differ from one of A's, each after that one, and the rest."""
    used = set(map(_id, b.lookups))
    held = sorted((e for e in a.held.values() if e.components), key=lambda e: _id(e) in used)
    candidates = {
        layer: Candidates(layer, [each for each in held if each.layer == layer])
        for layer in {each.layer for each in new}
    }
    pairs, alone = [], []
    for each in new:
        old = candidates[each.layer].nearest(each) if each.components else None
        if old and key_diff.differing(old, each):
            pairs.append((old, each))
        else:
            alone.append(each)
    return pairs, alone


def _uppermost(pairs: list[tuple[Lookup, Lookup]]) -> list[tuple[Lookup, Lookup]]:
    """Leave out the kernels of graphs that changed, since they only repeat the cause."""
    layers = {new.layer for _, new in pairs}
    return [p for p in pairs if layers.isdisjoint(registry.layer(p[1].layer).unpacked_by)]


def _unexplained(alone: list[Lookup], explained: list[Lookup]) -> list[Lookup]:
    """Leave out each key that only wraps another that missed, or is made or unpacked from it."""
    missed = {each.layer for each in (*explained, *(e for e in alone if e.components))}
    clearest = [name for name in missed if registry.layer(name).clearest_keys]
    owners = [owner.name for owner in registry.owners(clearest)]

    first_layers = {each.layer for each in (*explained, *alone) if not key_diff.is_derived(each)}

    def follows(each: Lookup) -> bool:
        is_sibling = any(owner.name in owners for owner in registry.owners([each.layer]))
        unpacked = not missed.isdisjoint(registry.layer(each.layer).unpacked_by)
        is_derived = key_diff.is_derived(each) and each.layer in first_layers
        return unpacked or is_derived or (is_sibling and each.layer not in clearest)

    return [each for each in alone if not follows(each)]


def _key_changed(a: Side, b: Side, changes: list[KeyChange]) -> Iterator[Finding]:
    by_cause = defaultdict(list)
    for change in changes:
        by_cause[change.cause or tuple(change.components)].append(change)
    for group in by_cause.values():
        first, cause = max(group, key=lambda each: len(each.components)), group[0].cause
        components = [name for each in (first, *group) for name in each.components]
        message = f"{_subject(b, [each.new for each in group])} from {a.name}'s in "
        message += f"{listed(components)}{f': {cause.why}' if cause else ''}."
        facts, cure = _behind(first, a.groups[_id(first.old)], b.groups[_id(first.new)])
        for name, (old, new) in facts.items():
            message += f" {name} is {old} for {a.name}, and {new} for {b.name}."
        if followers := [name for each in group for name in each.followers]:
            message += f" That can also change {listed(followers, 2)}, which differed too."
        advice = cause.advice if cause else "Make what differs the same, or fill the cache again."
        env = misses.variables(cause) if cause else {}
        if cure and not env:
            steps = [
                f"unset {k}" if v is None else f"set {k}={shlex.quote(v)}" for k, v in cure.items()
            ]
            advice, env = f"For {b.name}, {listed(steps, len(steps))}. {advice}", cure
        yield Finding(
            code="key-changed", message=message, advice=advice, env=env, lines=first.lines
        )


def _subject(side: Side, lookups: list[Lookup]) -> str:
    clearest = [each for each in lookups if registry.layer(each.layer).clearest_keys] or lookups
    number = len(set(map(_id, clearest)))
    keys = "key" if number == 1 else f"{number} keys"
    owner = f"{side.name[:1].upper()}{side.name[1:]}'s"
    whose = f" for {_functions(clearest)}" if any(each.name for each in clearest) else ""
    caches = caches_named(each.layer for each in clearest)
    return f"{owner} {keys}{whose} in {caches} differ{'s' * (number == 1)}"


def _behind(
    change: KeyChange, old: KeyGroup, new: KeyGroup
) -> tuple[dict[str, tuple[str, str]], dict[str, str | None]]:
    """Return the facts that differ behind a change, and the variables that would undo it."""
    globs = []
    for name in change.components if change.rule else ():
        assert change.rule
        match = re.search(change.rule.component, name)
        words = match.groupdict() if match else {}
        if None not in words.values():
            globs += [
                glob.format(**{k: v.upper() for k, v in words.items()})
                for glob in change.rule.behind
            ]
    before, after = ({**each.env, **each.versions, **each.hardware} for each in (old, new))
    has_env = all(each.versions or each.hardware for each in (old, new))
    facts, cure = {}, dict[str, str | None]()
    for glob in globs:
        for name in sorted(fnmatch.filter({**before, **after}, glob)):
            # A start lists each variable that a rule names in full, and a folder only some.
            is_variable = name in old.env or name in new.env
            is_known = (name in before and name in after) or (
                is_variable and "*" in glob and has_env
            )
            one, other = before.get(name), after.get(name)
            if is_known and one != other:
                facts[name] = "unset" if one is None else one, "unset" if other is None else other
                cure |= {name: one} if is_variable and HIDDEN not in (one or "") else {}
    return facts, cure


def _no_entry(a: Side, b: Side, alone: list[Lookup]) -> Iterator[Finding]:
    """Report the keys that differ from none of A's in a way that can be shown."""
    held, layers = list(a.held.values()), a.listed_layers(b)
    names = {(each.layer, each.name) for each in held}
    opaque = {(each.layer, each.name) for each in held if not each.components}
    unstored, unclear, unknown = defaultdict(list), [], []
    for each in alone:
        # A miss's cause says why an entry is not stored, which matters only if this one was not.
        # A function that A holds under another key is stored there, whatever B does with it.
        is_held = (each.layer, each.name) in names
        lost = a.unstored.get(_id(each)) or (None if is_held else b.unstored.get(_id(each)))
        known = registry.causes().get(lost.cause) if lost else None
        like = {(each.layer, each.name), (each.layer, None)}
        if known or _id(each) in a.unstored:
            unstored[known or misses.UNKNOWN_NEVER_STORED].append(each)
        elif like & (opaque if each.components else names) or each.layer not in layers:
            unclear.append(each)
        else:
            unknown.append(each)
    for cause, group in unstored.items():
        finding = misses.from_cause("never-stored", f"{_lacks(a, group)}: {cause.why}.", cause)
        finding.advice += " Then fill the cache again."
        yield finding
    if unclear:
        yield _unclear(a, b, unclear)
    if unknown:
        has_any = {each.layer for each in held} & {each.layer for each in unknown}
        others = "a function like it" if has_any else "any other function"
        yield Finding(
            code="key-changed",
            message=f"{_lacks(a, unknown)}, and none for {others}.",
            advice="Fill the cache with a run that calls all that will be called, in this version "
            "of the program."
            if has_any
            else "Check that this is the folder that was filled, and that it was copied whole.",
        )


def _unclear(a: Side, b: Side, group: list[Lookup]) -> Finding:
    layers, there = {each.layer for each in group}, a.held
    names = {each.name for each in b.keyed if each.layer in layers}
    message = f"{_lacks(a, group)} under {b.name}'s key, and what the keys hold is not known."
    if same := names - {each.name for each in b.keyed if _id(each) not in there} - {None}:
        message += (
            f" {counted(len(same), 'other function has', 'other functions have')} no new key, so "
            "look first at the code, the constants and the inputs."
        )
    elif len(names) > 1:
        message += (
            f" All {len(names)} functions have new keys, so look first at what every key holds: "
            "versions, flags, the device and the cache's path."
        )
    known = any(each.components for each in there.values() if each.layer in layers)
    steps = [] if known else [f"`{WATCH.format('a')}` where the cache is filled"]
    steps += [] if all(e.components for e in group) else [f"`{WATCH.format('b')}` where it missed"]
    results = "both results" if len(steps) > 1 else "the result"
    advice = f"To see what differs, run {listed(steps)}. Then give {results} to `coldwarm explain`."
    return Finding(
        code="key-changed",
        message=message,
        advice=advice if steps else "Fill the cache again with this program and these settings.",
    )


def _not_loaded(a: Side, b: Side, group: list[Lookup]) -> Iterator[Finding]:
    if not group:
        return
    message = (
        f"For {_functions(group)}, {a.name} has an entry under the same key in "
        f"{caches_named(each.layer for each in group)}, which {b.name} did not load"
    )
    known = filter(None, (registry.causes().get(each.cause) for each in group))
    if cause := next((each for each in known if each.rejects), None):
        yield misses.from_cause("not-loaded", f"{message}: {cause.why}.", cause)
        return
    folders = listed((b.groups[_id(each)].folder for each in group), nothing="")
    yield Finding(
        code="not-loaded",
        message=f"{message}: the entry was not where it looked, or could not be read."
        + (f" It looked in {folders}." if folders else ""),
        advice="Check that the whole cache is in the folder that the program uses, and that the "
        "program's user can read and write it.",
    )


def _lacks(side: Side, group: list[Lookup]) -> str:
    caches = caches_named(each.layer for each in group)
    return f"For {_functions(group)}, {side.name} has no entry in {caches}"


def _functions(group: list[Lookup]) -> str:
    nameless = "a function" if len(group) == 1 else "some functions"
    return listed((each.name for each in group), nothing=nameless)
