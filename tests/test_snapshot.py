"""The route `snapshot`, with the CRIU that is on PATH."""

import contextlib
import json
import os
import random
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import psutil
import pytest
from conftest import FAKE
from supervised import alive, free_port

from coldwarm.experiments.session import Session
from coldwarm.experiments.snapshot.store import why_no_snapshots
from coldwarm.launch.workspace import workspace
from coldwarm.settings import Settings

SECRET = "b7Qx-an-unusual-value"


@pytest.fixture(scope="session", autouse=True)
def working_criu():
    with workspace() as folder:
        if why := why_no_snapshots(Session(folder, Settings())):
            pytest.skip(f"needs CRIU: {why}")


def begin(cli, *holds, options=(), env=None):
    server = cli.write("serve.py", (FAKE / "snapshot_server.py").read_text())
    port = free_port()
    words = "routes", "--route=snapshot", "--runs=1", f"--request=127.0.0.1:{port}/", *options
    return cli.spawn(*words, "--", sys.executable, server, port, *holds, env=env)


def snapshot_of(cli, *holds, **more):
    outcome = cli.finish(begin(cli, *holds, **more))
    assert not list(cli.temp.iterdir()), "the image was left behind"
    return outcome, outcome.run["results"][-1]


def codes(result):
    return {finding["code"]: finding for finding in result["findings"]}


def test_a_server_is_restored_and_what_its_copies_share_is_reported(cli, wait_for):
    holds = "lock=app.lock", "log=app.log", *(["pool=1"] if os.geteuid() == 0 else [])
    options = "--save=saved", f"--header=Authorization: Bearer {SECRET}x"
    outcome, result = snapshot_of(cli, *holds, options=options, env={"DB_PASSWORD": SECRET})
    route, snapshot = result["route"], result["route"]["snapshot"]
    assert (result["verdict"], route["rank"]) == ("hit", 1), outcome
    assert [check["outcome"] for check in result["checks"]] == ["same"]
    assert snapshot["repeated_fields"] == ["id of GET /"] and "snapshot-repeats" in codes(result)
    assert snapshot["shared_generators"] == ["random"]
    assert {"DB_PASSWORD", "the header Authorization"} <= set(snapshot["secrets"])
    assert SECRET not in outcome.stdout + outcome.stderr + outcome.path.read_text()
    assert 1e6 < snapshot["image_bytes"] < route["size_bytes"]
    assert snapshot["from_disk_s"] or snapshot["why_not_from_disk"]
    assert Path(route["saved"]).stat().st_mode & 0o077 == 0
    assert not Path(route["saved"], "Dockerfile").exists()
    assert Path(route["saved"], ".gitignore").read_text() == "*\n"
    if "pool=1" in holds:  # CRIU finds a semaphore by a second name of its file.
        assert any(each.stat().st_nlink == 2 for each in Path(route["saved"]).rglob("sem.*"))
    elsewhere = subprocess.run([f"{route['saved']}/run", "--check"], capture_output=True, text=True)
    assert elsewhere.returncode == 1 and "working folder" in elsewhere.stderr

    recipe = shlex.split(route["recipe"].splitlines()[-1])
    (cli.folder / "cache").mkdir()
    env = {**cli.env, "FAKE_CACHE": str(cli.folder / "cache")}
    (cli.folder / "app.lock").unlink()
    log = cli.write("out.log", "an earlier line\n")

    @contextlib.contextmanager
    def serving():
        with (
            log.open("a") as out,
            subprocess.Popen(recipe, env=env, stdout=out, stderr=out, cwd=cli.folder) as running,
        ):
            try:
                yield answer(recipe[3], running)["id"]
            finally:
                running.terminate()
        assert running.returncode == 0

    with serving() as first:
        second = subprocess.run(recipe, env=env, cwd=cli.folder, capture_output=True, text=True)
        assert second.returncode == 1 and f"port {recipe[3]} is in use" in second.stderr
    with serving() as again:
        assert again == first
        wait_for(lambda: log.read_text() == "an earlier line\n" + "The snapshot is restored.\n" * 2)
    with open(recipe[2], "a") as source:
        source.write("# changed\n")
    with serving() as anew:
        assert anew != first and "the program's sources" in log.read_text()


