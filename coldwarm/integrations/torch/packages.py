"""AOTInductor packages in the place of torch.compile. This file needs nothing of coldwarm's.

The packages lie beside it. Each serves one compiled callable with one kind of arguments, and holds
the weights that it was built with. Any other call runs uncompiled, with a warning; it raises where
AOT_STRICT is set. The folder holds code and pickles, so use only one that you trust.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import io
import os
import pickle
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import eager

FOLDER = os.path.dirname(os.path.abspath(__file__))
Run = Callable[[list[Any]], Any]  # from tensors to tensors

_counts: collections.Counter[str] = collections.Counter()
_thread = threading.local()


def open_public(path: str) -> Run:
    from torch._inductor import aoti_load_package

    package = aoti_load_package(path)
    return lambda tensors: package(*tensors)


def open_direct(path: str) -> Run:
    """It imports no compiler, and does not check the hardware."""
    defaults = {"2.6.": (), "2.7.": (False,)}.get(torch.__version__[:4], (False, 1, -1))
    package = torch._C._aoti.AOTIModelPackageLoader(path, "model", *defaults)  # PRIVATE API
    run: Run = getattr(package, "boxed_run", package.run)
    return run


open_package = open_public


def install() -> None:
    eager.replace_compile(lambda model, settings: Compiled(model).in_place())
    eager.drop_hints()


def install_direct() -> None:
    global open_package
    open_package = open_direct
    install()


class Outline(pickle.Pickler):
    """A value without its tensors. Equal outlines have equal bytes, in any process."""

    def __init__(self, value: Any, objects: list[Any] | None = None) -> None:
        """`objects` numbers the modules and functions that it holds, which are not copied."""
        file = io.BytesIO()
        super().__init__(file, protocol=4)
        self.fast = True  # else the bytes would tell which strings are one object
        self.tensors: list[Any] = []
        self._objects = objects
        self.dump(value)
        self.data = file.getvalue()

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, torch.Tensor):
            number = _number(self.tensors, value)
            if self._objects is None:
                return f"tensor {number}"
            form = f"{value.dtype} {value.device} {tuple(value.shape)} {value.stride()}"
            return f"tensor {number} {form}"
        if self._objects is None:
            return None
        if isinstance(value, torch.nn.Module):
            return f"object {_number(self._objects, value)} {value.training}"
        if isinstance(value, types.FunctionType) and "<" in value.__qualname__:
            return f"object {_number(self._objects, value)}"
        return None


def _number(known: list[Any], value: Any) -> int:
    for number, each in enumerate(known):
        if each is value:
            return number
    known.append(value)
    return len(known) - 1


class Filler(pickle.Unpickler):
    """Makes a value from an outline and its tensors."""

    def __init__(self, outline: bytes, tensors: Any, objects: Any = ()) -> None:
        super().__init__(io.BytesIO(outline))
        self._kinds = {"tensor": tensors, "object": objects}

    def persistent_load(self, name: str) -> Any:
        kind, number, *_ = name.split()
        return self._kinds[kind][int(number)]


class Compiled:
    """One call of torch.compile. A later process knows it by its name and its turn."""

    def __init__(self, model: Any) -> None:
        self.model, self.owner = model, getattr(model, "__self__", model)
        is_module = isinstance(self.owner, torch.nn.Module)
        self.name = getattr(type(self.owner) if is_module else model, "__name__", "callable")
        _counts[self.name] += 1
        self.turn = _counts[self.name]
        self.objects: list[Any] = []
        self._served: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def in_place(self) -> Any:
        """What the program gets."""
        if isinstance(self.model, torch.nn.Module):
            return CompiledModule(self)

        @functools.wraps(self.model)
        def compiled(*args: Any, **kwargs: Any) -> Any:
            return self.call(args, kwargs)

        return compiled

    def call(self, args: Any, kwargs: Any) -> Any:
        if getattr(_thread, "uncompiled", False):  # an outer callable holds this one
            return self.model(*args, **kwargs)
        try:
            inputs = Outline((args, kwargs), self.objects)
        except Exception as error:
            return self.unserved(args, kwargs, f"its arguments cannot be described ({error})")
        autocast = [torch.is_autocast_enabled(device) for device in ("cpu", "cuda")]
        kind = (inputs.data, getattr(self.owner, "training", None), *autocast)
        if kind not in self._served:
            with self._lock:
                if kind not in self._served:
                    digest = hashlib.sha256(repr((self.name, self.turn, kind)).encode()).hexdigest()
                    self._served[kind] = self.open(os.path.join(FOLDER, digest[:16]), inputs)
        return self.run(self._served[kind], inputs, args, kwargs)

    def open(self, stem: str, inputs: Outline) -> Any:
        if not os.path.exists(f"{stem}.outputs"):
            return None
        with open(f"{stem}.outputs", "rb") as file:
            return open_package(f"{stem}.pt2"), file.read()

    def run(self, served: Any, inputs: Outline, args: Any, kwargs: Any) -> Any:
        if served is None:
            return self.unserved(args, kwargs, "no package was built for these arguments")
        package, outputs = served
        return Filler(outputs, package(inputs.tensors)).load()

    def unserved(self, args: Any, kwargs: Any, why: str) -> Any:
        if os.environ.get("AOT_STRICT"):
            raise RuntimeError(f"{self.name} has no package: {why}")
        warnings.warn(f"{self.name} runs uncompiled: {why}", stacklevel=1)
        return self.uncompiled(self.model, *args, **kwargs)

    @staticmethod
    def uncompiled(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        before, _thread.uncompiled = getattr(_thread, "uncompiled", False), True
        try:
            return function(*args, **kwargs)
        finally:
            _thread.uncompiled = before


class CompiledModule(torch.nn.Module):  # type: ignore[misc]
    """Like torch's own wrapper, it holds the module as `_orig_mod`, and shows its attributes."""

    def __init__(self, compiled: Compiled) -> None:
        super().__init__()
        self.training = compiled.model.training
        self._orig_mod = compiled.model
        self._compiled = compiled

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled.call(args, kwargs)

    def __getattr__(self, name: str) -> Any:
        model = vars(self).get("_modules", {}).get("_orig_mod")
        if model is None:
            raise AttributeError(name)
        return model if name == "_orig_mod" else getattr(model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_compiled" in vars(self) and name not in vars(self):
            setattr(self._orig_mod, name, value)
        else:
            super().__setattr__(name, value)
