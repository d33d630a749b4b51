"""The rules round a snapshot, which need no CRIU."""

import ctypes
import json
import mmap
import os
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from supervised import alive, free_port

from coldwarm.evidence.model import Evidence
from coldwarm.evidence.observed import Response
from coldwarm.experiments import doctor
from coldwarm.experiments.session import Session
from coldwarm.experiments.snapshot import findings, inquiry, recipe, restored
from coldwarm.experiments.snapshot.store import NO_CRIU
from coldwarm.experiments.snapshot.tool import criu, gpu, holdings, restore
from coldwarm.experiments.snapshot.tool.holdings import Held
from coldwarm.experiments.snapshot.tool.layout import Refused
from coldwarm.judge import verdict
from coldwarm.judge.responses import repeated_fields
from coldwarm.launch.workspace import workspace
from coldwarm.protocol import events
from coldwarm.results.model import Call, Sample, Start
from coldwarm.results.steady import Spread, Steady
from coldwarm.settings import Settings

needs_namespaces = pytest.mark.skipif(
    subprocess.run("unshare -Urpf --mount-proc true", shell=True, capture_output=True).returncode,
    reason="needs PID namespaces",
)


def answers(*bodies):
    times = dict.fromkeys(("began", "sent", "first_byte", "ended"), 0.0)
    return [[Response(name="GET /", body=json.dumps(each).encode(), **times)] for each in bodies]


def test_a_field_repeats_only_if_real_starts_always_differ_in_it_and_copies_never():
    def body(seeded, fresh, rare=0):
        tokens = list(range(seeded, seeded + 2 + seeded % 2))
        return {"y": 2, "id": seeded, "tokens": tokens, "uuid": fresh, "ms": rare}

    real = answers(body(1, "a"), body(2, "b", rare=1), body(4, "c"))
    copies = answers(body(7, "d"), body(7, "e"))
    assert repeated_fields(real, copies) == ["id of GET /", "tokens of GET /"]
    assert repeated_fields(real, [*copies, *answers(body(9, "f"))]) == []
    assert repeated_fields(real, copies[:1]) == []


def test_a_generator_that_real_starts_share_too_is_not_blamed_on_the_snapshot():
    real = [{("random", "a"), ("torch", "s"), ("numpy", "x")}, {("random", "b"), ("torch", "s")}]
    copies = [{("random", "b"), ("torch", "s"), ("numpy", name)} for name in "yz"]
    assert inquiry.shared(real, copies) == ["random"]
    assert inquiry.shared(real, [copies[0], set()]) is None


def test_a_process_tells_its_generators_and_sources_without_drawing(tmp_path):
    program = tmp_path / "draws.py"
    program.write_text(
        "import random\nrandom.seed(1)\nprint(flush=True)\ninput()\nprint(random.random())"
    )
    with workspace() as folder:
        asking = inquiry.Inquiry(Session(folder, Settings()))
        env = {**os.environ, "PYTHONPATH": str(folder.prelude(asking.prelude))}
        shell = ["sh", "-c", '"$@"; true', "sh", sys.executable, program]
        with subprocess.Popen(shell, env=env, stdin=-1, stdout=-1, text=True) as running:
            running.stdout.readline()
            asking.ask_real_start(running.pid)
            assert running.communicate("\n")[0] == "0.13436424411240122\n"
    assert [name for name, _ in asking.real[0]] == ["random"]
    assert str(program) in asking.sources and os.__file__ not in asking.sources


@pytest.mark.parametrize(
    ("flags", "content", "is_refused"),
    [
        (os.O_RDWR, "rows", True),
        (os.O_WRONLY, "rows", True),
        (os.O_RDWR | os.O_APPEND, "rows", True),
        (os.O_WRONLY | os.O_APPEND, "a log", False),
        (os.O_RDWR, "", False),
        (os.O_RDONLY, "rows", False),
    ],
)
def test_a_file_that_copies_could_damage_rules_out_a_snapshot(tmp_path, flags, content, is_refused):
    (path := tmp_path / "data").write_text(content)
    descriptor = os.open(path, flags)
    (held,) = [each for each in holdings.held_by(os.getpid()) if each.name == str(path)]
    os.close(descriptor)
    assert (f"has {path} open for writing" in (holdings.obstacle(held, False) or "")) == is_refused
    assert holdings.obstacle(held, is_private=True) is None


