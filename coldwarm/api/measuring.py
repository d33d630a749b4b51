"""The functions that start processes. Their other keywords are the settings."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.api import keywords
from coldwarm.api.keywords import PathLike, Texts, texts
from coldwarm.api.recording import Recording
from coldwarm.api.result import Run
from coldwarm.cluster import ray_runner
from coldwarm.cluster.shard import parse as parse_shard
from coldwarm.errors import BadInput
from coldwarm.experiments.commands import CommandOptions, check_program, command_jobs
from coldwarm.experiments.drills import catalogue
from coldwarm.experiments.drills.change import WarmChange
from coldwarm.experiments.drills.rehearsal import NO_CHANGE, DrillOptions, Rehearsal
from coldwarm.experiments.planning import Planner
from coldwarm.experiments.routes.catalogue import known_routes
from coldwarm.experiments.routes.comparison import Routing
from coldwarm.experiments.runner import Runner
from coldwarm.experiments.scenario_files import scenario_files
from coldwarm.settings import Settings


def run(*scenarios: Texts, shard: str | None = None, ray: str | None = None, **more: Any) -> Run:
    """Measure scenarios: files, folders of them, or the names of bundled ones."""
    settings, listener = keywords.take(more)
    files, part = _files(scenarios), parse_shard(shard)
    if ray and settings.timeline:
        raise BadInput("--timeline does not work with --ray. The report page has each timeline.")
    # On a cluster, the nodes take the locks.
    here = replace(settings, lock="none", keep=None, cache_dir=[]) if ray else settings
    recording = Recording(here, listener, files)
    recording.run.shard = shard and str(part)
    if ray:
        with ray_runner.connect(ray, files, settings) as cluster, recording.session() as session:
            recording.run.nodes = cluster.nodes
            return recording.record(cluster.plan(part, session.progress))
    with recording.session() as session:
        # All files are planned, so that `only` and duplicate ids mean the same in every shard.
        jobs = part.share(files, Planner(session).jobs(files))
        if shard and not jobs:
            session.progress(f"Shard {part} has nothing to measure")
        return recording.record(Runner(session, jobs))


def command(argv: Sequence[PathLike], **more: Any) -> Run:
    """Measure an unchanged command. The word ":::" separates several."""
    options = _command_options(more)
    if more.get("python"):
        raise BadInput("--python is for scenarios; a command names its own interpreter.")
    settings, listener = keywords.take(more)
    words = _words(argv)
    recording = Recording(settings, listener, _named_files(argv), [*words, *options.data])
    jobs = command_jobs(words, settings, options, recording.secrets)
    with recording.session() as session:
        return recording.record(Runner(session, jobs))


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
    options, drills = _command_options(more), keywords.choices("drill", drill, catalogue.NAMES)
    if bool(scenarios) == (command is not None):
        raise BadInput("Give a scenario, or a command after --, as in: coldwarm rehearse rmsnorm")
    if scenarios and (warm_command is not None or options != CommandOptions()):
        raise BadInput(
            "--check-*, --warm-command, --name, --variant, --ready-* and --request are for a "
            "command after --."
        )
    if not scenarios and (more.get("python") or warm_python or warm_scenario):
        raise BadInput("A command names its own interpreter and code: use --warm-command.")
    if not (ranks >= 2 and kills >= 1):
        raise BadInput("A stampede takes 2 ranks or more, and `killed` takes 1 kill or more.")
    settings, listener = keywords.take(more, runs=1)
    settings.steady.enabled, settings.warm_runs, settings.baseline = False, 1, False
    change = WarmChange(
        {name: str(value) for name, value in (warm_env or {}).items()},
        _warm_pythons(warm_python),
        _warm_scenario(warm_scenario),
        _warm_command(warm_command, settings),
    )
    if change != WarmChange():
        drills += ["changed"] if drills else []
    elif "changed" in drills:
        raise BadInput(f"The drill `changed` has nothing to try. {NO_CHANGE}")
    names = [name for name in catalogue.NAMES if name in (drills or catalogue.USUAL)]
    files = _files(scenarios) if scenarios else []
    if change.scenario and len(files) > 1:
        raise BadInput("--warm-scenario is the new code of one scenario. Rehearse one at a time.")
    words = None if command is None else _words(command)
    inputs = [*files, *_named_files(command or ()), *filter(None, [change.scenario])]
    recording = Recording(settings, listener, inputs, [*texts(command), *options.data])
    recording.secrets.learn(change.env, commands=[change.command or ()])
    commands = None if words is None else command_jobs(words, settings, options, recording.secrets)
    with recording.session() as session:
        jobs = commands or Planner(session).jobs(files)
        return recording.record(Rehearsal(session, jobs, DrillOptions(names, change, ranks, kills)))


def routes(
    *scenarios: Texts,
    command: Sequence[PathLike] | None = None,
    route: Texts = (),
    save: PathLike | None = None,
    **more: Any,
) -> Run:
    """Build each way to ship the compiled work of scenarios or of a `command`, and rank them."""
    options, names = _command_options(more), keywords.choices("route", route, known_routes())
    if bool(scenarios) == (command is not None):
        raise BadInput("Give a scenario, or a command after --, as in: coldwarm routes rmsnorm")
    if scenarios and options != CommandOptions():
        raise BadInput(
            "--check-*, --name, --variant, --ready-* and --request are for a command after --."
        )
    if not scenarios and more.get("python"):
        raise BadInput("--python is for scenarios; a command names its own interpreter.")
    settings, listener = keywords.take(more)
    files, words = (_files(scenarios), []) if command is None else ([], _words(command))
    inputs = [*files, *_named_files(words)]
    recording = Recording(settings, listener, inputs, [*words, *options.data])
    commands = None if files else command_jobs(words, settings, options, recording.secrets)
    with recording.session() as session:
        jobs = commands or Planner(session).jobs(files)
        return recording.record(Routing(session, jobs, names, Path(save) if save else None))


def _files(scenarios: Sequence[Texts]) -> list[Path]:
    if arguments := [text for each in scenarios for text in texts(each)]:
        return scenario_files(arguments)
    raise BadInput("Give a scenario: a file, a folder of them, or the name of a bundled one.")


def _named_files(argv: Sequence[PathLike]) -> list[Path]:
    """The programs and scripts of a command. Any other file that it names may be its output."""
    words = texts(argv)
    programs = [w for before, w in zip([":::", *words], words, strict=False) if before == ":::"]
    scripts = [word for word in words if word.endswith((".py", ".sh")) and os.path.isfile(word)]
    return [Path(path) for path in (*filter(None, map(shutil.which, programs)), *scripts)]


def _words(argv: Sequence[PathLike]) -> list[str]:
    if isinstance(argv, str):
        raise BadInput(f"Give the command as a list of words, as in {shlex.split(argv)!r}.")
    return texts(argv)


def _command_options(more: dict[str, Any]) -> CommandOptions:
    """Remove the keywords that only a command takes."""
    variants = more.pop("variant", None)
    if isinstance(variants, Mapping):
        settings = {name: [f":{k}={v}" for k, v in env.items()] for name, env in variants.items()}
        variants = [name + each for name, own in settings.items() for each in own or [""]]
    headers = more.pop("header", None)
    if isinstance(headers, Mapping):
        headers = [f"{name}: {value}" for name, value in headers.items()]
    return CommandOptions(
        names=texts(more.pop("name", None)),
        variants=texts(variants),
        ready_when=more.pop("ready_when", None),
        ready_port=more.pop("ready_port", None),
        ready_url=more.pop("ready_url", None),
        requests=texts(more.pop("request", None)),
        data=texts(more.pop("data", None)),
        headers=texts(headers),
        order=texts(more.pop("request_order", None)),
        check_stdout=bool(more.pop("check_stdout", None)),
        check_files=texts(more.pop("check_file", None)),
    )


def _warm_pythons(given: Texts | Mapping[str, PathLike]) -> dict[str, str]:
    """Each is FRAMEWORK=PATH, or a path alone for every framework."""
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


def _warm_command(
    given: str | Sequence[PathLike] | None, settings: Settings
) -> tuple[str, ...] | None:
    if given is None:
        return None
    try:
        argv = shlex.split(given) if isinstance(given, str) else texts(given)
    except ValueError as error:
        raise BadInput(f"Cannot split --warm-command into words: {error}.") from None
    if not argv:
        raise BadInput("--warm-command is empty. Give it the new command, in quotes.")
    check_program(argv[0], settings.env.get("PATH"))
    return tuple(argv)
