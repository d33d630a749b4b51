"""The winner's saved folder, and a recipe that starts from it without coldwarm."""

import os
import shlex
from pathlib import Path

from coldwarm import registry
from coldwarm.errors import CommandFailed
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.routes.arms import RouteArm
from coldwarm.experiments.saving.dockerfile import RUN
from coldwarm.experiments.saving.folder import SavedFolder, Shipment
from coldwarm.launch import environment
from coldwarm.plugin import Cure, Setting
from coldwarm.protocol.artifacts import ARTIFACT

UNSAVED = Path("/path/to/artifact")


def hand_over(winner: RouteArm, job: Job, target: Path | None) -> None:
    """Save the route's folder, and give the route its recipe if that works in a fresh process.

    `job` is the winner's, as the user gave it.
    """
    folder = SavedFolder(winner.runner, _shipment(winner, job), target)
    folder.publish()
    winner.route.saved = str(target) if target else None
    try:
        recipe = _python(winner, folder) if winner.spec.recipe else _shell(winner, folder)
    except CommandFailed as failure:
        winner.route.why_no_recipe = str(failure)
        return
    winner.route.recipe = recipe
    if target and winner.spec.recipe:
        (target / "recipe.py").write_bytes(os.fsencode(recipe))


def _shipment(winner: RouteArm, job: Job) -> Shipment:
    build = winner.build
    assert build
    env: dict[Setting, str | None] = dict(winner.env.items())
    if isinstance(job, ScenarioJob) and build.caches:
        env |= {
            k: v for e in registry.caches() if e.framework == job.framework for k, v in e.on.items()
        }
    first = winner.runner.known.first
    return Shipment(
        job=job,
        fill=first if first and job.command and not build.caches else build.start.evidence,
        caches=build.caches,
        names=winner.names,
        cures=[Cure(winner.spec.name, f"the settings of the route {winner.spec.name}", env)],
        packages=[job.framework] if isinstance(job, ScenarioJob) else [],
        artifact=build.folder / ARTIFACT if winner.spec.ships == "artifact" else None,
    )


def _python(winner: RouteArm, folder: SavedFolder) -> str:
    winner.runner.say("trying the recipe (untimed)")
    is_shared = not winner.session.host.image  # a container sees only the run's own folders
    winner.try_recipe(folder.target if folder.target and is_shared else folder.stage)
    place = folder.target or UNSAVED
    own = str(place / registry.OWN.name)
    settings = (
        f"Run with {name}={shlex.quote(value.replace(environment.PLACEHOLDER, own))}"
        for name, value in folder.variables.items()
        if value is not None
    )
    lines = [f"# {line}" for each in settings for line in each.splitlines()]
    return "\n".join([*lines, winner.python_recipe(place)])


def _shell(winner: RouteArm, folder: SavedFolder) -> str:
    proof = folder.prove(winner.empty_state(), winner.options)
    if problem := proof.wrong.detail if proof.wrong else proof.evidence.error:
        raise CommandFailed(problem)
    lines = list(folder.notes)
    if proof.verdict != winner.result().verdict:
        lines.append(
            f"WARNING: from the saved folder, at another path, the verdict is {proof.verdict}."
        )
    if winner.service:
        lines.append(winner.service.advice)
    lines.append("`run` checks the machine, copies the caches to a folder COPY, and sets:")
    lines += [f"  {k}={shlex.quote(v)}" for k, v in folder.variables.items() if v is not None]
    command = shlex.join(winner.job.command.argv) if winner.job.command else "COMMAND..."
    run = str((folder.target or UNSAVED) / "run")
    if winner.session.host.image:
        lines.append("The saved folder's Dockerfile builds an image that starts it in this way:")
        run = RUN
    start = f"{shlex.quote(run)} {command}"
    return "\n".join([*(f"# {part}" for line in lines for part in line.splitlines()), start, ""])
