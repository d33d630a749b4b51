"""Tracing, trials and covers, with real processes, as root and as an ordinary user."""

import ctypes
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from coldwarm.errors import BadInput
from coldwarm.evidence.accesses import Place
from coldwarm.experiments.outside.places import named_place
from coldwarm.launch.host import Host
from coldwarm.launch.outside import abilities, prefixes, ptrace
from coldwarm.launch.workspace import remove

ROOT = Path(__file__).parents[1]
NOBODY = 54321
SYSTEM_PYTHON = "/usr/bin/python3"


class Machine:
    """A home, a working folder and a run's folder. Its shell stands where the supervisor does."""

    def __init__(self, base, user):
        self.base, self.user = base, user
        self.home, self.work, self.run = (base / name for name in ("home", "work, a:b", "run"))
        for folder in (self.home, self.work, self.run):
            folder.mkdir()
        if user:
            part = "coldwarm/launch/outside"
            shutil.copytree(ROOT / part, base / "lib" / part)
            for path in (base, *base.rglob("*")):
                os.chown(path, user, user)

    def spawn(self, prefix, script):
        swaps = {sys.executable: SYSTEM_PYTHON, str(ROOT): f"{self.base}/lib"}
        words = [swaps.get(word, word) for word in prefix] if self.user else prefix
        ids = {"user": self.user, "group": self.user, "extra_groups": []} if self.user else {}
        return subprocess.Popen(
            [*words, "/bin/sh", "-ec", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **ids,
        )

    def sh(self, script, prefix=()):
        process = self.spawn(prefix, script)
        output = process.communicate(timeout=120)[0]
        assert process.returncode == 0, output
        return output.split()

    def cover(self, *places):
        private = {place: self.run / place.name for place in places}
        self.sh(f"mkdir -p {' '.join(map(str, private.values()))}")
        return prefixes.covered(private)

    def trial(self, *places):
        prefix = prefixes.on_trial(places, self.run)
        for stage in self.run.glob("trial-*") if self.user else ():
            os.chown(stage, self.user, self.user)
        return prefix


def files(folder):
    return {
        str(path.relative_to(folder)): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


@pytest.fixture(params=["this user", "an ordinary user"])
def machine(request, monkeypatch):
    other = request.param == "an ordinary user"
    if other and (os.geteuid() or not os.path.exists(SYSTEM_PYTHON)):
        pytest.skip("needs root, and a Python that anyone may run")
    if reason := abilities.why_not_traced() or abilities.why_no_trials():
        pytest.skip(reason)
    base = Path(tempfile.mkdtemp(prefix="cw-test-")).resolve()
    made = Machine(base, NOBODY if other else None)
    monkeypatch.setenv("HOME", str(made.home))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.chdir(made.work)
    yield made
    remove(base)


def test_a_trace_has_every_process_and_what_it_did(machine):
    machine.sh("echo in > input; ln -s input link; echo same > kept")
    odd = os.fsdecode(b"caf\xe9")
    script = (
        "(cat link > part; mv part 'the result'; test -e missing || ls . ; : <> kept;"
        f" mkdir d; echo x > d/entry; mv d e; : > {odd}) > /dev/null; :"
    )
    machine.sh(script, prefixes.traced(machine.run / "trace"))
    trace, work = prefixes.read_trace(machine.run / "trace"), machine.work
    seen = {(a.action, os.path.relpath(a.path, work), a.existed) for a in trace.accesses}
    assert seen >= {
        ("read", "input", True),
        ("write", "part", False),
        ("rename", "the result", False),
        ("look", "missing", False),
        ("list", ".", True),
        ("update", "kept", True),
    }
    (cat,) = [run for run in trace.execs if run.called == ("cat",)]
    assert {a.pid for a in trace.accesses if a.path == f"{work}/input"} == {cat.pid}
    changed = {os.path.relpath(path, work) for path, state in trace.files.items() if state.changed}
    assert changed == {"the result", "e/entry", odd}


def test_tracing_leaves_access_times_to_the_program(machine):
    machine.sh("echo x > entry; touch -a -d @1000 entry")
    machine.sh("(test -e entry); :", prefixes.traced(machine.run / "trace"))
    assert f"{machine.work}/entry" in prefixes.read_trace(machine.run / "trace").files
    assert (machine.work / "entry").stat().st_atime == 1000


def test_a_trial_hides_and_throws_every_write_away(machine):
    machine.sh("mkdir -p ~/.jit; echo a > ~/.jit/k; echo b > plan; echo c > log; echo d > gone")
    before = files(machine.home), files(machine.work)
    elsewhere = [Path(top, machine.base.name) for top in ("/var/tmp", "/dev/shm")]
    hidden = Place(f"{machine.home}/.jit"), Place(f"{machine.work}/plan", False)
    script = (
        "ls ~/.jit; ls; echo new > plan; echo more >> log; rm gone; echo e > ~/.jit/k; id -u;"
        f"touch {elsewhere[0]} {elsewhere[1]}; cat log; echo kept > {machine.run}/kept"
    )
    user = str(machine.user or os.geteuid())
    assert machine.sh(script, machine.trial(*hidden)) == ["gone", "log", user, "c", "more"]
    assert (files(machine.home), files(machine.work)) == before
    assert not any(path.exists() for path in elsewhere)
    assert (machine.run / "kept").read_text() == "kept\n"


def test_a_trial_has_a_loopback_of_its_own(machine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = (
            "import socket as s; own = s.create_server(('127.0.0.1', 0));"
            f"print(s.socket().connect_ex({server.getsockname()}) != 0,"
            " s.socket().connect_ex(own.getsockname()), len(s.if_nameindex()) and 'up')"
        )
        python = SYSTEM_PYTHON if machine.user else sys.executable
        assert machine.sh(f'{python} -c "{program}"', machine.trial()) == ["True", "0", "up"]


def test_a_covered_folder_is_empty_then_kept(machine):
    machine.sh("mkdir ~/.jit; echo mine > ~/.jit/k")
    old, new = Place(f"{machine.home}/.jit"), Place(f"{machine.home}/not/yet")
    cover = machine.cover(old, new)
    fill = "ls -A ~/.jit; ls -A ~/not/yet; echo 1 > ~/.jit/k; echo 2 > ~/not/yet/k"
    assert machine.sh(fill, cover) == []
    assert machine.sh("cat ~/.jit/k ~/not/yet/k", cover) == ["1", "2"]
    assert files(machine.home) == {".jit": None, ".jit/k": "mine\n"}
    assert files(machine.run / new.name) == {"k": "2\n"}


def test_a_cover_changes_no_right(machine):
    rights = "id -u; id -g; grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status"
    cover = machine.cover(Place(f"{machine.home}/.jit"))
    assert machine.sh(rights, cover) == machine.sh(rights)


def test_a_killed_start_loses_no_checkpoint(machine):
    place = Place(f"{machine.work}/plans")
    script = "echo p > plans/p; echo c > checkpoint; echo $$; read _"
    process = machine.spawn(machine.cover(place), script)
    os.kill(int(process.stdout.readline()), signal.SIGKILL)
    process.communicate()
    assert process.returncode == 128 + signal.SIGKILL
    assert files(machine.work) == {"checkpoint": "c\n"}
    assert files(machine.run / place.name) == {"p": "p\n"}


def test_starts_at_once_share_the_private_folder_and_the_real_files(machine):
    machine.sh("echo 0 > history")
    racers = []
    for number in (1, 2):
        script = (
            f"test -e ~/.new/plan || echo {number} > ~/.new/plan; echo {number} >> history;"
            f"cat ~/.new/plan; read _; : > ~/.new/{number}"
        )
        racers.append(machine.spawn(machine.cover(Place(f"{machine.home}/.new")), script))
        assert racers[-1].stdout.readline() == "1\n"
    assert [(racer.communicate("\n")[0], racer.returncode) for racer in racers] == [("", 0)] * 2
    assert (files(machine.work), files(machine.home)) == ({"history": "0\n1\n2\n"}, {})


def test_a_lock_beside_a_covered_folder_is_the_real_one(machine):
    holder = machine.spawn([], "flock job.lock -c 'echo held; read _'")
    assert holder.stdout.readline() == "held\n"
    cover = machine.cover(Place(f"{machine.work}/plans"))
    assert machine.sh("flock -n job.lock true || echo busy", cover) == ["busy"]
    holder.communicate("\n")


def test_a_cover_works_within_a_traced_trial(machine):
    cover = machine.cover(Place(f"{machine.home}/.jit"))
    machine.sh("echo p > ~/.jit/plan", cover)
    prefix = [*machine.trial(), *cover, *prefixes.traced(machine.run / "trace")]
    assert machine.sh("cat ~/.jit/plan; echo c > checkpoint; :", prefix) == ["p"]
    assert files(machine.work) == files(machine.home) == {}


def test_mounts_below_the_working_folder_are_kept(machine):
    if machine.user or os.geteuid():
        pytest.skip("mounting needs root")
    machine.sh("mkdir data built; echo b > built/k; truncate -s 20M plan")
    mount = 'mount -t tmpfs none data && echo in > data/input && "$@" && ls data'
    mounted = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    hidden = [Place(f"{machine.work}/{name}", False) for name in ("built", "plan")]
    script = "cat data/input; : > data/out"
    assert machine.sh(f"ls; {script}", [*mounted, *machine.trial(*hidden)]) == [
        "data",
        "in",
        "input",
    ]
    cover = machine.cover(Place(f"{machine.work}/built"))
    assert machine.sh(f"ls built; {script}", [*mounted, *cover]) == ["in", "input", "out"]
    assert sorted(files(machine.work)) == ["built", "built/k", "data", "plan"]


def test_a_signal_never_makes_a_traced_call_fail(machine):
    program = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
print(sum(not os.path.exists("/bin/sh") for _ in range(3000)))
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    python = SYSTEM_PYTHON if machine.user else sys.executable
    assert machine.sh(f"{python} -c '{program}'; :", prefixes.traced(machine.run / "t")) == ["0"]


def test_a_traced_process_can_be_stopped_and_continued(machine):
    script = (
        "sleep 0.1 & kill -STOP $!; sleep 0.3; grep -ci 'State:.t' /proc/$!/status;"
        "kill -CONT $!; wait $!; echo $?"
    )
    assert machine.sh(script, prefixes.traced(machine.run / "trace")) == ["1", "0"]


def patched(prefix, lines):
    """The prefix of a program that runs these lines first, to act as another kernel would."""
    return [word.replace("import sys;", f"exec({lines!r}); import sys;") for word in prefix]


def test_a_trial_works_where_tmpfs_has_no_user_attributes(machine):
    old_kernel = """
import os
real, calls = os.setxattr, []
def setxattr(*words):
    calls.append(1)
    if len(calls) == 1:
        raise OSError(95, "Operation not supported")
    real(*words)
os.setxattr = setxattr
"""
    machine.sh("mkdir out; echo old > out/a")
    script = "rm -r out; mkdir out; ls out; echo new > out/b; cat out/b"
    assert machine.sh(script, patched(machine.trial(), old_kernel)) == ["new"]
    assert files(machine.work) == {"out": None, "out/a": "old\n"}


def test_a_refused_id_map_is_a_refused_namespace(machine):
    if not (machine.user or os.geteuid()):
        pytest.skip("root makes no user namespace")
    apparmor = """
import builtins
real = builtins.open
def refusing(path, *words):
    if path == "/proc/self/setgroups":
        raise PermissionError(13, "Permission denied", path)
    return real(path, *words)
builtins.open = refusing
"""
    cover = patched(machine.cover(Place(f"{machine.home}/.jit")), apparmor)
    said = machine.spawn(cover, ":").communicate("{}\n")[0]
    assert "making a user namespace failed" in json.loads(said)["report"]["refused"]


def forbid(*calls):
    """As a container's profile does: these calls fail with EPERM, here and in every child."""
    known = ptrace.architecture()
    numbers = {"seccomp": known.seccomp, "unshare": 272 if known.seccomp == 317 else 97}
    steps = [(ptrace.LOAD, 0, 0, 0)]
    for call in calls:
        steps += [(ptrace.IF_EQUAL, 0, 1, numbers[call]), (ptrace.RETURN, 0, 0, 0x50001)]
    steps.append((ptrace.RETURN, 0, 0, ptrace.ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    assert libc.prctl(ptrace.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0


def test_what_is_forbidden_is_said_with_its_cause(machine):
    if machine.user:
        prefix = machine.cover(Place(f"{machine.home}/.jit"))
        prefix = [SYSTEM_PYTHON, *prefix[1:6], f"{machine.base}/lib", *prefix[7:]]
        done = subprocess.run(
            [*prefix, "/bin/true"],
            input=b"{}\n",
            capture_output=True,
            user=machine.user,
            preexec_fn=lambda: forbid("unshare"),
        )
        assert "making a user namespace failed" in json.loads(done.stdout)["report"]["refused"]
        assert files(machine.home) == {}
        return
    checks = "why_not_traced(), why_no_trials(), why_not_covered()"
    assert eval(checks, vars(abilities)) == (None, None, None)
    program = f"from coldwarm.launch.outside.abilities import *; print({checks}, sep='\\n')"
    trace, *others = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=ROOT,
        text=True,
        preexec_fn=lambda: forbid("unshare", "seccomp"),
    ).splitlines()
    assert trace == "installing a seccomp filter failed (Operation not permitted)"
    assert ["namespace failed (Operation not permitted)" in line for line in others] == [True] * 2


def test_a_named_place_is_a_folder_and_hides_nothing_needed(tmp_path, monkeypatch):
    for name in ("home", "work/app"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    Path("plan").touch()
    assert named_place(Host(), "~/.jit") == Place(f"{tmp_path}/home/.jit")
    refused = {"~": "home", ".": "working", "/": "working", "app": "main.py", "plan/x": "not a"}
    for path, words in {**refused, "plan": "--prepare-cold"}.items():
        with pytest.raises(BadInput, match=words):
            named_place(Host(), path, ["app/main.py"])
