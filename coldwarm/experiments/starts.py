"""From a job to the plan of one start."""

import math
import os
import re
from collections.abc import Iterable

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import CommandJob, Job, ScenarioJob
from coldwarm.experiments.variants import Extras
from coldwarm.launch import environment
from coldwarm.launch.plan import Command, StartPlan, Worker
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.server.options import Repeats
from coldwarm.protocol import requests
from coldwarm.settings import Settings, SteadySettings


def plan_start(
    job: Job,
    settings: Settings,
    sandbox: Sandbox,
    label: str,
    extras: Extras,
    outputs: requests.Outputs | None = None,
    earlier: Iterable[Evidence] = (),
) -> StartPlan:
    program: Worker | Command
    lent: tuple[str, ...] = ()
    if isinstance(job, CommandJob):
        theirs = {**os.environ, **job.asked_env(settings)}
        program, lent = job.command, environment.without_default(sandbox.caches.values(), theirs)
    else:
        assert isinstance(job, ScenarioJob)
        request = _request(job, settings, extras, outputs or {"save": None, "compare": {}})
        program = Worker(job.interpreter.path, request, job.framework)
    return StartPlan(
        label=label,
        program=program,
        env=job.changes(sandbox, settings, extras.env),
        timeout=job.timeout or settings.timeout_s,
        lent=lent,
        watch=tuple(path for evidence in earlier for path in evidence.output_stamps),
        repeats=_repeats(settings.steady) if extras.steady and settings.steady.enabled else None,
        trace=extras.trace,
        prefix=extras.prefix,
        through=extras.through,
        hooked=extras.hooked,
    )


def _repeats(steady: SteadySettings) -> Repeats:
    usual = Repeats()
    cap_s = math.inf if steady.calls else usual.seconds
    return Repeats(steady.calls or usual.calls, steady.max_time or cap_s)


def _request(
    job: ScenarioJob, settings: Settings, extras: Extras, outputs: requests.Outputs
) -> requests.Request:
    if extras.export:
        return {"task": "export", "target": job.target(settings), "artifact": extras.export}
    profile_name = re.sub(r"[^\w.-]+", "-", job.id) if extras.profile else None
    wanted = extras.steady and settings.steady.enabled
    return {
        "task": "start",
        "target": job.target(settings),
        "outputs": outputs,
        "steady": settings.steady.request(profile_name) if wanted else None,
        "shapes": None if extras.shapes is None else list(extras.shapes),
        "compile": extras.compile,
        "load": extras.load,
        "save": extras.save,
    }
