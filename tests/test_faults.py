"""Crashes, hangs, signals, locks and full disks: nothing is lost, and nothing is left."""

import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from coldwarm.errors import ColdwarmError
from coldwarm.launch import locks
from coldwarm.results import files

QUICK = ("--runs", "1", "--no-steady")
FAULTY = """
import atexit, os, signal, subprocess, time, coldwarm
scenario = coldwarm.Scenario()

def hang(function):
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True, env={})
    with open("pids", "w") as file:
        print(os.getpid(), daemon.pid, file=file)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(600)

def crash_at_exit(function):
    atexit.register(os.abort)
    return function

@scenario.python(name="hang", compile=hang)
@scenario.python(name="at-exit", compile=crash_at_exit)
@scenario.python(name="segv", compile=lambda f: lambda x: os.kill(os.getpid(), signal.SIGSEGV))
@scenario.python(name="leaves", compile=lambda f: os._exit(0))
def build(ctx):
    return abs, -1
"""


def alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def still_running_in(folder):
    """Processes that a run in that folder has left. They are looked at, never signalled."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cwd() == str(folder) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process.pid)
    return found


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("at-exit", "killed by SIGABRT at exit, after its result"),
        ("segv", "killed by SIGSEGV in the first call"),
        ("leaves", "exited with status 0 in the compile call"),
    ],
)
def test_a_crash_is_a_failure_that_says_when(cli, name, words):
    outcome = cli("run", cli.write("f.py", FAULTY), *QUICK, "--only", name)
    assert (outcome.code, outcome.result["status"]) == (1, "error")
    assert words in outcome.result["reason"]


def test_a_hang_ends_at_the_timeout_with_its_whole_tree(cli):
    outcome = cli("run", cli.write("f.py", FAULTY), "--only", "hang", "--timeout", "3")
    assert (outcome.code, outcome.result["status"]) == (1, "timeout")
    pids = [int(pid) for pid in (cli.folder / "pids").read_text().split()]
    assert len(pids) == 2 and not any(map(alive, pids))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_finished_samples_and_nothing_else(cli, number):
    scenario = cli.fake_scenario()
    process = cli.spawn("run", scenario, "--only", "fake", "--runs", "99", "--store", "store")
    while "warm start 2" not in (line := process.stderr.readline()):
        assert line
    process.send_signal(number)
    outcome = cli.finish(process)
    assert (outcome.code, outcome.run["complete"], outcome.result["verdict"]) == (130, False, "hit")
    assert all(sample["warm"]["ready_s"] for sample in outcome.result["samples"])
    assert len(list((cli.folder / "store").rglob("*.json"))) == 1
    assert still_running_in(cli.folder) == [] and list(cli.temp.iterdir()) == []


@pytest.mark.parametrize("kills", [4, pytest.param(50, marks=pytest.mark.sweep)])
def test_sigkill_at_any_moment_leaves_nothing_that_hurts(cli, wait_for, kills):
    scenario = cli.fake_scenario()
    args = ("run", scenario, *QUICK, "--only", "fake", "--json", "r.json", "--store", "store")
    args += ("--lock-timeout", "0")
    began = time.monotonic()
    assert cli(*args).code == 0
    whole = time.monotonic() - began
    moments = random.Random(7)
    for _ in range(kills):
        with cli.spawn(*args) as process:
            time.sleep(moments.uniform(0.1, 1.05) * whole)
            process.kill()
            assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
        wait_for(lambda: not still_running_in(cli.folder), 10)
        assert files.read(cli.folder / "r.json").results
    stored = list((cli.folder / "store").rglob("*.json"))
    assert stored and all(files.read(path).complete for path in stored)
    assert cli(*args).code == 0  # so no lock is held
    assert [path for path in cli.temp.iterdir() if len(os.listdir(path)) > 1] == []


def test_the_sweep_spares_what_is_not_a_dead_run(cli, wait_for):
    stranger = cli.temp / "coldwarm-run-notes"
    (stranger / "thesis").mkdir(parents=True)
    os.utime(stranger, (1, 1))
    wait = "touch started.lock; until [ -e go.lock ]; do sleep 0.05; done; test -d {cache}"
    running = cli.spawn("exec", "--runs", "1", "--lock", "none", "--", "sh", "-c", wait)
    wait_for((cli.folder / "started.lock").exists)
    assert cli("exec", "--runs", "1", "--", "touch", "go.lock").code == 0
    assert cli.finish(running).code == 0
    assert list(cli.temp.iterdir()) == [stranger]


@pytest.mark.sweep
def test_eight_runs_at_once_never_time_together(cli):
    script = 'echo "begin $TAG" >> order; sleep 0.03; echo "end $TAG" >> order'
    runs = [
        cli.spawn("exec", "--runs", "1", "--env", f"TAG={tag}", "--", "sh", "-c", script)
        for tag in range(8)
    ]
    outcomes = [cli.finish(process) for process in runs]
    assert [outcome.code for outcome in outcomes] == [0] * 8
    lines = (cli.folder / "order").read_text().splitlines()
    starts = [line.split()[1] for line in lines[::2]]
    assert sorted(tag for tag, _ in itertools.groupby(starts)) == list("01234567")
    assert lines == [f"{word} {tag}" for tag in starts for word in ("begin", "end")]


def test_a_waiting_run_says_for_whom_and_can_give_up(cli, monkeypatch):
    monkeypatch.setenv("COLDWARM_LOCK_DIR", cli.env["COLDWARM_LOCK_DIR"])
    with locks.timing_lock(None, 0, print):
        outcome = cli("exec", "--lock-timeout", "0.3", "--", "true")
    assert outcome.code == 1 and outcome.run is None
    assert "Waiting for" in outcome.stderr and f"pid {os.getpid()}" in outcome.stderr


def test_a_keep_folder_has_a_lock_of_its_own(cli):
    with locks.keep_lock(cli.folder / "kept", 0, print):
        outcome = cli("exec", "--lock=none", "--keep=kept", "--lock-timeout=0", "--", "true")
    assert outcome.code == 1 and "kept/.coldwarm.lock is held" in outcome.stderr


@pytest.mark.parametrize(
    ("held", "wanted", "free"),
    [
        ("GPU-a", "GPU-b", True),
        ("GPU-a", "GPU-a", False),
        ("GPU-a", None, False),
        (None, "GPU-a", False),
    ],
)
def test_device_locks_exclude_their_gpu_and_the_machine(tmp_path, monkeypatch, held, wanted, free):
    monkeypatch.setenv("COLDWARM_LOCK_DIR", str(tmp_path))
    refused = contextlib.nullcontext() if free else pytest.raises(ColdwarmError, match="held by")
    with locks.timing_lock(held, 0, print), refused, locks.timing_lock(wanted, 0, print):
        assert free


def test_a_full_disk_is_named(cli):
    def on_small_disk(*command):
        script = 'mount -t tmpfs -o size=16m tmpfs "$TMPDIR" && exec "$@"'
        argv = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, "sh", *command]
        return subprocess.run(argv, env=cli.env, cwd=cli.folder, capture_output=True, text=True)

    if not shutil.which("unshare") or on_small_disk("true").returncode:
        pytest.skip("cannot mount a small disk in a namespace of its own")
    fill = "head -c 20000000 /dev/zero > {cache}/big 2>/dev/null; true"
    done = on_small_disk(
        sys.executable, "-m", "coldwarm", "exec", "--json", "r.json", "--", "sh", "-c", fill
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    (result,) = json.loads((cli.folder / "r.json").read_text())["results"]
    assert result["status"] == "error" and "the disk is full" in result["reason"]


@pytest.mark.skipif(
    os.getuid() != 0 or not shutil.which("setpriv"), reason="needs root and setpriv"
)
def test_another_user_shares_the_lock_and_gets_clear_messages(cli, monkeypatch):
    def as_nobody(*args):
        # It may read the checkout and the interpreter wherever they are, but write nothing there.
        reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        argv = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *reading]
        argv += [sys.executable, "-m", "coldwarm", "exec", "--runs=1", "--lock-timeout=0", *args]
        argv += ["--", "true"]
        return subprocess.run(argv, env=cli.env, cwd=cli.temp, capture_output=True, text=True)

    cli.temp.chmod(0o1777)
    monkeypatch.setenv("COLDWARM_LOCK_DIR", cli.env["COLDWARM_LOCK_DIR"])
    with locks.timing_lock(None, 0, print):
        assert "held by root's run" in as_nobody().stderr
    assert as_nobody().returncode == 0
    denied = as_nobody("--json", str(cli.folder / "r.json"))
    assert denied.returncode == 2 and "Permission denied" in denied.stderr
    assert len(denied.stderr.splitlines()) == 1
