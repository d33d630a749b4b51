"""Advice fits its cause: each program provokes a finding, and following the advice cures it."""

import os
import shlex
import subprocess
import sys
import zipapp

import pytest
from measuring import Pair, measure

from coldwarm.launch.counters import is_counter

HEAVY = "".join(f"def f{i}(x):\n    return [x + {i} for _ in range(x)]\n" for i in range(6000))
READ_ONLY = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": None}


def no_bytecode(cli, *command):
    outcome = cli("exec", "--runs=1", "--", "python", *command, env=READ_ONLY)
    assert outcome.code == 0, outcome
    return outcome.findings().get("no-bytecode")


def follow(advice, folder=""):
    command = advice[advice.index("python -m compileall") :].partition("FOLDER")[0]
    env = {k: v for k, v in os.environ.items() if k not in READ_ONLY}
    words = [sys.executable, *shlex.split(command)[1:], *filter(None, [folder])]
    subprocess.run(words, check=True, env=env)


def uncompiled(cli, *python):
    spans = Pair(cli, "import heavy", READ_ONLY, ("python", *python)).case.warm.spans
    return [span.uncompiled[0] for span in spans if span.uncompiled]


def test_bytecode_that_packing_made_stale_is_named_and_its_cure_survives_packing(cli):
    source = cli.write("heavy.py", HEAVY)
    follow("python -m compileall -q", source)
    os.utime(source, (4e8, 4e8))
    finding = no_bytecode(cli, "-c", "import heavy")
    assert f"{cli.folder} is stale" in finding["message"]
    follow(finding["advice"])
    os.utime(source, (5e8, 5e8))
    assert uncompiled(cli) == []


def test_each_fault_of_bytecode_is_told_apart(cli):
    source = cli.write("heavy.py", "x = 1")
    assert uncompiled(cli) == ["missing"]
    follow("python -m compileall -q --invalidation-mode checked-hash", source)
    assert "optimized" in uncompiled(cli, "-O")
    source.write_text("x = 2")
    assert uncompiled(cli) == ["present"]


@pytest.mark.sweep
def test_an_archive_without_bytecode_is_named_and_cured(cli):
    folder = cli.write("source/heavy.py", HEAVY).parent
    zipapp.create_archive(folder, cli.folder / "app.pyz", main="heavy:f0.__repr__")
    finding = no_bytecode(cli, "app.pyz")
    assert f"the archive {cli.folder}/app.pyz" in finding["message"]
    follow(finding["advice"], folder)
    zipapp.create_archive(folder, cli.folder / "app.pyz", main="heavy:f0.__repr__")
    assert no_bytecode(cli, "app.pyz") is None


BUILDS = """\
import ctypes, os, subprocess, tempfile
library = os.path.join(tempfile.mkdtemp(), "one.so")
subprocess.run(["gcc", "-shared", "-o", library, "one.c"], check=True)
ctypes.CDLL(library)
"""


def test_a_build_in_every_start_is_not_said_to_need_a_folder(cli):
    cli.write("one.c", "int one(void) { return 1; }")
    pair = Pair(cli, BUILDS)
    assert pair.summary == ("miss", ["rebuilt"])
    assert "(for app.py:3)" in pair.findings["rebuilt"]["message"]
    assert pair.findings["rebuilt"]["advice"].startswith("Build it once, ahead of time")


IN_NEW_FOLDER = """\
import os, pathlib, shutil, tempfile, time
os.environ["GLYPHS"] = tempfile.mkdtemp()
folder, other = pathlib.Path(os.environ["GLYPHS"]), pathlib.Path(tempfile.mkdtemp())
if not (other / "quick.json").exists():
    (other / "quick.json").write_text("a default")
if not (folder / "index.json").exists():
    time.sleep(0.2)
    (folder / "index.json").write_text("an index")
(other / "result.txt").write_text("an output")
shutil.rmtree(folder)
"""


