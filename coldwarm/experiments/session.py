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
from coldwarm.evidence import file as evidence_file
from coldwarm.evidence.accesses import Place
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.timelines import TimedStarts
from coldwarm.launch.plan import StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Launch, Launcher, Running
from coldwarm.launch.workspace import Workspace, copy_file, remove
from coldwarm.listener import Listener
from coldwarm.redact import Secrets
from coldwarm.settings import Settings


@dataclass
class Session:
    workspace: Workspace
    settings: Settings
    keep: Path | None = None
    launcher: Launcher = Launch
    places: Sequence[Place] = ()  # those of --cache-dir
    why_not_covered: str | None = None  # of those
    primed: set[tuple[str, str]] = field(default_factory=set)  # interpreters and frameworks
    secrets: Secrets = field(default_factory=Secrets)
    listener: Listener = field(default_factory=Listener)
    timed: dict[str, TimedStarts] = field(default_factory=dict)  # by result id

    def __post_init__(self) -> None:
        self.secrets.learn(os.environ, self.settings.env, self.settings.label)

    def progress(self, text: str) -> None:
        self.listener.step(text)

    @contextlib.contextmanager
    def sandbox(self, name: str | None = None) -> Iterator[Sandbox]:
        """A new sandbox. One with a name is kept under it, where --keep asks for that."""
        folder, kept = self.workspace.new_folder(), None
        if self.keep and name:
            kept = self.keep / re.sub(r"[^\w.@-]+", "-", name)[:200]
            if os.path.lexists(kept):
                kept = kept.with_name(f"{kept.name}-{folder.name}")
            with contextlib.suppress(OSError):  # not every file system has links
                kept.symlink_to(folder)  # so that its logs can be followed as they grow
        try:
            sandbox = Sandbox(folder, registry.with_variables(self.settings.cache_var))
            sandbox.cover(() if self.why_not_covered else self.places)
            yield sandbox
        finally:
            if kept:
                kept.unlink(missing_ok=True)
                shutil.move(folder, kept, copy_function=copy_file)
            remove(folder)

    def start(
        self,
        sandbox: Sandbox,
        *plans: StartPlan,
        meanwhile: Callable[[Running], None] | None = None,
    ) -> list[Evidence]:
        """Start all of `plans` at once, and wait for them."""
        doing = self.listener.doing if self.listener.is_live else None
        plans = tuple(dataclasses.replace(p, secrets=self.secrets, doing=doing) for p in plans)
        with contextlib.ExitStack() as stack:
            launched = (self.launcher(self.workspace, sandbox, plan) for plan in plans)
            running = [stack.enter_context(contextlib.closing(each)) for each in launched]
            if meanwhile:
                meanwhile(running[0])
            found = [each.wait() for each in running]
        for plan, evidence in zip(plans, found, strict=True) if self.keep else ():
            evidence_file.save(evidence, sandbox.control / f"{plan.label}.evidence.json")
        return found
