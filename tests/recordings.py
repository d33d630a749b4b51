"""Record the evidence of real starts once, and replay it through the sampler and the judge.

To record again: python tests/recordings.py NAME... The name's last word is the device it needs.
"""

import contextlib
import dataclasses
import gzip
import os
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import msgspec
from programs import CUDNN, CUPY, JAX_MATMUL, LEAN_ENV, MANY_FAULTS, NUMBA, TRAINING, TRITON

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.commands import CommandOptions, command_jobs
from coldwarm.experiments.planning import Planner
from coldwarm.experiments.sampling.experiment import Sampling
from coldwarm.experiments.scenario_files import scenario_files
from coldwarm.experiments.session import Session
from coldwarm.launch.start import Launch
from coldwarm.launch.workspace import workspace
from coldwarm.settings import Settings, SteadySettings

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "tests" / "data" / "evidence"
SHORTEST_KEPT_SPAN_S = 0.005
Recording = dict[str, list[Evidence]]  # by the start's label, in order

# Each is a program for `exec`, or None for the bundled rmsnorm, with its settings.
SUBJECTS = {
    "rmsnorm-cpu": (None, {"only": ["torch", "eager", "jax", "paddle"]}),
    "rmsnorm-gpu": (None, {"only": ["torch", "eager", "jax", "triton"]}),
    "torch-faults-cpu": (MANY_FAULTS, {"env": LEAN_ENV}),
    "numba-cpu": (NUMBA, {}),
    "triton-new-key-gpu": (TRITON % "os.getpid()", {}),
    "cupy-gpu": (CUPY % "7", {}),
    "training-gpu": (TRAINING % "default", {}),
    "max-autotune-gpu": (TRAINING % "max-autotune-no-cudagraphs", {"explain": False}),
    "cudnn-gpu": (CUDNN, {}),
    "jax-matmul-gpu": (JAX_MATMUL, {"env": {"JAX_COMPILATION_CACHE_DIR": "{cache}"}}),
}


def measure(name, launcher):
    program, more = SUBJECTS[name]
    settings = Settings(runs=1, when_busy="ignore", steady=SteadySettings(max_time=0.05), **more)
    with workspace() as folder:
        session = Session(folder, settings)
        session.host.launch = launcher
        if program is None:
            jobs = Planner(session).jobs(scenario_files(["rmsnorm"]))
        else:
            jobs = command_jobs(
                [sys.executable, "app.py"],
                settings,
                CommandOptions(),
                session.secrets,
                session.host,
            )
        runner = Sampling(session, jobs)
        list(runner.steps())
        return {result.name: msgspec.to_builtins(result) for result in runner.results()}


def load(name):
    data = gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes())
    return msgspec.json.decode(data, type=Recording)


def replay(name):
    """The results by name, as `run` or `exec` would store them. No process is started."""
    recording = load(name)
    recording["traced"] = list(recording["warm"])  # traces are not kept

    class Replayed:
        def __init__(self, workspace, sandbox, plan):
            self.evidence = recording[plan.label].pop(0)

        def wait(self):
            return self.evidence

        def close(self):
            pass

    return measure(name, Replayed)


def record(name):
    recording = defaultdict(list)

    class Recorded(Launch):
        def wait(self):
            # A slow disk would have starts taken again, which a replay could not follow.
            evidence = dataclasses.replace(super().wait(), disk_read_bytes=0)
            spans = [s for s in evidence.spans if s.t - s.began >= SHORTEST_KEPT_SPAN_S]
            if self._plan.label not in ("traced", "traced-cold", "trial"):
                recording[self._plan.label].append(dataclasses.replace(evidence, spans=(*spans,)))
            return evidence

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("app.py").write_text(SUBJECTS[name][0] or "")
        results = measure(name, Recorded)
    text = msgspec.json.encode(recording).decode()
    text = re.sub(r"/[\w/.-]*coldwarm-run-\w+", "/workspace", text)
    places = {folder: "/app", sys.prefix: "/venv", sys.base_prefix: "/python", ROOT: "/checkout"}
    for place, stand_in in {**places, os.path.expanduser("~"): "/home"}.items():
        text = text.replace(f"{place}/", f"{stand_in}/").replace(f'"{place}"', f'"{stand_in}"')
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    print(name, {key: result["verdict"] or result["reason"] for key, result in results.items()})


if __name__ == "__main__":
    for each in sys.argv[1:]:
        record(each)
