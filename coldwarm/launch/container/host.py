"""The host on which each start is a new container of one image."""

import os
import posixpath
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from unittest import mock

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.evidence.accesses import Place
from coldwarm.evidence.model import Evidence
from coldwarm.launch import ending, library, versions
from coldwarm.launch.container.image import HOOK_SINCE, LocalImage, mount
from coldwarm.launch.container.process import ContainerProcess, own_env
from coldwarm.launch.container.sharing import Sharing, folders_of
from coldwarm.launch.container.start import ContainerLaunch
from coldwarm.launch.host import Host
from coldwarm.launch.plan import Command, StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Launch
from coldwarm.launch.workspace import Workspace
from coldwarm.results.model import Machine

NOT_TRACED = "each start is a new container, which keeps none of them"


class ContainerHost(Host):
    def __init__(self, local: LocalImage) -> None:
        super().__init__()
        self.local, self.image, self._sharing = local, local.facts, Sharing(local)
        self.base_image = local.as_base
        env = own_env(local)
        self.cwd = local.config["Config"].get("WorkingDir") or "/"
        self.home = local.probed.get("home") or env.get("HOME") or "/root"
        self.user = local.probed.get("user_name") or f"uid_{local.probed.get('ids', [0])[0]}"
        self.cores = local.probed.get("cores", self.cores)
        self.environ = _pins({**env, "HOME": self.home}) | env
        self._workspace: Workspace | None = None
        self._described: set[Path] = set()  # These folders' packages have been looked up.

    def resolve(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = self.home + path[1:]
        return posixpath.normpath(posixpath.join(self.cwd, path))

    def which(self, program: str, search_path: str | None = None) -> str | None:
        """Return the program unless it is known to be absent. The engine names any other."""
        known: dict[str, str | None] = {} if search_path else self.local.probed.get("programs", {})
        return known.get(program, program)

    def whole_command(self, words: Sequence[str]) -> list[str]:
        return self.local.argv(words)

    def describe(self) -> Machine:
        return replace(super().describe(), cores=self.cores, compilers={})

    def launch(self, workspace: Workspace, sandbox: Sandbox, plan: StartPlan) -> Launch:
        if self._workspace is not workspace:
            self._workspace = workspace
            self._compile_hook(workspace.library)
        return ContainerLaunch(
            self.local, self._sharing, self._copy_metadata, workspace, sandbox, plan
        )

    def run(self, argv: Sequence[str], env: Mapping[str, str], log: Path, timeout: float) -> str:
        # A log lies in a folder of the run, or in the logs of a sandbox.
        root = log.parents[2 if log.parent.name == "logs" else 1]
        with ContainerProcess(
            self.local,
            self._sharing,
            Command(tuple(argv)),
            env,
            folders=folders_of(root, without=log.parent),
            log=log,
            timeout=timeout,
        ) as process:
            ending.raise_if_failed(process.wait(), timeout)
        return os.fsdecode(Path(f"{log}.stdout").read_bytes())

    def why_not_traced(self) -> str | None:
        return NOT_TRACED

    def why_no_trials(self) -> str | None:
        return NOT_TRACED

    def why_not_covered(self, places: Iterable[Place] = ()) -> str | None:
        has_colon = any(":" in place.path for place in places)
        return "an engine cannot mount a folder whose path holds a colon" if has_colon else None

    def _compile_hook(self, folder: Path) -> None:
        """Write the hook's bytecode for another version of Python, so that no timed start does."""
        version = self.local.probed.get("version", [])
        if version >= HOOK_SINCE and tuple(version) != sys.version_info[:2]:
            paths = [str(path) for pattern in library.HOOKED for path in folder.glob(pattern)]
            with self._sharing.lent([folder]):
                self.local.ask("compile_sources", [mount(folder)], paths=paths)

    def _copy_metadata(self, start: Evidence) -> Path:
        """Copy what the image says of the packages that a start imported. Return where it lies."""
        assert self._workspace
        root, ours = self._workspace.library / "image", self._workspace.root
        folders = {each for each in versions.imported(start) if not each.is_relative_to(ours)}
        new = sorted(map(str, folders - self._described))
        self._described |= folders
        found = self.local.ask("metadata", folders=new) if new and self.local.python else {}
        for path, text in found.items():
            copy = root / posixpath.normpath(f"/{path}").lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text, "utf-8")
        return root


def _pins(env: Mapping[str, str]) -> dict[str, str]:
    """Return where the image keeps the downloads that stay in place when a cache is moved."""
    pins = [pair for each in registry.integrations() for pair in each.pins.items()]
    with (
        mock.patch.dict(os.environ, env, clear=True),
        mock.patch.object(tempfile, "tempdir", env.get("TMPDIR", "/tmp")),
    ):
        return {name: path for name, place in pins if (path := place())}
