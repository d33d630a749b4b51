"""From a scenario file to a program."""

from __future__ import annotations

import os
import sys
import types
from typing import Any

from coldwarm.scenario import Implementation, Scenario

from .program import BadScenario


def load_scenario(path: str) -> Scenario:
    """Run the file as a module whose folder is importable, as it is for a script."""
    folder, file = os.path.split(path)
    stem = os.path.splitext(file)[0]
    # A file named after a framework or a standard module must not take its place.
    shadows = stem in ("torch", "jax", "paddle", "triton", "numpy", *sys.stdlib_module_names)
    sys.path.insert(len(sys.path) if shadows else 0, folder)
    module = types.ModuleType("coldwarm_scenario")
    module.__file__ = path
    sys.modules[module.__name__] = module
    with open(path, "rb") as source:
        text = source.read()
    if b"\0" in text:
        raise BadScenario(f"{path} is not Python source. If it is UTF-16, save it as UTF-8.")
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))

    found = {id(value): value for value in vars(module).values() if isinstance(value, Scenario)}
    if len(found) != 1:
        raise BadScenario(
            f"{path} defines {len(found) or 'no'} scenarios; "
            "it needs one, as in `scenario = coldwarm.Scenario()`"
        )
    (scenario,) = found.values()
    if not scenario.implementations:
        raise BadScenario(f"{path} has no implementation; put @scenario.torch on a builder")
    return scenario


def load_implementation(request: dict[str, Any]) -> tuple[Scenario, Implementation]:
    scenario = load_scenario(request["path"])
    for implementation in scenario.implementations:
        if implementation.name == request["name"]:
            return scenario, implementation
    raise BadScenario(f"{request['path']} no longer has {request['name']!r}; did it change?")