def test_a_cache_in_a_new_temp_folder_is_named_only_where_it_costs(cli):
    _, findings = measure(cli, IN_NEW_FOLDER)
    assert list(findings) == ["temp-cache"]
    message, advice = (findings["temp-cache"][key] for key in ("message", "advice"))
    assert "for index.json in" in message and "app.py:2 puts" in message and "GLYPHS" in advice
    assert findings["temp-cache"]["cost_s"] >= 0.2


COUNTS_HITS = """\
import pathlib, sys
entry, other = (pathlib.Path(sys.argv[1], name) for name in ("plan.bin", "meta"))
entry.read_text() if entry.exists() else entry.write_text("a plan")
other.write_text(%s)
"""


@pytest.mark.parametrize(
    ("content", "summary"),
    [
        ("str(int(other.read_text()) + 1) if other.exists() else '0'", ("hit", [])),
        ("'another plan'", ("partial", ["rebuilt"])),
    ],
    ids=["counter", "entry"],
)
def test_a_usage_counter_spoils_no_hit_but_a_small_entry_does(cli, content, summary):
    assert Pair(cli, COUNTS_HITS % content, arguments=["{cache}"]).summary == summary


@pytest.mark.parametrize(
    ("name", "before", "after", "expected"),
    [
        ("usage.json", b"{}", b'{"plan": 1}', True),
        ("last_used", None, b"1700000000.5", True),
        ("index.json", b'{"a": {"accessed": 17.5}}', b'{"a": {"accessed": 99.25}}', True),
        ("n", b"9", b"11", True),
        ("stats.json", b'{"mean": 3}', b'{"mean": 3}', False),
        ("account.bin", b"old", b"new", False),
        ("plan.txt", b"built by 4100 at 17.5", b"built by 4150 at 18.5", False),
        ("plan.txt", None, b"1", False),
    ],
)
def test_what_counts_as_a_counter(name, before, after, expected):
    assert is_counter(name, before, after, entries_read=2) is expected


