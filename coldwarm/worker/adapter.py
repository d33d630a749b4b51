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


class NoDevice(Exception):
    """The device that was asked for is not there."""


class Adapter:
    name = "python"
    device: Any = "cpu"  # the framework's own object, which builders get as ctx.device
    device_name = "cpu"  # "cpu" or "cuda:N"

    @property
    def on_gpu(self) -> bool:
        return self.device_name != "cpu"

    def gpu_count(self) -> int:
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
        pass

    def versions(self) -> dict[str, str]:
        return {}

    def seed(self, seed: int) -> None:
        random.seed(seed)
        if "numpy" in sys.modules:
            sys.modules["numpy"].random.seed(seed)

    def random_state(self) -> list[object]:
        """Values that change when a call draws random numbers."""
        import numpy

        _, keys, position, *_ = numpy.random.get_state(legacy=True)
        return [random.getstate(), bytes(keys), position]  # type: ignore[arg-type]

    def to_tensor(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    def is_tensor(self, value: Any) -> bool:
        return False

    def to_numpy(self, tensor: Any) -> tuple[Any, str]:
        """A host array, widened where NumPy lacks the type, and the name of the original type."""
        raise NotImplementedError

    def from_numpy(self, array: Any) -> Any:
        """A host tensor, for a scenario's own compare function."""
        return array

    def compile(self, workload: Workload, keywords: Mapping[str, Any]) -> Callable[..., Any]:
        raise TypeError(
            "plain Python has no compiler of its own: give compile= a function or False"
        )

    def is_compiled(self, fn: Any) -> bool:
        return False

    def why_not_compiled(self, compiled: Any) -> str | None:
        """Why the framework ran this callable without its compiler, where it can tell."""
        return None

    def gradient_mode(self, backward: bool) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def forward_backward(
        self, forward: Callable[..., Any], workload: Workload, args: Any, kwargs: Any
    ) -> Any:
        """The output, and the gradients of its sum."""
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
        """Copies, streams, graphs and traces. It is imported late, once the clock has stopped."""
        from .steady.support import SteadySupport

        return SteadySupport(self)


def load_adapter(path: str) -> Adapter:
    """Import a framework, through the adapter at this dotted path."""
    module, _, name = path.rpartition(".")
    adapter: Adapter = getattr(importlib.import_module(module), name)()
    return adapter
