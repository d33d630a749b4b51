"""Take torch.compile out of a running program. This file needs nothing of coldwarm's."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

# These pass on the program's own call. The rest of torch, such as flex_attention, needs Dynamo.
PASSING_ON = ("torch.nn.modules.module", "torch.compiler")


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


def drop_hints() -> None:
    """Each of these would import the compiler, only to tell it something."""

    def unchanged(fn: Any = None, *args: Any, **kwargs: Any) -> Any:
        return unchanged if fn is None else fn

    for name in ("disable", "allow_in_graph", "assume_constant_result"):
        _replace(torch.compiler, name, unchanged)
    for name in ("reset", "cudagraph_mark_step_begin"):
        _replace(torch.compiler, name, lambda: None)


def _replace(owner: Any, name: str, ours: Callable[..., Any]) -> None:
    if (theirs := getattr(owner, name, None)) is None:
        return

    @functools.wraps(theirs)
    def chosen(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        internal = caller.startswith("torch.") and caller not in PASSING_ON
        return (theirs if internal else ours)(*args, **kwargs)

    setattr(owner, name, chosen)
