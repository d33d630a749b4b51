"""Take torch.compile out of a running program. This file needs nothing of coldwarm's."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

# These pass on the program's own call. The rest of torch, such as flex_attention, needs Dynamo.
PASSING_ON = ("torch.nn.modules.module", "torch.compiler")

_compile = torch.compile
_hints: list[Callable[[], Any]] = []  # what the compiler is to be told, if it is needed after all
_needed = False


def install() -> None:
    """The program runs uncompiled, and does not import the compiler for that."""
    replace_compile(lambda model, settings: model)
    drop_hints()


def replace_compile(stand_in: Callable[[Any, dict[str, Any]], Any]) -> None:
    """As a function, as a decorator, and in Module.compile, which calls it."""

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


def drop_hints() -> None:
    """Each of these would import the compiler, so it waits until the compiler is needed."""
    for name in ("disable", "allow_in_graph", "assume_constant_result"):
        hint = getattr(torch.compiler, name, None)
        _replace(torch.compiler, name, functools.partial(_put_off, hint))
    for name in ("reset", "cudagraph_mark_step_begin"):
        hint = getattr(torch.compiler, name, None)
        _replace(torch.compiler, name, functools.partial(_if_needed, hint))


def _if_needed(hint: Any) -> None:
    if _needed:
        hint()


def _put_off(hint: Any, fn: Any = None, *args: Any, **kwargs: Any) -> Any:
    if fn is None:
        return lambda fn: _put_off(hint, fn, *args, **kwargs)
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
        internal = caller.startswith("torch.") and caller not in PASSING_ON
        return (theirs if internal else ours)(*args, **kwargs)

    setattr(owner, name, chosen)
