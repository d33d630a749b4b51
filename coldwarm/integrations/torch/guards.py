"""Check that a traced call would go the same way again. This file needs nothing of coldwarm's.

A guard notes all that the call can reach, before the code that reads it runs. A needless alarm only
costs one more trace. Modules and classes are too large to note whole, so of those it notes the
names that the running code mentions.
"""

import collections
import contextlib
import dis
import functools
import gc
import io
import itertools
import logging
import operator
import os
import pickle
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import Field
from typing import Any

import torch

from .fit import layout, storage

LEAVES = (str, bytes, int, float, type(None), types.CodeType, logging.Logger, io.IOBase, Field)
BYPASS_DISPATCHER = {"tolist", "numpy", "data_ptr", "untyped_storage"}
STAND_INS = ("PackagedCompile", "CapturingCompile")
# A call of a C function of this name, module or class does more than compute.
EFFECTS = {"print", "input", "open", "manual_seed", "now", "today", "time", "random"}
EFFECTS |= {"posix", "io", "_io", "socket", "_queue", "sqlite3"}
MOST_OBJECTS, MOST_ARRAY_BYTES = 500_000, 1 << 24
BORDER = (object(),)  # It shows where the contents of one object end.


class Guard:
    def __init__(self, *roots: Any) -> None:
        self.seen: dict[int, Any] = {}
        self.is_pure = True  # The call has changed nothing, so it may be made again or left out.
        self.refusal = ""  # This says why no package can stand for the call.
        self.tracer = contextlib.ExitStack()  # Closing it ends the trace, and the call goes on.
        self._entered: set[Any] = set()
        self._names: set[str] = set()
        self._spaces: list[Any] = []
        self._holders: list[Any] = []
        self._held: list[Any] = []
        self._empty: list[Any] = []
        self._dicts: list[Any] = []
        self._keys: list[Any] = []
        self._readings: list[tuple[Callable[[], Any], Any]] = []
        self._read(torch._C._dynamo.guards.GlobalStateGuard().check)  # PRIVATE API
        self._add(*roots, os.environ)

    def holds(self) -> bool:
        held = gc.get_referents(*self._holders)
        return (
            len(held) == len(self._held)
            and not any(self._empty)
            and all(map(operator.is_, held, self._held))
            and list(itertools.chain.from_iterable(self._dicts)) == self._keys
            and all(read() == value for read, value in self._readings)
        )

    def refuse(self, why: str, changed: bool = False) -> None:
        self.refusal, self.is_pure = self.refusal or why, self.is_pure and not changed

    def run(self, function: Any, args: Any, kwargs: Any) -> Any:
        before = sys.getprofile()
        with self.tracer:
            if gc.isenabled():  # What a collection runs would be taken for the call's own work.
                gc.disable()
                self.tracer.callback(gc.enable)  # It is called last, when the trace has ended.
            # cProfile's object is no function, and has its own way to be put back.
            self.tracer.callback(getattr(before, "enable", lambda: sys.setprofile(before)))
            sys.setprofile(self._follow)
            return function(*args, **kwargs)

    def _follow(self, frame: types.FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            module, name = (called.__module__ or "torch").partition(".")[0], called.__name__
            foreign = module not in ("torch", "numpy") and module not in sys.stdlib_module_names
            owner = type(called.__self__)
            reads_tensor = name in BYPASS_DISPATCHER and issubclass(owner, torch.Tensor)
            if foreign or reads_tensor or name == "run_backward":
                self.refuse(f"it calls {name}(), whose work a package cannot do", changed=True)
            self.is_pure &= not {module, name, owner.__module__} & EFFECTS
        elif event == "call" and frame.f_code.co_name.endswith("_compilation_env"):  # PRIVATE API
            self.refuse("it uses torch.cond or its like, which need the compiler", changed=True)
            self.tracer.close()
        elif event == "call" and self.is_pure:
            entered = frame.f_code, id(scope := frame.f_globals)
            if entered not in self._entered and not _is_not_followed(scope.get("__name__")):
                self._entered.add(entered)
                self._enter(frame.f_code, scope)

    def _enter(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        strings = (each for each in code.co_consts if isinstance(each, str))
        new = {code.co_name, *code.co_names, *strings} - self._names
        self._names |= new
        for space in list(self._spaces):
            self._note(space, new & space.keys())
        installed = "-packages" in code.co_filename
        computes_names = not installed and {"getattr", "vars", "__dict__"} & set(code.co_names)
        for each in dis.get_instructions(code):
            if each.opname == "LOAD_GLOBAL":
                self._note(scope, set(scope) if each.argval == "globals" else {each.argval})
                if computes_names and isinstance(scope.get(each.argval), type | types.ModuleType):
                    self._note(space := vars(scope[each.argval]), set(space))
            elif each.opname == "IMPORT_NAME":
                self._add(*map(sys.modules.get, (each.argval, scope.get("__package__") or "")))

    def _note(self, space: Any, names: set[str]) -> None:
        for name in names:
            self._read(lambda name=name: id(space.get(name)))  # type: ignore[misc]
            self._add(space.get(name))

    def _read(self, read: Callable[[], Any]) -> None:
        self._readings.append((read, read()))

    def _add(self, *values: Any) -> None:
        waiting = list(values)
        while waiting and self.is_pure:
            if id(value := waiting.pop()) not in self.seen:
                self.seen[id(value)] = value  # It stays alive, so that its id stays its own.
                waiting += self._watch(value)

    def _watch(self, value: Any) -> Any:
        """Note one object, and return the objects that it leads to."""
        kind = type(value)
        if issubclass(kind, type | types.ModuleType):
            if not _is_not_followed(value.__module__ if issubclass(kind, type) else value.__name__):
                self._spaces.append(space := vars(value))
                self._read(lambda: len(space) - ("__slotnames__" in space))  # pickle adds it.
                self._note(space, self._names & space.keys())
            return value.__mro__ if issubclass(kind, type) else ()
        if issubclass(kind, LEAVES):
            return ()
        if kind.__name__ in STAND_INS and _is_not_followed(kind.__module__):
            return [value.model]
        if issubclass(kind, torch.Tensor):
            self._read(lambda: (layout(value), value.requires_grad, storage(value)))
            return [vars(value)]
        if issubclass(kind, types.FunctionType | threading.local | ContextVar | weakref.ref):
            self._read(lambda: list(map(id, _parts(value))))
            return _parts(value)
        is_array = str(kind.__module__).startswith(("numpy", "random", "array"))
        size = getattr(value, "nbytes", 0) if is_array else 0
        if size > MOST_ARRAY_BYTES or len(self.seen) > MOST_OBJECTS:
            self.refuse("it can reach too much data to check at each call", changed=True)
        elif (is_array and not callable(value)) or kind is bytearray:
            with contextlib.suppress(Exception):  # Arrays and random generators change in place.
                self._read(functools.partial(pickle.dumps, value))
                return ()
        if kind in (dict, collections.OrderedDict, set) and not value:
            self._empty.append(value)  # Each module has a dozen of these, for its hooks.
            return ()
        self.is_pure &= not issubclass(kind, Iterator)  # Nothing shows how far it has come.
        with contextlib.suppress(AttributeError):
            object.__getattribute__(value, "__dict__")  # Python makes it only on demand.
        held = gc.get_referents(value)
        self._holders += (value, BORDER)
        self._held += (*held, *BORDER)
        if kind is dict:
            self._dicts.append(value)
            self._keys += value
        return held


def _parts(value: Any) -> list[Any]:
    """Return what an object leads to, where the garbage collector shows too much or little."""
    if isinstance(value, types.FunctionType):
        defaults = value.__defaults__, value.__kwdefaults__
        return [value.__code__, value.__closure__, vars(value), *defaults]
    if isinstance(value, threading.local):
        return list(vars(value).values())
    return [value() if isinstance(value, weakref.ref) else value.get(None)]


def _is_not_followed(module: Any) -> bool:
    """Return whether a module is the standard library's, torch's internals or one of these."""
    top, inner, *_ = f"{module}.".split(".")
    internal = top == "torch" and inner not in ("", "nn")
    return internal or top in sys.stdlib_module_names or str(module).startswith(f"{__package__}.")
