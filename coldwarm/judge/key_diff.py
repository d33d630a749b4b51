"""Why one function has two different cache keys."""

import difflib
import re
from collections import defaultdict
from dataclasses import dataclass, field

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.plugin import Cause, KeyRule
from coldwarm.protocol.events import Lookup, Outcome
from coldwarm.results.cache_keys import CUT

MOST_COMPONENTS = 3
MOST_LINES = 4  # This many lines of each value are shown.
LINE_WIDTH = 88
ABSENT = ("", "(absent)")


@dataclass(frozen=True)
class KeyChange:
    """The components in which two keys differ for one reason."""

    old: Lookup
    new: Lookup
    components: list[str]
    rule: KeyRule | None = None  # The layer's integration may know this difference.
    followers: list[str] = field(default_factory=list)  # These differ as a consequence.

    @property
    def name(self) -> str | None:
        return self.new.name

    @property
    def cause(self) -> Cause | None:
        return self.rule.cause if self.rule else None

    @property
    def lines(self) -> list[str]:
        shown = []
        for name in self.components[:MOST_COMPONENTS]:
            shown += [f"{name}:", *differing_lines(*_values(self.old, self.new, name))]
        return shown


def changed_pairs(
    first: Evidence, second: Evidence, outcomes: tuple[Outcome, ...] = ("miss",)
) -> list[tuple[Lookup | None, Lookup]]:
    """Return each lookup of `second` with a new key, after the one of `first` that it replaces."""
    causes = filter(None, (registry.causes().get(each.cause) for each in second.lookups))
    if any(cause.rejects and cause.changes_keys for cause in causes):
        return []  # That cause explains the new keys, so no further start is needed.
    known = {None, *(lookup.key for lookup in first.lookups)}
    asked = {lookup.key for lookup in second.lookups}
    unused = defaultdict(list)
    for lookup in first.covered_lookups():
        if lookup.key and lookup.key not in asked:
            unused[lookup.layer].append(lookup)
    pairs: list[tuple[Lookup | None, Lookup]] = []
    for lookup in second.covered_lookups():
        if lookup.outcome in outcomes and lookup.key not in known and not lookup.candidate:
            known.add(lookup.key)
            candidates = unused[lookup.layer]
            named = (old for old in candidates if old.name == lookup.name)
            old = next(named, candidates[0] if candidates else None)
            if old:
                candidates.remove(old)
            pairs.append((old, lookup))
    return pairs


def changes(first: Evidence, second: Evidence) -> list[KeyChange]:
    """Return what differs in the keys that changed from one start to the next."""
    # A new key is a change even where an earlier start happened to store it.
    pairs = changed_pairs(first, second, ("miss", "hit"))
    return between([(old, new) for old, new in pairs if old and old.components and new.components])


def between(pairs: list[tuple[Lookup, Lookup]]) -> list[KeyChange]:
    """Return a change for each cause in each pair, less those that only follow from another."""
    by_function: dict[str | None, list[KeyChange]] = defaultdict(list)
    for old, new in pairs:
        by_function[new.name or new.key] += _by_rule(old, new)
    kept = [change for found in by_function.values() for change in _first_causes(found)]
    rules = {each.rule for each in kept if not is_derived(each.new)}
    return [each for each in kept if each.rule in rules or not rules]


def differing(old: Lookup, new: Lookup) -> list[str]:
    """Compare the hashes, since a value's text may hold an address that differs by process."""
    before, after = old.components, new.components
    return [k for k in {**before, **after} if before.get(k, ABSENT)[0] != after.get(k, ABSENT)[0]]


def _by_rule(old: Lookup, new: Lookup) -> list[KeyChange]:
    """Give each component that differs to the first rule that applies to it."""
    rules, found = registry.layer(new.layer).key_rules, defaultdict(list)
    for name in differing(old, new):
        before, after = _values(old, new, name)
        is_unseen = before == after and before.endswith(CUT)
        fitting = (r for r in rules if not is_unseen and _applies(r, name, before, after))
        found[next(fitting, None)].append(name)
    return [KeyChange(old, new, found[rule], rule) for rule in (*rules, None) if rule in found]


def _values(old: Lookup, new: Lookup, name: str) -> tuple[str, str]:
    """Return both values of a component. Where one was cut, the other is cut there too."""
    before, after = (side.components.get(name, ABSENT)[1] for side in (old, new))
    if not (cut := [each.removesuffix(CUT) for each in (before, after) if each.endswith(CUT)]):
        return before, after
    if lines := min(each.count("\n") for each in cut):
        before, after = ("\n".join(each.split("\n")[:lines]) for each in (before, after))
    else:
        before, after = (each[: min(map(len, cut))] for each in (before, after))
    return before + CUT, after + CUT


def _applies(rule: KeyRule, name: str, old: str, new: str) -> bool:
    if not re.search(rule.component, name):
        return False
    if rule.only and re.sub(rule.only, "", old) != re.sub(rule.only, "", new):
        return False
    return any(re.search(rule.line, line) for line in {*_lines(old)} ^ {*_lines(new)} or {""})


def is_derived(lookup: Lookup) -> bool:
    return registry.layer(lookup.layer).is_derived(lookup.components)


def _first_causes(found: list[KeyChange]) -> list[KeyChange]:
    """Fold one function's changes into those that cause them, and keep to its clearest layer."""
    clearest = [each for each in found if registry.layer(each.new.layer).clearest_keys]
    told = {name for each in clearest for name in each.components}
    others = [
        each
        for each in found
        if not registry.layer(each.new.layer).clearest_keys
        and (not clearest or (each.rule and told.isdisjoint(each.components)))
    ]
    kept: list[KeyChange] = []
    for change in sorted(clearest + others, key=_rank):
        own = list(change.components)
        for cause in kept:
            if cause.rule and cause.rule.also and cause.rule != change.rule:
                follow = [name for name in own if re.search(cause.rule.also, name)]
                cause.followers.extend(follow)
                own = [name for name in own if name not in follow]
        kept += [KeyChange(change.old, change.new, own, change.rule)] if own else []
    return kept


def _rank(change: KeyChange) -> int:
    return (*registry.layer(change.new.layer).key_rules, None).index(change.rule)


def differing_lines(old: str, new: str) -> list[str]:
    """Return the lines that differ, marked - and +, each cut down to where it differs."""
    if old == new:
        is_cut = old.endswith(CUT)
        return [f"  (both {'begin' if is_cut else 'print'} the same, but hash differently)"]
    before, after = _lines(old), _lines(new)
    if before == after:
        before, after = [repr(old)], [repr(new)]
    removed, added = [], []
    for tag, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            removed += before[i:j]
            added += after[k:m]
    shown = []
    for sign, lines, others in (("-", removed, added), ("+", added, removed)):
        for index, line in enumerate(lines[:MOST_LINES]):
            shown.append(f"{sign} {_cut(line, others[index] if index < len(others) else '')}")
        if len(lines) > MOST_LINES:
            shown.append(f"{sign} ... and {len(lines) - MOST_LINES} more")
    return shown


def _lines(value: str) -> list[str]:
    return [line for line in map(str.strip, value.splitlines()) if line]


def _cut(line: str, other: str) -> str:
    if len(line) <= LINE_WIDTH:
        return line
    shared = next((i for i, (a, b) in enumerate(zip(line, other, strict=False)) if a != b), 0)
    start = max(shared - LINE_WIDTH // 3, 0)
    end = start + LINE_WIDTH - 6
    return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")
