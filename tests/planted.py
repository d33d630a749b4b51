"""Single real starts of small programs, in which costs are planted."""

import contextlib
import os
import sys
import textwrap
from pathlib import Path

from coldwarm import registry
from coldwarm.launch import environment
from coldwarm.launch.plan import Command, StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Launch
from coldwarm.launch.workspace import Workspace

# By the clock, so that a busy machine changes nothing, and in a library, so that the user's
# function is the one that calls it.
SPIN = """\
import time

def spin(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        pass
"""


class Planter:
    def __init__(self, folder: Path):
        self.folder = folder
        (folder / "run").mkdir()
        self.workspace = Workspace(folder / "run")
        self.write("site-packages/busy.py", SPIN)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))

    def start(self, program=None, *, argv=None, stacks=False, meanwhile=None, **ready):
        """`program` is the text of app.py."""
        if program:
            self.write("app.py", program)
        sandbox = Sandbox(self.workspace.new_folder(), registry.caches())
        asked = {"PYTHONPATH": str(self.folder / "site-packages"), "PYTHONDONTWRITEBYTECODE": ""}
        asked |= {"COLDWARM_STACKS": "1"} if stacks else {}
        plan = StartPlan(
            label="start",
            program=Command(tuple(argv or (sys.executable, "app.py")), **ready),
            env=environment.changes(environment.moves(sandbox, os.environ), asked, os.environ),
            timeout=300,
        )
        with (
            contextlib.chdir(self.folder),
            contextlib.closing(Launch(self.workspace, sandbox, plan)) as running,
        ):
            if meanwhile:
                meanwhile(sandbox.control / "start.events")
            evidence = running.wait()
        assert evidence.status == "ok" and not evidence.blind, (evidence.error, evidence.blind)
        return evidence
