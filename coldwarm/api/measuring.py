"""The functions that start processes. Their other keywords are the settings."""

import dataclasses
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.api import keywords
from coldwarm.api.keywords import PathLike, Texts, texts
from coldwarm.api.recording import Recording
from coldwarm.api.result import Run
from coldwarm.api.subject import Subject
from coldwarm.cluster import ray_runner
from coldwarm.cluster.shard import parse as parse_shard
from coldwarm.errors import BadInput
from coldwarm.experiments.against.experiment import Against, Other, checked_out
from coldwarm.experiments.commands import check_program
from coldwarm.experiments.drills import catalogue
from coldwarm.experiments.drills.change import WarmChange
from coldwarm.experiments.drills.experiment import NO_CHANGE, DrillOptions, Rehearsal
from coldwarm.experiments.experiment import OneJobAfterAnother, compiled_only
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.planning import Planner
from coldwarm.experiments.routes.catalogue import known_routes
from coldwarm.experiments.routes.experiment import RouteComparison
from coldwarm.experiments.sampling.experiment import Sampling
from coldwarm.experiments.scenario_files import scenario_files
from coldwarm.experiments.session import Session
from coldwarm.experiments.warm_from import folders as given_folders
from coldwarm.experiments.warm_from.arm import WarmFrom
from coldwarm.launch.environment import PLACEHOLDER
from coldwarm.report.change_text import headline


def run(*scenarios: Texts, shard: str | None = None, ray: str | None = None, **more: Any) -> Run:
    """Measure scenarios: files, folders of them, or the names of bundled ones."""
    files, part = Subject("run", scenarios, None, more).files, parse_shard(shard)
    settings, listener = keywords.take(more)
    if ray and settings.timeline:
        raise BadInput("--timeline does not work with --ray. The report page has each timeline.")
    if ray and settings.against is not None:
        raise BadInput("--against does not work with --ray. Use --shard to spread it.")
    # On a cluster, the nodes take the locks.
    here = replace(settings, lock="none", keep=None, cache_dir=[]) if ray else settings
    recording = Recording("run", here, listener, files)
    recording.run.shard = shard and str(part)
    if ray:
        with ray_runner.connect(ray, files, settings) as cluster, recording.session() as session:
            recording.run.nodes = cluster.nodes
            return recording.record(cluster.plan(part, session.progress))
    other = _other_revision(recording)
    with recording.session() as session:
        # All files are planned, so that `only` and duplicate ids mean the same in every shard.
        jobs = part.share(files, Planner(session).jobs(files))
        if shard and not jobs:
            session.progress(f"Shard {part} has nothing to measure")
        return _sample(recording, session, jobs, other)


def command(
    argv: Sequence[PathLike] = (), *, warm_from: Texts | Mapping[str, PathLike] = (), **more: Any
) -> Run:
    """Measure an unchanged command. The word ":::" separates several."""
    subject = Subject("exec", (), argv, more)
    if isinstance(warm_from, Mapping):
        warm_from = [f"{name}={os.fspath(path)}" for name, path in warm_from.items()]
    given = texts(warm_from)
    if given and any(more.get(name) for name in ("baseline", "warm_runs", "timeline")):
        raise BadInput("--baseline, --warm-runs and --timeline need a cold start: no --warm-from.")
    if given and subject.image is not None:
        raise BadInput("--warm-from does not work with --image, whose own caches are tried.")
    settings, listener = keywords.take(more, **({"runs": 1} if given else {}))
    recording = subject.recording(settings, listener)
    said = [*subject.words, *settings.env.values(), *subject.options.variants]
    uses_own = any(PLACEHOLDER in text for text in said)
    folders = given_folders.parse(recording.host, given, settings, uses_own)
    if given and settings.against is not None:
        raise BadInput("--against gives each side caches of its own, so it takes no --warm-from.")
    other = _other_revision(recording)
    with recording.session() as session:
        jobs = subject.jobs(session)
        if session.host.image:
            from coldwarm.experiments.shipped.experiment import ImageSampling

            return recording.record(ImageSampling(session, jobs))
        if given:
            return recording.record(WarmFrom(session, jobs, folders))
        return _sample(recording, session, jobs, other)


def _other_revision(recording: Recording) -> Other | None:
    """A revision that does not exist is refused before any lock is waited for."""
    name = recording.settings.against
    return None if name is None else Other.named(name, recording.host)


def _sample(
    recording: Recording, session: Session, jobs: Sequence[Job], other: Other | None
) -> Run:
    if other is None:
        return recording.record(Sampling(session, jobs))
    recording.gates.append(_why_it_is_worse)
    with checked_out(session, other) as checkout:
        return recording.record(Against(session, jobs, other, checkout))


