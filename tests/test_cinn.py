"""The proof of a CINN hit.

No wheel on PyPI has CINN, so all but the last test use a STAND-IN. It does to disk, memory and the
process what Paddle's source says of CINN: the cache is off by default, an entry's folder is made
even then, only a hit maps a library, the groups are cleared at exit, and SIGTERM runs no handler.
The quick tests put it on an imitation of Paddle's modules, and a sweep on the real CPU wheel.
"""

import importlib.util
import os
import subprocess
import sys

import pytest
from measuring import Pair, cured, layer, measure

from coldwarm import registry

IMITATION = {
    "paddle/__init__.py": """
import os, types
base = types.SimpleNamespace(core=types.SimpleNamespace(pir=types.SimpleNamespace()))
__version__ = os.environ.get("RELEASE", "3.3.1")

def get_flags(names):
    if __version__ < "3.3":
        raise ValueError("no such flag")
    values = {name: os.environ.get(name, "false") for name in names}
    return {name: value != "false" and value for name, value in values.items()}
""",
    "paddle/jit/dy2static/pir_partial_program.py": """
class PartialProgramLayer:
    def _create_program(self):
        pass
""",
}
STAND_IN = """
import atexit, ctypes, os, pathlib, subprocess
import paddle
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer

ROOT = pathlib.Path(os.environ["FLAGS_cinn_kernel_cache_save_path"])
SWITCH = "FLAGS_enable_cinn_kernel_cache"
BESIDE = ["cinn_cache.meta", "cinn_cuda_kernel.meta", "cinn_cuda_kernel.fatbin"]
wanted, in_memory = [], []
paddle.base.core.pir.cinn_compilation_cache_size = lambda: len(in_memory)
atexit.register(in_memory.clear)

def lower(group):
    library = ROOT / "0" / str(group) / "cinn_cache.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    if paddle.__version__ < "3.3" or not paddle.get_flags([SWITCH])[SWITCH]:
        return
    if library.exists():
        ctypes.CDLL(str(library))
        return
    library.with_name("kernel.c").write_text("int kernel;")
    steps = "${NVCC:-cc} -c -fPIC kernel.c && cc -shared kernel.o -o cinn_cache.so"
    if subprocess.run(steps, shell=True, cwd=library.parent).returncode:
        raise RuntimeError("(NotFound) Can't find kernel function: fn_0")
    for name in BESIDE:
        library.with_name(name).write_text("x")

passes = PartialProgramLayer._create_program

def with_cinn(*args, **kwargs):
    for group in set(wanted) - set(in_memory):
        lower(group)
        in_memory.append(group)
    return passes(*args, **kwargs)

PartialProgramLayer._create_program = with_cinn

def fuse(*groups):
    wanted.extend(groups)
    PartialProgramLayer()._create_program()
"""
HEAD = "import os, shutil, signal, time, cinn\n"
ON = {"FLAGS_enable_cinn_kernel_cache": "true"}
READ_ONLY = "[so.read_bytes() for so in cinn.ROOT.rglob('*.so')] or cinn.fuse(1)"


@pytest.fixture
def cinn(cli):
    for name, text in {**IMITATION, "cinn.py": STAND_IN}.items():
        cli.write(name, text)
    return cli


@pytest.mark.parametrize(
    ("program", "verdict", "hits", "codes"),
    [
        ("cinn.fuse(1); cinn.fuse(2)", "hit", 2, []),
        ("cinn.fuse(1, os.getpid())", "partial", 1, ["key-changed"]),
        ("cinn.fuse(os.getpid())", "miss", 0, ["key-changed"]),
        (READ_ONLY, "unproven", 0, ["no-evidence"]),
        ("cinn.BESIDE.clear(); cinn.fuse(1)", "unproven", 1, ["not-cold"]),
    ],
    ids=["hit", "one-new", "all-new", "read-but-never-mapped", "incomplete-entry"],
)
def test_only_a_mapped_whole_entry_is_a_hit(cinn, program, verdict, hits, codes):
    pair = Pair(cinn, HEAD + program, ON)
    assert pair.summary == (verdict, codes)
    assert (getattr(pair.warm.get("cinn"), "hits", 0) or 0) == hits


def test_the_cache_is_off_by_default_and_the_finding_switches_it_on(cinn):
    result, findings = measure(cinn, HEAD + "cinn.fuse(1)")
    assert (result["verdict"], list(findings)) == ("miss", ["cache-off"])
    env = cured({}, findings["cache-off"])
    assert Pair(cinn, HEAD + "cinn.fuse(1)", env=env).summary == ("hit", [])


