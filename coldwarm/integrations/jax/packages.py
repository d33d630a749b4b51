"""Serialized executables in the place of jax.jit. This file needs nothing of coldwarm's.

They lie beside it. Each is known by its lowered computation, which holds the values that the
function closed over. A call that has none is compiled as before, with a warning; it raises where
AOT_STRICT is set. The folder holds code and pickles, so use only one that you trust.
"""

import functools
import hashlib
import inspect
import os
import pickle
import warnings
from typing import Any

import jax
from jax.experimental import serialize_executable

from . import eager, fit

FOLDER = os.path.dirname(os.path.abspath(__file__))

_jit = jax.jit


def install() -> None:
    eager.replace_jit(PackagedJit)


def open_package(path: str) -> Any:
    """Load an executable that takes and returns flat lists of arrays."""
    with open(path, "rb") as file:
        needs, code, takes, returns, platform, ids = pickle.load(file)
    if why := fit.lacking(needs):
        raise RuntimeError(why)
    devices = {device.id: device for device in jax.devices(platform)}
    chosen = [devices[number] for number in ids]
    # The structures are flat, since the program's own may hold functions that cannot be pickled.
    forms = map(jax.tree.structure, [((0,) * takes, {}), [0] * returns])
    return serialize_executable.deserialize_and_load(code, *forms, platform, chosen)


class PackagedJit:
    """The stand-in for one call of jax.jit."""

    def __init__(self, fun: Any, settings: dict[str, Any]) -> None:
        functools.update_wrapper(self, fun, updated=())
        self.jitted = _jit(fun, **settings)
        self.name = getattr(getattr(fun, "func", fun), "__name__", "function")
        # With its unused arguments left out, f(a, b) = a would lower to the same text as b.
        self._whole = _jit(fun, **settings | {"keep_unused": True})
        self._options = settings.get("compiler_options")
        # JAX traces this anew whenever it would trace the function anew for unchanged arguments:
        # under other settings, or once its caches have been cleared.
        self._settings_tracer = _jit(lambda: None)
        self._static = _static_parameters(fun, settings)
        self._served: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "jitted"), name)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def clear_cache(self) -> None:
        for each in (self.jitted, self._whole, self._settings_tracer):
            each.clear_cache()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = dict([*enumerate(args), *sorted(kwargs.items())])
        fixed = {at + len(args) if isinstance(at, int) and at < 0 else at for at in self._static}
        static = tuple((at, type(given[at]), given.pop(at)) for at in list(given) if at in fixed)
        leaves, form = jax.tree.flatten(list(given.values()))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) or _is_traced():
            return self.jitted(*args, **kwargs)
        places = tuple(leaf.sharding if getattr(leaf, "committed", 0) else None for leaf in leaves)
        types = tuple(map(jax.typeof, leaves))
        kind = (static, tuple(given), form, types, places, self._settings_tracer.trace().jaxpr)
        if kind not in self._served:
            lowered = self._whole.lower(*args, **kwargs)
            results = jax.tree.leaves(lowered.out_info)
            settings = self._options, os.environ.get("XLA_FLAGS"), jax.config.jax_default_device
            digest = hashlib.sha256(lowered.as_text().encode())
            digest.update(repr((types, places, results, settings)).encode())
            stem = os.path.join(FOLDER, digest.hexdigest()[:32])
            self._served[kind] = self.open(stem, lowered, leaves), lowered.out_tree
        executable, returns = self._served[kind]
        if executable is None:
            return self.jitted(*args, **kwargs)
        return returns.unflatten(executable(*leaves))

    def open(self, stem: str, lowered: Any, leaves: list[Any]) -> Any:
        try:
            return open_package(f"{stem}.pickle")
        except FileNotFoundError:
            why = "no package was built for this code with these values, arguments and settings"
        except Exception as error:
            why = str(error)
        if os.environ.get("AOT_STRICT"):
            raise RuntimeError(f"{self.name} has no package: {why}")
        warnings.warn(f"JAX compiles {self.name}: {why}", stacklevel=1)
        return None


def _is_traced() -> bool:
    """Return whether JAX is tracing. A function may then close over tracers."""
    clean = getattr(jax._src.core, "trace_state_clean", None)  # PRIVATE API
    return clean is not None and not clean()


def _static_parameters(fun: Any, settings: dict[str, Any]) -> set[Any]:
    """Return the static positions and names. As in jax.jit, either implies the other."""
    numbers, names = (settings.get(f"static_arg{kind}") for kind in ("nums", "names"))
    static: set[Any] = set()
    for given in (numbers, names):
        static.update([given] if isinstance(given, int | str) else given or ())
    if static and None in (numbers, names):
        for number, each in enumerate(inspect.signature(fun).parameters.values()):
            if each.kind is each.POSITIONAL_OR_KEYWORD and {number, each.name} & static:
                static |= {number, each.name}
    return static
