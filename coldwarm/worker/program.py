"""A built workload, ready to be compiled and called on each shape."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from coldwarm.scenario import Context, Implementation, Scenario, Workload

from .adapter import Adapter
from .lazy import Driver, Endless, is_async, is_lazy

Inputs = tuple[tuple[Any, ...], dict[str, Any]]  # positional and keyword arguments


class BadScenario(Exception):
    """The scenario file breaks the API's rules."""


class Program:
    def __init__(self, scenario: Scenario, implementation: Implementation, adapter: Adapter):
        self.adapter = adapter
        self.shapes = scenario.shapes
        self.seed = scenario.seed
        self._compile = implementation.compile
        adapter.seed(self.seed)
        context = Context(adapter.device, implementation.params, self.seed, adapter.to_tensor)
        self.workload = _as_workload(implementation.builder(context), implementation)
        self.fn = self.workload.fn
        self.came_compiled = adapter.is_compiled(self.fn)
        self._driver, self._lazy = Driver(), False
        if is_async(self.workload.call or self.fn):
            self._driver.open_loop()  # before the clock starts

    @property
    def has_input_function(self) -> bool:
        return callable(self.workload.inputs) and not self.adapter.is_tensor(self.workload.inputs)

    def compile(self) -> None:
        """Replace `fn` with its compiled form."""
        if callable(self._compile):
            self.fn = self._compile(self.workload.fn)
            if not callable(self.fn):
                raise BadScenario(f"compile= returned {type(self.fn).__name__}, not a callable")
        elif self._compile is not False:
            keywords = {} if self._compile is True else self._compile
            self.fn = self.adapter.compile(self.workload, keywords)

    def inputs(self, shape: str) -> Inputs:
        """A shape's inputs. Fixed inputs are the same objects every time."""
        value = self.workload.inputs
        if self.has_input_function:
            value = _call_with_shape(value, shape, self.shapes[shape])
        if isinstance(value, Mapping):
            return (), dict(value)
        return (tuple(value) if isinstance(value, tuple | list) else (value,)), {}

    @contextlib.contextmanager
    def mode(self) -> Iterator[None]:
        """The gradient mode and the workload's context; every `call` happens inside it."""
        context = self.workload.context or contextlib.nullcontext
        with self.adapter.gradient_mode(self.workload.backward), context():
            yield

    def call(self, inputs: Inputs) -> Any:
        """One call, not synchronised."""
        args, kwargs = inputs
        forward: Callable[..., Any] = self.fn
        if self.workload.call is not None:
            forward = functools.partial(self.workload.call, forward)
        if self.workload.backward:
            return self.adapter.forward_backward(forward, self.workload, args, kwargs)
        return forward(*args, **kwargs)

    def finish(self, output: Any) -> Any:
        """Run what a call returned to its end, if that is a coroutine, a generator or the like."""
        if not is_lazy(output) or self.adapter.is_tensor(output):
            return output
        self._lazy = True
        try:
            return self._driver.finish(output)
        except Endless as error:
            raise BadScenario(f"{_place(self.workload.fn)}{error}") from None

    def whole_call(self) -> Callable[[Inputs], Any]:
        """`call` for steady state. It finishes its output only if a first call had to."""
        return (lambda inputs: self.finish(self.call(inputs))) if self._lazy else self.call


def _call_with_shape(make: Callable[..., Any], shape: str, keywords: Mapping[str, Any]) -> Any:
    try:
        return make(**keywords)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # raised within the function
            raise
        raise BadScenario(
            f"{_place(make)}the input function must take the keys of the shape {shape!r} "
            f"({', '.join(keywords) or 'it has none'}) as its arguments: {error}"
        ) from None


def _place(function: Any) -> str:
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}: " if code else ""


def _as_workload(built: Any, implementation: Implementation) -> Workload:
    if isinstance(built, Workload):
        return built
    if isinstance(built, tuple) and len(built) == 2 and callable(built[0]):
        return Workload(*built)
    got = type(built).__name__
    if isinstance(built, tuple):
        got = f"({', '.join(type(part).__name__ for part in built)})"
    where = _place(implementation.builder)
    raise BadScenario(
        f"{where}the builder returned {got}; return (callable, inputs) or a coldwarm.Workload"
    )
