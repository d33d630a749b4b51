"""Take torch.compile out of a running program. This file needs nothing of coldwarm's."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

# These pass on the program's own call. The rest of torch, such as flex_attention, needs Dynamo.
FORWARDERS = ("torch.nn.modules.module", "torch.compiler")

_compile = torch.compile
_hints: list[Callable[[], Any]] = []  # These wait until the compiler is needed after all.
_needed = False


def install() -> None:
    """Make the program run uncompiled, without importing the compiler."""
    replace_compile(lambda model, settings: model)
    defer_hints()


def replace_compile(stand_in: Callable[[Any, dict[str, Any]], Any]) -> None:
    """Replace torch.compile, whether it is called directly, as a decorator or by Module.compile."""

    def compile(model: Any = None, **settings: Any) -> Any:
        if model is None:
            return functools.partial(compile, **settings)
        return model if settings.get("disable") else stand_in(model, settings)

    _replace(torch, "compile", compile)


def really_compile(model: Any, settings: dict[str, Any]) -> Any:
    global _needed
    _needed = True
    while _hints:
        _hints.pop(0)()
    return _compile(model, **settings)


def defer_hints() -> None:
    """Put off each hint until the compiler is needed, since the hint would import it."""
    for name in ("disable", "allow_in_graph", "assume_constant_result"):
        hint = getattr(torch.compiler, name, None)
        _replace(torch.compiler, name, functools.partial(_deferred, hint))
    for name in ("reset", "cudagraph_mark_step_begin"):
        hint = getattr(torch.compiler, name, None)
        _replace(torch.compiler, name, functools.partial(_if_needed, hint))


def _if_needed(hint: Any) -> None:
    if _needed:
        hint()


def _deferred(hint: Any, fn: Any = None, *args: Any, **kwargs: Any) -> Any:
    if fn is None:
        return lambda fn: _deferred(hint, fn, *args, **kwargs)
    if _needed:
        return hint(fn, *args, **kwargs)
    told = [fn]
    _hints.append(lambda: told.append(hint(fn, *args, **kwargs)))
    if hint.__name__ != "disable" or not isinstance(fn, types.FunctionType):
        return fn
    return functools.wraps(fn)(lambda *args, **kwargs: told[-1](*args, **kwargs))


def _replace(owner: Any, name: str, ours: Callable[..., Any]) -> None:
    if (theirs := getattr(owner, name, None)) is None:
        return

    @functools.wraps(theirs)
    def chosen(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        internal = caller.startswith("torch.") and caller not in FORWARDERS
        return (theirs if internal else ours)(*args, **kwargs)

    setattr(owner, name, chosen)
