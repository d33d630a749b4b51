"""The Ray actor that holds one node. It measures by running `coldwarm run` there."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from coldwarm import __version__
from coldwarm.cluster.payload import Payload, settings_text
from coldwarm.errors import ColdwarmError
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.planning import Planner
from coldwarm.experiments.session import Session
from coldwarm.launch.orphans import ending_with_this_process
from coldwarm.launch.workspace import workspace
from coldwarm.results import files
from coldwarm.results.model import Run
from coldwarm.settings import Settings

NICENESS = "RAY_worker_niceness"


@dataclass
class NodeReport:
    exit_code: int | None  # It is None while the run is going.
    run: Run | None  # It holds the samples so far.
    last_line: str


class Node:
    def __init__(self, payload: Payload) -> None:
        self._stack = contextlib.ExitStack()
        self._workspace = self._stack.enter_context(workspace())
        self._places = payload.unpack(self._workspace.new_folder())
        self._process: subprocess.Popen[bytes] | None = None
        os.chdir(next(iter(self._places.values())))
        # Starts get the node's environment. Ray has added a thread count, which is not the user's.
        if "OMP_NUM_THREADS" not in psutil.Process().environ():
            os.environ.pop("OMP_NUM_THREADS", None)
        os.environ.pop(NICENESS, None)

    def version(self) -> str:
        return __version__

    def plan(self, paths: Sequence[Path], settings: Settings) -> list[ScenarioJob] | ColdwarmError:
        """Plan the jobs here, since the machine that drives the run may have no framework."""
        originals = {self._copy_of(path): path for path in paths}
        try:
            session = Session(self._workspace, settings)
            jobs = Planner(session).jobs(list(originals))
        except ColdwarmError as error:
            return type(error)(self._with_original_paths(str(error)))
        return [replace(job, file=replace(job.file, path=originals[job.file.path])) for job in jobs]

    def begin(self, path: Path, settings: Settings) -> NodeReport:
        """Start a run. It has its own sandboxes, so it never meets an earlier attempt's caches."""
        self._folder = self._workspace.new_folder()
        (config := self._folder / "coldwarm.toml").write_bytes(os.fsencode(settings_text(settings)))
        options = ["--config", str(config), "--json", str(self._folder / "run.json")]
        with open(self._folder / "log", "wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "coldwarm", "run", str(self._copy_of(path)), *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                preexec_fn=ending_with_this_process(),
            )
        return NodeReport(None, None, "")

    def watch(self, seconds: float) -> NodeReport:
        assert self._process
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        result = self._folder / "run.json"
        lines = (self._folder / "log").read_text(errors="replace").splitlines() or [""]
        run = files.read(result) if result.exists() else None
        return NodeReport(self._process.returncode, run, self._with_original_paths(lines[-1]))

    def close(self) -> NodeReport | None:
        report = None
        if self._process and self._process.poll() is None:
            self._process.terminate()
            report = self.watch(20)
        self._stack.close()
        return report

    def _copy_of(self, path: Path) -> Path:
        return self._places[path.parent] / path.name

    def _with_original_paths(self, text: str) -> str:
        for original, place in self._places.items():
            text = text.replace(f"{place}/", f"{original}/")
        return text
