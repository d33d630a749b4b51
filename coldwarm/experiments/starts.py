"""From a job to the plan of one start."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.session import Session
from coldwarm.launch import environment
from coldwarm.launch.plan import Command, Harness, StartPlan, Worker
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.server.options import Repeats
from coldwarm.plugin import Values
from coldwarm.protocol import requests
from coldwarm.settings import SteadySettings
from coldwarm.timeline import workers


@dataclass(frozen=True, kw_only=True)
class StartOptions(Harness):
    """How one start differs from its job's others. From `profile` on, they are for a scenario."""

    env: Values = field(default_factory=dict)  # outranks the job's and the user's
    program: Worker | Command | None = None  # in place of the job's own
    timeout: float | None = None  # holds only if it is shorter than the job's
    is_cold: bool = False
    steady: bool = False
    profile: bool = False  # kernel tables and traces, with steady state
    shapes: Sequence[str] | None = None  # only these
    compile: bool = True
    load: requests.Artifact | None = None
    save: requests.Artifact | None = None
    export: requests.Artifact | None = None  # build this in place of a start
    pause: Path | None = None  # at its end the worker makes this folder, and waits to be dumped


def plan_start(
    session: Session,
    job: Job,
    sandbox: Sandbox,
    label: str,
    options: StartOptions,
    outputs: requests.Outputs | None = None,
    earlier: Iterable[Evidence] = (),
) -> StartPlan:
    """`outputs` says where a scenario saves and compares its outputs. The start will notice if it
    rewrites what the `earlier` starts built outside the sandbox.
    """
    settings, inherited = session.settings, session.host.environ
    program: Worker | Command | None = options.program or job.command
    without_default_folder: tuple[str, ...] = ()
    if program is None:
        assert isinstance(job, ScenarioJob)
        request = _request(session, job, options, outputs or {"save": None, "compare": {}})
        program = Worker(job.interpreter.path, request, job.framework)
    if job.command:
        without_default_folder = environment.without_default(
            sandbox.caches.values(), session.users_env(job)
        )
    earlier = list(earlier)
    unseen_workers = not options.hooked and any(map(workers.of_start, earlier))
    is_repeated = options.steady and settings.steady.enabled
    return StartPlan(
        label=label,
        program=program,
        env=environment.apply(job.changes(sandbox, settings, inherited, options.env), inherited),
        timeout=min(job.timeout or settings.timeout_s, options.timeout or math.inf),
        harness=options,
        is_cold=options.is_cold,
        without_default_folder=without_default_folder,
        watch=tuple(path for evidence in earlier for path in evidence.output_stamps),
        repeats=_repeats(settings.steady, unseen_workers) if is_repeated else None,
    )


def _repeats(steady: SteadySettings, when_idle: bool) -> Repeats:
    usual = Repeats()
    cap_s = math.inf if steady.calls else usual.seconds
    return Repeats(steady.calls or usual.calls, steady.max_time or cap_s, when_idle)


def _request(
    session: Session, job: ScenarioJob, options: StartOptions, outputs: requests.Outputs
) -> requests.Request:
    steady, target = session.settings.steady, job.target(session.settings, session.host.environ)
    if options.export:
        return {"task": "export", "target": target, "artifact": options.export}
    profile_name = re.sub(r"[^\w.-]+", "-", job.id) if options.profile else None
    return {
        "task": "start",
        "target": target,
        "outputs": outputs,
        "steady": steady.request(profile_name) if options.steady and steady.enabled else None,
        "shapes": None if options.shapes is None else list(options.shapes),
        "compile": options.compile,
        "load": options.load,
        "save": options.save,
        "pause": str(options.pause) if options.pause else None,
    }
