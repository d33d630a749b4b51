"""A start in a new container. The run's folders lie at the same paths in it as outside."""

import dataclasses
import posixpath
import time
from collections.abc import Callable
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.launch import environment
from coldwarm.launch.container import files
from coldwarm.launch.container.image import LocalImage, mount
from coldwarm.launch.container.process import ContainerProcess
from coldwarm.launch.container.sharing import Sharing, folders_of
from coldwarm.launch.plan import StartPlan
from coldwarm.launch.process import SupervisedProcess
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Launch
from coldwarm.launch.workspace import Workspace


class ContainerLaunch(Launch):
    is_local = False

    def __init__(
        self,
        image: LocalImage,
        sharing: Sharing,
        copy_metadata: Callable[[Evidence], Path],
        workspace: Workspace,
        sandbox: Sandbox,
        plan: StartPlan,
    ) -> None:
        self._image, self._sharing, self._copy_metadata = image, sharing, copy_metadata
        super().__init__(workspace, sandbox, plan)

    def _begin(self) -> SupervisedProcess:
        sandbox, plan = self._sandbox, self._plan
        for kind in ("events", *self._logs):
            self._file(kind).touch()
            self._file(kind).chmod(0o666)
        options = [mount(sandbox.root / place.name, place.path) for place in sandbox.covered]
        options += ["--cap-drop=DAC_OVERRIDE"] * self._harness.bound_by_permissions
        self._began = time.time()
        self._running = ContainerProcess(
            self._image,
            self._sharing,
            self._filled_command(),
            self._env,
            folders=folders_of(self._workspace.root),
            log=sandbox.control / plan.label,
            timeout=plan.timeout,
            secrets=plan.secrets,
            repeats=plan.repeats,
            options=options,
            events=self._file("events"),
        )
        return self._running

    def wait(self) -> Evidence:
        evidence, container = super().wait(), self._running.container
        digests, cwd = dict(evidence.digests), self._image.config["Config"].get("WorkingDir") or "/"
        for name in self._command.output.files:
            if environment.PLACEHOLDER not in name:
                digests[name] = files.digest(container, posixpath.join(cwd, name), self._began)
        if self._harness.afterwards and evidence.spawned:
            self._harness.afterwards(container)
        # The supervisor polls, so the hook may know of an earlier moment.
        entered = evidence.entered and min([evidence.entered, *(p.t for p in evidence.processes)])
        root = str(self._copy_metadata(evidence))
        return dataclasses.replace(evidence, digests=digests, entered=entered, metadata_root=root)
