import hashlib
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import click
from filelock import Timeout

from coldwarm.cli import options, signals
from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.launch import locks
from coldwarm.launch.orphans import ending_with_this_process

MEASURING = ("run", "exec", "rehearse", "routes", "tune")
TAIL_LINES = 60


class PassThrough(click.Command):
    """Only --store and --help are parsed. All other words, and any --, go to another command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        own, words = [], []
        remaining = iter(args[:end])
        for word in remaining:
            if word == "--store":
                own += [word, *filter(None, [next(remaining, None)])]
            elif word in ("-h", "--help") or word.startswith("--store="):
                own.append(word)
            else:
                words.append(word)
        super().parse_args(ctx, own)
        ctx.params["words"] = words + args[end:]
        return []


@click.command("nightly", cls=PassThrough)
@options.value(
    "--store",
    "DIR",
    "The store. Default: $COLDWARM_STORE, or ~/.local/share/coldwarm/store.",
    type=options.PATH,
    envvar="COLDWARM_STORE",
)
@click.argument("words", nargs=-1, metavar="[run|exec|rehearse|routes|tune] [ARGUMENT...]")
def command(store: Path | None, words: Sequence[str]) -> int:
    """Run a coldwarm command (default: run rmsnorm) into a store, check that run against its
    history, and write DIR/report.html.

    It prints nothing while all is well, so cron mails only trouble. Each night's output is kept in
    DIR/logs. COLDWARM_CHECK holds options for check and report, such as "--confirm 2".

    The exit status is 0 if all is well; 1 if something failed, nothing was stored or the last run
    is still going; 2 on bad usage; 3 if a gate failed; 130 if interrupted.

    \b
    Examples:
      coldwarm nightly --store /srv/coldwarm scenarios --require-hit
      coldwarm nightly --store /srv/coldwarm exec --name server -- python serve.py --once
    """
    words = list(words) or ["rmsnorm"]
    if words[0] not in MEASURING:
        words.insert(0, "run")
    data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    store = store or data_home / "coldwarm/store"
    try:
        check_options = shlex.split(os.environ.get("COLDWARM_CHECK", ""))
    except ValueError as error:
        raise BadInput(f"COLDWARM_CHECK cannot be split into options: {error}.") from None
    # Each step runs coldwarm in the way in which this process was started.
    program = [sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]
    # Each job on each host has a lock of its own, since a store may be shared.
    job = hashlib.sha256(os.fsencode("\0".join([socket.gethostname(), *words]))).hexdigest()[:12]
    logs = store / "logs"
    with _job_lock(logs / f".{job}.lock", store):
        log = logs / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{os.getpid()}.log"
        night = NightlyJob(program, store, log, result=logs / f".{job}.result")
        night.result.unlink(missing_ok=True)
        try:
            return night.run(words, check_options)
        finally:
            night.result.unlink(missing_ok=True)


@dataclass
class NightlyJob:
    program: list[str]
    store: Path
    log: Path
    result: Path  # This copy identifies tonight's run, since other jobs may write to the store too.
    interrupted: bool = False

    def run(self, words: Sequence[str], check_options: list[str]) -> int:
        """Measure, check and report, and return the exit status."""
        before = set(self.store.glob("*.json"))
        outputs = ("--store", str(self.store), "--json", str(self.result))
        measured, said = self._step(words[0], *outputs, *words[1:])
        if measured:
            click.echo(f"coldwarm {words[0]} ended with status {measured}. The end of {self.log}:")
            click.echo(b"\n".join(said[-TAIL_LINES:]))
        if measured in (2, 130):
            return measured
        if set(self.store.glob("*.json")) <= before:
            click.echo(f"Nothing was stored tonight, so nothing was checked. See {self.log}")
            return 3 if measured == 3 else 1
        if self.result.exists():
            check_options = [*check_options, "--run", str(self.result)]
        checked, said = self._step("check", str(self.store), *check_options)
        if checked:
            click.echo(b"\n".join(said) or f"coldwarm check ended with status {checked}.")
        page = self.store / "report.html"
        reported, said = self._step("report", str(self.store), "--html", str(page), *check_options)
        if reported:
            click.echo(said[-1] if said else f"coldwarm report ended with status {reported}.")
        elif measured or checked:
            click.echo(f"Report: {page}")
        statuses = (measured, checked, reported)
        return next((status for status in (2, 1, 3) if status in statuses), int(any(statuses)))

    def _step(self, *words: str) -> tuple[int, list[bytes]]:
        """Run one command into the log. A signal is passed on, so finished samples are kept."""
        child: subprocess.Popen[bytes] | None = None

        def stop(*_: object) -> None:
            self.interrupted = True
            if child:
                child.terminate()

        with signals.on_stop(stop), open(self.log, "a+b") as log:
            start = log.tell()
            child = subprocess.Popen(
                [*self.program, *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=_environment(),
                preexec_fn=ending_with_this_process(),
            )
            if self.interrupted:
                child.terminate()
            status = child.wait()
            if self.interrupted:
                click.echo(f"Interrupted. See {self.log}", err=True)
                sys.exit(130)
            log.seek(start)
            return status if status >= 0 else 128 - status, log.read().splitlines()


def _environment() -> dict[str, str]:
    """Add what cron leaves out: a PATH with our python and ninja for compilers, and HOME."""
    folders = [
        os.path.dirname(sys.executable),
        os.environ.get("PATH"),
        "/usr/local/bin:/usr/bin:/bin",
    ]
    home = os.environ.get("HOME") or str(Path.home())
    return {**os.environ, "HOME": home, "PATH": os.pathsep.join(filter(None, folders))}


@contextmanager
def _job_lock(path: Path, store: Path) -> Iterator[None]:
    """Hold the job's lock, or refuse to run. The kernel frees the lock after a crash."""
    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(locks.hold(path))
        except Timeout:
            who = locks.holder(path)
            raise ColdwarmError(f"Nothing was run, since {who} is still going.") from None
        except OSError as error:
            raise BadInput(
                f"Cannot write the store {store}: {error.strerror}. Choose another with --store."
            ) from None
        yield
