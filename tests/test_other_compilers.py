"""Compilers besides the scenarios' frameworks, each run for real."""

import shutil
import subprocess
import sys

import pytest
from conftest import extra_python
from measuring import Pair, cured, layer, measure

pytestmark = pytest.mark.sweep
OFFLINE = ("unshare", "--net", "--map-root-user")  # some of them send statistics


@pytest.fixture
def python(cli):
    if subprocess.run([*OFFLINE, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    cli.env |= {"HOME": str(cli.folder / "home"), "TI_SKIP_VERSION_CHECK": "ON", "CI": "true"}
    cli.env.pop("XDG_CACHE_HOME", None)
    (cli.folder / "home").mkdir()
    return (*OFFLINE, extra_python())


TAICHI = """
import taichi as ti
ti.init(arch=ti.cpu%s)
cells = ti.field(float, 8)

@ti.kernel
def count():
    for i in cells:
        cells[i] = i

count()
"""
TINYGRAD = "from tinygrad import Tensor\n(Tensor([1.0, 2.0], device='CPU').exp() * 3).sum().item()"
PYTENSOR = """
import pytensor, pytensor.tensor as pt
x = pt.dvector()
pytensor.function([x], pt.tanh(x) + 1, mode="%s")([1.0, 2.0])
"""
NUMBA = "import numba\n@numba.njit(cache=True)\ndef third(x):\n    return x / 3\nthird(1.0)\n"
JITS = {
    "taichi": (TAICHI % "", "taichi", "TI_OFFLINE_CACHE_FILE_PATH={cache}"),
    "tinygrad": (TINYGRAD, "tinygrad", "CACHEDB={cache}/kernels"),
    "pytensor-c": (PYTENSOR % "CVM", "pytensor", "PYTENSOR_FLAGS=base_compiledir={cache}"),
    "pytensor-numba": (PYTENSOR % "NUMBA", "numba", "PYTENSOR_FLAGS=base_compiledir={cache}"),
}


@pytest.mark.parametrize("name", JITS)
def test_a_jit_is_cold_and_then_hits_in_a_home_where_it_has_run(cli, python, name):
    program, entries, by_hand = JITS[name]
    if name == "tinygrad" and not shutil.which("clang"):
        pytest.skip("needs clang")
    subprocess.run([*python, cli.write("app.py", program)], env=cli.env, check=True)
    theirs = {path: path.read_bytes() for path in cli.folder.glob("home/**/*") if path.is_file()}
    assert theirs
    result, findings = measure(cli, program, python=python)
    assert (result["verdict"], findings) == ("hit", {})
    assert layer(result, "cold", entries)["files_written"]
    assert not layer(result, "cold", entries)["hits"]
    moved = Pair(cli, program, python=python, asked=dict([by_hand.split("=", 1)]))
    assert moved.summary == ("hit", [])
    assert all(path.read_bytes() == held for path, held in theirs.items())


def test_tinygrad_names_the_kernel_whose_source_changed(cli, python):
    program = "import os\n" + TINYGRAD.replace("3", "os.getpid()")
    result, findings = measure(cli, program, python=python)
    assert list(findings) == ["key-changed"] and layer(result, "warm", "tinygrad")["misses"] == 1
    assert findings["key-changed"]["lines"][0] == "source:"


def test_taichi_with_its_cache_off_is_unwatched(cli, python):
    pair = Pair(cli, TAICHI % ", offline_cache=False" + NUMBA, python=python)
    assert pair.summary == ("partial", ["unwatched"])
    assert "offline_cache=True" in pair.findings["unwatched"]["advice"]
    assert not pair.findings["unwatched"]["env"]

    env = {"TI_OFFLINE_CACHE": "0"}
    pair = Pair(cli, TAICHI % "", python=python, env=env)
    assert pair.summary == ("unproven", ["unwatched"])
    env = cured(env, pair.findings["unwatched"])
    assert Pair(cli, TAICHI % "", python=python, env=env).summary == ("hit", [])


OPENVINO = """
import sys, openvino, openvino.opset13 as ops
x = ops.parameter([8], openvino.Type.f32)
core = openvino.Core()
if sys.argv[1:]:
    core.set_property({"CACHE_DIR": sys.argv[1]})
core.compile_model(openvino.Model([ops.tanh(x)], [x]), "CPU")
"""


def test_openvino_is_unwatched_until_it_has_a_folder(cli, python):
    pair = Pair(cli, OPENVINO, python=python)
    assert pair.summary == ("unproven", ["unwatched"])
    assert "CACHE_DIR" in pair.findings["unwatched"]["advice"]
    pair = Pair(cli, OPENVINO, python=python, arguments=["{cache}"])
    assert pair.summary == ("hit", [])
    assert pair.warm["openvino"].hits == 1


ONNX_RUNTIME = """
import os, sys, onnxruntime, onnxruntime.datasets
model, options = onnxruntime.datasets.get_example("sigmoid.onnx"), onnxruntime.SessionOptions()
for saved in sys.argv[1:]:
    if os.path.exists(saved):
        model = saved
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    else:
        options.optimized_model_filepath = saved
onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
"""


def test_onnx_runtime_is_unwatched_until_it_loads_an_optimised_model(cli, python):
    pair = Pair(cli, ONNX_RUNTIME, python=python)
    assert pair.summary == ("unproven", ["unwatched"])
    assert "optimized_model_filepath" in pair.findings["unwatched"]["advice"]
    saved = ["{cache}/model.onnx"]
    assert Pair(cli, ONNX_RUNTIME, python=python, arguments=saved).summary == ("hit", [])


def test_a_compiler_that_is_only_imported_raises_nothing(cli, python):
    program = "import onnxruntime, openvino, tinygrad\nimport taichi\n"
    program += "taichi.init(offline_cache=False)\nopenvino.Core()"
    assert Pair(cli, program, python=python).summary == ("none", [])


SCRIPTED = """
import torch

@torch.jit.script
def swish(x):
    return x * x.sigmoid()
"""


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("torch.ones(2) + 1", ("none", [])),
        ("assert swish(torch.zeros(1)) == swish(torch.zeros(1)) == 0", ("unproven", ["unwatched"])),
        ("torch.jit.script(torch.nn.ReLU())(torch.ones(2))", ("unproven", ["unwatched"])),
    ],
    ids=["never-run", "function", "module"],
)
def test_torchscript_counts_once_it_runs(cli, call, expected):
    assert Pair(cli, SCRIPTED + call).summary == expected


def test_a_jax_executable_that_was_built_before_is_a_hit(cli):
    head = "import jax, pathlib, pickle\nfrom jax.experimental import serialize_executable as aot\n"
    head += "file, x = pathlib.Path('cos.bin'), 1.0\n"
    save = "file.write_bytes(pickle.dumps(aot.serialize(jax.jit(abs).lower(x).compile())))"
    subprocess.run([sys.executable, "-c", head + save], cwd=cli.folder, check=True)
    load = "aot.deserialize_and_load(*pickle.loads(file.read_bytes()))(x)"
    pair = Pair(cli, head + load)
    assert pair.summary == ("hit", [])
    assert pair.warm["package"].hits == 1
