"""What every measuring command does round its work: locks, signals, files and the exit status."""

import contextlib
import signal
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from coldwarm import __version__, redact
from coldwarm.cli.steady_options import trace_folder
from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.experiments.runner import Work
from coldwarm.launch import locks, machine
from coldwarm.launch.jobs import ScenarioJob
from coldwarm.launch.start import Bench
from coldwarm.launch.workspace import workspace
from coldwarm.report.progress import Progress
from coldwarm.results import files, store
from coldwarm.results.model import Result, Run
from coldwarm.settings import Settings

FAILED = ("error", "timeout", "wrong-output")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SAVING_SHARE = 0.02  # of the run's time, at most, goes into rewriting the result file


def conduct(
    settings: Settings,
    plan: Callable[[Bench], Work],
    show: Callable[[Run], None],
    **about: Any,
) -> int:
    """Do the work that `plan` makes, store and show its results, and return the exit status.

    `about` are further fields of the run.
    """
    _check_outputs(settings)
    run = replace(_new_run(settings), **about)
    work: Work | None = None
    failure: Exception | None = None
    interrupted = False
    with _stoppable() as stop_listening, contextlib.ExitStack() as stack:
        try:
            progress = stack.enter_context(Progress())
            bench = _open_bench(stack, settings, run, progress)
            began = time.monotonic()
            run.machine = machine.describe()
            work = plan(bench)
            run.git_commit = machine.git_commit(_source_folder(work))
            _do(work, run, settings)
            run.complete, run.wall_s = True, time.monotonic() - began
        except KeyboardInterrupt:
            interrupted = True
        except (ColdwarmError, OSError) as error:
            failure = error
        finally:
            stop_listening()
        stack.close()
        run.results = work.results() if work else []
        if not (failure and not any(result.samples for result in run.results)):
            failure = _publish(run, settings, show) or failure
    if interrupted:
        click.echo("Interrupted. The result holds the samples that had finished.", err=True)
        return 130
    if failure:
        raise failure
    assert work
    return _status(run, work, settings)


def _check_outputs(settings: Settings) -> None:
    if settings.json:
        files.check_writable(Path(settings.json))
    if settings.store:
        store.check_writable(Path(settings.store))
    if settings.steady.trace:
        settings.steady.trace = trace_folder(settings.steady.trace)
    if not sys.platform.startswith("linux"):
        raise BadInput("coldwarm measures on Linux only: its evidence comes from /proc.")


def _new_run(settings: Settings) -> Run:
    now = datetime.now(UTC)
    return Run(
        run_id=f"{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}",
        started=f"{now:%Y-%m-%dT%H:%M:%SZ}",
        complete=False,
        coldwarm=__version__,
        labels={name: redact.variable(name, text) or "" for name, text in settings.label.items()},
    )


@contextlib.contextmanager
def _stoppable() -> Iterator[Callable[[], None]]:
    """The first stop signal raises KeyboardInterrupt; no later one cuts the cleaning short."""

    def stop_listening() -> None:
        for number in heard:
            signal.signal(number, signal.SIG_IGN)

    def stop(*_: object) -> None:
        stop_listening()
        raise KeyboardInterrupt

    # SIGHUP is ignored on purpose under nohup; SIGINT by any shell that runs us in the background.
    heard = [n for n in STOP_SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in heard}
    try:
        yield stop_listening
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _open_bench(
    stack: contextlib.ExitStack, settings: Settings, run: Run, progress: Progress
) -> Bench:
    keep = None
    if settings.keep:
        folder = Path(settings.keep).absolute()
        stack.enter_context(locks.keep_lock(folder, settings.lock_timeout, progress.say))
        keep = folder / run.run_id
        keep.mkdir()
        progress.say(f"Keeping sandboxes and logs in {keep}")
    if settings.lock != "none":
        visible = settings.env.get("CUDA_VISIBLE_DEVICES")
        gpu = machine.gpu_uuid(settings.device, visible) if settings.lock == "device" else None
        stack.enter_context(locks.timing_lock(gpu, settings.lock_timeout, progress.say))
    return Bench(stack.enter_context(workspace()), settings, progress.step, keep)


def _source_folder(work: Work) -> Path:
    first = work.jobs[0] if work.jobs else None
    return first.scenario.path.parent if isinstance(first, ScenarioJob) else Path.cwd()


def _do(work: Work, run: Run, settings: Settings) -> None:
    """Rewrite the result file as samples finish, so that even SIGKILL loses few."""
    path = Path(settings.json) if settings.json else None
    rewritable = path and (path.is_file() or not path.exists()) and path.parts[:2] != ("/", "dev")
    due = 0.0
    for _ in work.steps():
        began = time.monotonic()
        if path and rewritable and began >= due:
            run.results = work.results()
            files.write(run, path)
            due = began + (time.monotonic() - began) / SAVING_SHARE


def _publish(run: Run, settings: Settings, show: Callable[[Run], None]) -> Exception | None:
    """Try every output, so that one that fails loses nothing."""
    failure = None
    for target, write in ((settings.json, files.write), (settings.store, store.add)):
        try:
            if target and (run.results or write is files.write):
                write(run, Path(target))
        except ColdwarmError as error:
            failure = error
    if run.results and settings.json != "/dev/stdout":
        show(run)
    return failure


def _status(run: Run, work: Work, settings: Settings) -> int:
    if any(result.status in FAILED for result in run.results):
        return 1
    if run.results and all(result.status == "skipped" for result in run.results):
        raise ColdwarmError(f"Nothing could be measured. {run.results[0].reason}")
    asked_for = {job.id for job in work.jobs if job.asked_for}
    missed = [r.id for r in run.results if settings.require_hit and _misses_gate(r, asked_for)]
    if missed:
        click.echo(f"--require-hit failed for {', '.join(missed)}.", err=True)
    return 3 if missed else 0


def _misses_gate(result: Result, asked_for: set[str]) -> bool:
    if result.status == "skipped":
        return result.id in asked_for
    cache_off = any(finding.code == "cache-off" for finding in result.findings)
    return not result.eager and (result.verdict != "hit" or cache_off)
