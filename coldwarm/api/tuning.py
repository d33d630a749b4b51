"""`tune` and `pack`. Their other keywords are the settings, and the options of a command."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from coldwarm.api import keywords
from coldwarm.api.keywords import PathLike, Texts, texts
from coldwarm.api.result import Run
from coldwarm.api.subject import Subject
from coldwarm.errors import BadInput, suggest
from coldwarm.experiments.experiment import OneJobAfterAnother, compiled_only
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.packing.experiment import Packer, why_no_hit
from coldwarm.experiments.saving.dockerfile import RUN
from coldwarm.experiments.saving.folder import check_free
from coldwarm.experiments.saving.script import NAME
from coldwarm.experiments.session import Session
from coldwarm.experiments.tuning import optional
from coldwarm.experiments.tuning.candidates import named_cures
from coldwarm.experiments.tuning.experiment import TuneOptions, Tuner
from coldwarm.launch.environment import PLACEHOLDER
from coldwarm.plugin import Cure
from coldwarm.redact import Secrets
from coldwarm.results.tuning import Goal
from coldwarm.settings import Settings
from coldwarm.value_text import listed

OWN_RISK = "it is your own setting, checked only on this run's outputs"


def tune(
    *scenarios: Texts,
    command: Sequence[PathLike] | None = None,
    save: PathLike | None = None,
    cure: Texts | Mapping[str, Mapping[str, str]] = (),
    time_limit: float | None = None,
    aot: bool = True,
    goal: Goal = "warm",
    code_changes: bool = True,
    code_time_limit: float | None = None,
    **more: Any,
) -> Run:
    """Find the settings under which scenarios or a `command` start fastest, and prove each."""
    subject = Subject("tune", scenarios, command, more)
    _check_output_files(subject)
    for option, limit in (("--time-limit", time_limit), ("--code-time-limit", code_time_limit)):
        if limit is not None and not (0 < limit < math.inf):
            raise BadInput(f"{option} takes a number of seconds above 0, not {limit!r}.")
    keywords.choices("goal", goal, get_args(Goal))
    settings, listener = keywords.take(more)
    settings.warm_runs, settings.baseline = 1, False
    if settings.timeline:
        raise BadInput("--timeline needs a cold and a warm start. Use it with `exec` or `run`.")
    if goal == "cold" and settings.require_hit:
        raise BadInput("--goal cold ships no cache, so --require-hit could only fail. Drop one.")
    recording = subject.recording(settings, listener)
    folder = None if save is None else _free_folder(save, settings)
    cures = _cures(cure, named_cures(), recording.secrets)
    asked = TuneOptions(cures, time_limit, folder, aot, goal, code_changes, code_time_limit)
    with recording.session() as session:
        jobs = compiled_only(_unpacked(subject.jobs(session), session))
        tuners = [Tuner(session, job, asked) for job in jobs]
        if folder and len(tuners) > 1:
            names = listed(each.job.name for each in tuners)
            raise BadInput(f"--save holds one program, and these are {names}. Choose with --only.")
        try:
            return recording.record(OneJobAfterAnother(tuners))
        except KeyboardInterrupt:
            for each in tuners:
                each.finish()
            raise


def pack(
    command: Sequence[PathLike] = (),
    *,
    save: PathLike,
    cure: Texts | Mapping[str, Mapping[str, str]] = (),
    **more: Any,
) -> Run:
    """Fill a command's caches, prove that they hit, and save them. A miss raises `GateFailed`."""
    subject = Subject("pack", (), command, more)
    _check_output_files(subject)
    if more.get("timeline"):
        raise BadInput("`pack` times nothing, so it has no --timeline. Use `exec` for that.")
    settings, listener = keywords.take(more)
    settings.when_busy, settings.timeline, settings.require_hit = "ignore", None, False
    recording = subject.recording(settings, listener)
    recording.gates.append(why_no_hit)
    folder = _free_folder(save, settings)
    asked = _cures(cure, named_cures(), recording.secrets)
    with recording.session() as session:
        job, *others = jobs = _unpacked(subject.jobs(session), session)
        if others:
            names = listed(each.name for each in jobs)
            raise BadInput(f"--save holds one program, and these are {names}. Pack each by itself.")
        return recording.record(Packer(session, job, asked, folder))


def _check_output_files(subject: Subject) -> None:
    if any(PLACEHOLDER in name for name in subject.options.check_files):
        raise BadInput(f"--check-file cannot lie in {PLACEHOLDER}, which is shipped.")


def _unpacked(jobs: Sequence[Job], session: Session) -> Sequence[Job]:
    if (image := session.host.image) and any(RUN in job.argv for job in jobs):
        raise BadInput(
            f"{image.name} starts through {RUN}, so it has a saved folder already and no start "
            "would be cold. Give --image the image that it was built on."
        )
    return jobs


def _free_folder(given: PathLike, settings: Settings) -> Path:
    if not str(given):
        raise BadInput("--save needs a folder.")
    folder = Path(given).absolute()
    check_free(folder)
    for other in filter(None, (settings.json, settings.store, settings.keep)):
        if Path(other).resolve().is_relative_to(folder.resolve()):
            raise BadInput(f"{other} lies in the folder of --save, which is shipped. Move it.")
    return folder


def _cures(
    given: Texts | Mapping[str, Mapping[str, str]], known: Mapping[str, Cure], secrets: Secrets
) -> list[Cure]:
    """Parse --cure, which is a known cure's name, or NAME:K=V for a setting of the user's."""
    if isinstance(given, Mapping):
        given = [f"{name}:{k}={v}" for name, env in given.items() for k, v in env.items()]
    found: dict[str, Cure] = {}
    for text in texts(given):
        name, colon, setting = text.partition(":")
        key, equals, value = setting.partition("=")
        if text.startswith(optional.PREFIX) and not colon:
            found[name] = Cure(name, name)  # the search fills it in, if it meets that package
        elif not colon and "=" not in name:
            if name not in known:
                raise BadInput(f"There is no cure {name!r}. {suggest(name, known)}")
            found[name] = known[name]
        elif not (name and "=" not in name and equals and NAME.fullmatch(key)):
            raise BadInput(f"--cure takes NAME, or NAME:K=V for a variable, not {text!r}.")
        elif name in known:
            raise BadInput(f"coldwarm has a cure named {name!r}. Give yours another name.")
        elif secrets.variable(key, value) != value:
            raise BadInput(f"--cure {name}: {key} is a secret, and none is saved. Use --env.")
        else:
            env = {**(found[name].env if name in found else {}), key: value}
            found[name] = Cure(name, name, env, fill="anew", changes_code=True, risk=OWN_RISK)
    return list(found.values())
