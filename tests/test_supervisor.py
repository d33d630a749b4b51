"""What the supervisor sees of real processes, and that none of them outlives it."""

import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import msgspec
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from supervised import alive, begin, python, supervise

from coldwarm.errors import ColdwarmError
from coldwarm.judge.noise import judge_noise
from coldwarm.launch import gpu_memory
from coldwarm.launch.ending import server_problem
from coldwarm.launch.process import Report
from coldwarm.launch.server.output import exception_in
from coldwarm.launch.supervisor import stream
from coldwarm.launch.supervisor.quota import find_quota
from coldwarm.results.model import Gpu

MB = 1 << 20


@given(st.integers(1, 20))
def test_the_beginning_of_a_line_is_not_taken_for_the_line(size):
    reader = stream.Stream(os.devnull, "^loaded 1$", digest=False)
    output = b"loaded 10\nloaded 1 of 2\r\n"
    assert not any(reader.feed(output[i : i + size]) for i in range(0, len(output), size))
    assert not reader.feed(b"loaded 1") and reader.feed(b"\n")


@given(st.integers(1, 20))
def test_colours_are_ignored_however_output_is_cut(size):
    reader = stream.Stream(os.devnull, "^INFO: up$", digest=False)
    output = b"\x1b]0;title\x07\x1b[1;32mINFO\x1b[0m: up\x1b(B\x1b[m\n"
    assert any(reader.feed(output[i : i + size]) for i in range(0, len(output), size))


def test_a_prompt_matches_at_once_where_nothing_could_undo_the_match():
    assert stream.Stream(os.devnull, "^Ready>", digest=False).feed(b"Ready> ")


@given(st.lists(st.binary(max_size=40), max_size=8))
def test_a_log_is_the_start_and_the_end_of_the_output(tmp_path_factory, chunks):
    path, whole = tmp_path_factory.getbasetemp() / "bounded.log", b"".join(chunks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "LOG_HEAD_BYTES", 50)
        patch.setattr(stream, "LOG_TAIL_BYTES", 30)
        reader = stream.Stream(str(path), None, digest=False)
        for chunk in chunks:
            reader.feed(chunk)
        assert path.read_bytes() == whole[:50]
        reader.save()
    cut = b"%s\n[%d bytes left out]\n%s" % (whole[:50], len(whole) - 80, whole[-30:])
    assert path.read_bytes() == (whole if len(whole) <= 80 else cut)


def test_a_prompt_that_never_ends_is_ready_from_when_it_was_printed(tmp_path):
    report = supervise(tmp_path, ["sh", "-c", "printf '>>> '; sleep 600"], ready_when="^>>> $")
    assert report.stopped and report.asked_to_stop - report.ready >= stream.PROMPT_QUIET_S


def test_the_end_of_the_output_ends_its_last_line(tmp_path):
    report = supervise(tmp_path, ["printf", "up"], ready_when="^up$")
    assert report.ready and server_problem(report, 60) is None


def test_a_line_that_goes_on_never_matches_and_the_timeout_shows_it(tmp_path):
    script = r"printf 'loaded 1'; sleep 0.2; printf '0\n\033[31mstuck\033[0m\n'; sleep 600"
    report = supervise(tmp_path, ["sh", "-c", script], ready_when="^loaded 1$", timeout=2)
    problem = server_problem(report, 2)
    assert report.timed_out and report.ready is None
    assert "a line that matches '^loaded 1$'" in problem and problem.endswith("loaded 10\n  stuck")


STOPPING = """
import atexit, signal, sys, threading, time
def fail(*_): raise OSError("cannot save")
def spin():
    while True: pass
log = open(sys.argv[1] + ".log", "a")
{}
print("up")
while True: time.sleep(0.2)
"""


def stopped(tmp_path, line):
    argv = python(STOPPING.format(line), tmp_path / "entry")
    return supervise(tmp_path, argv, ready_when="^up$").ending


