"""The rows of caches that are not run here, held to the layouts in their owners' sources."""

import os

import pytest
from measuring import Pair

from coldwarm import registry
from coldwarm.launch import environment
from coldwarm.launch.builds import compilation
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.sorting import Sorter

ENTRIES_AND_OTHERS = {
    "vllm": ("torch_compile_cache/torch_aot_compile/a1/rank_0_0/model", "modelinfos/llama.json"),
    "sglang": ("jit/sm90/norm/build-1/deps-2/norm.so", "paged_experts/model/layer0.bin"),
    "flashinfer": (".cache/flashinfer/0.7/90a/cached_ops/a/k.o", ".cache/flashinfer/cubins/k.so"),
    "deepgemm": ("cache/kernel.gemm.a1/kernel.cubin", "cache/kernel.gemm.a1/kernel.cu"),
    "tilelang": ("0.1/kernels/a1/kernel_lib.so", "0.1/kernels/a1/params.json"),
    "cute_dsl": ("cute_dsl_a1.mlir", "facts.json"),
    "helion": ("a1.best_config", "tuning.csv"),
    "humming": ("cache/a1/kernel.cubin", "tmp/lock/a1.lock"),
    "minfer": ("fmha_sm100/v2/a1/plan-b2/plan-c3.so", "fmha_sm100/v2/a1/plan-b2/entry.json"),
    "b12x": ("compile/a1/a1b2.o", "compile/a1/a1b2.json"),
    "warp": ("1.20/wp_main_a1/wp_main_a1.sm90.ptx", "1.20/wp_main_a1/wp_main_a1.meta"),
    "tensorrt": ("graph_sm90.engine", "graph_sm90.profile"),
    "tunableop": ("results0.csv", "notes.txt"),
    "quack": ("a1/b2.o", "a1/b2.lock"),
    "sccache": ("a/1/a1b2", "preprocessor/a/1/b/a1b2"),
    "ccache": ("a/1/b2R", "a/1/b2M"),
    "taichi": ("Ta1.tic", "ticache.tcb"),
    "pytensor": ("compiledir_x/tmpa1/m1.so", "compiledir_x/tmpa1/key.pkl"),
}


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path, registry.caches())


@pytest.mark.parametrize("name", ENTRIES_AND_OTHERS)
def test_only_compiled_work_is_an_entry(sandbox, name):
    files = (Sorter(sandbox, {}).file(f"{name}/{path}") for path in ENTRIES_AND_OTHERS[name])
    assert [file.role for file in files] == ["program", "inert"]


def test_two_caches_in_one_folder_keep_their_own_entries(sandbox):
    sorter = Sorter(sandbox, {name: [f"{sandbox.root}/own"] for name in ("numba", "taichi")})
    files = [sorter.file(f"own/{path}") for path in ("app/f.1.nbc", "Ta1.tic", "ticache.tcb")]
    assert [file.layer for file in files if file.role == "program"] == ["numba", "taichi"]


def test_no_built_in_row_takes_every_file_for_an_entry():
    assert [cache.name for cache in registry.caches() if not cache.rules] == ["own"]


def test_bookkeeping_that_is_written_and_then_read_is_no_hit(cli):
    program = """
    import os, pathlib
    note = pathlib.Path(os.environ["VLLM_CACHE_ROOT"], "modelinfos", "model.json")
    note.parent.mkdir(exist_ok=True)
    note.read_text() if note.exists() else note.write_text("{}")
    """
    assert Pair(cli, program).summary == ("none", [])


def test_kernels_are_moved_and_models_are_not(sandbox, monkeypatch):
    monkeypatch.setenv("FLASHINFER_AUTOTUNE_CACHE_DIR", "/theirs")
    monkeypatch.setenv("HELION_REMOTE_CACHE_BACKEND", "their.Backend")
    moves = environment.moves(sandbox, os.environ)
    for name in (
        *("SGLANG_JIT_CACHE_DIR", "FLASHINFER_AUTOTUNE_CACHE_DIR", "B12X_COMPILE_CACHE_DIR"),
        *("HUMMING_CACHE_DIR", "HUMMING_TMP_DIR", "MINFER_FMHA_CACHE_DIR"),
    ):
        assert sandbox.relative(moves[name])
    assert moves["HELION_REMOTE_CACHE_BACKEND"] is None
    assert not {"SGLANG_DIFFUSION_CACHE_ROOT", "FLASHINFER_CUBIN_DIR"} & moves.keys()


