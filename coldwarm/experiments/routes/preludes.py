"""Lines of Python that an unchanged command runs once it has imported a framework."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.sampling import Sampler
from coldwarm.launch import environment, library
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Integration

UNHOOKED = 'unset COLDWARM_EVENTS; export PYTHONPATH="$1"; shift; exec "$@"'


def compilers_of(start: Evidence) -> list[Integration]:
    """Those that it used, and whose compile call can be replaced."""
    used = registry.owners(each.layer for each in start.lookups)
    if start.covered_notes("graph"):  # a backend with no cache makes no lookup
        used += registry.owners(start.watched)
    return list({each.name: each for each in used if each.stand_ins}.values())


def package_name(integration: Integration) -> str:
    return f"aot_{integration.name}"


def copy_modules(integration: Integration, names: Iterable[str], parent: Path) -> Path:
    """As a Python package in `parent`."""
    assert integration.folder
    folder = parent / package_name(integration)
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text("")
    for name in names:
        shutil.copyfile(integration.folder / f"{name}.py", folder / f"{name}.py")
    return folder


def calling(integration: Integration, function: str, parent: Path) -> str:
    """The lines that call "module.function" of such a package."""
    package = package_name(integration)
    module = function.partition(".")[0]
    return (
        f"import sys\n\nsys.path.append({str(parent)!r})\n"
        f"import {package}.{module}\n\n{package}.{function}()\n"
    )


def write(sampler: Sampler, lines: Mapping[str, str]) -> Path:
    """A folder for PYTHONPATH. `lines` are by the module whose import they follow."""
    folder = sampler.session.workspace.new_folder()
    shutil.copyfile(library.PACKAGE / "hook" / "prelude.py", folder / "sitecustomize.py")
    (folder / "after").mkdir()
    for module, text in lines.items():
        (folder / "after" / f"{module}.py").write_bytes(text.encode(errors="backslashreplace"))
    return folder


def search_path(sampler: Sampler, sandbox: Sandbox, first: Path | None = None) -> str:
    """The job's own PYTHONPATH, behind `first`."""
    own = {**os.environ, **sampler.job.asked_env(sampler.session.settings)}.get("PYTHONPATH", "")
    return os.pathsep.join(map(str, filter(None, [first, environment.fill(own, sandbox)])))


def unhooked(argv: Sequence[str], python_path: str) -> tuple[str, ...]:
    """The command, with nothing of coldwarm's in its processes."""
    return ("/bin/sh", "-c", UNHOOKED, "sh", python_path, *argv)
