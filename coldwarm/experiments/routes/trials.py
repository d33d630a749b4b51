"""A recipe as a script of its own, in a fresh process that has nothing of coldwarm's."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.routes import preludes
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.starter import PLAIN
from coldwarm.experiments.starts import plan_start
from coldwarm.launch.plan import Command
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Integration
from coldwarm.protocol.artifacts import EXAMPLES

DONE = "the recipe has run"
# It waits to be stopped, as a server does, so that its exit is not timed.
LAST_LINES = f"\nprint({DONE!r}, flush=True)\nimport signal\n\nsignal.pause()\n"


class Trial(NamedTuple):
    ready_s: float | None  # from spawn to result
    error: str | None


def calling(integration: Integration, call: str, built: Path) -> str:
    """The integration's trial.py and a call into it, in which {} stands for the inputs' folder."""
    assert integration.folder
    source = integration.folder / "trial.py"
    if not (call and source.exists()):
        return ""
    return f"\n{source.read_text()}\n{call.format(repr(str(built / EXAMPLES)))}\n"


def run(sampler: Sampler, sandbox: Sandbox, python: str, script: str) -> Trial:
    """In the emptied sandbox, and under the job's settings."""
    session = sampler.session
    path = session.workspace.new_folder() / "recipe.py"
    path.write_bytes((script + LAST_LINES).encode(errors="backslashreplace"))
    sandbox.clear()
    # The user's own script would lie beside the scenario's modules.
    beside = sampler.job.file.path.parent if isinstance(sampler.job, ScenarioJob) else None
    argv = preludes.unhooked([python, str(path)], preludes.search_path(sampler, sandbox, beside))
    plan = plan_start(sampler.job, session.settings, sandbox, f"{path.parent.name}-recipe", PLAIN)
    command = Command(argv, ready_when=f"^{DONE}$")
    (start,) = session.start(sandbox, dataclasses.replace(plan, program=command))
    if start.error or start.ready is None:
        return Trial(None, start.error or "it did not finish")
    if sampler.may_retake(start):
        return run(sampler, sandbox, python, script)
    return Trial(start.ready - start.spawned, None)