FLASHINFER = """
import os, pathlib
FLASHINFER_CACHE_DIR = pathlib.Path(os.environ["FLASHINFER_WORKSPACE_BASE"], ".cache/flashinfer")
chosen = os.environ.get("FLASHINFER_CUBIN_DIR") or os.environ.get("INSTALLED")
FLASHINFER_CUBIN_DIR = pathlib.Path(chosen or FLASHINFER_CACHE_DIR / "cubins")
"""


@pytest.mark.parametrize("installed", [None, "/site/flashinfer_cubin"])
def test_flashinfer_finds_its_downloads_or_its_package(cli, installed):
    cli.write("flashinfer/jit/env.py", FLASHINFER)
    expected = installed or "/theirs/.cache/flashinfer/cubins"
    program = (
        f"from flashinfer.jit import env\nassert str(env.FLASHINFER_CUBIN_DIR) == {expected!r}"
    )
    env = {"INSTALLED": installed, "FLASHINFER_WORKSPACE_BASE": "/theirs"}
    assert Pair(cli, program, env=env).summary == ("none", [])


def test_a_compiler_that_writes_to_a_pipe_has_no_output_file():
    assert compilation(["clang", "-c", "-x", "c", "-", "-o", "-"], "/app").output is None


# The shape of Triton's compiler module, which has `knobs` only from 3.4.
OLD_TRITON = """
import os, pathlib, types

class ASTSource:
    def make_ir(self):
        pass

class IRSource:
    make_ir = ASTSource.make_ir

def get_cache_manager(key):
    folder = pathlib.Path(os.environ["TRITON_HOME"], ".triton/cache", key)
    folder.mkdir(parents=True, exist_ok=True)
    return types.SimpleNamespace(key=key, cache_dir=str(folder))

def compile(src):
    binary = pathlib.Path(get_cache_manager("A1").cache_dir, "add.cubin")
    if os.environ.get("TRITON_ALWAYS_COMPILE") == "1" or not binary.exists():
        src.make_ir()
        binary.write_text("code")
    return types.SimpleNamespace(name="add")
"""


@pytest.mark.parametrize(
    ("always", "expected"), [("0", ("hit", [])), ("1", ("miss", ["cache-off"]))]
)
def test_a_triton_without_knobs_is_counted(cli, always, expected):
    cli.write("triton/__init__.py", "")
    cli.write("triton/compiler/compiler.py", OLD_TRITON)
    program = "from triton.compiler import compiler\ncompiler.compile(compiler.ASTSource())"
    assert Pair(cli, program, env={"TRITON_ALWAYS_COMPILE": always}).summary == expected


@pytest.mark.parametrize(
    "source",
    ["tmpab12cd34/main.c", "tmpab12cd34/cuda_utils.c", "triton/backends/nvidia/driver.c"],
    ids=["3.2", "3.4", "3.8"],
)
def test_each_releases_helper_is_known(cli, source):
    cli.write(source, "int helper;")
    build = ("cc", "-shared", source, "-o", "{cache}/cuda_utils.cpython-311.so")
    program = (
        f"import subprocess, sys\nsubprocess.run({list(build[:-1])} + sys.argv[1:], check=True)"
    )
    result = cli("exec", "--runs=1", "--", "python", cli.write("a.py", program), build[-1]).result
    assert result["samples"][0]["cold"]["layers"]["triton_helpers"]["builds"] == 1


@pytest.mark.parametrize(
    ("module", "plain", "for_gpu"),
    [
        ("paddle", "paddlepaddle", "'paddlepaddle-gpu>=3.3' --index-url"),
        ("jax", "jax", "'jax[cuda12]'"),
        ("tensorflow", "tensorflow", "'tensorflow[and-cuda]'"),
        ("torch", "torch", "torch"),
    ],
)
def test_a_machine_with_a_gpu_is_told_to_install_the_gpu_build(module, plain, for_gpu):
    assert registry.pip_arguments(module, has_gpu=False) == plain
    assert registry.pip_arguments(module, has_gpu=True).startswith(for_gpu)


@pytest.mark.parametrize(
    ("version", "needed"), [("0.9.2", True), ("0.10.2", True), ("0.11.0", False), ("", True)]
)
def test_only_an_older_jax_needs_a_setting_for_a_moved_cache(sandbox, version, needed):
    assert bool(sandbox.caches["jax"].portable_for({"jax": version})) == needed
