"""A recipe as a script of its own, in a fresh process that has nothing of coldwarm's."""

import os
from dataclasses import replace
from pathlib import Path

from coldwarm.errors import CommandFailed
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.starts import StartOptions
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch import environment
from coldwarm.launch.plan import Command
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Integration
from coldwarm.protocol.artifacts import EXAMPLES

DONE = "the recipe has run"
# The script waits to be stopped, as a server does, so that its exit is not timed.
LAST_LINES = f"\nprint({DONE!r}, flush=True)\nimport signal\n\nsignal.pause()\n"


def check(place: Path) -> list[str]:
    """Return the lines that raise unless the machine fits the manifest of a saved folder."""
    call = f"subprocess.run([{str(place / 'run')!r}, '--check', sys.executable], check=True)"
    return ["import subprocess, sys", f"{call}  # code for another machine can give wrong numbers"]


def calling(integration: Integration, call: str, built: Path) -> str:
    """Return the integration's trial.py and a call into it, where {} is the inputs' folder."""
    assert integration.folder
    source = integration.folder / "trial.py"
    if not (call and source.exists()):
        return ""
    return f"\n{source.read_text()}\n{call.format(repr(str(built / EXAMPLES)))}\n"


def run(
    runner: Runner, sandbox: Sandbox, python: str, source: str, options: StartOptions
) -> JudgedStart:
    """Run a script in the emptied sandbox, under the job's settings, or raise CommandFailed."""
    path, job = runner.session.workspace.new_folder() / "recipe.py", runner.job
    path.write_bytes((source + LAST_LINES).encode(errors="backslashreplace"))
    sandbox.clear()
    env = dict(options.env)
    if isinstance(job, ScenarioJob):
        # The user's own script would lie beside the scenario's modules.
        theirs = environment.fill(runner.session.users_env(job).get("PYTHONPATH", ""), sandbox)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(job.file.path.parent), theirs]))
    command = Command((python, str(path)), ready_when=f"^{DONE}$")
    options = replace(options, env=env, program=command, hooked=False)
    start = runner.start(CacheState(sandbox), f"{path.parent.name}-recipe", options)
    if start.evidence.error or start.evidence.ready is None:
        raise CommandFailed(start.evidence.error or "it did not finish")
    return start
