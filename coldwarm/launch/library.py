"""The run's own copy of what measured processes import, so that they need nothing installed."""

import os
import py_compile
import shutil
import sys
from collections import defaultdict
from pathlib import Path

from coldwarm import registry

PACKAGE = Path(__file__).parents[1]
WORKER = "coldwarm_worker.py"
HOOKED = ("sitecustomize.py", "coldwarm/hook/*.py", "coldwarm/integrations/*/probe*.py")
WORKER_SCRIPT = """\
from coldwarm.worker.entry import main

if __name__ == "__main__":
    main()
"""


def install(folder: Path, linked: bool = False) -> None:
    """Fill a folder for PYTHONPATH. `linked` is quicker, since it copies only the hook itself."""
    copy, part = folder / "coldwarm", "hook" if linked else ""
    # Times are copied, so that bytecode stays valid. Modes are not, so that we can write the copy.
    unneeded = shutil.ignore_patterns("bundled")
    shutil.copytree(PACKAGE / part, copy / part, ignore=unneeded, copy_function=_copy)
    if linked:
        (copy / "integrations").mkdir()
        for source in (*PACKAGE.iterdir(), *(PACKAGE / "integrations").iterdir()):
            if not (link := copy / source.relative_to(PACKAGE)).exists():
                link.symlink_to(source)
    for each in registry.integrations():
        target = copy / "integrations" / each.name
        if each.folder and not target.exists():
            target.mkdir()
            for module in each.folder.glob("*.py"):
                _copy(module, target / module.name)
            (target / "__init__.py").write_text("")  # A plugin's own may import anything.
    (copy / "hook" / "table.py").write_text(_table())
    _write_sitecustomize(folder, _hook_source("sitecustomize"))
    (folder / WORKER).write_text(WORKER_SCRIPT)
    for pattern in HOOKED:
        for source in folder.glob(pattern):
            if not source.parent.is_symlink():
                _compile(source)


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
    target = source.parent / "__pycache__" / f"{source.stem}.{sys.implementation.cache_tag}.pyc"
    if not target.exists() or target.stat().st_mtime < source.stat().st_mtime:
        py_compile.compile(str(source), str(target), quiet=2)


def _copy(source: str | Path, target: str | Path) -> None:
    shutil.copy2(source, target)
    Path(target).chmod(0o644)


def _table() -> str:
    """Return the source of `coldwarm.hook.table`, filled in from the integrations."""
    every = registry.integrations()
    probes = defaultdict(list)
    for each in every:
        for library, probe in each.probes.items():
            module, _, function = each.module(probe).rpartition(".")
            probes[library].append((module, function))
    timers = defaultdict(list)
    for timer in (timer for each in every for timer in each.timers):
        timers[timer.module].append((timer.function, timer.part, timer.name))
    values = {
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
    return "".join(f"{name} = {value!a}\n" for name, value in values.items())
