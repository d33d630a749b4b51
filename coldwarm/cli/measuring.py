"""What the measuring commands add to the library: signals, printing and the exit status."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from coldwarm import api
from coldwarm.cli import signals
from coldwarm.cli.options import to_keywords
from coldwarm.errors import ColdwarmError
from coldwarm.redact import Secrets
from coldwarm.report.answer import FAILURES, Invocation
from coldwarm.report.progress import Progress
from coldwarm.report.show import show
from coldwarm.report.terminal.layout import console
from coldwarm.results.model import Run
from coldwarm.settings import Settings
from coldwarm.value_text import printable

# These options say what is measured, so an advised command repeats them.
DEFINING = (
    "config", "device", "python", "env", "variant", "cache_var", "cache_dir", "timeout",
    "prepare", "prepare_cold", "ready_when", "ready_port", "ready_url", "header", "warm_from",
    "image", "engine", "container_arg",
)  # fmt: skip


class TerminalListener(Progress):
    """Shows the progress, and then prints the results."""

    def __init__(self, verbose: bool, invoked: Invocation) -> None:
        super().__init__()
        self._verbose, self._invoked = verbose, invoked

    def closing(self) -> None:
        signals.ignore_stop()

    def finished(self, run: Run, settings: Settings) -> None:
        if run.results and settings.json != "/dev/stdout":
            show(run, console(), self._verbose, self._invoked)


def measure(function: Callable[..., Run], *args: Any, **params: Any) -> int:
    """Call a function of `coldwarm.api` with a command's parameters; return the exit status."""
    failed_gate = None
    terminal = TerminalListener(params.pop("verbose"), _invocation(args, params))
    with signals.on_stop(_interrupt):
        try:
            run = function(*args, progress=terminal, **to_keywords(params))
        except api.GateFailed as error:
            run, failed_gate = error.run, error
        except api.Interrupted as interruption:
            click.echo(str(interruption), err=True)
            return 130
    if any(result.status in FAILURES for result in run.results):
        return 1
    if run.results and all(result.status == "skipped" for result in run.results):
        raise ColdwarmError(f"Nothing could be measured. {run.results[0].reason}")
    if failed_gate:
        click.echo("\n".join(map(printable, str(failed_gate).splitlines())), err=True)
    return 3 if failed_gate else 0


def _interrupt(*_: object) -> None:
    signals.ignore_stop()  # A second signal must not cut the cleaning short.
    raise KeyboardInterrupt


def _invocation(args: Sequence[Any], params: Mapping[str, Any]) -> Invocation:
    """Spell the defining options out again as words, with their secrets hidden."""
    pairs: list[tuple[str, object]] = []
    for name in DEFINING:
        given = params.get(name)
        if isinstance(given, dict):
            lists = {k: v if isinstance(v, list) else [v] for k, v in given.items()}
            given = tuple(f"{k}={each}" for k, values in lists.items() for each in values)
        pairs += [(name, each) for each in (given if isinstance(given, tuple) else [given]) if each]
    left = {name: list(params.get(name, ())) for name in ("request", "data")}
    pairs += [(name, left[name].pop(0)) for name in params.get("request_order", ()) if left[name]]
    words = [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", str(value))]
    data = params.get("data", ())
    secrets = Secrets(os.environ, params["env"], commands=[sys.argv[1:]], texts=data)
    return Invocation(secrets.command(words), [each for each in args if isinstance(each, str)])
