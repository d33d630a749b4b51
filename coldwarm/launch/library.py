"""The run's own copy of what measured processes import, so that they need nothing installed.

A watched program waits for this module, so what is slow to import is imported where it is used.
"""

import contextlib
import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
WORKER = "coldwarm_worker.py"
HOOKED = ("sitecustomize.py", "coldwarm/hook/*.py", "coldwarm/integrations/*/probe*.py")
STORED_IN_TABLE = ("PROBES", "TIMERS", "COMPILER_MODULES")
MEASURED = ("hook", "integrations", "protocol", "worker")  # Measured processes import these.
WORKER_SCRIPT = """\
from coldwarm.worker.entry import main

if __name__ == "__main__":
    main()
"""


def install(folder: Path) -> None:
    from coldwarm import registry

    copy = folder / "coldwarm"
    # Times are copied, so that bytecode stays valid. Modes are not, so that we can write the copy.
    shutil.copytree(PACKAGE, copy, ignore=_left_out, copy_function=_copy)
    for each in registry.integrations():
        target = copy / "integrations" / each.name
        if each.folder and not target.exists():
            target.mkdir()
            for module in each.folder.glob("*.py"):
                _copy(module, target / module.name)
            (target / "__init__.py").write_text("")  # A plugin's own may import anything.
    values = "".join(f"{name} = {value!a}\n" for name, value in table().items())
    (copy / "hook" / "table.py").write_text(values)
    _write_sitecustomize(folder, _hook_source("sitecustomize"))
    (folder / WORKER).write_text(WORKER_SCRIPT)
    for pattern in HOOKED:
        for source in folder.glob(pattern):
            _compile(source)


def _left_out(folder: str, names: list[str]) -> list[str]:
    """Leave out the bytecode of what only the parent runs, which is most of the package's size."""
    top = Path(folder).relative_to(PACKAGE).parts[:1]
    return ["bundled"] + ["__pycache__"] * bool(top and top[0] not in MEASURED)


def install_quickly(folder: Path) -> None:
    """Link to the package, whose stored table serves unless there are plugins."""
    if _has_plugins():
        install(folder)
        return
    folder.mkdir()
    (folder / "coldwarm").symlink_to(PACKAGE.absolute())
    _write_sitecustomize(folder, _hook_source("sitecustomize"))


def _has_plugins() -> bool:
    """Look for the entry points of plugins, in a tenth of the time of importlib.metadata."""
    for folder in sys.path:
        for name in os.listdir(folder or ".") if os.access(f"{folder or '.'}/", os.R_OK) else ():
            if name.endswith("-info") and not name.startswith("coldwarm-"):
                with contextlib.suppress(OSError):
                    if b"coldwarm." in Path(folder, name, "entry_points.txt").read_bytes():
                        return True
    return False


def add_hook(env: dict[str, str], folder: Path, event_file: Path) -> None:
    """Set the variables with which each Python loads the hook from an installed `folder`."""
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), env.get("PYTHONPATH")]))
    env["COLDWARM_HOOK"] = str(folder)  # coldwarm-hook.pth reads this.
    env["COLDWARM_EVENTS"] = str(event_file)


def stdlib_program(module: str) -> list[str]:
    """Return the command that runs `main` of one of our modules, with no site-packages."""
    code = f"import sys; sys.path.append(sys.argv[1]); from {module} import main; main()"
    return [sys.executable, "-I", "-S", "-B", "-c", code, str(PACKAGE.parent)]


def write_prelude(folder: Path, calls: str) -> None:
    """Fill `folder`, so that a Python with it on PYTHONPATH makes these calls of the prelude."""
    _write_sitecustomize(folder, f"{_hook_source('prelude')}\n\n{calls}\n")


def _write_sitecustomize(folder: Path, source: str) -> None:
    (folder / "sitecustomize.py").write_text(f"{source}\n\n{_hook_source('chain')}", "utf-8")


def _hook_source(module: str) -> str:
    return (PACKAGE / "hook" / f"{module}.py").read_text("utf-8")


def _compile(source: Path) -> None:
    """Write the bytecode now, so that the first timed start need not."""
    import py_compile

    target = source.parent / "__pycache__" / f"{source.stem}.{sys.implementation.cache_tag}.pyc"
    if not target.exists() or target.stat().st_mtime < source.stat().st_mtime:
        py_compile.compile(str(source), str(target), quiet=2)


def _copy(source: str | Path, target: str | Path) -> None:
    shutil.copy2(source, target)
    Path(target).chmod(0o644)


def table() -> dict[str, object]:
    """Return the values of `coldwarm.hook.table` for the integrations that are installed."""
    from coldwarm import registry

    every = registry.integrations()
    probes = defaultdict(list)
    for each in every:
        for library, probe in each.probes.items():
            module, _, function = each.module(probe).rpartition(".")
            probes[library].append((module, function))
    timers = defaultdict(list)
    for timer in (timer for each in every for timer in each.timers):
        timers[timer.module].append((timer.function, timer.part, timer.name))
    return {
        "PROBES": dict(probes),
        "TIMERS": dict(timers),
        "COMPILER_MODULES": tuple(name for each in every for name in each.compiler_modules),
        "CACHE_VARIABLES": {
            setting: cache.name
            for cache in registry.caches()
            for setting in cache.move
            if isinstance(setting, str)
        },
        "PACKAGES": tuple(registry.packages()),
        "ERROR_FOOTERS": tuple(each.error_footer for each in every if each.error_footer),
    }