def _why_it_is_worse(run: Run) -> list[str]:
    judgement = run.judgement
    if judgement is None or judgement.passed:
        return []
    return [f"--against {judgement.against} failed: {headline(judgement).lower()}."]


def rehearse(
    *scenarios: Texts,
    command: Sequence[PathLike] | None = None,
    drill: Texts = (),
    ranks: int = 4,
    kills: int = 3,
    warm_env: Mapping[str, str] | None = None,
    warm_python: Texts | Mapping[str, PathLike] = (),
    warm_scenario: PathLike | None = None,
    warm_command: str | Sequence[PathLike] | None = None,
    **more: Any,
) -> Run:
    """Fill the cache of scenarios or of a `command`, and try copies of it against the drills."""
    if not scenarios and (more.get("python") or warm_python or warm_scenario):
        raise BadInput("A command names its own interpreter and code: use --warm-command.")
    subject = Subject("rehearse", scenarios, command, more)
    drills = keywords.choices("drill", drill, catalogue.NAMES)
    if scenarios and warm_command is not None:
        raise BadInput("--warm-command is for a command after --.")
    if not (ranks >= 2 and kills >= 1):
        raise BadInput("A stampede takes 2 ranks or more, and `killed` takes 1 kill or more.")
    settings, listener = keywords.take(more, runs=1)
    settings.steady.enabled, settings.warm_runs, settings.baseline = False, 1, False
    change = WarmChange(
        {name: str(value) for name, value in (warm_env or {}).items()},
        _warm_pythons(warm_python),
        _warm_scenario(warm_scenario),
        _warm_command(warm_command),
    )
    if change != WarmChange():
        drills += ["changed"] if drills else []
    elif "changed" in drills:
        raise BadInput(f"The drill `changed` has nothing to try. {NO_CHANGE}")
    names = [name for name in catalogue.NAMES if name in (drills or catalogue.USUAL)]
    if change.scenario and len(subject.files) > 1:
        raise BadInput("--warm-scenario is the new code of one scenario. Rehearse one at a time.")
    recording = subject.recording(settings, listener, *filter(None, [change.scenario]))
    recording.secrets.learn(change.env, commands=[change.command or ()])
    if change.command:
        change = dataclasses.replace(
            change, command=(*recording.host.whole_command(change.command),)
        )
        assert change.command
        check_program(recording.host, change.command[0], settings.env.get("PATH"))
    options = DrillOptions(names, change, ranks, kills)
    with recording.session() as session:
        jobs = compiled_only(subject.jobs(session))
        return recording.record(
            OneJobAfterAnother([Rehearsal(session, job, options) for job in jobs])
        )


def routes(
    *scenarios: Texts,
    command: Sequence[PathLike] | None = None,
    route: Texts = (),
    save: PathLike | None = None,
    **more: Any,
) -> Run:
    """Build each way to ship the compiled work of scenarios or of a `command`, and rank them."""
    subject = Subject("routes", scenarios, command, more)
    names, folder = keywords.choices("route", route, known_routes()), Path(save) if save else None
    recording = subject.recording(*keywords.take(more))
    with recording.session() as session:
        parts = [
            RouteComparison(session, job, names, folder)
            for job in compiled_only(subject.jobs(session))
        ]
        return recording.record(OneJobAfterAnother(parts))


def _warm_pythons(given: Texts | Mapping[str, PathLike]) -> dict[str, str]:
    """Parse --warm-python, which is FRAMEWORK=PATH, or a path alone for every framework."""
    frameworks = registry.frameworks()
    if isinstance(given, Mapping):
        keywords.choices("framework", list(given), frameworks)
        given = [f"{framework}={path}" for framework, path in given.items()]
    pythons: dict[str, str] = {}
    for text in texts(given):
        name, _, path = text.partition("=")
        pythons |= {name: path} if name in frameworks and path else dict.fromkeys(frameworks, text)
    return pythons


def _warm_scenario(given: PathLike | None) -> Path | None:
    files = scenario_files(texts(given or None))
    if len(files) > 1:
        raise BadInput(f"--warm-scenario takes one file, and {given} holds several scenarios.")
    return next(iter(files), None)


def _warm_command(given: str | Sequence[PathLike] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    try:
        argv = shlex.split(given) if isinstance(given, str) else texts(given)
    except ValueError as error:
        raise BadInput(f"Cannot split --warm-command into words: {error}.") from None
    if not argv:
        raise BadInput("--warm-command is empty. Give it the new command, in quotes.")
    return tuple(argv)
