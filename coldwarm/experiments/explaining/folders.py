"""The keys that cache folders and saved folders hold. Nothing in them is run or unpickled."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from coldwarm import registry
from coldwarm.errors import BadInput
from coldwarm.experiments.explaining import keys
from coldwarm.plugin import Entry, Layer
from coldwarm.redact import Secrets
from coldwarm.results import files
from coldwarm.results.cache_keys import CacheKeys, Key, KeyGroup

SAVED_KEYS = "keys.json"  # in a saved folder
MOST_FILES = 500_000


def read(folders: Iterable[Path], secrets: Secrets) -> CacheKeys:
    """Return the keys of the entries in these folders, at any depth."""
    found = CacheKeys()
    for folder in folders:
        entries: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for layer, key, path in _entries(folder, found.unread):
            entries[layer.name, key].append(path)
        for group in _saved(folder, found.unread):
            if group.layer in registry.keyed_layers():  # an entry may have been deleted since
                group.keys = [k for k in group.keys if entries.pop((group.layer, k.key or ""), 0)]
            found.groups += [secrets.tree(group)] if group.keys else []
        found.groups += _groups(entries, found.unread, secrets)
    found.unread = [secrets.text(each) for each in found.unread]
    return found


def _saved(folder: Path, unread: list[str]) -> list[KeyGroup]:
    """Return the keys that were recorded for a saved folder, or for one of its caches."""
    for root in (folder, *folder.resolve().parents[:2]):
        if (root / SAVED_KEYS).is_file() and (root / "manifest.txt").is_file():
            try:
                data = files.read_bytes(root / SAVED_KEYS)
                return msgspec.json.decode(data, type=CacheKeys).groups
            except (BadInput, msgspec.DecodeError, UnicodeDecodeError):
                unread.append(f"{root / SAVED_KEYS} (it is damaged, or too large)")
    return []


def _entries(folder: Path, unread: list[str]) -> Iterator[tuple[Layer, str, Path]]:
    rules = [(c.name, re.compile(pattern), layer) for c, pattern, layer in registry.keyed_rules()]
    count = 0
    for parent, children, names in os.walk(
        folder, onerror=lambda error: unread.append(f"{error.filename} ({error.strerror})")
    ):
        children.sort()
        if (count := count + len(children) + len(names)) > MOST_FILES:
            raise BadInput(f"{folder} has over {MOST_FILES:,} files. Give the cache's own folder.")
        steps = ("", folder.resolve().name, *Path(parent).relative_to(folder).parts)
        for name in sorted(name for name in names if not name.startswith(".")):
            # A cache may begin at any depth. Its own name there decides, or else the longest match.
            matches = [
                (steps[depth] == cache, len(match[0]), match["key"], layer)
                for depth in range(len(steps))
                for cache, pattern, layer in rules
                if (match := pattern.search("/".join((*steps[depth + 1 :], name))))
            ]
            if matches:
                *_, key, layer = max(matches, key=lambda each: each[:2])
                yield layer, key, Path(parent, name)


def _groups(
    entries: dict[tuple[str, str], list[Path]], unread: list[str], secrets: Secrets
) -> Iterator[KeyGroup]:
    groups: dict[bytes, KeyGroup] = {}
    for (layer, key), paths in entries.items():
        if entry := _first_readable(registry.layer(layer), paths, unread):
            group = KeyGroup(layer=layer, versions=dict(entry.versions))
            group.env |= keys.variables(layer, entry.env)
            group = groups.setdefault(files.encode(group), group)
            components = keys.short(entry.components)
            group.keys.append(Key(key=key, name=entry.name, components=components))
    return (keys.filled(group, group.keys, secrets) for group in groups.values())


def _first_readable(layer: Layer, paths: list[Path], unread: list[str]) -> Entry | None:
    """Read one of the files of a key. They all have the same components."""
    for path in paths:
        try:
            if not path.is_file():  # reading a pipe or a device may never end
                raise ValueError("it is no regular file")
            entry = layer.read_entry(path) if layer.read_entry else Entry()
            unread += [f"{path} ({entry.why_unread})"] if entry.why_unread else []
            return entry
        except (OSError, ValueError) as error:
            unread.append(f"{path} ({getattr(error, 'strerror', None) or error})")
    return None
