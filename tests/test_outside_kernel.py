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
from coldwarm.launch.outside import abilities, prefixes, seccomp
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
            for part in ("launch/outside", "protocol"):
                shutil.copytree(ROOT / "coldwarm" / part, base / "lib/coldwarm" / part)
            for path in (base, *base.rglob("*")):
                os.chown(path, user, user)

    def spawn(self, prefix, script):
        swaps = {sys.executable: SYSTEM_PYTHON, prefixes.PACKAGE_PARENT: f"{self.base}/lib"}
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

    def cover(self, *places, store="", **options):
        stores = {place: self.run / f"{store}{place.name}" for place in places}
        return prefixes.covered(stores, [self.run], **options)

    def trial(self, *places):
        prefix = prefixes.on_trial(places, [self.run])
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
    if reason := abilities.why_not_traced() or abilities.why_not_hidden():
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
    (cat,) = [run for run in trace.execs if run.argv == ("cat", "link")]
    assert (cat.cwd, cat.began < cat.ended) == (str(work), True)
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
    hidden = Place(f"{machine.home}/.jit"), Place(str(machine.work), ("plan",))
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
    cover = machine.cover(Place(f"{machine.home}/.jit"), Place(str(machine.work), ("plan",)))
    assert machine.sh(rights, cover) == machine.sh(rights)


def test_only_entries_are_private_in_a_shared_folder(machine):
    machine.sh(
        "echo mine > plan; echo mine > k-0123456789.so; echo 1 > log; echo old > gone;"
        "mkdir out deep; echo old > out/stale; echo old > deep/last; echo v > moved"
    )
    place = Place(str(machine.work), ("k-0123456789.so", "plan"))
    script = (
        "test ! -e plan; test ! -e k-0123456789.so; echo new > t; mv t plan;"
        "echo k > k-99887766aa.so;"
        "echo 2 >> log; rm gone; rm -r out; mkdir out; echo new > out/fresh; echo new > t;"
        "mv t deep/last; mv moved deep/; ln -s log link"
    )
    machine.sh(script, machine.cover(place))
    assert files(machine.run / place.name) == {"plan": "new\n", "k-99887766aa.so": "k\n"}
    assert files(machine.work) == {
        "plan": "mine\n",
        "k-0123456789.so": "mine\n",
        "log": "1\n2\n",
        "link": "1\n2\n",
        "out": None,
        "out/fresh": "new\n",
        "deep": None,
        "deep/last": "new\n",
        "deep/moved": "v\n",
    }
    entry = machine.run / place.name / "plan"
    os.utime(entry, (1000, entry.stat().st_mtime))
    assert machine.sh("cat plan", machine.cover(place)) == ["new"]
    assert entry.stat().st_atime > 1000


def test_a_renamed_folder_keeps_its_files(machine):
    machine.sh("mkdir -p last/inner; echo 1 > last/inner/state")
    script = "mv last previous; mkdir last; echo 2 > last/state"
    machine.sh(script, machine.cover(Place(str(machine.work), ("plan",))))
    written = {name: text for name, text in files(machine.work).items() if text}
    assert written == {"previous/inner/state": "1\n", "last/state": "2\n"}


def test_an_entry_of_home_leaves_its_folders_real(machine):
    machine.sh("echo mine > ~/plan; mkdir ~/results")
    process = machine.spawn(
        machine.cover(Place(str(machine.home), ("plan",))),
        "echo new > ~/plan; echo 1 > ~/results/r; echo written; read _",
    )
    assert process.stdout.readline() == "written\n"
    assert files(machine.home) == {"plan": "mine\n", "results": None, "results/r": "1\n"}
    process.communicate("\n")


def test_a_killed_start_loses_no_checkpoint(machine):
    place = Place(str(machine.work), ("plan",))
    script = "echo p > plan; echo c > checkpoint; echo $$; read _"
    process = machine.spawn(machine.cover(place), script)
    os.kill(int(process.stdout.readline()), signal.SIGKILL)
    process.communicate()
    assert process.returncode == 128 + signal.SIGKILL
    assert files(machine.work) == {"checkpoint": "c\n"}
    assert files(machine.run / place.name) == {"plan": "p\n"}


@pytest.mark.parametrize("one_sandbox", [True, False])
def test_starts_at_once_lose_nothing(machine, one_sandbox):
    machine.sh("echo 0 > history")
    places = Place(str(machine.work), ("plan",)), Place(f"{machine.home}/.new")
    racers = []
    for number in (1, 2):
        script = (
            f"test -e plan || echo {number} > plan; echo {number} >> history; : > result{number};"
            f"cat plan; read _; : > ~/.new/{number}"
        )
        racers.append(machine.spawn(machine.cover(*places, store=one_sandbox or number), script))
        assert racers[-1].stdout.readline() == f"{1 if one_sandbox else number}\n"
    assert [(racer.communicate("\n")[0], racer.returncode) for racer in racers] == [("", 0)] * 2
    assert files(machine.work) == {"history": "0\n1\n2\n", "result1": "", "result2": ""}
    assert files(machine.home) == {}


