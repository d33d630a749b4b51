"""The environment of a start: the user's, with as few changes as a true figure needs."""

import fnmatch
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from coldwarm import redact
from coldwarm.launch.caches import OWN, Cache, Variables
from coldwarm.launch.sandbox import Sandbox

PLACEHOLDER = "{cache}"
COMPILER_SWITCHES = {
    "TORCHDYNAMO_DISABLE": ("1",),
    "TORCH_COMPILE_DISABLE": ("1",),
    "JAX_DISABLE_JIT": ("1", "true", "True"),
    "NUMBA_DISABLE_JIT": ("1",),
    "TRITON_INTERPRET": ("1",),
}
Changes = dict[str, str | None]


def moves(sandbox: Sandbox) -> Changes:
    """Put every cache in the sandbox, detach remote ones, and leave downloads where they are."""
    changes: Changes = {}
    places = _places()
    for cache in sandbox.caches.values():
        changes |= moved_to(cache, sandbox.root / cache.name)
        for pattern, value in cache.detach.items():
            names = fnmatch.filter(os.environ, pattern) if value is None else [pattern]
            changes.update(dict.fromkeys(names, value))
        for name, template in cache.pin.items():
            if name not in os.environ and (path := template.format(**places)):
                changes[name] = path
    return changes


def moved_to(cache: Cache, folder: Path) -> Changes:
    already_set = {k: v for k, v in cache.move_if_set.items() if k in os.environ}
    return {k: v and v.format(folder) for k, v in {**cache.move, **already_set}.items()}


def _places() -> dict[str, str]:
    env, home = os.environ, os.path.expanduser("~")
    config = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
    ccache_homes = [env.get("CCACHE_DIR"), f"{home}/.ccache", f"{config}/ccache"]
    ccache_files = [f"{folder}/ccache.conf" for folder in ccache_homes if folder]
    return {
        "tmp": tempfile.gettempdir(),
        "xdg": env.get("XDG_CACHE_HOME") or f"{home}/.cache",
        "triton_home": env.get("TRITON_HOME") or home,
        "flashinfer_base": env.get("FLASHINFER_WORKSPACE_BASE") or home,
        "ccache_config": next(filter(os.path.isfile, ccache_files), ""),
    }


def switched_on(caches: Iterable[Cache], framework: str) -> Changes:
    """For a scenario: let each cache serve as well as it can."""
    changes: Changes = {}
    for cache in caches:
        changes.update(dict.fromkeys(name for name in cache.switches if name in os.environ))
        if cache.framework == framework:
            changes.update(cache.on)
    return changes


def switched_off(caches: Iterable[Cache]) -> Changes:
    return {name: value for cache in caches for name, value in cache.off.items()}


def apply(changes: Variables) -> dict[str, str]:
    merged = {**os.environ, **changes}
    return {name: value for name, value in merged.items() if value is not None}


def fill(text: str, sandbox: Sandbox) -> str:
    return text.replace(PLACEHOLDER, str(sandbox.root / OWN.name))


def recorded(changes: Variables, sandbox: Sandbox) -> Changes:
    """The changes as a result stores them."""
    return {
        name: redact.variable(name, value and value.replace(str(sandbox.root), "{sandbox}"))
        for name, value in sorted(changes.items())
        if os.environ.get(name) != value
    }


def compilers_off(env: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(name for name, values in COMPILER_SWITCHES.items() if env.get(name) in values)


def escapes(env: Mapping[str, str], sandbox: Sandbox) -> dict[str, str]:
    """Caches that env= or --env has pointed out of the sandbox again."""
    return {
        cache.name: env[name]
        for cache in sandbox.caches.values()
        for name in (*cache.move, *cache.move_if_set)
        if env.get(name) and sandbox.relative(env[name]) is None
    }