@pytest.mark.parametrize("line", ["signal.signal(signal.SIGTERM, fail)", "atexit.register(fail)"])
def test_a_shutdown_handler_that_raises_is_reported(tmp_path, line):
    assert stopped(tmp_path, line).raised == "OSError: cannot save"


def test_a_server_at_rest_has_nothing_cut_short(tmp_path):
    earlier = "import traceback\ntry: fail()\nexcept OSError: traceback.print_exc()"
    ending = stopped(tmp_path, earlier)
    assert (ending.raised, ending.writing, ending.cut_off) == (None, (), ())


def test_a_server_that_waits_is_not_busy(tmp_path):
    report = supervise(tmp_path, ["sh", "-c", "echo up; exec sleep 600"], ready_when="up")
    assert report.stopped and report.ending.busy == ()


def test_a_server_that_is_stopped_at_work_is_said_to_be(tmp_path):
    line = "file = open(sys.argv[1], 'w'); threading.Thread(target=spin, daemon=True).start()"
    ending = stopped(tmp_path, line)
    assert [argv[0] for argv in ending.busy] == [sys.executable]
    assert ending.writing == (str(tmp_path / "entry"),)


def test_only_the_end_of_a_chain_of_exceptions_counts():
    def printed(prefix, *names):
        head = f'{prefix}Traceback (most recent call last):\n{prefix}  File "a.py"\n{prefix}'
        chain = f"\n\n{prefix}During handling of the above exception, another one occurred:\n\n"
        return exception_in([chain.join(head + name for name in names)])

    assert printed("", "queue.Empty", "KeyboardInterrupt") is None
    assert printed("[rank0]: ", "KeyboardInterrupt", "KeyError: 'a'") == "KeyError: 'a'"
    assert printed("C++ ", "FatalError: `Termination signal` is detected") is None


def test_a_writer_that_outlives_the_command_and_is_cut_off_is_reported(tmp_path):
    report = supervise(tmp_path, ["sh", "-c", "sleep 600 & sleep 0.01 & true"])
    assert (report.code, report.ending.cut_off) == (0, (("sleep", "600"),))


HOLDERS = """
import os, sys, time
shared = b"s" * (int(sys.argv[1]) << 20)
filled, tell = os.pipe()
leave, release = os.pipe()
for _ in range(3):
    if os.fork() == 0:
        os.close(release)
        time.sleep(0.3)
        own = b"o" * (int(sys.argv[2]) << 20)
        os.write(tell, b".")
        os.read(leave, 1)
        os._exit(0)
for _ in range(3): os.read(filled, 1)
time.sleep(1)
"""


@pytest.mark.parametrize(("shared", "own"), [(0, 100), (200, 0)])
def test_the_memory_of_a_tree_counts_each_page_once(tmp_path, shared, own):
    report = supervise(tmp_path, python(HOLDERS, shared, own))
    assert 0.95 * (shared + 3 * own) < report.peak_tree_bytes / MB < shared + 3 * own + 40
    assert shared + own < report.peak_bytes / MB < shared + own + 40  # though none was waited for


def test_memory_that_is_held_in_turn_is_not_added_up(tmp_path):
    hold = python("import time; held = b'x' * (100 << 20); time.sleep(0.2)")
    report = supervise(tmp_path, ["sh", "-c", '"$@"; "$@"; "$@"', "sh", *hold])
    assert 100 < report.peak_tree_bytes / MB < 140


