"""Turn outputs into plain data, which any interpreter and any NumPy can read back."""

import dataclasses
import enum
import types
from collections.abc import Callable, Iterator, Mapping, MutableSequence, Set
from typing import Any, NamedTuple

import numpy

from .adapter import Adapter
from .program import BadScenario

SCALARS: tuple[Any, ...] = (bool, int, float, complex, str, bytes)
UNFINISHED = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)
# An object may lead to a whole model, or to the whole interpreter.
DEEPEST_OBJECT = 8
MOST_OBJECTS = 20_000
MOST_OBJECT_BYTES = 2**30


class Tensor(NamedTuple):
    dtype: str  # This is the framework's type, which sets the tolerance.
    stored_as: str
    shape: tuple[int, ...]
    data: bytes

    def array(self) -> Any:
        return numpy.frombuffer(self.data, self.stored_as).reshape(self.shape)


class Object(NamedTuple):
    """An object of an unknown class, with the state that pickle would keep of it."""

    kind: str
    attributes: dict[str, Any]


class Symbol(NamedTuple):
    """A class, a function or a member of an enum, which is compared by its name alone."""

    name: str


class Opaque(NamedTuple):
    """An object that cannot be compared."""

    kind: str


def freeze(value: Any, adapter: Adapter, *, refuse_lazy: bool = True) -> Any:
    """Return a copy on the host, made of dicts, tuples, scalars and the classes above."""
    return _Freezer(adapter, refuse_lazy).freeze(value, 0)


class _Freezer:
    """One walk over an output. `depth` counts the unknown objects around a value."""

    def __init__(self, adapter: Adapter, refuse_lazy: bool) -> None:
        self._adapter, self._refuse_lazy = adapter, refuse_lazy
        self._open: set[int] = set()
        self._objects = self._object_bytes = 0

    def freeze(self, value: Any, depth: int) -> Any:
        if value is None or type(value) in SCALARS:
            return value
        if id(value) in self._open:
            return Symbol("a reference to its own container")
        self._open.add(id(value))
        try:
            if depth and self._object_bytes > MOST_OBJECT_BYTES:
                return Opaque(type(value).__name__)
            frozen = self._known(value, depth)
            if depth and isinstance(frozen, Tensor):
                self._object_bytes += len(frozen.data)
            return frozen
        finally:
            self._open.remove(id(value))

    def _known(self, value: Any, depth: int) -> Any:
        if self._adapter.is_tensor(value):
            array, dtype = self._adapter.to_numpy(value)
            return Tensor(dtype, array.dtype.str, array.shape, array.tobytes())
        if isinstance(value, numpy.ndarray | numpy.generic):
            if value.dtype.kind in "biufc":
                return Tensor(value.dtype.name, value.dtype.str, value.shape, value.tobytes())
            plain = value.dtype.kind in "OSUMm" or value.dtype.names
            return self.freeze(value.tolist(), depth) if plain else Opaque(f"{value.dtype} array")
        if hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "get"):
            return self.freeze(value.get(), depth)
        if isinstance(value, enum.Enum):
            return Symbol(f"{type(value).__name__}.{value.name or value.value}")
        if isinstance(value, Mapping):
            keys, items = list(map(str, value)), [self.freeze(v, depth) for v in value.values()]
            if len(set(keys)) < len(keys) or any(" at 0x" in key for key in keys):
                return tuple(zip((self.freeze(key, depth) for key in value), items, strict=True))
            return dict(zip(keys, items, strict=True))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in dataclasses.fields(value))
            return {name: self.freeze(getattr(value, name, None), depth) for name in names}
        if isinstance(value, tuple | MutableSequence):
            return tuple(self.freeze(item, depth) for item in value)
        if isinstance(value, Set):
            return tuple(sorted((self.freeze(item, depth) for item in value), key=_order))
        if isinstance(value, UNFINISHED) and self._refuse_lazy and not depth:
            raise BadScenario(
                f"the callable's output holds a {type(value).__name__}, whose work would not be "
                "timed; return it alone, or give the Workload a call= that runs it to its end"
            )
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            closed = getattr(value, "__closure__", None)
            return Opaque("function") if closed else Symbol(value.__qualname__)
        self._objects += 1
        if callable(value) or depth >= DEEPEST_OBJECT or self._objects > MOST_OBJECTS:
            return Opaque(type(value).__name__)
        try:
            return self._unknown(value, depth + 1)
        except Exception:  # The object's own code runs here, and may raise anything.
            return Opaque(type(value).__name__)

    def _unknown(self, value: Any, depth: int) -> Any:
        for scalar in SCALARS:
            if isinstance(value, scalar):
                return scalar(value)
        if hasattr(type(value), "__array__"):
            return self.freeze(numpy.asarray(value), depth)
        # This raises where the object has state that Python cannot see.
        reduced = value.__reduce_ex__(2)
        if isinstance(reduced, str):
            return Symbol(reduced)
        padded: tuple[Any, ...] = (*reduced, None, None, None)
        _, arguments, state, items, pairs = padded[:5]
        found: dict[str, Any] = {}
        with_slots = type(state) is tuple and len(state) == 2 and isinstance(state[1], dict)
        for part in state if with_slots else (state,):
            found |= part if isinstance(part, dict) else {} if part is None else {"state": part}
        rest = [each for each in arguments if each is not type(value)]
        if rest := [*rest, *(items or ()), *(pairs or ())]:
            found["args"] = rest
        attributes = {str(name): self.freeze(item, depth) for name, item in found.items()}
        return Object(type(value).__name__, attributes)


def _order(item: Any) -> tuple[float, str]:
    return (item, "") if isinstance(item, int | float) else (0, repr(item))


def thaw(value: Any, to_tensor: Callable[[Any], Any]) -> Any:
    if isinstance(value, Tensor):
        return to_tensor(value.array().copy())
    if isinstance(value, Object):
        return types.SimpleNamespace(**thaw(value.attributes, to_tensor))
    if isinstance(value, dict):
        return {key: thaw(item, to_tensor) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(thaw(item, to_tensor) for item in value)
    return value


def leaves(value: Any, path: str = "output", *, objects: bool = True) -> Iterator[tuple[str, Any]]:
    """Yield each leaf with its path. Without `objects`, an `Object` is a leaf."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from leaves(value[key], f"{path}[{key!r}]", objects=objects)
    elif type(value) is tuple:
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]", objects=objects)
    elif isinstance(value, Object) and objects:
        for name in sorted(value.attributes):
            yield from leaves(value.attributes[name], f"{path}.{name}")
    elif value is not None:
        yield path, value
