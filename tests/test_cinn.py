"""The proof of a CINN hit.

No wheel on PyPI has CINN. All but the last test use a STAND-IN: a module named paddle that builds
real shared objects in CINN's layout, and maps them on a hit as CINN does.
"""

import importlib.util
import os
import subprocess
import sys

import pytest

STAND_IN = """
import ctypes, os, pathlib, subprocess, types

groups = []
pir = types.SimpleNamespace(cinn_compilation_cache_size=lambda: len(groups))
base = types.SimpleNamespace(core=types.SimpleNamespace(pir=pir))

def get_flags(names):
    return {name: os.environ.get(name, "").replace("false", "") for name in names}

def fuse(key, files=("cinn_cache.meta", "cinn_cuda_kernel.meta", "cinn_cuda_kernel.fatbin")):
    entry = pathlib.Path(os.environ["FLAGS_cinn_kernel_cache_save_path"], "0", str(key))
    entry.mkdir(parents=True, exist_ok=True)
    groups.append(key)
    library = entry / "cinn_cache.so"
    if os.environ["FLAGS_enable_cinn_kernel_cache"] != "true":
        return
    if library.exists():
        ctypes.CDLL(str(library))
        return
    (entry / "kernel.c").write_text("int kernel(void) { return 1; }")
    subprocess.run(["cc", "-shared", "-fPIC", entry / "kernel.c", "-o", library], check=True)
    for name in files:
        (entry / name).write_text("x")
"""
READ_ONLY = "[so.read_bytes() for so in pathlib.Path(folder).rglob('*.so')] or paddle.fuse(1)"


@pytest.mark.parametrize(
    ("program", "flag", "verdict", "hits", "codes"),
    [
        ("paddle.fuse(1); paddle.fuse(2)", "true", "hit", 2, []),
        ("paddle.fuse(1); paddle.fuse(os.getpid())", "true", "partial", 1, ["key-changed"]),
        ("paddle.fuse(os.getpid())", "true", "miss", 0, ["key-changed"]),
        ("paddle.fuse(1)", "false", "miss", 0, ["cache-off"]),
        (READ_ONLY, "true", "unproven", 0, ["no-evidence"]),
        ("paddle.fuse(1, files=())", "true", "unproven", 0, ["no-evidence"]),
    ],
    ids=["hit", "one-new", "all-new", "off", "read-but-never-mapped", "incomplete-entry"],
)
def test_only_a_mapped_whole_entry_is_a_hit(cli, program, flag, verdict, hits, codes):
    cli.write("paddle.py", STAND_IN)
    head = "import os, pathlib, paddle\nfolder = os.environ['FLAGS_cinn_kernel_cache_save_path']\n"
    cli.write("app.py", head + program)
    switch = f"FLAGS_enable_cinn_kernel_cache={flag}"
    outcome = cli("exec", "--runs", "1", "--env", switch, "--", "python", "app.py")
    assert (outcome.result["verdict"], list(outcome.findings())) == (verdict, codes), outcome
    warm = outcome.result["samples"][0]["warm"]["layers"]
    assert (warm.get("cinn", {}).get("files_read") or 0) == hits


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
