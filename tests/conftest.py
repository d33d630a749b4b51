import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parents[1]
FAKE = ROOT / "tests" / "fake"
FAKE_SCENARIO = """\
import coldwarm
import fakec

scenario = coldwarm.Scenario(shapes={"long": {"n": 64}, "short": {"n": 8}})


@scenario.python(name="fake", compile=fakec.compile)
@scenario.python(name="eager", compile=False)
def build(ctx):
    def double(x):
        return x * 2

    return double, lambda n: ctx.randn("x", n)
"""

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the long sweeps")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    from coldwarm.launch.machine import nvidia

    for item in items:
        # Tests that share real starts go to one process, so that the starts are made once.
        definitions = item._fixtureinfo.name2fixturedefs.values()
        if any(each[-1].scope == "module" for each in definitions):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))
        if item.get_closest_marker("gpu") and not nvidia()[0]:
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU, and NVML shows none"))
        elif item.get_closest_marker("sweep") and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(reason="a long sweep; run scripts/test --all"))


def extra_python():
    """The interpreter with the libraries that only the sweeps need."""
    python = Path(sys.prefix) / "extras" / "bin" / "python"
    if not python.exists():
        pytest.skip("needs the environment that scripts/setup --all makes")
    return str(python)


class Outcome:
    """A finished command, and the result file that it wrote, if any."""

    def __init__(self, code, stdout, stderr, path):
        self.code, self.stdout, self.stderr, self.path = code, stdout, stderr, path
        self.run = json.loads(path.read_text()) if path and path.exists() else None

    def __repr__(self):
        return f"<exit {self.code}\n{self.stdout}\n{self.stderr}>"

    def __getitem__(self, name):
        """The result with that id, or that name after the slash."""
        (found,) = [r for r in self.run["results"] if name in (r["id"], r["id"].split("/")[1])]
        return found

    @property
    def result(self):
        assert self.run, self
        (only,) = self.run["results"]
        return only

    def findings(self, name=None):
        result = self.result if name is None else self[name]
        return {finding["code"]: finding for finding in result["findings"]}


class CommandLine:
    """Runs the real command line in a folder, with its own locks, temp folder and cache home."""

    def __init__(self, folder):
        self.folder = folder
        self.temp = Path(tempfile.mkdtemp(prefix="cw-test-"))
        self.env = {
            **os.environ,
            "TMPDIR": str(self.temp),
            "COLDWARM_WHEN_BUSY": "ignore",  # the tests are each other's load
            "COLDWARM_LOCK_DIR": str(folder / "locks"),
            # No test may reach this machine's own container engines.
            "DOCKER_HOST": f"unix://{self.temp}/docker.sock",
            "CONTAINER_HOST": f"unix://{self.temp}/podman.sock",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(FAKE), str(ROOT), os.environ.get("PYTHONPATH")])
            ),
        }
        self.before_exec = None
        self.python = [sys.executable]
        self._count = 0

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def fake_scenario(self, name="tiny.py"):
        """The implementations `fake` and `eager`, on the compiler in tests/fake."""
        return self.write(name, FAKE_SCENARIO)

    def spawn(self, *args, env=None, cwd=None):
        """Measuring commands get a --json of their own unless they are given one."""
        args, path = [str(arg) for arg in args], None
        own = args[: args.index("--")] if "--" in args else args
        if "--json" in own:
            path = self.folder / args[args.index("--json") + 1]
        elif args and args[0] in ("run", "exec", "rehearse", "routes", "tune", "pack"):
            self._count += 1
            path = self.folder / f"result-{self._count}.json"
            args[1:1] = ["--json", str(path)]
        merged = {**self.env, **{k: v and str(v) for k, v in (env or {}).items()}}
        process = subprocess.Popen(
            [*self.python, "-m", "coldwarm", *args],
            cwd=cwd or self.folder,
            env={name: value for name, value in merged.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=self.before_exec,
        )
        process.result_path = path
        return process

    def finish(self, process, timeout=1500):
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert "Traceback (most recent call last)" not in stderr, stderr
        return Outcome(process.returncode, stdout, stderr, process.result_path)

    def __call__(self, *args, **options):
        return self.finish(self.spawn(*args, **options))

    def close(self):
        shutil.rmtree(self.temp, ignore_errors=True)


@pytest.fixture
def cli(tmp_path):
    runner = CommandLine(tmp_path)
    yield runner
    runner.close()


@pytest.fixture(scope="module")
def shared_cli(tmp_path_factory):
    """For module-wide fixtures, which share real starts between tests."""
    runner = CommandLine(tmp_path_factory.mktemp("shared"))
    yield runner
    runner.close()


@pytest.fixture
def wait_for():
    def wait(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)
        return value

    return wait
