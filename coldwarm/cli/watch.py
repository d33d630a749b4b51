import contextlib
import gc
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import click

from coldwarm.cli import options
from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.launch.watching.parent import Parent
from coldwarm.launch.watching.program import Program, hook_folder
from coldwarm.launch.watching.readiness import Readiness

GATES = ("require_hit", "budget", "fail_on")


@click.command("watch", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
@options.using(
    options.READY,
    [
        options.repeated("--header", "K:V", "Send this with --ready-url."),
        options.duration("--timeout", "Stop watching after this long, and say so. Default: 900."),
        options.value("--name", "NAME", "Name the result."),
        options.VERBOSE,
        options.value("--json", "FILE", "Write the result file."),
        options.value("--store", "DIR", "Add the result to a store."),
        options.value("--timeline", "FILE", "Write the start as a trace for Perfetto."),
        options.pairs("--label", "Record a label with the run."),
        options.switch("--require-hit", "Turn the exit status 0 into 3 unless the start hits."),
        options.BUDGET,
        options.FAIL_ON,
    ],
)
def command(words: tuple[str, ...], verbose: bool, **params: Any) -> NoReturn:
    """Observe one start where it is, with its own caches, input, output and exit status.

    The report goes to standard error when the command exits. With a --ready-* option it comes once
    the server is ready, and the server goes on. No settings file is read.

    \b
    Examples:
      coldwarm watch -- python infer.py
      coldwarm watch --ready-port 8000 --json start.json -- python serve.py
      coldwarm watch --require-hit --budget warm.ready_s=30 -- python infer.py
    """
    keywords = options.to_keywords(params)
    readiness = Readiness.take(keywords)
    _check(words, keywords)
    parent, program = Parent(), None
    with contextlib.ExitStack() as stack:
        try:
            folder = stack.enter_context(hook_folder())
        except Exception as error:
            folder = None
            _say(f"coldwarm cannot watch, so the command runs without it: {_cause(error)}")
        try:
            program = Program(words, _environment(), folder, readiness.line, parent.before_exec)
        except OSError as error:
            _say(f"Error: cannot run {words[0]}: {error.strerror}.")
            status = 127 if isinstance(error, FileNotFoundError) else 126  # as a shell does
        else:
            status = _stand_in(parent, program, readiness, verbose, keywords)
    parent.end(status, program)


def _check(words: Sequence[str], keywords: Mapping[str, Any]) -> None:
    """Refuse bad usage before the program starts. What is not given is not imported."""
    if not words:
        raise BadInput("Give a command after --, as in: coldwarm watch -- python serve.py")
    if not (name := keywords.get("name", "-")).strip() or {"/", "@"} & set(name):
        raise BadInput(f"{name!r} cannot be a name: use text without '/' or '@'.")
    if keywords.keys() & {"budget", "fail_on"}:
        from coldwarm.history import budget, fail_on

        for text in keywords.get("budget", ()):
            budget.parse(text)
        for code in keywords.get("fail_on", ()):
            fail_on.parse(code)


def _environment() -> dict[str, str]:
    """Return the environment as it was given. In the C locale, Python has since set LC_CTYPE."""
    env = dict(os.environ)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = dict(os.fsdecode(each).partition("=")[::2] for each in file.read().split(b"\0"))
        env.pop("LC_CTYPE", None)
        env |= {"LC_CTYPE": given["LC_CTYPE"]} if "LC_CTYPE" in given else {}
    return env


def _stand_in(
    parent: Parent, program: Program, readiness: Readiness, verbose: bool, keywords: dict[str, Any]
) -> int:
    """Have the start reported, wait for the program, and return the status to exit with."""
    outputs = [keywords.get(name, "") for name in ("json", "timeline")]
    if not any(path.startswith(("/dev/", "/proc/")) for path in outputs):
        parent.release_files()
    try:
        if program.folder:
            parent.fork_observer(program, lambda: _report(program, readiness, verbose, keywords))
    except OSError as error:
        program.stop_recording()
        _say(f"coldwarm cannot watch, so the command runs without it: {_cause(error)}")
    status, reported = parent.wait(program), parent.observer_status
    if program.folder and (reported is None or reported < 0):
        _say("coldwarm has no report: the process that observed the start was killed, or hung.")
    # A gate that could not judge is not green.
    return 3 if status == 0 and reported != 0 and keywords.keys() & set(GATES) else status


def _report(program: Program, readiness: Readiness, verbose: bool, keywords: dict[str, Any]) -> int:
    """Observe the start and report on it. Return 0 if it was judged and passed every gate."""
    try:
        gc.disable()  # This process is short-lived, and the program's exit waits for it.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads would spin on every core.
        from coldwarm.launch.watching.observer import Observer

        observer = Observer(program, readiness, keywords.get("timeout"))

        from coldwarm.api.watching import WatchRecording
        from coldwarm.report.show import as_text
        from coldwarm.value_text import printable

        recording = WatchRecording(program.argv, readiness, keywords)
        recording.observe(observer)
        problems = [f"coldwarm could not save its result: {_cause(e)}" for e in recording.save()]
        failed = recording.failed_gates()
        lines = [recording.secrets.text(printable(line)) for line in (*problems, *failed)]
        _say("\n".join([as_text(recording.run, verbose).rstrip(), *lines]))
    except Exception as error:
        _say(f"coldwarm has no report, and leaves the command alone: {_cause(error)}")
        return 1
    return 3 if failed else 0


def _cause(error: Exception) -> str:
    from coldwarm.redact import Secrets

    text = str(error) if isinstance(error, ColdwarmError) else f"{type(error).__name__}: {error}"
    return Secrets(os.environ, commands=[sys.argv]).text(text)


def _say(text: str) -> None:
    """Write to standard error in one piece, since the program writes there too."""
    with contextlib.suppress(OSError, ValueError):
        click.echo(text, err=True)