def test_two_appends_in_one_tick_of_the_clock_are_both_kept(machine):
    machine.sh("echo 0 > history")
    racer = machine.spawn(
        machine.cover(Place(str(machine.work), ("plan",))),
        "echo 2 >> history; touch -d @1000 history; echo written; read _",
    )
    assert racer.stdout.readline() == "written\n"
    machine.sh("echo 1 >> history; touch -d @1000 history")
    racer.communicate("\n")
    assert files(machine.work) == {"history": "0\n1\n2\n"}


def test_a_read_only_sandbox_is_read_and_not_written(machine):
    places = Place(str(machine.work), ("plan",)), Place(f"{machine.home}/.jit")
    machine.sh("echo p > plan; echo k > ~/.jit/k", machine.cover(*places))
    machine.sh(f"chmod -R a-w {machine.run}/outside-*")
    script = (
        "cat plan ~/.jit/k; echo c > checkpoint;"
        "for file in plan ~/.jit/new; do (: > $file) 2> /dev/null || echo refused; done"
    )
    cover = machine.cover(*places, bound_by_permissions=True)
    assert machine.sh(script, cover) == ["p", "k", "refused", "refused"]
    assert files(machine.work) == {"checkpoint": "c\n"}
    assert files(machine.run / places[0].name) == {"plan": "p\n"}


def test_a_cover_works_within_a_traced_trial(machine):
    cover = machine.cover(Place(str(machine.work), ("plan",)), Place(f"{machine.home}/.jit"))
    machine.sh("echo p > plan", cover)
    prefix = [*machine.trial(), *cover, *prefixes.traced(machine.run / "trace")]
    assert machine.sh("cat plan; echo c > checkpoint; :", prefix) == ["p"]
    assert files(machine.work) == files(machine.home) == {}


def test_mounts_below_the_working_folder_are_kept(machine):
    if machine.user or os.geteuid():
        pytest.skip("mounting needs root")
    machine.sh("mkdir data built; echo b > built/k; truncate -s 20M plan")
    mount = 'mount -t tmpfs none data && echo in > data/input && "$@" && ls data'
    mounted = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    place, script = Place(str(machine.work), ("built", "plan")), "ls; cat data/input; : > data/out"
    assert machine.sh(script, [*mounted, *machine.trial(place)]) == ["data", "in", "input"]
    assert machine.sh(script, [*mounted, *machine.cover(place)]) == ["data", "in", "input", "out"]
    assert sorted(files(machine.work)) == ["built", "built/k", "data", "plan"]


def forbid(*calls):
    """As a container's profile does: these calls fail with EPERM, here and in every child."""
    known = seccomp.machine()
    numbers = {"seccomp": known.seccomp, "unshare": 272 if known.seccomp == 317 else 97}
    steps = [(seccomp.LOAD, 0, 0, 0)]
    for call in calls:
        steps += [(seccomp.IF_EQUAL, 0, 1, numbers[call]), (seccomp.RETURN, 0, 0, 0x50001)]
    steps.append((seccomp.RETURN, 0, 0, seccomp.ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    assert libc.prctl(seccomp.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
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
    assert abilities.abilities() == (None, None, None, None)
    program = "from coldwarm.launch.outside.abilities import *; print(*abilities(), sep='\\n')"
    trace, *others = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=ROOT,
        text=True,
        preexec_fn=lambda: forbid("unshare", "seccomp"),
    ).splitlines()
    assert trace == "installing a seccomp listener failed (Operation not permitted)"
    assert ["namespace failed (Operation not permitted)" in line for line in others] == [True] * 3


def test_a_named_place_is_a_folder_or_a_file_and_hides_nothing_needed(tmp_path, monkeypatch):
    for name in ("home", "work/app"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    Path("plan").touch()
    assert prefixes.named_place("~/.jit", []) == Place(f"{tmp_path}/home/.jit")
    assert prefixes.named_place("plan", []) == Place(f"{tmp_path}/work", ("plan",))
    refused = {"~": "home", ".": "working", "/": "working", "app": "main.py", "plan/x": "not a"}
    for path, words in refused.items():
        with pytest.raises(BadInput, match=words):
            prefixes.named_place(path, ["app/main.py"])
