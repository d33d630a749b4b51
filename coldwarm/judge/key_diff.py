"""Why two starts gave one function different cache keys."""

import difflib
import re
from collections import defaultdict
from typing import NamedTuple

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.plugin import Cause
from coldwarm.protocol.events import Lookup, Outcome

MOST_COMPONENTS = 3
MOST_LINES = 4  # This many lines of each value are shown.
LINE_WIDTH = 88


class KeyChange(NamedTuple):
    layer: str
    name: str | None
    components: list[str]
    lines: list[str]
    cause: Cause | None = None  # The layer's integration may know this difference.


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
    """Return one change for each function, from the layer whose keys are the clearest."""
    found: dict[str | None, KeyChange] = {}
    # A new key is a change even where an earlier start happened to store it.
    for old, new in changed_pairs(first, second, ("miss", "hit")):
        if old is None or not old.components or not new.components:
            continue
        # Hashes are compared, since a value's text may hold an address that differs by process.
        names = [
            name
            for name in {**old.components, **new.components}
            if old.components.get(name, ("",))[0] != new.components.get(name, ("",))[0]
        ]
        values = {
            name: [side.components.get(name, ("", "(absent)"))[1] for side in (old, new)]
            for name in names
        }
        lines = []
        for name in names[:MOST_COMPONENTS]:
            lines += [f"{name}:", *differing_lines(*values[name])]
        if names and (new.name not in found or registry.layer(new.layer).clearest_keys):
            found[new.name] = KeyChange(new.layer, new.name, names, lines, _cause(new, values))
    return list(found.values())


def _cause(lookup: Lookup, values: dict[str, list[str]]) -> Cause | None:
    differing = {
        name: set(_lines(old)) ^ set(_lines(new)) or {""} for name, (old, new) in values.items()
    }
    for rule in registry.layer(lookup.layer).key_rules:
        for name, lines in differing.items():
            if re.search(rule.component, name) and any(re.search(rule.line, x) for x in lines):
                return rule.cause
    return None


def differing_lines(old: str, new: str) -> list[str]:
    """Return the lines that differ, marked - and +, each cut down to where it differs."""
    if old == new:
        return ["  (both print the same, but hash differently)"]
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