def test_a_program_may_take_the_folder_for_a_warm_cache_and_delete_it(cinn):
    program = """
warm = cinn.ROOT.exists()
cinn.fuse(1, 2)
os.write(os.open(os.environ["SAID"], os.O_WRONLY | os.O_APPEND), b"w" if warm else b"c")
if warm:
    shutil.rmtree(cinn.ROOT)
"""
    said = cinn.write("said.log", "")
    result, findings = measure(cinn, HEAD + program, env={**ON, "SAID": said})
    assert (result["verdict"], findings, layer(result, "warm", "cinn")["hits"]) == ("hit", {}, 2)
    assert said.read_text().startswith("c") and "cw" in said.read_text()


def test_a_server_hits_though_no_exit_handler_runs(cinn):
    program = HEAD + "cinn.fuse(1); print('up', flush=True); time.sleep(600)"
    result, findings = measure(cinn, program, "--ready-when", "up", env=ON)
    assert (result["verdict"], findings) == ("hit", {})


def test_a_paddle_without_the_cache_is_told_to_upgrade(cinn):
    result, findings = measure(cinn, HEAD + "cinn.fuse(1)", env={**ON, "RELEASE": "3.2.2"})
    assert (result["verdict"], list(findings)) == ("miss", ["cache-off"])
    assert "needs Paddle 3.3" in findings["cache-off"]["advice"]
    assert not findings["cache-off"]["env"]


def test_a_failed_build_names_the_toolkit(cinn):
    app = cinn.write("app.py", HEAD + "cinn.fuse(1)")
    result = cinn("exec", "--runs=1", "--", "python", app, env={**ON, "NVCC": "false"}).result
    assert result["status"] == "error" and "needs a CUDA toolkit" in result["reason"]


@pytest.mark.parametrize(
    ("versions", "words"),
    [
        ({"paddle": "3.3.1", "cinn": "0.3.0"}, "needs a CUDA toolkit"),
        ({"paddle": "3.2.2", "cinn": "0.3.0"}, "needs Paddle 3.3"),
        ({"paddle": "3.10.0"}, None),
    ],
)
def test_what_doctor_warns_of(monkeypatch, tmp_path, versions, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    warnings = list(registry.frameworks()["paddle"].warnings(versions))
    assert [words in each for each in warnings] == ([True] if words else [])


@pytest.mark.sweep
def test_the_stand_in_on_the_cpu_wheel_under_a_server(cli):
    cli.write("cinn.py", STAND_IN)
    program = """
import paddle
cinn.wanted += [1, 2]
paddle.jit.to_static(paddle.nn.ReLU(), full_graph=True)(paddle.ones([4]))
print("up", flush=True)
time.sleep(600)
"""
    result, findings = measure(cli, HEAD + program, "--ready-when", "^up", env=ON)
    assert (result["verdict"], findings, layer(result, "warm", "cinn")["hits"]) == ("hit", {}, 2)


@pytest.mark.sweep
def test_a_graph_is_captured_on_the_current_device_with_the_executors_flag():
    """The CPU wheel has no graphs, so the class is replaced by one that notes how it is used."""
    program = """
import paddle
from paddle.device.cuda import graphs
from coldwarm.integrations.paddle.steady import EXECUTOR_CAPTURES, PaddleSupport

class Graph:
    capture_begin = capture_end = replay = int
    def __init__(self, place=None):
        assert place == paddle.CPUPlace()

graphs.CUDAGraph, graphs.is_cuda_graph_supported = Graph, lambda: True
flags = []
def note():
    flags.extend(paddle.get_flags([EXECUTOR_CAPTURES]).values())
PaddleSupport.graph_maker(None)(note)
note()
assert flags == [True, False], flags
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.gpu
def test_real_cinn_hits(cli):
    """COLDWARM_PADDLE_PYTHON names an interpreter with CINN, where it is not this one."""
    python = os.environ.get("COLDWARM_PADDLE_PYTHON", sys.executable)
    check = "import paddle, sys; sys.exit(not paddle.is_compiled_with_cinn())"
    absent = python == sys.executable and not importlib.util.find_spec("paddle")
    if absent or subprocess.run([python, "-c", check], capture_output=True).returncode:
        pytest.skip("needs a Paddle build with CINN")
    outcome = cli("run", "rmsnorm", "--runs=1", "--only=paddle", f"--python=paddle={python}")
    assert (outcome.code, outcome.result["verdict"]) == (0, "hit"), outcome
    assert outcome.result["samples"][0]["warm"]["layers"]["cinn"]["hits"] > 0
