"""What a saved folder holds, and how `run` behaves beside other starts and on other machines."""

import gc
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from test_tune import PLUGIN, install, new_container, outcomes, plant

from coldwarm.experiments.tuning.candidates import known_cures, needed
from coldwarm.launch import library
from coldwarm.launch.outside.abilities import why_no_trials

pytestmark = pytest.mark.skipif(bool(why_no_trials()), reason="needs mount namespaces")

ENGINE_BYTES = 20_000_000
DECLARING = """
from coldwarm.plugin import Cache, Dependency
INTEGRATION = Integration(
    name="planted",
    caches=(Cache("planted", {"PLANTED": "{}"}),),
    depends_on=(
        Dependency("package", "back*"),
        Dependency("variable", "TARGET"),
        Dependency("threads", in_key=True),
    ),
)
"""
PROGRAM = f"""
import os, pathlib, tempfile, time
import backend, unrelated

def once(path, make, mode=0o644):
    path = pathlib.Path(path).expanduser()
    if not path.exists():
        time.sleep(0.25)
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_name(f"part-{{os.getpid()}}")
        part.touch(mode)
        part.write_text(make())
        part.rename(path)
    return path.read_text()

numbers = pathlib.Path("numbers").read_text
print(len(once("~/.cache/engines/engine", lambda: "x" * {ENGINE_BYTES})))
once("~/.cache/engines/login", lambda: "user and password", 0o600)
once("~/.cache/engines/own-entry", lambda: "\\0", 0o600)
once(os.environ.get("PLANTED", tempfile.gettempdir()) + "/kernel", lambda: "code")
for place in ("sum.json", "~/.cache/sums/sum", tempfile.gettempdir() + "/sum"):
    print(once(place, numbers))
"""


@pytest.fixture(scope="module")
def saved(shared_cli):
    cli = shared_cli
    plant(cli, "")
    cli.write("site/planted.py", PLUGIN % "" + DECLARING)
    install(cli, "backend", "")
    cli.env["PYTHONPATH"] += f":{install(cli, 'unrelated', '')}"
    cli.write("program.py", PROGRAM), cli.write("numbers", "6"), (cli.folder / "home").mkdir()
    options = "--check-stdout", "--runs=1", "--no-aot", "--time-limit=0.01", "--save=out"
    outcome = cli(
        *("tune", *options, "--cache-dir=~/.cache/engines", "--", "python", "program.py"),
        env={"HOME": cli.folder / "home", "XDG_CACHE_HOME": None},
    )
    assert outcome.code == 0, outcome
    return outcome


@pytest.fixture
def container(saved, shared_cli, tmp_path):
    """Starts a command through `run`, with a home, a temp folder and packages of its own."""
    packages = shutil.copytree(shared_cli.folder / "site-packages", tmp_path / "packages")

    def start(*words, **env):
        run = shared_cli.folder / "out/run"
        return new_container(shared_cli, tmp_path, run, *words, PYTHONPATH=str(packages), **env)

    return start