def answer(port, running):
    while True:
        assert running.poll() is None
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            break
        time.sleep(0.02)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/", timeout=60) as reply:
        return json.load(reply)


def test_a_scenario_is_restored_and_checked(cli):
    outcome = cli("routes", cli.fake_scenario(), "--route=snapshot", "--runs=1", "--max-time=0.05")
    result = outcome["fake@snapshot"]
    assert (result["verdict"], result["route"]["covers"]) == ("hit", "all 2"), outcome
    assert {check["against"]: check["outcome"] for check in result["checks"]}["cold"] == "same"
    warm = result["warm"]
    assert 0 < warm["first_run_s"] < warm["ready_s"] < warm["exit_s"]
    assert result["shapes"][0]["steady"]["wall_s"] and result["route"]["snapshot"]["call_before_s"]


@pytest.mark.sweep
def test_an_open_connection_is_named_and_a_server_that_needs_it_is_skipped(cli):
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        _, idle = snapshot_of(cli, f"tcp={port}", "seed=1")
        _, needy = snapshot_of(cli, f"tcp={port}", "needs=1")
    assert idle["route"]["snapshot"]["connections"] == [f"serve.py to 127.0.0.1:{port}"]
    assert idle["route"]["rank"] == 1 and idle["route"]["snapshot"]["shared_generators"] == []
    assert needy["status"] == "skipped"
    assert f"holds a connection (serve.py to 127.0.0.1:{port})" in needy["reason"]


def accept_all(listener):
    with contextlib.suppress(OSError), contextlib.ExitStack() as held:
        while True:
            held.enter_context(listener.accept()[0])


@pytest.mark.sweep
def test_what_rules_out_a_snapshot_is_named_with_its_process(cli):
    data = cli.write("rows.db", "rows")
    _, writer = snapshot_of(cli, f"writes={data}")
    assert f"serve.py has {data} open for writing" in writer["reason"]
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(cli.folder / "s"))
        agent.listen()
        threading.Thread(target=accept_all, args=[agent], daemon=True).start()
        _, connected = snapshot_of(cli, "unix=s")
    assert "serve.py holds a connection over a Unix socket" in connected["reason"]


@pytest.mark.sweep
def test_a_compile_after_the_restore_is_no_hit(cli):
    _, result = snapshot_of(cli, "compiles=1", options=["--no-steady"])
    assert result["verdict"] == "partial" and result["samples"][0]["warm"]["shapes"][0]["layers"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("action", "number"),
    [
        ("dump", signal.SIGTERM),
        ("dump", signal.SIGKILL),
        ("restore", signal.SIGINT),
        ("restore", signal.SIGKILL),
    ],
)
def test_a_signal_at_a_random_moment_leaves_nothing_behind(cli, wait_for, action, number):
    running = begin(cli, "megabytes=300", options=["--no-steady"])
    parent = psutil.Process(running.pid)
    assert any("taking the snapshot" in line for line in running.stderr)

    def criu_at_work():
        with contextlib.suppress(psutil.Error):
            return ["criu", action] in [each.cmdline()[:2] for each in parent.children(True)]

    wait_for(criu_at_work)
    time.sleep(random.uniform(0, 0.3))
    started = parent.children(recursive=True)
    running.send_signal(number)
    assert cli.finish(running).code == (-number if number == signal.SIGKILL else 130)
    server = str(cli.folder / "serve.py")
    wait_for(lambda: not any(map(alive, started)))
    assert not [p for p in psutil.process_iter(["cmdline"]) if server in (p.info["cmdline"] or ())]
    if number == signal.SIGKILL:  # The next run removes what a killed one has left.
        cli("exec", "--runs=1", "--", "true")
    assert not list(cli.temp.iterdir())
