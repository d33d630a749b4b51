"""One adapter for each framework: how to build, compile, call and read its tensors."""

from __future__ import annotations

import importlib

from .base import Adapter


def load(framework: str) -> Adapter:
    """Import the framework, through its adapter."""
    adapter: Adapter = importlib.import_module(f"{__name__}.{framework}").ADAPTER()
    return adapter
