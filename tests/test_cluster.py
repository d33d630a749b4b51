"""--ray, on a real local cluster inside a network namespace of its own."""

import importlib.util
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldwarm.cluster import payload
from coldwarm.results import files
from coldwarm.settings import Settings

# With a process namespace too, nothing that Ray starts can outlive the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
SCENARIO = """\
import coldwarm
import neighbour

scenario = coldwarm.Scenario()


@scenario.python(name="fake", compile=neighbour.compile, env={"FAKE_CACHE": "{cache}"})
@scenario.python(name="eager", compile=False)
def build(ctx):
    return (lambda x: x * 2), ctx.randn("x", 8)
"""
NEIGHBOUR = """\
import os
import time
from pathlib import Path

import fakec

trial = Path(os.environ["TRIAL"])
assert not Path(__file__).is_relative_to(trial), "the files did not travel"
assert os.environ["WHERE"] == "node" and "OMP_NUM_THREADS" not in os.environ
assert os.nice(0) == 0 and "RAY_worker_niceness" not in os.environ
assert Path("data.txt").read_text() == "travels too"


def compile(function):
    if os.listdir(os.environ["FAKE_CACHE"]):
        (trial / f"held-{os.getpid()}").touch()
        while (trial / "hold").exists():
            time.sleep(0.05)
    return fakec.compile(function)
"""


def isolated(cli, *command):
    if not importlib.util.find_spec("ray"):
        pytest.skip("Ray is not installed")
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("a network namespace needs unshare (util-linux) and ip (iproute2)")
    if (trial := subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"no network namespace can be made here: {trial.stderr.strip()}")
    return subprocess.run(
        [*ISOLATED, sys.executable, *map(str, command)],
        cwd=cli.folder,
        env=cli.env | {"RAY_USAGE_STATS_ENABLED": "0"},
        capture_output=True,
        text=True,
        timeout=400,
    )


@pytest.fixture(scope="module")
def trial(shared_cli):
    for name in "ab":
        shared_cli.write(f"suite/{name}.py", SCENARIO)
    shared_cli.write("suite/neighbour.py", NEIGHBOUR)
    shared_cli.write("suite/data.txt", "travels too")
    shared_cli.write("broken/bad.py", "import coldwarm\n1 / 0\n")
    script = Path(__file__).with_name("local_cluster.py")
    done = isolated(shared_cli, script)
    folder = shared_cli.folder
    assert done.returncode == 0, [done.stderr, *(log.read_text() for log in folder.glob("*.log"))]
    return folder, json.loads((folder / "seen.json").read_text())


@pytest.mark.sweep
def test_a_lost_node_means_a_retry_that_starts_cold(trial):
    folder, seen = trial
    log, run = (folder / "killed.log").read_text(), files.read(folder / "killed.json")
    assert seen["killed"] == 0 and run.complete, log
    assert log.count("was lost") == 1 and log.count("started on") == 3
    assert [r.id for r in run.results] == ["a/fake", "a/eager", "b/fake", "b/eager"]
    for result in run.results[::2]:
        (sample,) = result.samples
        assert result.verdict == "hit"
        assert (sample.cold.layers["fake"].hits, sample.cold.layers["fake"].misses) == (0, 1)
    (survivor,) = {result.node for result in run.results}
    assert run.nodes[survivor].cores


@pytest.mark.sweep
def test_losing_the_last_node_gives_failed_results(trial):
    folder, seen = trial
    results = files.read(folder / "stranded.json").results
    assert seen["stranded"] == 1 and not seen["start_outlived_its_node"]
    assert len(results) == 4 and all(r.status == "error" and "lost" in r.reason for r in results)


@pytest.mark.sweep
def test_nodes_are_reserved_whole(trial):
    assert trial[1]["free_cpus_while_running"] == 0


@pytest.mark.sweep
def test_a_broken_scenario_is_named_by_its_own_path(trial):
    folder, seen = trial
    assert seen["broken"] == 2 and "bad.py:2" in (folder / "broken.log").read_text()


@pytest.mark.sweep
def test_a_stopped_run_frees_its_nodes_and_leaves_nothing(trial):
    folder, seen = trial
    assert seen["stopped"] == 130 and seen["left"] == []
    assert not files.read(folder / "stopped.json").complete


@pytest.mark.parametrize("address", ["127.0.0.1:6379", "local"])
def test_an_address_without_a_cluster_is_refused(cli, address):
    done = isolated(cli, "-m", "coldwarm", "run", cli.fake_scenario(), "--ray", address)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "HOST:PORT" in done.stderr


@given(st.dictionaries(st.text(), st.text(), max_size=3), st.floats(1e-9, 1e7))
def test_settings_travel_unchanged(labels, timeout):
    settings = Settings(label=labels, only=list(labels), timeout=timeout, baseline=True)
    assert msgspec.convert(tomllib.loads(payload.settings_text(settings)), Settings) == settings


def test_hidden_files_environments_and_large_data_stay_behind(tmp_path):
    for name in ("s.py", "a.json", "big.bin", ".env", "lib/m.py", "lib/x.txt", "v/pyvenv.cfg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytes(2**21 if name == "big.bin" else 1))
    (tmp_path / "v/site.py").touch()
    assert set(payload.pack([tmp_path / "s.py"]).folders[tmp_path]) == {
        "s.py",
        "a.json",
        "lib/m.py",
    }


@pytest.mark.parametrize(("mode", "sent"), [(0o644, {"s.py"}), (0o600, {"s.py", "login.txt"})])
def test_keys_and_files_more_private_than_the_scenario_stay_behind(tmp_path, mode, sent):
    for name, own_mode in (("s.py", mode), ("login.txt", 0o600), ("account.json", 0o644)):
        (tmp_path / name).write_text("-----BEGIN PRIVATE KEY-----" if "json" in name else "")
        (tmp_path / name).chmod(own_mode)
    assert set(payload.pack([tmp_path / "s.py"]).folders[tmp_path]) == sent