JAX = "import os, jax, numpy\nx = numpy.ones(8, 'f')\n"
STORING = {"JAX_COMPILATION_CACHE_DIR": "kept", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
CHECKS = """\
import os, jax
def checked(x):
    if os.environ.get("EQX_ON_ERROR") != "nan":
        jax.debug.callback(id, x)
    return x + 1
"""
CALLBACKS = """
import sys; sys.path.insert(0, "site-packages")
import equinox._errors, solver
def mine(x):
    jax.debug.callback(id, x)
def theirs(x):
    return solver.checked(x)
def solve(x):
    return equinox._errors.checked(x)
for function in (mine, theirs, solve):
    jax.jit(function)(x)
"""


@pytest.mark.sweep
def test_a_callback_is_put_down_to_whoever_made_it(cli):
    cli.write("site-packages/solver.py", CHECKS)
    cli.write("site-packages/equinox/__init__.py", "")
    cli.write("site-packages/equinox/_errors.py", CHECKS)
    mine, theirs, solve = Pair(cli, JAX + CALLBACKS, STORING).all_findings
    assert "app.py:7" in mine.message and mine.advice.startswith("Move the callback")
    assert "solver.py:4" in theirs.message and "that library" in theirs.advice
    assert "Equinox" in solve.message and solve.env == {"EQX_ON_ERROR": "nan"}


@pytest.mark.sweep
def test_a_default_folder_that_comes_after_the_import_of_jax_is_no_folder(cli):
    program = JAX + "os.environ.setdefault('JAX_COMPILATION_CACHE_DIR', 'mine')\njax.jit(abs)(x)"
    pair = Pair(cli, program, STORING | {"JAX_COMPILATION_CACHE_DIR": None})
    assert "before jax is imported" in pair.findings["cache-off"]["advice"]


@pytest.mark.sweep
def test_only_a_variable_that_is_set_is_to_be_unset(cli):
    switch = "JAX_ENABLE_COMPILATION_CACHE"
    program = JAX + f"jax.config.update('{switch.lower()}', False)\njax.jit(abs)(x)"
    in_program = Pair(cli, program, STORING).findings["cache-off"]
    assert switch not in in_program["advice"] and not in_program["env"]
    by_variable = Pair(cli, JAX + "jax.jit(abs)(x)", STORING | {switch: "0"}).findings["cache-off"]
    assert (by_variable["advice"], by_variable["env"]) == (f"Unset {switch}.", {switch: None})


SLICES = "work = lambda x: [x[:n] for n in range(1, 121)]\nx = jax.numpy.ones(128)\n"


@pytest.mark.sweep
def test_many_single_operations_are_put_down_to_their_line_and_cured_by_a_jit(cli):
    found = Pair(cli, JAX + SLICES + "work(x)", STORING).findings
    assert "most for app.py:3 (120)" in found["op-by-op"]["message"]
    assert Pair(cli, JAX + SLICES + "jax.jit(work)(x)", STORING).summary == ("hit", [])


CLOSURE = """
import numba, numba.extending

@%s
def cube(x):
    return x**3

def shifted(inner):
    return numba.njit(cache=True)(lambda x: inner(x) + 1)

shifted(cube)(2.0)
"""


@pytest.mark.sweep
def test_a_closure_over_a_jitted_function_is_cured_as_advised(cli):
    result, _ = measure(cli, CLOSURE % "numba.njit(cache=True)")
    (finding,) = [each for each in result["findings"] if each["code"] == "key-changed"]
    assert "numba.extending.register_jitable" in finding["advice"]
    assert Pair(cli, CLOSURE % "numba.extending.register_jitable").summary == ("hit", [])


LIBRARY = """
import numba
eager = numba.njit("f8(f8)")(lambda x: x + 1)
"""
UNCACHED = """
import sys; sys.path.insert(0, "site-packages")
import numba, numba.experimental, numba.typed

@numba.njit
def plain(x):
    return x

@numba.experimental.jitclass([("x", numba.float64)])
class Box:
    def __init__(self, x):
        self.x = x

import lazy
"""
AS_WRITTEN = """
import eager
plain(1), lazy.bump(1), Box(1.0), numba.typed.List([1.0])
numba.njit(eval("lambda x: x"))(1)
"""
AS_ADVISED = """
@numba.njit(cache=True)
def inside(x):
    return Box(x).x + numba.typed.List([x])[0]

lazy.bump.enable_caching()
lazy.bump(1), inside(1.0)
"""


@pytest.mark.sweep
def test_cache_true_is_advised_only_where_it_can_be_added(cli):
    cli.write("site-packages/eager.py", LIBRARY)
    cli.write("site-packages/lazy.py", "import numba\n@numba.njit\ndef bump(x):\n    return x + 1")
    found = Pair(cli, UNCACHED + AS_WRITTEN).all_findings
    openings = ["Only the library", "Add cache=True", "Call enable_caching()"]
    openings += ["Make and use the instance", "Make, fill and read", "Write its source"]
    assert len(found) == len(openings)
    assert all(map(str.startswith, (each.advice for each in found), openings)), found
    assert found[1].message.startswith("__main__.plain was")
    assert Pair(cli, UNCACHED + AS_ADVISED).summary == ("hit", [])


@pytest.mark.sweep
@pytest.mark.parametrize(
    "call",
    [
        "with contextlib.suppress(Exception):\n    compiled(torch.ones(2))",
        "torch._dynamo.config.suppress_errors = True\ncompiled(torch.ones(2))",
    ],
    ids=["caught", "suppressed"],
)
def test_a_failed_compile_gives_its_error_and_no_variable_that_was_never_set(cli, call):
    program = "import contextlib, torch\ndef backend(*_):\n    raise ValueError('no kernels')\n"
    program += f"compiled = torch.compile(lambda x: x + 1, backend=backend)\n{call}"
    finding = Pair(cli, program).findings["compiler-off"]
    assert "ValueError: no kernels" in finding["message"]
    assert "TORCHDYNAMO" not in finding["advice"] and not finding["env"]
