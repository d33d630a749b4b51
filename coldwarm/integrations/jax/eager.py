"""Take jax.jit out of a running program, which then runs one operation at a time.

JAX_DISABLE_JIT would do more: it splits up jax.numpy's own functions, and unrolls loops.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy


def install() -> None:
    replace_jit(_unjitted)


def replace_jit(stand_in: Callable[[Any, dict[str, Any]], Any]) -> None:
    @functools.wraps(jax.jit)
    def jit(fun: Any = None, /, **settings: Any) -> Any:
        return functools.partial(jit, **settings) if fun is None else stand_in(fun, settings)

    jax.jit = jit


def _unjitted(fun: Any, settings: dict[str, Any]) -> Any:
    def as_jit_would(leaf: Any) -> Any:
        return jax.device_put(leaf) if isinstance(leaf, numpy.ndarray) else leaf

    @functools.wraps(fun)
    def unjitted(*args: Any, **kwargs: Any) -> Any:
        if any(isinstance(leaf, numpy.ndarray) for leaf in jax.tree.leaves((args, kwargs))):
            args, kwargs = jax.tree.map(as_jit_would, (args, kwargs))
        return fun(*args, **kwargs)

    return unjitted
