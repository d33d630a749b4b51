"""Observe one start where it is."""

import os
import shlex
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coldwarm.api import keywords
from coldwarm.api.keywords import PathLike, texts
from coldwarm.api.recording import Recording
from coldwarm.api.result import GateFailed, Run
from coldwarm.errors import BadInput, suggest
from coldwarm.experiments.commands import check_program, job_of
from coldwarm.experiments.watching.result import VARIANT, result_of
from coldwarm.launch import machine
from coldwarm.launch.watching.observer import Observer, command_of
from coldwarm.launch.watching.program import Program, hook_folder
from coldwarm.launch.watching.readiness import Readiness
from coldwarm.launch.watching.sighting import sighting
from coldwarm.results import outputs, store

KEYWORDS = {"name", "timeout", "json", "store", "timeline", "label"}
KEYWORDS |= {"require_hit", "budget", "fail_on"}


def watch(argv: Sequence[PathLike], **more: Any) -> Run:
    """Run a command once, on its own caches, and return when it has exited.

    It shares this process's input and output. With a `ready_*` keyword, the result is of the time
    until the server is ready, and is saved then. No settings file is read.
    """
    if isinstance(argv, str):
        raise BadInput(f"Give the command as a list of words, as in {shlex.split(argv)!r}.")
    if not (words := texts(argv)):
        raise BadInput("Give a command, as in: watch(['python', 'serve.py'])")
    if isinstance(headers := more.get("header"), Mapping):
        headers = [f"{name}: {value}" for name, value in headers.items()]
    more["header"] = texts(headers)
    readiness = Readiness.take(more)
    recording = WatchRecording(words, readiness, more)
    recording.check()
    check_program(recording.host, words[0], None)
    with hook_folder() as folder:
        program = Program(words, recording.host.environ, folder, readiness.line)
        program.relay.begin()
        waiter = threading.Thread(target=lambda: program.exited(program.process.wait()))
        waiter.start()
        try:
            recording.observe(Observer(program, readiness, recording.settings.timeout))
            failures = recording.save()
        finally:
            program.stop_recording()
            waiter.join()
            os.close(program.news)
            threading.Thread(target=program.relay.copy_the_rest, daemon=True).start()
    for failure in failures:
        raise failure
    if reasons := recording.failed_gates():
        raise GateFailed(recording.run, reasons)
    return recording.run


class WatchRecording(Recording):
    """The run of one watched start, which takes no lock and has no sandbox."""

    def __init__(self, argv: Sequence[str], readiness: Readiness, given: Mapping[str, Any]) -> None:
        for name in given.keys() - KEYWORDS:
            raise BadInput(f"watch has no setting {name!r}. {suggest(name, KEYWORDS)}")
        # A project's gates and outputs are meant for its cold and warm starts.
        given = {**given, "config": os.devnull}
        name = given.pop("name", None)
        super().__init__("watch", *keywords.take(given), [], argv)
        self._job = job_of(command_of(argv, readiness), name, VARIANT, self.secrets)

    def check(self) -> None:
        """Raise `BadInput` for a gate or an output that would not work."""
        self._check_outputs()

    def observe(self, observer: Observer) -> None:
        """Wait until the start is over, and make its result. The rest is done meanwhile."""
        run = self.run
        run.machine, run.git_commit = self.host.describe(), machine.git_commit(Path(self.host.cwd))
        seen, program = sighting(observer, self.secrets), observer.program
        result, timed = result_of(self._job, seen, run.machine, program, self.secrets)
        self._timed = {result.id: timed}
        self._put([result])
        run.complete, run.wall_s = True, time.monotonic() - program.spawned

    def failed_gates(self) -> list[str]:
        return self._failed_gates()

    def save(self) -> list[Exception]:
        """Try each output by itself, and return the failures."""
        settings, failures = self.settings, []
        for target, form, write in (
            (settings.json, outputs.RESULT, outputs.write_run),
            (settings.store, None, store.add),
            (settings.timeline, outputs.JSON, self._write_timeline),
        ):
            try:
                if target and form:
                    outputs.check(Path(target), form, self._words)
                if target:
                    write(self.run, Path(target))
            except Exception as error:
                failures.append(error)
        return failures
