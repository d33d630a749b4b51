"""Put keys into their stored form, which is small and holds no secret."""

import fnmatch
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.launch import versions
from coldwarm.plugin import Values
from coldwarm.protocol.events import Components
from coldwarm.redact import Secrets
from coldwarm.results.cache_keys import CUT, CacheKeys, Component, Key, KeyGroup
from coldwarm.results.model import Machine

DETAIL: Values = {"COLDWARM_DETAIL": "1"}  # with this, a start's lookups have their components
ROOM = 4_000_000  # characters, which the long values of one layer share
LONG = 1000  # a value of this many characters is never cut


def of_start(
    start: Evidence, machine: Machine, env: Mapping[str, str], secrets: Secrets
) -> CacheKeys:
    """Return the keys that a start looked up. `env` is its whole environment."""
    by_layer: dict[str, dict[object, Key]] = defaultdict(dict)
    for each in (each for each in start.covered_lookups() if not each.candidate):
        key = Key(
            key=each.key,
            name=each.name,
            outcome=each.outcome,
            stored=start.stored(each) if each.outcome == "miss" else None,
            cause=each.cause,
            reason=each.reason,
            components=short(each.components),
        )
        # A miss counts, whether this start hit that key later, or another process did before.
        found, identity = by_layer[each.layer], each.key or (each.name, each.outcome)
        if identity not in found or (found[identity].outcome, key.outcome) == ("hit", "miss"):
            found[identity] = key
    imported = {**versions.of_command(start), **(start.answers.versions or {})} if by_layer else {}
    groups = []
    for layer, found in by_layer.items():
        group = KeyGroup(
            layer=layer,
            folder=_folder(start, layer),
            versions=_versions(layer, imported),
            hardware=_hardware(machine),
            env=dict.fromkeys(name for name in _behind(layer) if re.fullmatch(r"[A-Z\d_]+", name)),
        )
        group.env |= variables(layer, env)
        groups.append(filled(group, found.values(), secrets))
    return CacheKeys(groups=groups)


def served(start: CacheKeys) -> CacheKeys:
    """Return the keys that a start hit, as those of the folder that held them."""
    groups = []
    for group in start.groups:
        hits = [
            replace(key, outcome=None) for key in group.keys if key.outcome == "hit" and key.key
        ]
        groups += [replace(group, folder=None, keys=hits)] if hits else []
    return CacheKeys(groups=groups)


def short(components: Components) -> dict[str, Component] | None:
    """Shorten the hashes, since a probe may give a whole value as its hash."""
    return {
        name: (hashlib.sha256(digest.encode(errors="replace")).hexdigest()[:12], value)
        for name, (digest, value) in components.items()
    } or None


def variables(layer: str, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that can stand behind a component of this layer's keys."""
    globs = _behind(layer)
    return {k: v for k, v in env.items() if any(fnmatch.fnmatchcase(k, each) for each in globs)}


def filled(group: KeyGroup, keys: Iterable[Key], secrets: Secrets) -> KeyGroup:
    """Return the group with these keys. The components that all of them have are stored once."""
    keys = list(keys)
    known = [key.components for key in keys if key.components is not None]
    shared = {
        name: component
        for name, component in (known[0] if known else {}).items()
        if all(other.get(name, ("",))[0] == component[0] for other in known)
    }
    own = [{k: v for k, v in each.items() if k not in shared} for each in known]
    long_values = sum(len(value) > LONG for each in (shared, *own) for _, value in each.values())
    longest = max(ROOM // (long_values or 1), LONG)

    def stored(components: dict[str, Component]) -> dict[str, Component]:
        hidden = ((k, digest, secrets.variable(k, v)) for k, (digest, v) in components.items())
        return {k: (d, v if len(v) <= longest else v[:longest] + CUT) for k, d, v in hidden}

    rest = iter(own)
    group = secrets.tree(replace(group, keys=[replace(key, components=None) for key in keys]))
    group.shared = stored(shared)
    for key, original in zip(group.keys, keys, strict=True):
        key.components = None if original.components is None else stored(next(rest))
    return group


def _behind(layer: str) -> list[str]:
    rules = registry.layer(layer).key_rules
    return [re.sub(r"\{\w+\}", "*", glob) for rule in rules for glob in rule.behind]


def _versions(layer: str, imported: Mapping[str, str]) -> dict[str, str]:
    globs = ["python"]
    for owner in registry.owners([layer]):
        globs += [owner.name, *(each.name for each in owner.depends_on if each.kind == "package")]
    return {k: v for k, v in imported.items() if any(fnmatch.fnmatch(k, each) for each in globs)}


def _hardware(machine: Machine) -> dict[str, str]:
    found = {
        "cpu": machine.cpu,
        "cores": machine.cores,
        "gpu": ", ".join(gpu.name for gpu in machine.gpus),
        "gpu driver": machine.driver,
    }
    return {name: str(value) for name, value in found.items() if value}


def _folder(start: Evidence, layer: str) -> str | None:
    for cache in registry.caches():
        is_home = any(rule.layer and rule.layer.name == layer for rule in cache.rules)
        if is_home and (paths := start.folders.get(cache.name)):
            return ", ".join(sorted(paths))
    return None
