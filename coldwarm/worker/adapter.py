"""What the worker needs from a framework. The defaults serve plain NumPy code."""

from __future__ import annotations

import contextlib
import importlib
import random
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from coldwarm.scenario import Workload

if TYPE_CHECKING:
    from .steady.support import SteadySupport

PLAIN_SUPPORT = "coldwarm.worker.steady.support.SteadySupport"


class NoDevice(Exception):
    """The device that was asked for is not there."""


class Adapter:
    """The base class of a framework's adapter. Importing its module should import the framework."""

    name = "python"
    device: Any = "cpu"  # Builders get this object of the framework's as ctx.device.
    device_name = "cpu"  # This is "cpu" or "cuda:N".
    steady = (
        ""  # This may name a subclass of `SteadySupport` in the same folder, as "module.Class".
    )

    @property
    def on_gpu(self) -> bool:
        return self.device_name != "cpu"

    def gpu_count(self) -> int:
        """Return how many GPUs the framework can use."""
        return 0

    def select_device(self, wanted: str) -> None:
        """Take "auto", "cpu" or "cuda:N", and start the device's runtime."""
        count = 0 if wanted == "cpu" else self.gpu_count()
        if wanted == "auto":
            wanted = "cuda:0" if count else "cpu"
        index = None if wanted == "cpu" else int(wanted.partition(":")[2])
        if index is not None and index >= count:
            raise NoDevice(f"{self.name} sees {count} GPUs here, so it cannot use {wanted}")
        self.device_name = wanted
        self.open_device(index)

    def open_device(self, gpu_index: int | None) -> None:
        """Set `device`, and start its runtime. The index is None for the CPU."""

    def versions(self) -> dict[str, str]:
        """Return the versions that a result records, by package name."""
        return {}

    def seed(self, seed: int) -> None:
        """Seed every generator. This is called before the builder and before each checked call."""
        random.seed(seed)
        if "numpy" in sys.modules:
            sys.modules["numpy"].random.seed(seed)

    def random_state(self) -> list[object]:
        """Return values that change whenever a call draws random numbers."""
        import numpy

        _, keys, position, *_ = numpy.random.get_state(legacy=True)
        return [random.getstate(), bytes(keys), position]  # type: ignore[arg-type]

    def to_tensor(self, array: Any, dtype: Any) -> Any:
        """Return a NumPy array as a tensor of this type on `device`, for `ctx.randn`."""
        return array.astype(dtype)

    def is_tensor(self, value: Any) -> bool:
        return False

    def to_numpy(self, tensor: Any) -> tuple[Any, str]:
        """Return a host array, widened if NumPy lacks its type, and the original type's name."""
        raise NotImplementedError

    def from_numpy(self, array: Any) -> Any:
        """Return a host tensor, which a scenario's own compare function gets."""
        return array

    def compile(self, workload: Workload, keywords: Mapping[str, Any]) -> Callable[..., Any]:
        """Return `workload.fn` compiled with the keywords of `compile=`. This is timed."""
        raise TypeError(
            "plain Python has no compiler of its own: give compile= a function or False"
        )

    def is_compiled(self, fn: Any) -> bool:
        """Return whether a builder's callable has been compiled already, outside the clock."""
        return False

    def why_not_compiled(self, compiled: Any) -> str | None:
        """Return why the framework ran this callable without its compiler, if it can tell."""
        return None

    def gradient_mode(self, backward: bool) -> contextlib.AbstractContextManager[Any]:
        """Return a context manager that switches gradients on or off."""
        return contextlib.nullcontext()

    def forward_backward(
        self, forward: Callable[..., Any], workload: Workload, args: Any, kwargs: Any
    ) -> Any:
        """Return the output and the gradients of its sum."""
        raise TypeError(f"{self.name} has no backward pass")

    def synchronize(self, output: Any = None) -> None:
        """Wait until the device has produced `output`."""

    def peak_device_bytes(self) -> int | None:
        return None

    def hurry_exit(self) -> None:
        """Skip waits at exit that neither write a cache nor could show a crash."""

    def prime(self) -> None:
        """Load what a compile will load, so that no timed start finds the page cache cold."""

    def steady_support(self) -> SteadySupport:
        """Return the helper for steady state, which is imported only once the clock has stopped."""
        folder = type(self).__module__.rpartition(".")[0]
        path = f"{folder}.{self.steady}" if self.steady else PLAIN_SUPPORT
        support: SteadySupport = _class_at(path)(self)
        return support


def load_adapter(path: str) -> Adapter:
    """Import a framework, through the adapter at this dotted path."""
    adapter: Adapter = _class_at(path)()
    return adapter


def _class_at(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)
