"""What the measuring commands add to the library: signals, printing and the exit status."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import click

from coldwarm import api
from coldwarm.cli.options import defining_words, to_keywords
from coldwarm.errors import ColdwarmError
from coldwarm.history import budget
from coldwarm.judge.gate import why_gate_fails
from coldwarm.redact import Secrets
from coldwarm.report import show, words
from coldwarm.report.answer import Asked
from coldwarm.report.progress import Progress
from coldwarm.results.model import Run
from coldwarm.settings import Settings

FAILED = ("error", "timeout", "wrong-output")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Terminal(Progress):
    def __init__(self, stop_listening: Callable[[], None], verbose: bool, asked: Asked) -> None:
        super().__init__()
        self._stop_listening, self._verbose, self._asked = stop_listening, verbose, asked
        self.settings = Settings()

    def closing(self) -> None:
        self._stop_listening()

    def finished(self, run: Run, settings: Settings) -> None:
        self.settings = settings
        if run.results and settings.json != "/dev/stdout":
            show.show(run, verbose=self._verbose, asked=self._asked)


def measure(function: Callable[..., Run], *args: Any, **params: Any) -> int:
    """Call a function of `coldwarm.api` with a command's parameters; return the exit status."""
    with _stoppable() as stop_listening:
        terminal = Terminal(stop_listening, params.pop("verbose", False), _asked(args, params))
        try:
            run = function(*args, progress=terminal, **to_keywords(params))
        except api.Interrupted as interruption:
            click.echo(str(interruption), err=True)
            return 130
    if any(result.status in FAILED for result in run.results):
        return 1
    if run.results and all(result.status == "skipped" for result in run.results):
        raise ColdwarmError(f"Nothing could be measured. {run.results[0].reason}")
    settings = terminal.settings
    failed = [
        f"{change.id}: {words.sentence(change)}"
        for change in budget.judge(run, map(budget.parse, settings.budget))
    ]
    if settings.require_hit and (why := why_gate_fails(run)):
        failed.append(why)
    for line in failed:
        click.echo(words.plain(line), err=True)
    return 3 if failed else 0


def _asked(args: Sequence[Any], params: Mapping[str, Any]) -> Asked:
    words = defining_words(params)
    env = params.get("env", {})
    secrets = Secrets(os.environ, env, commands=[sys.argv[1:]], texts=params.get("data", ()))
    return Asked(secrets.command(words), [each for each in args if isinstance(each, str)])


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
