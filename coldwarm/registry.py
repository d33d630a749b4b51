"""The integrations that are installed, and look-ups across them."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from coldwarm.errors import ColdwarmError
from coldwarm.plugin import Cache, Cause, Framework, Integration, Layer, Rule
from coldwarm.value_text import listed

GROUP = "coldwarm.integrations"
BUILT_IN = Path(__file__).parent / "integrations"

BOOKKEEPING = Rule(
    r"(^|/)(locks?(/|$)|\.?[^/]*(\.(lock|lockfile|log|pid|pyc)|-shm|-journal)$)", None
)
OWN = Cache("own", move={})  # The placeholder {cache} stands for this cache's folder.
# A saved folder's `run` copies its prelude to the temp folder. Reading that is no hit.
RUNS_OWN = Rule(r"^tuned-[^/]+/cache/python-startup/", None)
SCRATCH = Layer("tmp", "temp folder", "scratch")
SHIPPED_LAYERS = (Layer("package", shipped=True), Layer("snapshot", shipped=True))
CORE_LAYERS = (SCRATCH, Layer("own", "{cache}"), Layer("compiler"), *SHIPPED_LAYERS)


@functools.cache
def integrations() -> tuple[Integration, ...]:
    # A checkout that was never installed has no metadata, so its own folders are listed here.
    names = sorted(path.parent.name for path in BUILT_IN.glob("*/integration.py"))
    points = [EntryPoint(n, f"{GROUP}.{n}.integration:INTEGRATION", GROUP) for n in names]
    points += sorted(entry_points(group=GROUP), key=lambda point: point.name)
    found = tuple(map(_load, {point.value: point for point in points}.values()))
    _refuse_duplicates("integrations", [each.name for each in found])
    _refuse_duplicates(
        "caches", ["tmp", OWN.name, *(c.name for each in found for c in each.caches)]
    )
    return found


def _load(point: EntryPoint) -> Integration:
    try:
        found = point.load()
        if not isinstance(found, Integration):
            raise TypeError(f"it is a {type(found).__name__}, not a coldwarm.plugin.Integration")
        if point.module.startswith(f"{GROUP}."):
            found = dataclasses.replace(found, folder=BUILT_IN / point.name)
        for name in (found.name, *(cache.name for cache in found.caches)):
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise ValueError(f"the name {name!r} may hold only letters, digits and underscores")
        if (found.probes or found.framework or found.stand_ins) and not found.folder:
            raise ValueError("it has modules of its own, so it needs folder=")
    except Exception as error:
        raise ColdwarmError(
            f"The plugin {point.name} ({point.value}) does not load: {type(error).__name__}: "
            f"{error}. Mend it, or uninstall its package."
        ) from error
    return found


def _refuse_duplicates(what: str, names: list[str]) -> None:
    for name in {name for name in names if names.count(name) > 1}:
        raise ColdwarmError(f"Two {what} are named {name!r}. Uninstall one of the plugins.")


def integration(name: str) -> Integration:
    return next(each for each in integrations() if each.name == name)


def frameworks() -> dict[str, Framework]:
    return {each.name: each.framework for each in integrations() if each.framework}


def adapter(framework: str) -> str:
    return integration(framework).module(frameworks()[framework].adapter)


def packages() -> dict[str, str]:
    """Return the name under which pip knows each module that a scenario may lack."""
    return {module: name for each in integrations() for module, name in each.packages.items()}


def pip_arguments(module: str, has_gpu: bool) -> str:
    """Return what installs a module. A framework's plain package may have no GPU compiler."""
    for_gpu = (each.gpu_build for each in frameworks().values() if each.package == module)
    return (has_gpu and next(for_gpu, "")) or packages().get(module, module)


def wrappers() -> list[str]:
    return [name for each in integrations() for name in each.wrappers]


@functools.cache
def caches() -> tuple[Cache, ...]:
    rules = [rule for each in integrations() for rule in each.temp_rules]
    temp = Cache(
        "tmp",
        move={"TMPDIR": "{}"},
        move_if_set={"TEMP": "{}", "TMP": "{}"},
        rules=(*rules, BOOKKEEPING, RUNS_OWN, Rule("", SCRATCH)),
        documented=False,
        home="the temp folder (TMPDIR)",
    )
    return (temp, OWN, *(cache for each in integrations() for cache in each.caches))


def with_variables(names: Iterable[str]) -> tuple[Cache, ...]:
    """Return the caches, and one more for each --cache-var that moves none of them."""
    known = {setting for cache in caches() for setting in cache.move}
    added = [name for name in dict.fromkeys(names) if name not in known]
    rows = [Cache("var_" + re.sub(r"\W", "_", name, flags=re.A), {name: "{}"}) for name in added]
    return (*caches(), *rows)


@functools.cache
def layers() -> Mapping[str, tuple[Layer, Integration | None]]:
    """Return each layer with its owner. `Integration.layers` outranks another's rules."""
    found: dict[str, tuple[Layer, Integration | None]] = {}
    for each in integrations():
        for cache in each.caches:
            ruled = [rule.layer for rule in cache.rules if rule.layer] or [Layer(cache.name)]
            found |= {layer.name: (layer, each) for layer in ruled}
    found |= {layer.name: (layer, each) for each in integrations() for layer in each.layers}
    return found | {layer.name: (layer, None) for layer in CORE_LAYERS}


def layer(name: str) -> Layer:
    """Return a layer, or a plain one if a stored result names that of a missing plugin."""
    return layers()[name][0] if name in layers() else Layer(name, name.removeprefix("var_"))


def keyed_rules() -> list[tuple[Cache, str, Layer]]:
    """Return each pattern that finds a key in a file's name, with its cache and its layer."""
    rules = ((cache, rule) for cache in caches() for rule in cache.rules)
    return [(c, r.pattern, r.layer) for c, r in rules if r.layer and "<key>" in r.pattern]


def keyed_layers() -> set[str]:
    return {each.name for _, _, each in keyed_rules()}


def layers_in(names: Iterable[str]) -> set[str]:
    """Return the layers whose files lie in these caches."""
    wanted = set(names)
    own = [cache for cache in caches() if cache.name in wanted]
    ruled = {rule.layer.name for cache in own for rule in cache.rules if rule.layer}
    return ruled | {cache.name for cache in own if not cache.rules}


def owners(names: Iterable[str]) -> list[Integration]:
    """Return the integrations that own these layers."""
    found = (layers()[name][1] for name in names if name in layers())
    return list({each.name: each for each in found if each}.values())


@functools.cache
def causes() -> Mapping[str | None, Cause]:
    return {
        f"{each.name}.{key}": cause for each in integrations() for key, cause in each.causes.items()
    }


def layer_name(name: str) -> str:
    return layer(name).title or name


def layers_named(names: Iterable[str]) -> str:
    return listed(map(layer_name, names))


def caches_named(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return f"the {layers_named(distinct)} cache{'s' if len(distinct) > 1 else ''}"
