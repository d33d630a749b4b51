"""Whatever a program does to the files beside its cache, it leaves what plain runs would leave."""

import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import threading
from pathlib import Path

import pytest
from conftest import ROOT
from test_outside_kernel import NOBODY, SYSTEM_PYTHON

from coldwarm.launch.outside.abilities import why_no_trials
from coldwarm.launch.workspace import remove

pytestmark = pytest.mark.skipif(bool(why_no_trials()), reason="needs mount namespaces")

CACHES = {
    "covered": "~/.cache/jit/kernel.so",
    "a file": "kernel.so",
    "beside outputs": "out/kernel.so",
}
# It counts its own starts, so that plain runs can repeat exactly those that were not thrown away.
BEGINNING = """
n=$(($(cat count) + 1)); echo $n > count
test -e {cache} || {{ sleep 0.25; mkdir -p $(dirname {cache}); printf '\\177ELF' > {cache}; }}
cat {cache} > /dev/null
"""
NAMES = [
    "a.txt",
    "log",
    "scores-2026010$n.json",
    "3fa85f6457$n.dat",
    "out/r$n",
    "out/state",
    "d$n/x",
]
DEEDS = [
    "mkdir -p $(dirname {0}); echo made $n > {0}",
    "mkdir -p $(dirname {0}); echo added $n >> {0}",
    "mkdir -p $(dirname {1}); mv {0} {1} || :",
    "rm -f {0}",
    "cat {0} || :",
    "ln {0} linked$n || :",
    "test -e {0} && {{ cp -p {0} t; echo same $n > {0}; touch -r t {0}; rm t; }} || :",
    "mv inbox/$(ls inbox | head -n 1) done/",
]


def tree(folder):
    paths = (path for path in folder.rglob("*") if "theirs" not in path.name)
    return {
        str(path.relative_to(folder)): path.is_file() and (path.read_bytes(), path.stat().st_nlink)
        for path in paths
    }


def lay_out(base, script, user):
    for name in ("work/out", "work/inbox", "work/done", "home", "temp"):
        (base / name).mkdir(parents=True)
    for number in range(20):
        (base / f"work/inbox/{number:02}").write_text(str(number))
    (base / "work/count").write_text("0"), (base / "work/program.sh").write_text(script)
    (base / "work/shared").touch()
    for path in (base, *base.rglob("*")) if user else ():
        os.chown(path, user, user)
    return {"HOME": f"{base}/home", "TMPDIR": f"{base}/temp", "PATH": "/usr/bin:/bin"}


def run_as(user, words, cwd, env):
    ids = {"user": user, "group": user, "extra_groups": []} if user else {}
    return subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, **ids)


@pytest.fixture
def base():
    folder = Path(tempfile.mkdtemp(prefix="cw-test-")).resolve()
    folder.chmod(0o755)
    yield folder
    remove(folder)


@pytest.mark.parametrize("user", [None, NOBODY], ids=["this user", "an ordinary user"])
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(2, 12))]
)
def test_the_tree_is_as_plain_runs_leave_it(base, seed, user):
    # This Python may lie in a home that is closed to others, so they get the system's.
    python, path = (
        SYSTEM_PYTHON if user else sys.executable,
        f"{ROOT}:{sysconfig.get_path('purelib')}",
    )
    if user and (os.geteuid() or not os.path.exists(python)):
        pytest.skip("needs root, and a Python that anyone may run")
    if run_as(user, [python, "-Bc", "import coldwarm.api"], "/", {"PYTHONPATH": path}).returncode:
        pytest.skip("an ordinary user cannot run this checkout")
    rng, (kind, cache) = random.Random(seed), list(CACHES.items())[seed % len(CACHES)]
    deeds = [rng.choice(DEEDS).format(*rng.sample(NAMES, 2)) for _ in range(25)]
    script = BEGINNING.format(cache=cache) + "\n".join([*deeds, "echo ours >> shared"])
    measured, plain = base / "measured", base / "plain"
    env = lay_out(measured, script, user) | {"PYTHONPATH": path}

    over, written = threading.Event(), []

    def other_process():
        while not over.wait(0.02):
            number = len(written)
            theirs = f"echo theirs >> shared; echo {number} > out/theirs{number}"
            written.append(subprocess.run(["sh", "-ec", theirs], cwd=measured / "work").returncode)

    (other := threading.Thread(target=other_process)).start()
    words = [python, "-B", "-m", "coldwarm", "exec", "--runs=2", "--lock=none"]
    done = run_as(user, [*words, "--", "sh", "program.sh"], measured / "work", env)
    over.set(), other.join()
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("covering" in done.stderr) == (kind == "covered"), done.stdout + done.stderr

    shared = measured / "work/shared"
    assert shared.read_text().split().count("theirs") == len(written) and not any(written)
    assert len(list(measured.glob("work/out/theirs*"))) == len(written)
    shared.write_text(shared.read_text().replace("theirs\n", ""))
    env = lay_out(plain, script, user)
    for _ in range(int((measured / "work/count").read_text())):
        assert run_as(user, ["sh", "program.sh"], plain / "work", env).returncode == 0
    assert tree(measured / "work") == tree(plain / "work")
    assert tree(measured / "home") == tree(plain / "home")
