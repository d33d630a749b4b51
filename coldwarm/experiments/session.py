"""What all starts of a run share."""

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coldwarm import registry
from coldwarm.errors import ColdwarmError, CommandFailed
from coldwarm.evidence.accesses import Place
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.timelines import TimedStarts
from coldwarm.judge import lost_hook
from coldwarm.launch import environment
from coldwarm.launch.host import Host
from coldwarm.launch.plan import StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Launch
from coldwarm.launch.workspace import Workspace, copy_file, remove
from coldwarm.listener import Listener
from coldwarm.redact import Secrets
from coldwarm.results import files
from coldwarm.settings import Settings


@dataclass
class Session:
    """One run's settings, host and temporary folder. Every start goes through it."""

    workspace: Workspace
    settings: Settings
    keep: Path | None = None
    host: Host = field(default_factory=Host)
    named_places: Sequence[Place] = ()  # those of --cache-dir
    primed: set[tuple[str, str]] = field(default_factory=set)  # interpreters and frameworks
    secrets: Secrets = field(default_factory=Secrets)
    listener: Listener = field(default_factory=Listener)
    timed: dict[str, TimedStarts] = field(default_factory=dict)  # by result id
    _advised: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self.secrets.learn(self.host.environ, self.settings.env, self.settings.label)

    def progress(self, text: str) -> None:
        self.listener.step(text)

    def users_env(self, job: Job) -> dict[str, str]:
        """Return the environment that the job would have without coldwarm."""
        return {**self.host.environ, **job.asked_env(self.settings)}

    @contextlib.contextmanager
    def sandbox(self, name: str | None = None) -> Iterator[Sandbox]:
        """Make an empty sandbox. Under --keep, one with a name is kept under that name."""
        folder, kept = self.workspace.new_folder(), None
        if self.keep and name:
            kept = self.keep / re.sub(r"[^\w.@-]+", "-", name)[:200]
            if os.path.lexists(kept):
                kept = kept.with_name(f"{kept.name}-{folder.name}")
            with contextlib.suppress(OSError):  # not every file system has links
                kept.symlink_to(folder)  # so that its logs can be followed as they grow
        try:
            yield Sandbox(folder, registry.with_variables(self.settings.cache_var))
        finally:
            if kept:
                kept.unlink(missing_ok=True)
                shutil.move(folder, kept, copy_function=copy_file)
            remove(folder)

    def run_prepare(self, sandbox: Sandbox, option: str) -> None:
        """Run the shell command of "--prepare" or "--prepare-cold", if there is one."""
        settings = self.settings
        if command := settings.prepare if option == "--prepare" else settings.prepare_cold:
            argv = ["/bin/sh", "-c", environment.fill(command, sandbox)]
            env, log = {**self.host.environ, **settings.env}, sandbox.control / option[2:]
            try:
                self.host.run(argv, env, log, settings.timeout_s)
            except CommandFailed as failure:
                raise ColdwarmError(f"The command of {option} {failure}") from None

    def start(
        self, sandbox: Sandbox, plan: StartPlan, meanwhile: Callable[[Launch], None] | None = None
    ) -> Evidence:
        """Make one start and wait for it. `meanwhile` is called once the start has begun."""
        return self.start_together([(sandbox, plan)], meanwhile)[0]

    def start_together(
        self,
        starts: Sequence[tuple[Sandbox, StartPlan]],
        meanwhile: Callable[[Launch], None] | None = None,
    ) -> list[Evidence]:
        """Begin all of these starts at once, and wait for them."""
        if any(plan.runs_program for _, plan in starts):
            self.run_prepare(starts[0][0], "--prepare")
        if any(plan.is_cold for _, plan in starts):
            self.run_prepare(starts[0][0], "--prepare-cold")
        doing = self.listener.doing if self.listener.is_live else None
        with contextlib.ExitStack() as stack:
            running = []
            for sandbox, plan in starts:
                plan = dataclasses.replace(plan, secrets=self.secrets, doing=doing)
                launched = self.host.launch(self.workspace, sandbox, plan)
                running.append(stack.enter_context(contextlib.closing(launched)))
            if meanwhile:
                meanwhile(running[0])
            found = [each.wait() for each in running]
        for (sandbox, plan), evidence in zip(starts, found, strict=True) if self.keep else ():
            (sandbox.control / f"{plan.label}.evidence.json").write_bytes(files.encode(evidence))
        self._warn_of_lost_hook(found[0])
        return found

    def _warn_of_lost_hook(self, start: Evidence) -> None:
        """Say so at once, since the user may prefer the cure to the rest of the run."""
        for each in lost_hook.findings(start):
            if each.advice not in self._advised:
                self._advised.add(each.advice)
                self.listener.say(f"[{each.code}] {each.message} {each.advice}")
