"""What steady state needs from each framework: copies, streams, graphs and its profiler."""

from __future__ import annotations

import importlib

from coldwarm.worker.adapters.base import Adapter

from .base import Framework

KNOWN = ("torch", "jax", "paddle")


def load(adapter: Adapter) -> Framework:
    if adapter.name not in KNOWN:
        return Framework(adapter)
    framework: Framework = importlib.import_module(f"{__name__}.{adapter.name}").FRAMEWORK(adapter)
    return framework
