"""Outputs as plain data, which any interpreter and any NumPy can read back."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy

from .adapter import Adapter


class Tensor(NamedTuple):
    dtype: str  # the framework's, which sets the tolerance
    stored_as: str
    shape: tuple[int, ...]
    data: bytes

    def array(self) -> Any:
        return numpy.frombuffer(self.data, self.stored_as).reshape(self.shape)


class Opaque(NamedTuple):
    """An object that cannot be compared."""

    kind: str


def freeze(value: Any, adapter: Adapter) -> Any:
    """A copy on the host, as dicts, tuples, scalars and `Tensor`s."""
    if adapter.is_tensor(value):
        array, dtype = adapter.to_numpy(value)
        return Tensor(dtype, array.dtype.str, array.shape, array.tobytes())
    if isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc":
        return Tensor(value.dtype.name, value.dtype.str, value.shape, value.tobytes())
    if hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "get"):
        return freeze(value.get(), adapter)
    if isinstance(value, Mapping):
        return {str(key): freeze(item, adapter) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: freeze(getattr(value, f.name), adapter) for f in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        return tuple(freeze(item, adapter) for item in value)
    if value is None or type(value) in (bool, int, float, complex, str, bytes):
        return value
    return Opaque(type(value).__name__)


def thaw(value: Any, to_tensor: Callable[[Any], Any]) -> Any:
    if isinstance(value, Tensor):
        return to_tensor(value.array().copy())
    if isinstance(value, dict):
        return {key: thaw(item, to_tensor) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(thaw(item, to_tensor) for item in value)
    return value


def leaves(value: Any, path: str = "output") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key in sorted(value):
            yield from leaves(value[key], f"{path}[{key!r}]")
    elif type(value) is tuple:
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    elif value is not None and not isinstance(value, Opaque):
        yield path, value
