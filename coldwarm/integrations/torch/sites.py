"""A program's call of torch.compile: its line, its form, and the stacks in its module."""

from __future__ import annotations

import inspect
import itertools
import linecache
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch

from coldwarm.hook import places

from . import eager

STAND_IN = [f"{__package__}.{name}" for name in ("changing", "eager", "sites")]
CONTAINERS = (torch.nn.ModuleList, torch.nn.Sequential)


class Site:
    """One call of torch.compile. Create it during that call, since it reads the stack."""

    def __init__(self, target: Any, settings: dict[str, Any]) -> None:
        self.target, self._settings = target, settings
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1)) if not _ours(frame)]
        is_method = frames[0].f_globals.get("__name__") == "torch.nn.modules.module"
        caller, user = frames[is_method], next(filter(places.is_users_frame, frames), None)
        self.file, self.line = (user.f_code.co_filename, user.f_lineno) if user else ("", 0)
        self.key = f"{self.file}:{self.line}"
        self.library = "" if caller is user else str(caller.f_globals.get("__name__"))
        self.module = getattr(target, "__self__", target)
        if is_method:
            self.form = "Module.compile"
        elif caller.f_code.co_name == "get_compiled_call":
            self.form = "generate"
        elif isinstance(self.module, torch.nn.Module):
            self.form = "module" if self.module is target else "method"
        else:
            takes_self = inspect.isfunction(target) and target.__code__.co_varnames[:1] == ("self",)
            self.form = "forward" if takes_self else "function"

    def compile(self, changed: Any) -> Any:
        """Return what the program gets from its call, which `changed` replaces if it is given."""
        settings = self._settings
        if changed is None:
            return eager.really_compile(self.target, settings)
        if self.form == "generate":
            changed(self.module)
            # Later calls of generate must still come through `target`, to be recorded.
            self.module.generation_config.disable_compile = False
        elif self.form == "Module.compile":
            changed(self.module, **settings)
        else:
            return changed(self.target, **settings)
        return self.target

    def module_of(self, args: tuple[Any, ...]) -> Any:
        """Return the module that a call with these arguments runs, or None if that is unknown."""
        module = args[0] if self.form == "forward" and args else self.module
        return module if isinstance(module, torch.nn.Module) else None

    def facts(self, module: Any) -> dict[str, Any]:
        builder = sys.modules["torch._dynamo.variables.builder"]  # PRIVATE API
        return {
            "file": self.file,
            "line": self.line,
            "text": linecache.getline(self.file, self.line).rstrip(),
            "form": self.form,
            "library": self.library,
            "settings": "".join(f", {name}={value!r}" for name, value in self._settings.items()),
            "stacks": list(_stacks(module, "")) if module is not None else [],
            "marks_sources": hasattr(builder, "get_dynamic_sources"),
            "marks_dimensions": hasattr(builder, "_parse_source_entry"),
        }


def _ours(frame: FrameType) -> bool:
    name = str(frame.f_globals.get("__name__"))
    return name.startswith("torch.compiler") or name in STAND_IN


def _stacks(module: Any, path: str) -> Iterator[tuple[str, str, list[int], bool]]:
    """Yield each run of blocks of one class: that class, its container's path, its indices there,
    and whether it fills the container.
    """
    children = list(enumerate(module)) if isinstance(module, CONTAINERS) else []
    for kind, run in itertools.groupby(children, lambda pair: type(pair[1]).__name__):
        indices = [index for index, _ in run]
        yield kind, path, indices, len(indices) == len(children)
    steps = [(f"[{index}]", child) for index, child in children] or [
        (f".{name}" if name.isidentifier() else f".get_submodule({name!r})", child)
        for name, child in module.named_children()
    ]
    for step, child in steps:
        yield from _stacks(child, path + step) if child is not None else ()
