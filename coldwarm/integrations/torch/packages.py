"""AOTInductor packages in the place of torch.compile. This file needs nothing of coldwarm's.

The packages lie beside it. Each is known by the operations that a call performs, and takes the
program's own tensors as its weights. A call that has no package is compiled as before, with a
warning; it raises where AOT_STRICT is set. The folder holds code, so use only one that you trust.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import io
import json
import os
import pickle
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from . import eager, fit

try:
    from .guards import Guard
    from .tracing import OpTrace, check_private_api

    check_private_api()
    UNSUPPORTED = ""
except Exception as error:  # Every call is then compiled as before.
    UNSUPPORTED = f"packages need a private API that torch {torch.__version__} lacks ({error})"

FOLDER = os.path.dirname(os.path.abspath(__file__))
Run = Callable[[list[Any]], Any]  # It takes tensors and returns tensors.
TRAINS = "its result has gradients, which a package cannot give; call it under torch.no_grad()"
MOST_TRACES = 8  # This limits the traces in a row of one kind of arguments.
MOST_KINDS = 64

_tracing = threading.RLock()  # A trace sets a flag that all threads share.
_thread = threading.local()


def open_public(path: str) -> Run:
    from torch._inductor import aoti_load_package

    package = aoti_load_package(path)
    return lambda tensors: package(*tensors)


def open_direct(path: str) -> Run:
    """Load a package without importing the compiler, as the public loader would."""
    defaults = {"2.6.": (), "2.7.": (False,)}.get(torch.__version__[:4], (False, 1, -1))
    package = torch._C._aoti.AOTIModelPackageLoader(path, "model", *defaults)  # PRIVATE API
    run: Run = getattr(package, "boxed_run", package.run)
    return run


open_package = open_public


def install() -> None:
    eager.replace_compile(lambda model, settings: PackagedCompile(model, settings).replacement())
    eager.defer_hints()


def install_direct() -> None:
    global open_package
    open_package = open_direct
    install()


class Outline(pickle.Pickler):
    """A value without its tensors. Equal outlines have equal bytes."""

    def __init__(self, value: Any) -> None:
        file = io.BytesIO()
        super().__init__(file, protocol=4)
        self.fast = True  # Otherwise the bytes would tell which strings are one object.
        self.tensors: list[Any] = []
        self.objects: list[Any] = []  # Modules, functions and classes are not copied.
        self.dump(value)
        self.data = file.getvalue()

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, torch.Tensor):
            return f"tensor {_number(self.tensors, value)}"
        if isinstance(value, torch.nn.Module | types.FunctionType | type):
            return f"object {_number(self.objects, value)}"
        return None

    def identity(self) -> Any:
        return self.data, list(map(id, self.tensors + self.objects))


def _number(known: list[Any], value: Any) -> int:
    for number, each in enumerate(known):
        if each is value:
            return number
    known.append(value)
    return len(known) - 1


class OutlineUnpickler(pickle.Unpickler):
    """Makes a value from an outline and its tensors."""

    def __init__(self, outline: Outline, tensors: Any) -> None:
        super().__init__(io.BytesIO(outline.data))
        self._kinds = {"tensor": tensors, "object": outline.objects}

    def persistent_load(self, name: str) -> Any:
        kind, number = name.split()
        return self._kinds[kind][int(number)]


class GuardedPackage(NamedTuple):
    """A package with the weights that a traced call used. It is valid while the guard holds."""

    guard: Guard
    shared: dict[int, Any]  # The callable can also reach these arguments by another way.
    weights: list[Any]
    package: Run
    outputs: Outline

    def fits(self, tensors: list[Any]) -> bool:
        return all(tensors[at] is each for at, each in self.shared.items()) and self.guard.holds()

    def run(self, tensors: list[Any]) -> Any:
        with torch._C._DisableAutocast():  # PRIVATE API. The package holds the casts already.
            return OutlineUnpickler(self.outputs, self.package(tensors + self.weights)).load()


class PackagedCompile:
    """The stand-in for one call of torch.compile."""

    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        self.model, self.settings, owner = model, settings, getattr(model, "__self__", model)
        is_module = isinstance(owner, torch.nn.Module)
        self.name = getattr(type(owner) if is_module else model, "__name__", "callable")
        self._served: dict[Any, GuardedPackage] = {}
        self._packages: dict[str, Run] = {}
        self._traces: collections.Counter[Any] = collections.Counter()
        self._compiled: Any = None

    def replacement(self) -> Any:
        """Return what the program gets from torch.compile."""
        if isinstance(self.model, torch.nn.Module):
            return CompiledModule(self)

        @functools.wraps(self.model)
        def compiled(*args: Any, **kwargs: Any) -> Any:
            return self.call(args, kwargs)

        return compiled

    def call(self, args: Any, kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or getattr(_thread, "traced", False):
            return self.model(*args, **kwargs)  # An outer callable holds this one.
        if UNSUPPORTED:
            return self.mismatch(UNSUPPORTED)(*args, **kwargs)
        try:
            inputs = Outline((args, kwargs))
        except Exception as error:
            return self.mismatch(f"its arguments cannot be described ({error})")(*args, **kwargs)
        layouts = [(fit.layout(tensor), tensor.requires_grad) for tensor in inputs.tensors]
        modes = [torch.is_grad_enabled(), torch.is_inference_mode_enabled()]
        modes += map(torch.is_autocast_enabled, ("cpu", "cuda"))
        modes += [torch._C._len_torch_function_stack()]  # PRIVATE API. torch.device(...) is on it.
        kind = (inputs.data, *map(id, inputs.objects), *layouts, *modes)
        if (served := self._served.get(kind)) and served.fits(inputs.tensors):
            self._traces[kind] = 0
            return served.run(inputs.tensors)
        if self._compiled is not None:
            return self._compiled(*args, **kwargs)
        with _tracing:
            if self._served.get(kind) is served:  # Otherwise another thread has just traced it.
                return self.trace(kind, inputs, args, kwargs)
        return self.call(args, kwargs)

    def trace(self, kind: Any, inputs: Outline, args: Any, kwargs: Any) -> Any:
        """Make the call uncompiled, and then again from the package that has its operations."""
        self._served.pop(kind, None)
        self._traces[kind] += 1
        if self._traces[kind] > MOST_TRACES or len(self._traces) > MOST_KINDS:
            why = "it has side effects, or its arguments or the objects around it keep changing"
            return self.mismatch(why)(*args, **kwargs)
        guard = Guard(self.model, *inputs.objects)
        trace, output, served = OpTrace(inputs.tensors, guard), None, None
        try:
            _thread.traced = True
            guard.tracer.enter_context(trace.recording())
            output = guard.run(self.model, args, kwargs)
        except Exception as error:
            if not _changed_nothing(guard, inputs, args, kwargs):
                raise
            guard.refuse(f"its trace raised {error!r}")
        finally:
            _thread.traced = False
        is_pure = _changed_nothing(guard, inputs, args, kwargs)
        try:
            served = None if guard.refusal else self.serve(trace, inputs, Outline(output))
        except Exception as error:
            guard.refuse(repr(error))
        instead: Any = None if served else self.mismatch(guard.refusal)
        if not is_pure:
            return output  # A second call would repeat its side effects.
        trace.rewind()
        if not served:
            return instead(*args, **kwargs)
        self._served[kind] = served
        return served.run(inputs.tensors)

    def serve(self, trace: OpTrace, inputs: Outline, outputs: Outline) -> GuardedPackage | None:
        guard = trace.guard
        if torch.is_grad_enabled() and any(each.requires_grad for each in outputs.tensors):
            guard.refuse(TRAINS)
        others = (each for each in outputs.objects if not isinstance(each, type))
        if any("<" in getattr(each, "__qualname__", "<module>") for each in others):
            guard.refuse("it returns a module or a closure")
        trace.returned = [trace.slot(each) for each in outputs.tensors]
        outputs.tensors.clear()
        if guard.refusal or not (package := self.find(trace)):
            return None
        shared = {at: each for at, each in enumerate(inputs.tensors) if id(each) in guard.seen}
        return GuardedPackage(guard, shared, trace.inputs[len(inputs.tensors) :], package, outputs)

    def find(self, trace: OpTrace) -> Run | None:
        layouts, settings = list(map(fit.layout, trace.inputs)), sorted(self.settings.items())
        exact = torch.are_deterministic_algorithms_enabled()
        key = repr((layouts, trace.steps, trace.returned, settings, exact))
        stem = os.path.join(FOLDER, hashlib.sha256(key.encode()).hexdigest()[:32])
        if stem not in self._packages and (package := self.open(stem, trace)):
            self._packages[stem] = package
        return self._packages.get(stem)

    def open(self, stem: str, trace: OpTrace) -> Run | None:
        why = "no package was built for this code with these arguments and settings"
        if os.path.exists(f"{stem}.json"):
            with open(f"{stem}.json") as file:
                why = fit.lacking(json.load(file))
        trace.guard.refuse(why)
        return None if why else open_package(f"{stem}.pt2")

    def mismatch(self, why: str) -> Any:
        """Return the callable that makes a call for which there is no package."""
        if os.environ.get("AOT_STRICT"):
            raise RuntimeError(f"{self.name} has no package: {why}")
        warnings.warn(f"torch compiles {self.name}: {why}", stacklevel=1)
        if self._compiled is None:
            self._compiled = eager.really_compile(self.model, self.settings)
        return self._compiled


def _changed_nothing(guard: Guard, inputs: Outline, args: Any, kwargs: Any) -> bool:
    if Outline((args, kwargs)).identity() != inputs.identity():
        guard.refuse("it changes an object among its arguments", changed=True)
    guard.is_pure = guard.is_pure and guard.holds()
    return guard.is_pure


class CompiledModule(torch.nn.Module):  # type: ignore[misc]
    """Like torch's own wrapper, it holds the module as `_orig_mod`, and shows its attributes."""

    def __init__(self, compiled: PackagedCompile) -> None:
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
