"""Run a scenario file, and find its scenario."""

import os
import sys
import types
from importlib.machinery import ModuleSpec

from coldwarm.hook.table import PACKAGES
from coldwarm.protocol.packages import relative_depth, top_package
from coldwarm.scenario import Scenario

from .program import BadScenario

MODULE = "coldwarm_scenario"  # The name is the same inside a package, since cache keys may hold it.
PATH_VARIABLE = "COLDWARM_SCENARIO"
IMPORTABLE = os.path.join(os.path.dirname(__file__), "importable")


def run_file(path: str) -> types.ModuleType:
    """Run the file as a module, with the imports that it would have as a script or under -m."""
    with open(path, "rb") as source:
        text = source.read()
    if b"\0" in text:
        raise BadScenario(f"{path} is not Python source. If it is UTF-16, save it as UTF-8.")
    module = sys.modules[MODULE] = types.ModuleType(MODULE)
    module.__file__ = path
    real = os.path.realpath(path) if os.path.islink(path) else path
    if top := top_package(real, text):
        package = os.path.relpath(os.path.dirname(real), os.path.dirname(top)).replace(os.sep, ".")
        module.__package__ = package
        module.__spec__ = ModuleSpec(f"{package}.{MODULE}", None, origin=path)
    first, last = _search_path(path, top, bool(relative_depth(text)))
    sys.path[:] = [*first, *sys.path, *last, IMPORTABLE]
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    return module


def run_file_in_child() -> None:
    """Run the file in a spawned process, which, as for a script, may start no others meanwhile."""
    import multiprocessing

    process = vars(multiprocessing.current_process())
    before, process["_inheriting"] = process.get("_inheriting", False), True
    try:
        run_file(os.environ[PATH_VARIABLE])
    finally:
        process["_inheriting"] = before


def _search_path(path: str, top: str | None, relative: bool) -> tuple[list[str], list[str]]:
    """Return the folders that go before the installed packages, and those that go after them."""
    folder, file = os.path.split(path)
    roots = [os.path.dirname(top)] if top else []
    if top and relative:  # Relative imports must find this very package.
        return roots, [folder]
    # A file named after a framework, a standard module or its package must not take its place.
    stem, taken = os.path.splitext(file)[0], {*PACKAGES, *sys.stdlib_module_names}
    shadows = stem in taken
    if top and os.path.isfile(os.path.join(folder, "__init__.py")):
        beside = (name.removesuffix(".py") for name in os.listdir(folder))
        shadows = stem == os.path.basename(top) or not taken.isdisjoint(beside)
    return ([], [*roots, folder]) if shadows else ([folder], roots)


def load_scenario(path: str) -> Scenario:
    sys.argv[:] = [path]
    os.environ[PATH_VARIABLE] = path
    module = run_file(path)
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
