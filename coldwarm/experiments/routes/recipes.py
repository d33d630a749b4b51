"""The winner's artifact, and a recipe that starts from it without coldwarm."""

import os
import re
import shlex
from pathlib import Path

from coldwarm import registry
from coldwarm.errors import BadInput
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.routes import remote
from coldwarm.experiments.routes.route_run import RouteRun
from coldwarm.experiments.routes.stand_ins import PackageRun
from coldwarm.launch import environment
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import SAFE_PATH, copy_tree
from coldwarm.plugin import Setting
from coldwarm.protocol.artifacts import ARTIFACT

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


def hand_over(winner: RouteRun, sandbox: Sandbox, target: Path | None) -> None:
    """Save the artifact, and give its route the recipe if that has run in a fresh process."""
    place = target or UNSAVED
    if target:
        target.mkdir(parents=True)
        for folder in winner.folders:
            copy_tree(winner.saved / folder, target / ("" if folder == ARTIFACT else folder))
        winner.route.saved = str(target)
    winner.sampler.say("trying the recipe (untimed)")
    if not winner.spec.recipe:
        name, text = "recipe.sh", _shell(winner, sandbox, place)
    elif failure := _why_it_fails(winner, sandbox, target or winner.saved / ARTIFACT):
        winner.route.why_no_recipe = failure
        return
    else:
        name, text = "recipe.py", _python(winner, place)
    winner.route.recipe = text
    if target:
        (target / name).write_bytes(os.fsencode(text))


def _why_it_fails(winner: RouteRun, sandbox: Sandbox, place: Path) -> str | None:
    if isinstance(winner, PackageRun):
        return winner.why_recipe_fails(sandbox, place)
    return winner.run_alone(sandbox, place).error


def _settings(winner: RouteRun, place: Path) -> dict[str, str]:
    """What the measured start ran under, which the keys may hold."""
    return {
        name: winner.sampler.session.secrets.variable(name, value).replace(
            environment.PLACEHOLDER, str(place / registry.OWN.name)
        )
        for name, value in winner.job.asked_env(winner.sampler.session.settings).items()
    }


def _python(winner: RouteRun, place: Path) -> str:
    settings = (f"Run with {k}={shlex.quote(v)}" for k, v in _settings(winner, place).items())
    lines = [f"# {line}" for each in settings for line in each.splitlines()]
    return "\n".join([*lines, winner.python_recipe(place)])


def _shell(winner: RouteRun, sandbox: Sandbox, place: Path) -> str:
    moved = winner.start(sandbox, winner.sampler.session.settings.runs + 1, moved=True)
    lines = ["# Source this, and start your program as before. The folders must be writable."]
    if winner.server:
        lines = ["# Name your own server here. Source this, and start once to fill its cache."]
    if moved.outcome not in ("hit", "recompiled") or moved.verdict != winner.result().verdict:
        lines.append(
            f"# WARNING: this cache fails at another path ({moved.outcome}). "
            "Fill it again under these settings."
        )
    if not SAFE_PATH.fullmatch(str(place)):
        lines.append("# WARNING: some compilers fail on a path with spaces or other marks in it.")
    lines += [
        f"cp -a {shlex.quote(f'{place / each.name}/.')} {shlex.quote(each.folder)}"
        for each in sandbox.places
        if each.name in winner.folders
    ]
    variables = environment.changes(_cache_values(winner, sandbox, place), _settings(winner, place))
    variables |= {k: v.format(**remote.STAND_FOR) for k, v in winner.spec.remote.items()}
    lines += [f"export {k}={shlex.quote(v)}" for k, v in variables.items() if v is not None]
    return "\n".join([*lines, ""])


def _cache_values(winner: RouteRun, sandbox: Sandbox, place: Path) -> dict[Setting, str | None]:
    found: dict[Setting, str | None] = {}
    for cache in sandbox.caches.values():
        if cache.name in winner.folders:
            found |= environment.moved_to(cache, place / cache.name)
        if isinstance(winner.job, ScenarioJob) and cache.framework == winner.job.framework:
            found |= cache.on
    return found
