"""A built workload, ready to be compiled and called on each shape."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from coldwarm.scenario import Context, Implementation, Scenario, Workload

from .adapter import Adapter
from .lazy import Endless, LazyRunner, is_async, is_lazy

Inputs = tuple[tuple[Any, ...], dict[str, Any]]  # These are the args and kwargs of a call.


class BadScenario(Exception):
    """The scenario file breaks the API's rules."""


class Program:
    def __init__(self, scenario: Scenario, implementation: Implementation, adapter: Adapter):
        self.adapter = adapter
        self.shapes = scenario.shapes
        self.seed = scenario.seed
        self.implementation = implementation
        adapter.seed(self.seed)
        context = Context(adapter.device, implementation.params, self.seed, adapter.to_tensor)
        self.workload = _as_workload(implementation.builder(context), implementation)
        self.fn = self.workload.fn
        self.came_compiled = adapter.is_compiled(self.fn)
        self._runner, self._lazy = LazyRunner(), False
        if is_async(self.workload.call or self.fn):
            self._runner.open_loop()  # The loop must exist before the clock starts.

    @property
    def has_input_function(self) -> bool:
        return callable(self.workload.inputs) and not self.adapter.is_tensor(self.workload.inputs)

    def compile(self) -> None:
        """Replace `fn` with its compiled form."""
        how = self.implementation.compile
        if callable(how):
            self.fn = how(self.workload.fn)
            if not callable(self.fn):
                raise BadScenario(f"compile= returned {type(self.fn).__name__}, not a callable")
        elif how is not False:
            self.fn = self.adapter.compile(self.workload, {} if how is True else how)

    def inputs(self, shape: str) -> Inputs:
        """Return a shape's inputs. Fixed inputs are the same objects every time."""
        value = self.workload.inputs
        if self.has_input_function:
            value = _call_with_shape(value, shape, self.shapes[shape])
        if isinstance(value, Mapping):
            return (), dict(value)
        return (tuple(value) if isinstance(value, tuple | list) else (value,)), {}

    @contextlib.contextmanager
    def mode(self) -> Iterator[None]:
        """Enter the gradient mode and the workload's context, which surround every `call`."""
        context = self.workload.context or contextlib.nullcontext
        with self.adapter.gradient_mode(self.workload.backward), context():
            yield

    def call(self, inputs: Inputs) -> Any:
        """Make one call, without waiting for the device."""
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
            return self._runner.finish(output)
        except Endless as error:
            raise BadScenario(f"{_place(self.workload.fn)}{error}") from None

    def whole_call(self) -> Callable[[Inputs], Any]:
        """Return the call for steady state. It uses `finish` only if a first call needed it."""
        return (lambda inputs: self.finish(self.call(inputs))) if self._lazy else self.call


def _call_with_shape(make: Callable[..., Any], shape: str, keywords: Mapping[str, Any]) -> Any:
    try:
        return make(**keywords)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # The function itself raised it.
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