def test_a_shared_mapping_counts_as_writing_even_once_its_file_is_closed(tmp_path):
    (path := tmp_path / "data").write_text("rows")
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0):
        held = [each for each in holdings.held_by(os.getpid()) if each.name == str(path)]
    (mapping,) = [each for each in held if each.descriptor is None]
    assert "open for writing" in holdings.obstacle(mapping, False)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("/dev/nvidiactl", "still holds /dev/nvidiactl"),
        ("/dev/infiniband/uverbs0", "the device /dev/infiniband/uverbs0"),
        ("anon_inode:[io_uring]", "an io_uring"),
        ("/SYSV00000000 (deleted)", "System V"),
    ],
)
def test_what_cannot_be_saved_is_named(name, words):
    device = os.stat("/dev/null") if name.startswith("/dev") else None
    assert words in holdings.obstacle(Held(1, 3, name, True, file=device), False)
    assert (
        holdings.obstacle(Held(1, 3, "/dev/null", True, file=os.stat("/dev/null")), False) is None
    )


def test_sockets_are_read_and_a_port_in_use_stops_a_restore():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address) as client:
            found = holdings.tcp_sockets()
            listening, connected = (
                found[os.readlink(f"/proc/self/fd/{each.fileno()}")] for each in (listener, client)
            )
        with pytest.raises(Refused, match=f"port {address[1]} is in use"):
            restore.restore("", {"listening": [address]}, ())
    assert (listening.local, listening.listens) == (address, True)
    assert (connected.peer, connected.listens) == (address, False)


HELD = [Held(1001, 4, "socket:[77]", True), Held(1002, 5, "anon_inode:[perf_event]", True)]


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (
            "\tDumping extern: ino 78 peer_ino 77 family 1\n"
            "Error (criu/sk-unix.c:881): unix: Can't dump half of stream unix connection.",
            "serve.py holds a connection over a Unix socket",
        ),
        (
            "1002 fdinfo 4: pos: 0\n1002 fdinfo 5: pos: 0\n"
            "Error (criu/files-ext.c:94): Can't dump file 5 of that type\n"
            "Error (criu/cr-dump.c:1698): Dump files (pid: 1002) failed with -1",
            "pool.py holds a kernel object of the kind perf_event",
        ),
        (
            "Error (criu/vdso.c:381): vdso: Unexpected rt vDSO area bounds",
            "too old for this kernel",
        ),
        (
            "vdso: Parsing at 7f\nError (criu/util.c:1): rlimit: Can't setup RLIMIT_NOFILE\n"
            "Error (criu/new.c:1): Something new",
            'CRIU says "Something new"',
        ),
    ],
)
def test_a_failed_dump_is_put_in_words(log, words):
    assert words in criu.why_not_dumped(log, HELD, {1001: "serve.py", 1002: "pool.py"})


def test_a_failed_restore_names_the_file():
    log = "Error (criu/files-reg.c:2175): File usr/lib/a.so has bad size 1 (expect 2)"
    assert criu.why_not_restored(log) == "/usr/lib/a.so has changed since the snapshot was taken"


def test_all_processes_are_locked_before_one_leaves_the_gpu_and_a_failure_names_it(monkeypatch):
    calls = []

    class Library:
        def __getattr__(self, name):
            def call(pid, *_):
                calls.append((name.removeprefix("cuCheckpointProcess"), pid))
                return 801 * (calls[-1] == ("Checkpoint", 2))

            return call

    monkeypatch.setattr(ctypes, "CDLL", lambda name: Library())
    driver, both = gpu.Driver(), {1: "a.py", 2: "b.py"}
    with pytest.raises(Refused, match=r"GPU memory of b\.py.*error 801"):
        driver.take_off(both)
    driver.put_back(both)
    steps = [(step, pid) for step in ("Lock", "Checkpoint", "Restore", "Unlock") for pid in both]
    assert [each for each in calls if each[1] in both] == steps


