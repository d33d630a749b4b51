"""From a scenario file to a program."""

from __future__ import annotations

import os
import sys
import types

from coldwarm.hook.table import PACKAGES
from coldwarm.scenario import Implementation, Scenario

from .program import BadScenario

MODULE = "coldwarm_scenario"


def load_scenario(path: str) -> Scenario:
    """Run the file as a module whose folder is importable, as it is for a script."""
    folder, file = os.path.split(path)
    stem = os.path.splitext(file)[0]
    # A file named after a framework or a standard module must not take its place.
    shadows = stem in (*PACKAGES, *sys.stdlib_module_names)
    sys.path.insert(len(sys.path) if shadows else 0, folder)
    module = types.ModuleType(MODULE)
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
        raise BadScenario(
            f"{path} has no implementation; put a decorator such as @scenario.python on a builder"
        )
    return scenario


def load_implementation(path: str, name: str) -> tuple[Scenario, Implementation]:
    scenario = load_scenario(path)
    for implementation in scenario.implementations:
        if implementation.name == name:
            return scenario, implementation
    raise BadScenario(f"{path} no longer has {name!r}; did it change?")