def test_gpu_memory_is_that_of_the_starts_own_processes(tmp_path, monkeypatch):
    def on_gpu(handle):
        (tmp_path / "seen").touch()
        pids = [os.getpid(), 0, 2**22 + 1, *map(int, (tmp_path / "pid").read_text().split())]
        return [SimpleNamespace(pid=pid, usedGpuMemory=handle) for pid in pids]

    nvml = SimpleNamespace(
        NVMLError=LookupError,
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlDeviceGetHandleByUUID=int,
        nvmlDeviceGetComputeRunningProcesses=on_gpu,
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    gpus = [Gpu(name="", uuid="100"), Gpu(name="", uuid="20")]
    monkeypatch.setattr(gpu_memory, "nvidia", lambda: (gpus, ""))
    wait = "for n in 1 2; do rm -f seen; until [ -e seen ]; do sleep 0.1; done; sleep 0.1; done"
    for says, expected in (("echo $$", 120), ("true", None)):
        (tmp_path / "pid").write_text("")
        argv = ["sh", "-c", f'cd "$0"; {says} > pid; {wait}', str(tmp_path)]
        assert supervise(tmp_path, argv, gpu_memory=True).peak_gpu_bytes == expected


def test_every_process_is_on_one_clock_and_the_report_survives_json(tmp_path):
    burn = python("import time\nwhile time.process_time() < 0.3: pass\ntime.sleep(0.5)")
    script = 'sleep 0.7 & "$@"; wait; exec sleep 0.6'
    report = supervise(tmp_path, ["sh", "-c", script, "sh", *burn])
    shell, sleeper, burner = report.processes
    assert (shell.parent, sleeper.parent, burner.parent) == (None, shell.pid, shell.pid)
    assert (shell.argv, sleeper.argv) == (("sleep", "0.6"), ("sleep", "0.7"))
    # A look at the processes may see the end just before the wait for it does.
    assert shell.began == report.spawned and burner.began + 1.3 < shell.ended <= report.exited
    assert shell.began <= burner.began < burner.ended - 0.7 < shell.ended
    assert 0.25 < burner.cpu_s < 0.4 and shell.cpu_s < 0.1
    assert 0.25 < sum(piece.ran_s for piece in report.load.slices) < 0.6
    assert msgspec.json.decode(msgspec.json.encode(report), type=Report) == report


def test_processes_that_share_one_cpu_are_recorded_as_waiting(tmp_path):
    crowd = """
        import os, time
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.fork(), os.fork()
        while time.process_time() < 0.25: pass
    """
    report = supervise(tmp_path, python(crowd))
    if report.load.slices[0].waited_s is None:
        pytest.skip("this kernel does not count the wait for a CPU")
    assert sum(piece.waited_s for piece in report.load.slices) > 1


@pytest.mark.parametrize("frozen", ["the program", "the supervisor too"])
def test_a_suspension_spoils_a_start(tmp_path, wait_for, frozen):
    script = 'echo $$ $PPID; until [ -e "$0" ]; do sleep 0.05; done'
    with begin(tmp_path, ["sh", "-c", script, str(tmp_path / "go")]) as process:
        log = tmp_path / "log.stdout"
        pids = wait_for(lambda: log.exists() and [int(pid) for pid in log.read_text().split()])
        pids = pids[::-1] if frozen == "the supervisor too" else pids[:1]
        for number in (signal.SIGSTOP, signal.SIGCONT):
            for pid in pids:
                os.kill(pid, number)
            time.sleep(1.5 if number == signal.SIGSTOP else 0)
        (tmp_path / "go").touch()
        report = process.wait()
    noise = judge_noise(report.load, report.spawned, report.exited)
    assert noise.spoiled and 0.5 < noise.suspended_s <= report.exited - report.spawned


@pytest.mark.parametrize("version", [1, 2])
def test_the_tightest_quota_is_found_in_either_version_of_cgroups(tmp_path, version):
    files = {
        "cgroup": "0::/pods/a/b\n",
        "mountinfo": f"1 0 0:1 /pods {tmp_path}/fs rw - cgroup2 none rw\n",
        "fs/cpu.max": "400000 100000\n",
        "fs/a/cpu.max": "150000 100000\n",
        "fs/a/b/cpu.max": "max 100000\n",
        "fs/a/cpu.stat": "usage_usec 7000000\nthrottled_usec 2000000\n",
    }
    if version == 1:
        files = {
            "cgroup": "2:cpuset:/\n1:cpu,cpuacct:/a/b\n0::/\n",
            "mountinfo": f"1 0 0:1 / {tmp_path}/fs rw shared:1 - cgroup none rw,cpu,cpuacct\n",
            "fs/a/cpu.cfs_quota_us": "150000\n",
            "fs/a/cpu.cfs_period_us": "100000\n",
            "fs/a/b/cpu.cfs_quota_us": "-1\n",
            "fs/a/b/cpu.cfs_period_us": "100000\n",
            "fs/a/cpu.stat": "nr_periods 9\nthrottled_time 2000000000\n",
            "fs/a/cpuacct.usage": "7000000000\n",
        }
    (tmp_path / "fs/a/b").mkdir(parents=True)
    assert find_quota(str(tmp_path)) is None
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    quota = find_quota(str(tmp_path))
    assert (quota.cores, quota.counters()) == (1.5, (2.0, 7.0))


TREE = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "600"], start_new_session=sys.argv[1] == "True")
print(os.getpid(), child.pid)
time.sleep(600)
"""
PARENT = """
import pathlib, sys
from supervised import supervise
supervise(pathlib.Path(sys.argv[1]), sys.argv[2:])
"""


@pytest.mark.parametrize(
    "victims",
    [
        "supervisor",
        "guard",
        "parent",
        "parent supervisor",
        "parent guard",
        "parent guard supervisor",
    ],
)
def test_the_tree_dies_with_those_who_watch_it(tmp_path, wait_for, victims):
    # With nobody left, only the command's own process group can be reached.
    tree = python(TREE, len(victims.split()) < 3)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    argv, log = [sys.executable, "-c", PARENT, tmp_path, *tree], tmp_path / "log.stdout"
    with (
        subprocess.Popen(["sleep", "600"]) as bystander,
        subprocess.Popen(argv, env=env, stderr=subprocess.PIPE, text=True) as parent,
    ):
        try:
            wait_for(lambda: log.exists() and log.read_text().endswith("\n"))
            measured = [psutil.Process(int(pid)) for pid in log.read_text().split()]
            watchers = dict(
                zip(["supervisor", "guard", "parent"], measured[0].parents(), strict=False)
            )
            assert watchers["parent"].pid == parent.pid
            for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none acts in between
                for name in victims.split():
                    if alive(watchers[name]):
                        watchers[name].send_signal(number)
            wait_for(lambda: not any(map(alive, [*measured, *watchers.values()])))
            assert bystander.poll() is None
            assert "parent" in victims or "that watches a start ended" in parent.stderr.read()
        finally:
            bystander.kill()
            parent.kill()


def test_a_log_can_be_followed_from_the_progress_callback(tmp_path):
    def progress():
        log = tmp_path / "log.stderr"
        if log.exists() and log.read_text() == "loading\n":
            (tmp_path / "go").touch()

    script = 'echo loading >&2; until [ -e "$0" ]; do sleep 0.05; done'
    with begin(tmp_path, ["sh", "-c", script, str(tmp_path / "go")]) as process:
        assert not process.reported()
        assert process.wait(progress).code == 0 and process.reported()


@pytest.mark.parametrize("rest", ['exec "$@"', '"$@"; true'])
def test_a_prefix_wraps_the_supervisor(tmp_path, rest):
    prefix = ["sh", "-c", f'cd "$0"; {rest}', str(tmp_path)]
    report = supervise(tmp_path, ["pwd"], prefix=prefix)
    assert report.tails["stdout"] == f"{tmp_path}\n" and len(report.processes) == 1


@pytest.mark.parametrize(
    ("prefix", "words"), [("false", "under false, ended with status 1"), ("/no/such", "Cannot run")]
)
def test_a_prefix_that_fails_is_named(tmp_path, prefix, words):
    with pytest.raises(ColdwarmError, match=words):
        supervise(tmp_path, ["true"], prefix=[prefix])
