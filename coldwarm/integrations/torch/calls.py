"""Record the calls of a compiled callable in an untimed start: their outputs, and their time."""

from __future__ import annotations

import functools
import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from coldwarm.hook import log
from coldwarm.worker.call_record import CallRecord
from coldwarm.worker.outputs import freeze

from .adapter import TorchAdapter
from .effects import Effects, leaves, tensors

if TYPE_CHECKING:
    from coldwarm.protocol.changes import ChangePlan

    from .sites import Site

MOST_KINDS = 8  # Only this many kinds of call are recorded for one callable.
WARM_UP_CALLS = 3  # CUDA graphs are recorded within this many calls.
FEWEST_TIMED, MOST_TIMED, REPEAT_S = 3, 50, 1.0
GRADIENT_SAMPLE = 4096  # About this many values of each gradient are compared.


def seed() -> None:
    """Make a program that sets no seed build the same weights in each recorded start."""
    TorchAdapter().seed(0)


def recorded(compiled: Any, site: Site, plan: ChangePlan) -> Any:
    """Return `compiled` with its calls recorded. A module stays the same object."""
    if not isinstance(compiled, torch.nn.Module):
        record = Recorder(compiled, site, plan)
        return functools.wraps(compiled)(lambda *args, **kwargs: record(args, kwargs))
    if compiled is site.target:  # PRIVATE API: this is where Module.compile puts its result.
        compiled._compiled_call_impl = recorded(compiled._call_impl, site, plan)
    else:
        compiled.forward = recorded(compiled.forward, site, plan)
    return compiled


class Recorder:
    """A kind of call is a set of shapes. Its first call is checked, and its later ones timed."""

    def __init__(self, function: Callable[..., Any], site: Site, plan: ChangePlan) -> None:
        self._function, self._site, self._measures = function, site, plan["measures"]
        self._record = CallRecord(site.key, plan)
        self._calls = Counter[str]()
        self._first_weights: list[list[object]] | None = None

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.compiler.is_compiling():  # The callable is a part of another one's graph.
            return self._function(*args, **kwargs)
        call, module = (
            functools.partial(self._function, *args, **kwargs),
            self._site.module_of(args),
        )
        if not (self._record.claim(lambda: self._site.facts(module)) and self._measures):
            return call()
        inputs = [each for each in leaves((args, kwargs)) if each is not module]
        kind = str([torch.is_grad_enabled(), *(tuple(each.shape) for each in tensors(inputs))])
        if kind not in self._calls and len(self._calls) == MOST_KINDS:
            return call()
        self._calls[kind] += 1
        if self._calls[kind] == 1:
            return self._first(call, kind, module, inputs)
        is_timed = WARM_UP_CALLS < self._calls[kind] <= WARM_UP_CALLS + MOST_TIMED
        return self._timed(call, kind) if is_timed else call()

    def _first(self, call: Callable[[], Any], kind: str, module: Any, inputs: list[Any]) -> Any:
        given, effects = _frozen(tensors(inputs)), Effects(self._site.target, module, inputs)
        output = call()
        draws = effects.drew_random_numbers()
        if self._record.may_repeat(kind, effects.why_harmful):
            del output
            trains = getattr(module, "training", True)
            self._repeat(call, kind, [*effects.weights, *tensors(inputs)] if trains else [])
            effects.restore_generators()
            output = call()  # A CUDA graph's repeats overwrite its earlier outputs.
        if self._first_weights is None:
            self._first_weights = effects.weights_before
        # An optimiser magnifies rounding, so nothing is compared once the weights have changed.
        if effects.weights_before == self._first_weights:
            check = functools.partial(self._record.check, kind, given, draws, _autocast_type())
            check("output", _frozen(output))
            _on_gradients(output, effects.weights, lambda found: check("gradients", found))
        return output

    def _timed(self, call: Callable[[], Any], kind: str) -> Any:
        """Time one of the program's own calls, and its backward pass if it gets one."""
        compiles, began = log.compile_count, _now()

        def ended(part: str, began: float) -> None:
            if log.compile_count == compiles:
                self._record.timed(kind, part, _now() - began)

        output = call()
        ended("forward", began)
        _after_backward(output, functools.partial(ended, "backward"))
        return output

    def _repeat(self, call: Callable[[], Any], kind: str, trained: list[Any]) -> None:
        """Time the call again and again. Gradients are taken without adding to any .grad."""
        trained, times = [each for each in trained if each.requires_grad], list[float]()
        while len(timed := times[WARM_UP_CALLS:]) < FEWEST_TIMED or (
            len(timed) < MOST_TIMED and sum(timed) < REPEAT_S
        ):
            began = _now()
            outputs = [each for each in tensors(call()) if each.requires_grad]
            if outputs and trained:
                ones = [torch.ones_like(each) for each in outputs]
                torch.autograd.grad(outputs, trained, ones, allow_unused=True)
            del outputs
            times.append(_now() - began)
        self._record.timed(kind, "repeated", statistics.median(timed))


def _on_gradients(output: Any, weights: list[Any], listener: Callable[[Any], None]) -> None:
    """Give the gradients of the program's own backward pass to `listener`, as one frozen tensor.

    Some gradients are zero but for rounding, and so can be judged only beside the others.
    """
    found: dict[int, Any] = {}

    def keep(index: int, gradient: Any) -> None:
        if gradient is not None:
            flat = gradient.detach().to_dense().flatten()
            found.setdefault(index, flat[:: flat.numel() // GRADIENT_SAMPLE + 1].cpu().clone())

    def ended(began: float) -> None:
        for handle in handles:
            handle.remove()
        if found:
            listener(_frozen(torch.cat([found[index] for index in sorted(found)])))

    trained = enumerate(weights) if _after_backward(output, ended) else ()
    handles = [w.register_hook(functools.partial(keep, i)) for i, w in trained if w.requires_grad]


def _after_backward(output: Any, listener: Callable[[float], None]) -> bool:
    """Have the first backward pass through `output` call `listener` with the time it began."""
    began: list[float] = []

    def reached(gradient: Any) -> None:
        if not began:
            began.append(_now())
            engine = torch.autograd.Variable._execution_engine  # PRIVATE API
            engine.queue_callback(lambda: listener(began[0]))

    return bool([each.register_hook(reached) for each in tensors(output) if each.requires_grad])


def _frozen(value: Any) -> Any:
    return freeze(value, TorchAdapter(), refuse_lazy=False)


def _autocast_type() -> str | None:
    """Return the narrow type in which a call computes, whatever the type of its results."""
    devices = (each for each in ("cuda", "cpu") if torch.is_autocast_enabled(each))
    return next((str(torch.get_autocast_dtype(d)).removeprefix("torch.") for d in devices), None)


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()
