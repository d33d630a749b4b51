"""The environment of a start: the user's, with as few changes as a true figure needs."""

import fnmatch
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from coldwarm import registry
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Cache, Flag, Setting, Values

PLACEHOLDER = "{cache}"
# Among flags that spaces separate, a quote has a meaning only right after the "=".
FLAG_WORD = re.compile(r"""[^\s=]+=(?:"(?:[^"\\]|\\.)*"|'[^']*')|\S+""", re.DOTALL)
Changes = dict[str, str | None]  # None removes a variable.


def changes(ours: Values, asked: Mapping[str, str], inherited: Mapping[str, str]) -> Changes:
    """Join our settings with the user's, which win. Flags of one variable are joined one by one."""
    found: Changes = {name: value for name, value in ours.items() if isinstance(name, str)}
    found |= asked
    for flag, value in ours.items():
        if isinstance(flag, Flag) and value_of(flag, asked) is None:
            words = _words(flag, {**inherited, **found}.get(flag.variable) or "")
            words = [word for word in words if word.partition("=")[0].strip() != flag.name]
            words += [] if value is None else [f"{flag.name}={_quoted(flag, value)}"]
            found[flag.variable] = flag.separator.join(words) or None
    return found


def value_of(setting: Setting, env: Mapping[str, str]) -> str | None:
    if isinstance(setting, str):
        return env.get(setting)
    pairs = (word.partition("=") for word in _words(setting, env.get(setting.variable, "")))
    return {name.strip(): _unquoted(value) for name, _, value in pairs}.get(setting.name)


def _words(flag: Flag, text: str) -> list[str]:
    """Split a variable into its flags, each spelt as the user spelt it."""
    if flag.separator != " ":
        return [word for word in text.split(flag.separator) if word]
    if flag.may_name_file and text and not text.lstrip().startswith("-"):
        try:
            text = os.fsdecode(Path(text).read_bytes())
        except OSError:
            return [text]  # The owner of the flags will say that it cannot read this.
    words = FLAG_WORD.findall(text)
    # XLA ignores everything from the first word that is not a flag, which would include ours.
    return list(itertools.takewhile(lambda w: w[0] == "-", words)) if flag.may_name_file else words


def _quoted(flag: Flag, value: str) -> str:
    if flag.separator != " " or not re.search(r"""[\s"'\\]""", value):
        return value
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] != value[-1] or value[0] not in "\"'":
        return value
    return value[1:-1] if value[0] == "'" else re.sub(r"(?s)\\(.)", r"\1", value[1:-1])


def moves(sandbox: Sandbox, inherited: Mapping[str, str]) -> dict[Setting, str | None]:
    """Put every cache in the sandbox, detach remote ones, and leave downloads where they are."""
    values: dict[Setting, str | None] = {}
    for cache in sandbox.caches.values():
        values |= moved_to(cache, sandbox.root / cache.name, inherited)
        for pattern, value in cache.detach.items():
            names = fnmatch.filter(inherited, pattern) if value is None else [pattern]
            values.update(dict.fromkeys(names, value))
    for integration in registry.integrations():
        for name, place in integration.pins.items():
            if name not in inherited and (path := place()):
                values[name] = path
    return values


def moved_to(cache: Cache, folder: Path, inherited: Mapping[str, str]) -> dict[Setting, str | None]:
    given = {k: v for k, v in cache.move_if_set.items() if value_of(k, inherited) is not None}
    return {k: v and v.format(folder) for k, v in {**cache.move, **given}.items()}


def switched_on(
    caches: Iterable[Cache], framework: str, inherited: Mapping[str, str]
) -> dict[Setting, str | None]:
    """Return the settings that switch every cache on, for a scenario of this framework."""
    values: dict[Setting, str | None] = {}
    for cache in caches:
        values.update(dict.fromkeys(name for name in cache.switches if name in inherited))
        if cache.framework == framework:
            values.update(cache.on)
    return values


def switched_off(caches: Iterable[Cache]) -> dict[Setting, str | None]:
    return {name: value for cache in caches for name, value in cache.off.items()}


def apply(made: Changes, inherited: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in {**inherited, **made}.items() if value is not None}


def fill(text: str, sandbox: Sandbox) -> str:
    return text.replace(PLACEHOLDER, str(sandbox.root / registry.OWN.name))


def recorded(made: Changes, sandbox: Sandbox, inherited: Mapping[str, str]) -> Changes:
    """Return the changes as a result stores them."""
    return {
        name: value and value.replace(str(sandbox.root), "{sandbox}")
        for name, value in sorted(made.items())
        if inherited.get(name) != value
    }


def compilers_off(env: Mapping[str, str]) -> tuple[str, ...]:
    switches = (pair for each in registry.integrations() for pair in each.compiler_switches.items())
    return tuple(name for name, values in switches if env.get(name) in values)


def cache_switches(env: Mapping[str, str]) -> tuple[str, ...]:
    names = (name for layer, _ in registry.layers().values() for name in layer.switched_on_by)
    return tuple(name for name in names if isinstance(name, str) and name in env)


def escapes(env: Mapping[str, str], sandbox: Sandbox) -> dict[str, str]:
    """Return the caches that env= or --env has pointed out of the sandbox again."""
    return {
        cache.name: path
        for cache in sandbox.caches.values()
        for setting, template in {**cache.move, **cache.move_if_set}.items()
        if template and template.startswith("{}")
        if (path := value_of(setting, env)) and sandbox.relative(path) is None
    }


def redirected(env: Mapping[str, str], sandbox: Sandbox) -> dict[str, frozenset[str]]:
    """Return the caches that the user has pointed at another sandbox folder, such as {cache}."""
    found = {}
    for cache in sandbox.caches.values():
        for setting, template in cache.move.items() if cache.name != "tmp" else ():
            path = value_of(setting, env)
            if path and template and template.startswith("{}"):
                folder = str(Path(path, *[".."] * template.count("/")).resolve())
                if folder != str(sandbox.root / cache.name) and sandbox.relative(folder):
                    found[cache.name] = frozenset([folder])
    return found


def without_default(caches: Iterable[Cache], env: Mapping[str, str]) -> tuple[str, ...]:
    """Return the caches that have no folder in this environment."""
    return tuple(
        cache.name
        for cache in caches
        if cache.no_default and not any(value_of(setting, env) for setting in cache.move)
    )