def restored_start(*recorded, stamp):
    dumped = Evidence(watchers=(events.Watching(layers=("package",)),))
    _, amended = restored.amend(Evidence(spawned=100.0), list(recorded), dumped, stamp)
    lookups = tuple(each for each in amended if isinstance(each, events.Lookup))
    return verdict.judge(verdict.Case(None, Evidence(lookups=lookups))), [e.t for e in lookups]


def test_a_hit_needs_the_tools_word_and_no_compile_after_the_restore():
    stamp = {"at": 100.5, "offset_s": -60.0}
    assert restored_start(stamp=stamp) == ("hit", [100.5])
    assert restored_start(stamp=None) == ("none", [])
    miss = events.Lookup(layer="package", outcome="miss", t=41.0)
    assert restored_start(miss, stamp=stamp) == ("partial", [100.5, 101.0])


@pytest.mark.parametrize(("after_s", "count"), [([2.0, 2.1], 1), ([2.0, 1.1], 0), ([], 0)])
def test_calls_are_slower_only_if_they_are_in_every_restored_start(after_s, count):
    def start(s):
        wall = Spread(q1_s=0.95 * s, q3_s=1.05 * s, mean_s=s, samples=9, calls=9)
        return Start(shapes=[Call(name="a", steady=Steady(wall_s=s, wall=wall))])

    result = SimpleNamespace(samples=[Sample(warm=start(s)) for s in after_s])
    assert len(list(findings.slower(start(1.0), result))) == count


def test_run_restores_only_for_the_command_that_was_dumped():
    argv = ["python", "a b.py", "--token=hunter2hunter2"]
    lines = recipe.restoring(argv)
    script = "\n".join(["start_untuned() { exit 7; }", *lines[:2]])
    codes = [
        subprocess.run(["sh", "-c", script, "run", *words]).returncode
        for words in (argv, argv[:2], ["python", "a", "b.py", argv[2]])
    ]
    assert codes == [0, 7, 7] and "hunter2" not in "".join(lines)


def with_criu(cli, script):
    cli.write("bin/criu", f"#!/bin/sh\n{script}\n").chmod(0o755)
    return {"PATH": f"{cli.folder}/bin:{cli.env['PATH']}"}


def route_of_a_server(cli, env):
    server = [sys.executable, "-m", "snapshot_server", port := free_port()]
    words = "routes", "--route=snapshot", f"--request=127.0.0.1:{port}/", "--no-steady"
    return cli.spawn(*words, "--", *server, env=env)


@needs_namespaces
def test_a_criu_that_does_not_work_skips_the_route_with_the_cause(cli):
    old = with_criu(
        cli, "echo 'Error (criu/vdso.c:1): vdso: Unexpected rt vDSO area bounds'; exit 1"
    )
    result = cli.finish(route_of_a_server(cli, old)).run["results"][-1]
    assert result["id"].endswith("@snapshot") and result["status"] == "skipped"
    assert "too old for this kernel" in result["reason"]


@needs_namespaces
def test_a_kill_in_the_middle_of_a_dump_leaves_nothing_frozen(cli, wait_for):
    stop = 'until [ "$1" = --tree ]; do shift; done; kill -STOP "$2"'
    freezing = with_criu(cli, f"{stop}; touch {cli.folder}/frozen; sleep 600")
    running = route_of_a_server(cli, freezing)
    wait_for((cli.folder / "frozen").exists)
    started = psutil.Process(running.pid).children(recursive=True)
    wait_for(lambda: psutil.STATUS_STOPPED in [each.status() for each in started])
    running.send_signal(signal.SIGKILL)
    cli.finish(running)
    wait_for(lambda: not any(map(alive, started)))


def test_a_command_that_ends_is_skipped_and_doctor_asks_for_criu_where_there_is_none(cli):
    outcome = cli("routes", "--route=snapshot", "--runs=1", "--", "true")
    assert "no ready state" in outcome.run["results"][-1]["reason"]
    with workspace() as folder:
        session = Session(folder, Settings())
        session.host.environ = {"PATH": str(cli.folder)}
        assert doctor._snapshots(session) == ("absent", "snapshots", NO_CRIU)
