"""Serialize an executable at each new kind of call of a jitted function."""

import os
import pickle
from typing import Any

from jax.experimental import serialize_executable

from coldwarm.hook import captures

from . import eager, fit
from .packages import PackagedJit


def install() -> None:
    eager.replace_jit(CapturingJit)


class CapturingJit(PackagedJit):
    def __init__(self, fun: Any, settings: dict[str, Any]) -> None:
        super().__init__(fun, settings)
        self.site = captures.Site(self.name)

    def open(self, stem: str, lowered: Any, leaves: list[Any]) -> None:
        self.site.build(stem, lambda: self._build(stem, lowered.compile(), leaves))

    def _build(self, stem: str, compiled: Any, leaves: list[Any]) -> None:
        code, _, returns = serialize_executable.serialize(compiled)
        devices = compiled.runtime_executable().local_devices()
        ids = [device.id for device in devices]
        package = fit.machine(), code, len(leaves), returns.num_leaves, devices[0].platform, ids
        with open(f"{stem}.pickle", "wb") as file:
            pickle.dump(package, file)
        example = os.path.join(captures.examples(stem), f"{os.path.basename(stem)}.pickle")
        with open(example, "wb") as file:
            pickle.dump(leaves, file)
