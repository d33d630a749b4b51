"""The winner's artifact, and a recipe that starts from it without coldwarm."""

import os
import re
import shlex
from pathlib import Path

from coldwarm import redact
from coldwarm.errors import BadInput
from coldwarm.experiments.deployment import stash
from coldwarm.experiments.deployment.route import ARTIFACT, Shipment
from coldwarm.launch import environment
from coldwarm.launch.caches import OWN
from coldwarm.launch.jobs import Job
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import PACKAGE, SAFE_PATH

UNSAVED = Path("/path/to/artifact")


def free_folder(parent: Path, job: Job) -> Path:
    """Where this job's winner will go. Nothing that is there is ever replaced."""
    folder = parent.absolute() / re.sub(r"[^\w.-]+", "-", job.id)
    if os.path.lexists(folder):
        raise BadInput(f"{folder} exists already. Remove it, or give --save another folder.")
    nearest = next(path for path in folder.parents if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise BadInput(f"Cannot make a folder in {nearest}. Give --save another folder.")
    return folder


def hand_over(winner: Shipment, target: Path | None) -> None:
    assert winner.built
    place = target or UNSAVED
    if winner.recipe_name:
        name, text = "recipe.py", _python(winner, place)
    else:
        name, text = "recipe.sh", _shell(winner, place)
    winner.route.recipe = text
    if target:
        target.mkdir(parents=True)
        for cache in winner.caches:
            stash.copy(winner.built.folder / cache, target / ("" if cache == ARTIFACT else cache))
        (target / name).write_text(text)
        winner.route.saved = str(target)


def _settings(winner: Shipment, place: Path) -> dict[str, str]:
    """What the measured start ran under, which the keys may hold."""
    asked = winner.job.env | winner.stage.bench.settings.env
    return {
        name: (redact.variable(name, value) or "").replace(
            environment.PLACEHOLDER, str(place / OWN.name)
        )
        for name, value in asked.items()
    }


def _python(winner: Shipment, place: Path) -> str:
    source = (PACKAGE / "worker" / "routes" / "recipes" / f"{winner.recipe_name}.py").read_text()
    call = "load" if winner.way.name == "bundle" else "model = load"
    lines = [f"# Run with {k}={shlex.quote(v)}" for k, v in _settings(winner, place).items()]
    return "\n".join([*lines, source, "", f"{call}({str(place)!r})", ""])


def _shell(winner: Shipment, place: Path) -> str:
    bench = winner.stage.bench
    with bench.sandbox() as elsewhere:
        variables = _cache_variables(winner, elsewhere, place) | _settings(winner, place)
        bench.progress(f"{winner.job.id}: trying the recipe at another path (untimed)")
        moved = winner.start(elsewhere, bench.settings.runs + 1)
    lines = ["# Source this, and start your program as before. The folders must be writable."]
    if moved.outcome not in ("hit", "recompiled") or moved.verdict != winner.result().verdict:
        lines.append(
            f"# WARNING: this cache fails at another path ({moved.outcome}). "
            "Fill it again under these settings."
        )
    if not SAFE_PATH.fullmatch(str(place)):
        lines.append("# WARNING: some compilers fail on a path with spaces or other marks in it.")
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    return "\n".join([*lines, ""])


def _cache_variables(winner: Shipment, sandbox: Sandbox, place: Path) -> dict[str, str]:
    found: dict[str, str | None] = {}
    for cache in sandbox.caches.values():
        if cache.name in winner.caches:
            found |= environment.moved_to(cache, place / cache.name)
        if cache.framework == winner.job.framework:
            found |= cache.on
    return {name: value for name, value in found.items() if value is not None}