def spawn(cli, folder, script):
    env = {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/temp", "PATH": cli.env["PATH"]}
    env["PYTHONPATH"] = str(cli.folder / "site-packages")
    for name in ("home", "temp"):
        (folder / name).mkdir(exist_ok=True)
    words = [cli.folder / "out/run", "sh", "-c", script]
    return subprocess.Popen(
        words, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    )


def test_caches_that_hit_are_shipped_under_any_time_limit(saved, shared_cli):
    assert outcomes(saved)["caches"] == "kept"
    assert (shared_cli.folder / "out/cache/planted/kernel").read_text() == "code"


def test_results_that_are_computed_when_absent_are_never_shipped(saved, container, shared_cli):
    shared_cli.write("numbers", "600"), (shared_cli.folder / "sum.json").unlink()
    assert container("python", "program.py").stdout.split()[1:] == ["600"] * 3
    assert "~/.cache/sums is not shipped" in " ".join(saved.stdout.split())


def test_a_private_file_is_left_out_and_no_mode_is_widened(saved, shared_cli):
    modes = {p.name: p.stat().st_mode & 0o777 for p in shared_cli.folder.glob("out/outside/*/*")}
    assert modes == {"engine": 0o644, "own-entry": 0o600}
    assert "1 file that only you may read left out" in " ".join(saved.stdout.split())


def test_eight_starts_at_once_each_see_whole_caches_and_leave_one_copy(saved, shared_cli, tmp_path):
    script = 'wc -c < ~/.cache/engines/engine; cat "$PLANTED/kernel"'
    starts = [spawn(shared_cli, tmp_path, script) for _ in range(8)]
    assert {each.communicate()[0] for each in starts} == {f"{ENGINE_BYTES}\ncode"}
    assert os.listdir(tmp_path / "home/.cache") == ["engines"]
    assert [path.name for path in tmp_path.glob("temp/*/*")] == ["cache"]


def test_a_kill_during_the_copy_leaves_no_part_of_a_cache(saved, shared_cli, tmp_path, wait_for):
    slow = shared_cli.write(tmp_path / "bin/cp", f'#!/bin/sh\n{shutil.which("cp")} "$@"\n')
    slow.write_text(slow.read_text() + 'case $3 in */outside/*) : > "$4/engine"; sleep 60; esac\n')
    slow.chmod(0o755)
    path, shared_cli.env["PATH"] = shared_cli.env["PATH"], f"{slow.parent}:{shared_cli.env['PATH']}"
    victim = spawn(shared_cli, tmp_path, ":")
    shared_cli.env["PATH"] = path
    wait_for(lambda: any(not p.stat().st_size for p in tmp_path.glob("home/.cache/.*/*/engine")))
    os.killpg(victim.pid, signal.SIGKILL), victim.communicate()
    assert not (tmp_path / "home/.cache/engines").exists()
    after = spawn(shared_cli, tmp_path, "wc -c < ~/.cache/engines/engine")
    assert after.communicate()[0] == f"{ENGINE_BYTES}\n"
    assert os.listdir(tmp_path / "home/.cache") == ["engines"]


def test_a_cache_of_the_users_that_is_there_stays_as_it_is(container, shared_cli, tmp_path):
    shared_cli.write(tmp_path / "home/.cache/engines/mine", "mine")
    assert container("sh", "-c", "ls -A ~/.cache/engines").stdout == "mine\n"


@pytest.mark.parametrize("trouble", ["removed", "thinned", "a link"])
def test_later_starts_share_one_new_copy_if_the_first_is_unfit(container, tmp_path, trouble):
    def copy():
        return Path(
            container("sh", "-c", 'cat "$PLANTED/kernel" >&2 && echo "$PLANTED"').stdout[:-1]
        )

    first = copy().parents[1]
    if trouble == "thinned":
        for path in filter(Path.is_file, list(first.rglob("*"))):
            path.unlink()
    else:
        shutil.rmtree(first)
    if trouble == "a link":
        first.symlink_to(tmp_path)
    (second,) = {copy() for _ in range(3)}
    assert (second / "kernel").exists() and not (tmp_path / "cache").exists()
    assert len(list(tmp_path.glob("temp/*"))) == (1 if trouble == "removed" else 2)


def test_only_what_the_integration_declares_is_in_the_manifest(container, tmp_path):
    def start(**env):
        done = container("sh", "-c", "echo ${PLANTED:+tuned}", **env)
        return done.stdout.strip(), done.stderr.partition("warning: ")[2]

    def upgrade(name):
        (tmp_path / f"packages/{name}-1.dist-info").rename(
            tmp_path / f"packages/{name}-2.dist-info"
        )

    upgrade("unrelated")
    assert start() == ("tuned", "")
    used, warning = start(OMP_NUM_THREADS="977")
    assert used == "tuned" and "may miss" in warning and "threads: 977" in warning
    used, warning = start(TARGET="avx2")
    assert used == "" and "does not fit this machine (TARGET: avx2)" in warning
    upgrade("backend")
    assert start()[0] == "" and container("--check").returncode == 1


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_build_that_coldwarm_found_is_used_only_with_the_same_source(cli):
    script = "test -x build/a || { mkdir -p build; cc a.c -o build/a; }; build/a; echo $?"
    cli.write("a.c", "int main(void) { return 1; }")
    options = "--check-stdout", "--runs=1", "--no-aot", "--time-limit=0.01", "--save=out"
    assert outcomes(cli("tune", *options, "--", "sh", "-c", script)) == {"caches": "kept"}
    shutil.rmtree(cli.folder / "build")
    assert new_container(cli, cli.folder, "out/run", "ls", "build").stdout == "a\n"
    shutil.rmtree(cli.folder / "build"), cli.write("a.c", "int main(void) { return 2; }")
    assert new_container(cli, cli.folder, "out/run", "sh", "-c", script).stdout == "2\n"


def test_the_collectors_thresholds_come_back_on_time(tmp_path):
    library.write_prelude(tmp_path, "relax_collector(0.5)")
    program = """
import gc, time
print(gc.get_threshold())
time.sleep(0.5)
kept = [[] for _ in range(2 * gc.get_threshold()[0])]
print(gc.get_threshold())
"""
    env = {"PYTHONPATH": str(tmp_path)}
    during, after = subprocess.check_output([sys.executable, "-c", program], env=env).splitlines()
    assert eval(during)[0] == gc.get_threshold()[0] and during != after
    assert eval(after) == gc.get_threshold()


def test_offline_is_risky_and_needs_the_hubs_shared_blobs_too():
    cure = known_cures()["offline"]
    files = ["/h/hub/models--a--b/refs/main", "/h/hub/blobs/ab/cd", "/h/hub/models--a--b/blobs/e"]
    assert cure.risk
    assert needed(cure, files) == sorted(re.sub("^/h/hub/", "", path) for path in files)
