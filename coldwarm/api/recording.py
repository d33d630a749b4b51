"""What every measuring function does round its work: locks, the workspace, and the result file."""

import contextlib
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from coldwarm import __version__
from coldwarm.api.result import GateFailed, Interrupted, Run
from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.experiments.experiment import Experiment
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.outside.places import named_place
from coldwarm.experiments.session import Session
from coldwarm.experiments.timelines import TimedStarts
from coldwarm.history import budget, fail_on
from coldwarm.judge.gate import why_gate_fails
from coldwarm.launch import locks, machine
from coldwarm.launch.host import Host
from coldwarm.launch.workspace import workspace
from coldwarm.listener import Listener
from coldwarm.redact import Secrets
from coldwarm.report import trace
from coldwarm.report.change_text import sentence
from coldwarm.results import files, outputs, store
from coldwarm.results.model import Result
from coldwarm.settings import Settings

SAVING_SHARE = 0.02  # of the run's time, at most, goes into rewriting the result file


class Recording:
    """One run, as it is made."""

    def __init__(
        self,
        made_by: str,
        settings: Settings,
        listener: Listener,
        inputs: Sequence[Path],
        words: Sequence[str] = (),
        host: Host | None = None,
    ) -> None:
        """`inputs` are the files that the run is made from, and `words` may name more."""
        self._made_by, self._inputs, self._words = made_by, inputs, words
        self.host = host or Host()
        self.settings, self.listener = settings, listener
        self.secrets = Secrets(os.environ, settings.env, settings.label)
        self.secrets.learn(commands=[settings.container_arg])
        now = datetime.now(UTC)
        self.run = Run(
            run_id=f"{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}",
            started=f"{now:%Y-%m-%dT%H:%M:%SZ}",
            complete=False,
            coldwarm=__version__,
            labels=dict(settings.label),
        )
        self.gates: list[Callable[[Run], list[str]]] = []  # Each gives its reasons to fail.
        self._experiment: Experiment | None = None
        self._timed: dict[str, TimedStarts] = {}

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        """However the block ends, what was measured in it is saved. Then the gates are applied."""
        run, failure = self.run, None
        self._check_outputs()
        try:
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(self.listener.listening())
                    session = self._open(stack)
                    began = time.monotonic()
                    run.machine = self.host.describe()
                    yield session
                    run.complete, run.wall_s = True, time.monotonic() - began
                finally:
                    self.listener.closing()
        except BaseException as error:
            failure = error
        try:
            self._take_results()
        except Exception as error:  # The results that were last taken are saved instead.
            run.complete, failure = False, failure or error
        if isinstance(failure, KeyboardInterrupt):
            self._publish()
            raise Interrupted(run) from None
        if not failure or any(result.samples for result in run.results):
            failure = self._publish() or failure
        if failure:
            raise failure
        if reasons := self._failed_gates():
            raise GateFailed(run, reasons)

    def _failed_gates(self) -> list[str]:
        # The change under test may be the cure for what the other revision of --against does.
        own = replace(self.run, results=[each for each in self.run.results if not each.revision])
        broken = budget.judge(own, map(budget.parse, self.settings.budget))
        broken += fail_on.judge(own, self.settings.fail_on)
        reasons = [f"{change.id}: {sentence(change)}" for change in broken]
        if self.settings.require_hit and (why := why_gate_fails(self.run)):
            reasons.append(why)
        return [*reasons, *(reason for gate in self.gates for reason in gate(self.run))]

    def record(self, experiment: Experiment) -> Run:
        """Rewrite the result file as samples finish, so that even SIGKILL loses few."""
        self._experiment, run = experiment, self.run
        first = next(iter(experiment.jobs), None)
        source = first.file.path.parent if isinstance(first, ScenarioJob) else Path.cwd()
        run.git_commit = machine.git_commit(source)
        path = Path(self.settings.json) if self.settings.json else None
        rewritable = (
            path and (path.is_file() or not path.exists()) and path.parts[:2] != ("/", "dev")
        )
        # A container reaches the user's files only through an option.
        if first and first.command and (self.settings.container_arg or not self.host.image):
            starts = experiment.planned_starts * len(experiment.jobs)
            self.listener.will_run(starts, bool(first.command.http), bool(self.settings.prepare))
        due = 0.0
        for _ in experiment.steps():
            began = time.monotonic()
            if began >= due:
                self._take_results()
                if path and rewritable:
                    with contextlib.suppress(ColdwarmError):  # The last write reports a failure.
                        outputs.write_run(run, path)
                due = began + (time.monotonic() - began) / SAVING_SHARE
        return run

    def _take_results(self) -> None:
        """Put the results so far into the run. They get there only with their secrets hidden."""
        self._put(self._experiment.results() if self._experiment else [])

    def _put(self, results: list[Result]) -> None:
        for result in results:
            result.made_by, result.image = self._made_by, result.image or self.host.image
        hidden = self.secrets.tree(replace(self.run, results=results))
        self.run.results, self.run.labels = hidden.results, hidden.labels

    def _check_outputs(self) -> None:
        settings = self.settings
        for text in settings.budget:
            budget.parse(text)
        for code in settings.fail_on:
            fail_on.parse(code)
        for path, form in ((settings.json, outputs.RESULT), (settings.timeline, outputs.JSON)):
            if path:
                outputs.check(Path(path), form, [*self._inputs, *self._words])
        if settings.json and settings.timeline and _same_path(settings.json, settings.timeline):
            raise BadInput("--json and --timeline name the same file. Give each its own.")
        if settings.store:
            store.check_writable(Path(settings.store))
        if settings.steady.trace:
            settings.steady.trace = _trace_folder(settings.steady.trace)
        if not sys.platform.startswith("linux"):
            raise BadInput("coldwarm measures on Linux only: its evidence comes from /proc.")

    def _open(self, stack: contextlib.ExitStack) -> Session:
        settings, say, keep = self.settings, self.listener.say, None
        if settings.keep:
            folder = Path(settings.keep).absolute()
            stack.enter_context(locks.keep_lock(folder, settings.lock_timeout, say))
            keep = folder / self.run.run_id
            keep.mkdir()
            say(f"Keeping sandboxes and logs in {keep}")
        if settings.lock != "none":
            env = {**self.host.environ, **settings.env}
            gpu = machine.gpu_uuid(settings.device, env) if settings.lock == "device" else None
            stack.enter_context(locks.timing_lock(gpu, settings.lock_timeout, say))
        space = stack.enter_context(workspace())
        session = Session(
            space, settings, keep, self.host, secrets=self.secrets, listener=self.listener
        )
        self._timed = session.timed
        needed = [session.workspace.root, *self._inputs]
        session.named_places = [named_place(self.host, path, needed) for path in settings.cache_dir]
        return session

    def _publish(self) -> Exception | None:
        """Try every output, so that one that fails loses nothing."""
        run, settings, failure = self.run, self.settings, None
        for target, write in (
            (settings.json, outputs.write_run),
            (settings.store, store.add),
            (settings.timeline, self._write_timeline),
        ):
            try:
                if target and (run.results or write is outputs.write_run):
                    write(run, Path(target))
            except Exception as error:
                failure = error
        self.listener.finished(run, settings)
        return failure

    def _write_timeline(self, run: Run, path: Path) -> None:
        starts = [
            (f"{result_id}, {title}" if len(self._timed) > 1 else title, start)
            for result_id, timed in self._timed.items()
            for title, start in timed.typical()
        ]
        if starts:
            files.write_bytes(trace.encode(starts, self.secrets.text), path)


def _same_path(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _trace_folder(path: str) -> str:
    """Make the folder and prove that it can be written, before anything is measured."""
    folder = os.path.abspath(os.path.expanduser(path))
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadInput(
            f"Cannot write traces in {folder}: {error.strerror}. Give --trace another folder."
        ) from None
    return folder
