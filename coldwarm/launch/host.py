"""Where starts run. Code above `launch` learns about that place only from a `Host`."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from coldwarm.evidence.accesses import Place
from coldwarm.launch import ending, machine
from coldwarm.launch.outside import abilities, prefixes
from coldwarm.launch.plan import Command, StartPlan
from coldwarm.launch.process import SupervisedProcess
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Launch
from coldwarm.launch.workspace import Workspace
from coldwarm.results.image import Image
from coldwarm.results.model import Machine


class BaseImage(NamedTuple):
    """The image that a saved folder's Dockerfile builds on."""

    name: str
    entrypoint: Sequence[str] = ()
    cmd: Sequence[str] = ()
    user: str = ""


class Host:
    """The machine that coldwarm itself runs on. Any other place for starts is a subclass."""

    base_image: BaseImage | None = None
    image: Image | None = None  # Each start is a container of this image.
    read_only: tuple[str, ...] = ()  # No helper command can write to these files and folders.

    def __init__(self) -> None:
        self.environ: Mapping[str, str] = dict(os.environ)  # A start inherits this.
        self.cwd, self.cores = os.getcwd(), len(os.sched_getaffinity(0))
        self.home = os.path.realpath(os.path.expanduser("~"))

    def resolve(self, path: str) -> str:
        """Return the absolute path, without links, that a start would mean by `path`."""
        if path == "~" or path.startswith("~/"):
            path = self.home + path[1:]
        return os.path.realpath(os.path.join(self.cwd, path))

    def which(self, program: str, search_path: str | None = None) -> str | None:
        return shutil.which(program, path=search_path or self.environ.get("PATH"))

    def whole_command(self, words: Sequence[str]) -> list[str]:
        """Return what is started for the user's words. An image puts its entry point in front."""
        return list(words)

    def describe(self) -> Machine:
        return machine.describe()

    def launch(self, workspace: Workspace, sandbox: Sandbox, plan: StartPlan) -> Launch:
        """Begin one start, and return without waiting for it."""
        return Launch(workspace, sandbox, plan)

    def run(self, argv: Sequence[str], env: Mapping[str, str], log: Path, timeout: float) -> str:
        """Run an untimed helper command, and return its output or raise `CommandFailed`.

        The output is kept in the files `log`.stdout and `log`.stderr.
        """
        command, prefix = Command(tuple(argv)), prefixes.covered({}, self.read_only)
        with SupervisedProcess(command, env, log=log, timeout=timeout, prefix=prefix) as process:
            ending.raise_if_failed(process.wait(), timeout)
        return os.fsdecode(Path(f"{log}.stdout").read_bytes())

    def why_not_traced(self) -> str | None:
        """Return why a start's use of files cannot be traced here, or None if it can."""
        return abilities.why_not_traced()

    def why_no_trials(self) -> str | None:
        """Return why no start can run on a throwaway copy of the files, or None if one can."""
        return abilities.why_no_trials()

    def why_not_covered(self, places: Iterable[Place] = ()) -> str | None:
        """Return why private folders cannot be mounted on these caches, or None if they can."""
        return abilities.why_not_covered(places)
