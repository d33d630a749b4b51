"""The scenario API.

Every measured process imports this module, so it imports nothing itself: `typing` and
`dataclasses` alone would add more than 10 ms to a start.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from contextlib import AbstractContextManager
    from typing import Any

    Builder = Callable[["Context"], Any]
    Compile = Mapping[str, Any] | Callable[[Any], Any] | bool
    PerCall = float | Callable[..., float] | None


class Skip(Exception):
    """Raise it in a builder, with the reason, where the implementation cannot run."""


class Workload:
    """A builder returns this when a callable and its inputs are not enough."""

    def __init__(
        self,
        fn: Callable[..., Any],
        inputs: Any = (),
        *,
        context: Callable[[], AbstractContextManager[Any]] | None = None,
        call: Callable[..., Any] | None = None,
        backward: bool = False,
        input_spec: Any = None,
        compare: str | Callable[[Any, Any], Any] = "close",
        rtol: float | None = None,
        atol: float | None = None,
        tokens: PerCall = None,
        bytes: PerCall = None,
        kernels: int = 0,
        note: str | None = None,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"a workload needs a callable first, not {type(fn).__name__}")
        if compare not in ("close", "dropout") and not callable(compare):
            raise ValueError(f"compare= takes 'close', 'dropout' or a function, not {compare!r}")
        if context is not None and not callable(context):
            raise TypeError("context= takes a function that returns a context manager")
        self.fn = fn
        self.inputs = inputs
        self.context = context
        self.call = call
        self.backward = backward
        self.input_spec = input_spec
        self.compare = compare
        self.rtol = rtol
        self.atol = atol
        self.tokens = tokens
        self.bytes = bytes
        self.kernels = kernels  # This many kernels are shown even without --kernels.
        self.note = note


class Context:
    """A builder gets this, with the device, its parameters, and reproducible inputs."""

    def __init__(
        self, device: Any, params: dict[str, Any], seed: int, to_tensor: Callable[[Any, Any], Any]
    ) -> None:
        self.device = device
        self.params = params
        self.seed = seed
        self._to_tensor = to_tensor

    def randn(self, name: str, *shape: int, dtype: Any = "float32") -> Any:
        """Return normal values on the device. A name gives the same in any framework or process."""
        values = self._generator(name).standard_normal(_sizes(shape), "float32")
        return self._to_tensor(values, dtype)

    def randint(self, name: str, high: int, *shape: int, dtype: Any = "int64") -> Any:
        """Return integers from 0 to below `high`, as reproducible as the values of `randn`."""
        return self._to_tensor(self._generator(name).integers(0, high, _sizes(shape)), dtype)

    def _generator(self, name: str) -> Any:
        import numpy

        if not isinstance(name, str):
            raise TypeError("give the tensor a name first, as in ctx.randn('x', 2, 768)")
        return numpy.random.default_rng([self.seed, *name.encode()])


def _sizes(shape: tuple[Any, ...]) -> tuple[int, ...]:
    """Accept sizes one by one or as a tuple, as torch does."""
    return tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape


class Implementation:
    """A framework, a builder and its settings."""

    def __init__(
        self,
        framework: str,
        builder: Builder,
        *,
        name: str | None = None,
        compile: Compile = True,
        env: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        opt_in: bool = False,
    ) -> None:
        if not (isinstance(compile, bool) or callable(compile) or hasattr(compile, "keys")):
            raise TypeError(
                f"compile= takes the compiler's keywords, a function or False, not {compile!r}"
            )
        for key, value in (env or {}).items():
            if not isinstance(key, str) or not key or "=" in key or value is None:
                raise ValueError(f"env= takes names with their values, not {key!r}: {value!r}")
        self.framework = framework
        self.builder = builder
        self.name = _checked_name(framework if name is None else name)
        self.compile = compile
        self.env = {key: str(value) for key, value in (env or {}).items()}
        self.params = dict(params or {})
        self.opt_in = opt_in


class Scenario:
    """One workload, in one or more implementations."""

    def __init__(
        self,
        *,
        name: str | None = None,
        shapes: Mapping[str, Mapping[str, Any]] | None = None,
        same_output: bool = False,
        seed: int = 2024,
    ) -> None:
        if shapes is not None and not (
            hasattr(shapes, "items")
            and all(isinstance(k, str) and hasattr(v, "items") for k, v in shapes.items())
        ):
            raise TypeError("shapes= maps names to keywords, as in {'long': {'seq': 2048}}")
        self.name = None if name is None else _checked_name(name)
        self.shapes = {k: dict(v) for k, v in (shapes or {"default": {}}).items()}
        self.same_output = same_output
        self.seed = seed
        self.implementations: list[Implementation] = []

    def torch(self, builder: Builder | None = None, /, **settings: Any) -> Any:
        """Register a builder for `torch.compile`."""
        return self._register("torch", builder, settings)

    def paddle(self, builder: Builder | None = None, /, **settings: Any) -> Any:
        """Register a builder for `paddle.jit.to_static`."""
        return self._register("paddle", builder, settings)

    def jax(self, builder: Builder | None = None, /, **settings: Any) -> Any:
        """Register a builder for `jax.jit`."""
        return self._register("jax", builder, settings)

    def python(self, builder: Builder | None = None, /, **settings: Any) -> Any:
        """Register a builder on NumPy arrays; `compile=` is its compiler, such as `numba.njit`."""
        return self._register("python", builder, settings)

    def tensorflow(self, builder: Builder | None = None, /, **settings: Any) -> Any:
        """Register a builder for `tf.function(jit_compile=True)`."""
        return self._register("tensorflow", builder, settings)

    def framework(self, name: str, builder: Builder | None = None, /, **settings: Any) -> Any:
        """Register a builder for the framework that a plugin adds under this name."""
        return self._register(name, builder, settings)

    def _register(self, framework: str, builder: Builder | None, settings: dict[str, Any]) -> Any:
        known = Implementation.__init__.__kwdefaults__ or {}
        for key in settings.keys() - known.keys():
            from .errors import suggest

            raise TypeError(f"@scenario.{framework} has no setting {key!r}. {suggest(key, known)}")

        def register(function: Builder) -> Builder:
            if not callable(function):
                raise TypeError(f"@scenario.{framework} takes keywords only, as in name='fast'")
            new = Implementation(framework, function, **settings)
            if any(other.name == new.name for other in self.implementations):
                raise ValueError(f"two implementations are named {new.name!r}; give one a name=")
            # Stacked decorators run from the bottom up; keep them in reading order.
            stacked = (i for i, old in enumerate(self.implementations) if old.builder is function)
            self.implementations.insert(next(stacked, len(self.implementations)), new)
            return function

        return register if builder is None else register(builder)


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip() or "/" in name or "@" in name:
        raise ValueError(f"{name!r} cannot be a name: use text without '/' or '@'")
    return name
