"""A snapshot's folder, as the parent sees it, and whether this machine can make one."""

import contextlib
import json
import os
import shutil
import sys

from coldwarm.errors import CommandFailed, Skipped
from coldwarm.experiments.session import Session
from coldwarm.experiments.snapshot.tool import layout
from coldwarm.launch import library
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import remove

# The copies have no __init__.py, so that nothing else of coldwarm's is imported with them.
TOOL_MODULES = (
    "experiments/snapshot/tool/[!_]*.py",
    "launch/outside/kernel.py",
    "launch/outside/wrapper.py",
    "launch/supervisor/tree.py",
)
TOOL_ENTRY = "from coldwarm.experiments.snapshot.tool.main import main\n\nmain()\n"
TRIAL_PROGRAM = """\
import os, sys, time
os.mkdir(sys.argv[1])
while os.path.exists(sys.argv[1]):
    time.sleep(0.01)
"""
TRIAL_TIMEOUT_S = 60
NO_CRIU = "there is no criu on PATH. Install CRIU, in version 4.1 or later"


class Store:
    """A private folder within the run's own, so that it goes when the run ends or is swept."""

    def __init__(self, session: Session, sandbox: Sandbox) -> None:
        self.folder = session.workspace.new_folder()
        self.folder.chmod(0o700)
        self.ready = self.folder / layout.READY
        tool = self.folder / layout.TOOL
        for source in (path for glob in TOOL_MODULES for path in library.PACKAGE.glob(glob)):
            target = tool / source.relative_to(library.PACKAGE.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        (tool / "__main__.py").write_text(TOOL_ENTRY)
        plan = layout.Plan(
            run_folder=str(session.workspace.root),
            sandbox=str(sandbox.root),
            covered={place.path: place.name for place in sandbox.covered},
        )
        (self.folder / layout.PLAN).write_text(json.dumps(plan))

    def command(self, action: str) -> tuple[str, ...]:
        return sys.executable, "-I", "-S", str(self.folder / layout.TOOL), action

    @property
    def has_outcome(self) -> bool:
        return (self.folder / layout.TAKEN).exists()

    def taken(self) -> layout.Taken:
        """Return what the dump found, or raise Skipped with the clause that says why it failed."""
        if not self.has_outcome:
            raise Skipped("the program ended before it could be dumped")
        outcome: layout.Taken | str = json.loads((self.folder / layout.TAKEN).read_text())
        if isinstance(outcome, str):
            raise Skipped(outcome)
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(self.ready)  # A program that waits on it goes on in each restore.
        return outcome


def why_no_snapshots(session: Session) -> str | None:
    """Dump and restore a tiny program. Return the clause that says why that failed, if it did."""
    host = session.host
    if host.image:
        return "the route does not work with --image. Run coldwarm inside a privileged container"
    if not host.which("criu"):
        return NO_CRIU
    with session.sandbox() as sandbox:
        store, log = Store(session, sandbox), sandbox.control / "trial"
        program = [sys.executable, "-I", "-S", "-c", TRIAL_PROGRAM, str(store.ready)]
        try:
            host.run([*store.command("take"), *program], host.environ, log, TRIAL_TIMEOUT_S)
            store.taken()
            host.run(store.command("restore-in-place"), host.environ, log, TRIAL_TIMEOUT_S)
        except Skipped as reason:
            return f"a trial dump failed: {reason}"
        except CommandFailed as failure:
            return f"a trial restore failed: {why_not_restored(str(failure))}"
        finally:
            remove(store.folder)
    return None


def why_not_restored(error: str) -> str:
    """Return the tool's own reason, if a start's error quotes one."""
    return (error.partition(layout.FAILED)[2].partition("\n")[0] or error).rstrip(".")
