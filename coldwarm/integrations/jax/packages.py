"""Serialized executables in the place of jax.jit. This file needs nothing of coldwarm's.

They lie beside it. Each serves one jitted function with one kind of arguments, and holds the values
that the function closed over. Any other call is compiled as before, with a warning; it raises where
AOT_STRICT is set. The folder holds code and pickles, so use only one that you trust.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import inspect
import os
import pickle
import re
import warnings
from typing import Any

import jax
from jax.experimental import serialize_executable

from . import eager

FOLDER = os.path.dirname(os.path.abspath(__file__))

_jit = jax.jit
_counts: collections.Counter[str] = collections.Counter()


def install() -> None:
    eager.replace_jit(Jitted)


def open_package(path: str) -> Any:
    """An executable from leaves to leaves, and the form of the result."""
    with open(path, "rb") as file:
        code, count, platform, ids, returns = pickle.load(file)
    devices = {device.id: device for device in jax.devices(platform)}
    chosen = [devices[number] for number in ids]
    # Flat forms, since the program's own may hold functions, which no pickle does.
    forms = map(jax.tree.structure, [((0,) * count, {}), [0] * returns.num_leaves])
    return serialize_executable.deserialize_and_load(code, *forms, platform, chosen), returns


class Jitted:
    """One call of jax.jit. A later process knows it by its name and its turn."""

    def __init__(self, fun: Any, settings: dict[str, Any]) -> None:
        functools.update_wrapper(self, fun, updated=())
        self.jitted = _jit(fun, **settings)
        self.name = getattr(getattr(fun, "func", fun), "__name__", "function")
        _counts[self.name] += 1
        self.turn = _counts[self.name]
        self._static = _static_parameters(fun, settings)
        self._served: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "jitted"), name)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = dict([*enumerate(args), *sorted(kwargs.items())])
        fixed = {at + len(args) if isinstance(at, int) and at < 0 else at for at in self._static}
        static = tuple((at, given.pop(at)) for at in list(given) if at in fixed)
        leaves, form = jax.tree.flatten(list(given.values()))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) or _is_traced():
            return self.jitted(*args, **kwargs)
        kind = (static, tuple(given), form, tuple(map(jax.typeof, leaves)))
        if kind not in self._served:
            # Two objects that print alike but for their addresses are told apart by their turn.
            text = re.sub(r" at 0x[0-9a-f]+", "", repr((self.name, self.turn, kind)))
            _counts[text] += 1
            digest = hashlib.sha256(f"{text} {_counts[text]}".encode()).hexdigest()
            self._served[kind] = self.open(os.path.join(FOLDER, digest[:16]), leaves, args, kwargs)
        if self._served[kind] is None:
            return self.jitted(*args, **kwargs)
        executable, returns = self._served[kind]
        return returns.unflatten(executable(*leaves))

    def open(self, stem: str, leaves: list[Any], args: Any, kwargs: Any) -> Any:
        if os.path.exists(f"{stem}.pickle"):
            return open_package(f"{stem}.pickle")
        problem = f"no executable was built for these arguments of {self.name}"
        if os.environ.get("AOT_STRICT"):
            raise RuntimeError(problem)
        warnings.warn(f"JAX compiles, since {problem}", stacklevel=1)
        return None


def _is_traced() -> bool:
    """Under a trace, a function may close over tracers even where its arguments hold none."""
    clean = getattr(jax._src.core, "trace_state_clean", None)  # PRIVATE API
    return clean is not None and not clean()


def _static_parameters(fun: Any, settings: dict[str, Any]) -> set[Any]:
    """By position and by name. Like jax.jit, it takes the one from the other if that is missing."""
    numbers, names = (settings.get(f"static_arg{kind}") for kind in ("nums", "names"))
    static: set[Any] = set()
    for given in (numbers, names):
        static.update([given] if isinstance(given, int | str) else given or ())
    if static and None in (numbers, names):
        for number, each in enumerate(inspect.signature(fun).parameters.values()):
            if each.kind is each.POSITIONAL_OR_KEYWORD and {number, each.name} & static:
                static |= {number, each.name}
    return static
