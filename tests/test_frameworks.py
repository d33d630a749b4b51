"""The main job on the real frameworks, and what only they can show."""

import importlib.util
from pathlib import Path

import pytest
from programs import LEAN

from coldwarm.launch.machine import nvidia

RMSNORM = Path(__file__).parents[1] / "scenarios" / "rmsnorm.py"
QUICK = ("--runs", "1", "--no-steady")
pytestmark = pytest.mark.sweep
needs_paddle = pytest.mark.skipif(not importlib.util.find_spec("paddle"), reason="needs Paddle")


@pytest.fixture(scope="module")
def main_job(shared_cli):
    switches = {"TORCHDYNAMO_DISABLE": "1", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    outcome = shared_cli("run", RMSNORM, "--runs", "1", "--max-time", "0.05", env=switches)
    assert outcome.code == 0, outcome
    return outcome


def test_torch_hits_in_every_layer(main_job):
    result = main_job["torch"]
    assert (result["status"], result["verdict"]) == ("ok", "hit")
    cold, warm = (result["samples"][0][start]["layers"] for start in ("cold", "warm"))
    for layer in ("aot_autograd", "fx_graph"):
        assert (cold[layer]["misses"], cold[layer]["stored"], cold[layer]["hits"]) == (2, 2, 0)
        assert (warm[layer]["misses"], warm[layer]["hits"]) == (0, 2)
    assert not any(layer["builds"] for layer in warm.values())
    if result["device"] == "cpu":
        assert cold["cpp_kernel"]["builds"] == warm["cpp_kernel"]["files_read"] == 2
        assert cold["cpp_header"]["toolchain"] and cold["cpp_header"]["bytes_written"] > 10**7
    else:
        assert cold["triton"]["misses"] >= 2 and result["warm"]["peak_device_bytes"] > 0


def test_torch_recompiles_only_for_length_one_and_names_the_guard(main_job):
    shapes = [(s["name"], s["recompiled"], s["verdict"]) for s in main_job["torch"]["shapes"]]
    assert shapes == [
        ("seq2048", False, "hit"),
        ("seq128", False, "none"),
        ("seq4096", False, "none"),
        ("seq1", True, "hit"),
    ]
    assert "x.size()[1]" in main_job.findings("torch")["recompiled"]["message"]


def test_jax_compiles_each_shape_and_the_builder_is_left_out(main_job):
    result = main_job["jax"]
    assert result["verdict"] == "hit"
    assert [shape["recompiled"] for shape in result["shapes"]] == [False, True, True, True]
    assert result["samples"][0]["warm"]["layers"]["xla"]["hits"] == 4


@needs_paddle
def test_paddle_without_cinn_says_so(main_job):
    if "cinn" in main_job["paddle"]["versions"]:
        pytest.skip("this Paddle has CINN")
    assert main_job["paddle"]["verdict"] == "none"
    assert "no CINN" in main_job.findings("paddle")["compiler-off"]["message"]
    assert main_job["paddle"]["env"]["FLAGS_enable_cinn_kernel_cache"] == "true"


def test_every_answer_is_checked_and_every_second_has_a_name(main_job):
    assert max(map(len, main_job.stdout.splitlines())) <= 100
    assert main_job["eager"]["verdict"] == "none"
    assert "rmsnorm/eager" in [check["against"] for check in main_job["jax"]["checks"]]
    for result in main_job.run["results"]:
        if result["status"] != "skipped":
            assert {check["outcome"] for check in result["checks"]} == {"same"}
            assert all(shape["steady"]["wall_s"] > 0 for shape in result["shapes"])
            for times in (result["cold"], result["warm"]):
                assert sum(times["parts"].values()) == pytest.approx(times["ready_s"])
    warm = main_job["torch"]["warm"]["parts"]
    assert {"compiler_imports_s", "tracing_s", "cache_load_s"} <= set(warm)
    assert "compile_s" not in warm


def test_a_scale_that_is_one_percent_off_is_caught_through_the_dropout(cli):
    text = RMSNORM.read_text()
    wrong = text.replace("+ EPSILON) * weight\n", "+ EPSILON) * weight * 1.01\n")
    assert wrong != text
    outcome = cli("run", cli.write("off.py", wrong), *QUICK, "--only=eager", "--only=jax")
    assert (outcome.code, outcome["jax"]["status"]) == (1, "wrong-output")


TORCH_TRAPS = """
import torch, coldwarm
scenario = coldwarm.Scenario()

@scenario.torch(name="switched-off", env={"TORCHDYNAMO_DISABLE": "1"})
@scenario.torch(name="no-kernels", compile={"backend": "eager"})
@scenario.torch(name="suppressed", env={"TORCHDYNAMO_SUPPRESS_ERRORS": "1", "CXX": "/bin/false"})
@scenario.torch(name="no-cache", env={"TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1"})
def plain(ctx):
    return lambda x: x.cos() * 3, ctx.randn("x", 32)

@scenario.torch(name="early", compile=False)
def early(ctx):
    return torch.compile(lambda x: x.cos() * 3, backend="eager"), ctx.randn("x", 32)
"""


@pytest.mark.parametrize(
    ("name", "verdict", "code"),
    [
        ("switched-off", "none", "compiler-off"),
        ("no-kernels", "none", "compiler-off"),
        ("suppressed", "none", "compiler-off"),
        ("no-cache", "miss", "cache-off"),
        ("early", "none", "compiled-in-builder"),
    ],
)
def test_torch_that_is_silently_off(cli, name, verdict, code):
    scenario = cli.write("traps.py", TORCH_TRAPS)
    outcome = cli("run", scenario, *QUICK, *LEAN, "--only", name, "--device", "cpu")
    assert outcome.result["verdict"] == verdict, outcome
    assert set(outcome.findings()) - {"no-bytecode"} == {code}


STUCK_POOL = """
import os, signal, coldwarm
scenario = coldwarm.Scenario()

def with_a_pool_that_never_gets_ready(function):
    from torch._inductor.async_compile import AsyncCompile

    os.kill(AsyncCompile.process_pool().process.pid, signal.SIGSTOP)
    assert not AsyncCompile.use_process_pool()
    return function

@scenario.torch(compile=with_a_pool_that_never_gets_ready, env={"TORCHINDUCTOR_COMPILE_THREADS": 2})
def build(ctx):
    return abs, ctx.randn("x", 4)
"""


def test_a_start_does_not_wait_for_a_compile_pool_that_has_no_work(cli):
    outcome = cli("run", cli.write("pool.py", STUCK_POOL), *QUICK, "--timeout=45")
    assert outcome.result["status"] == "ok", outcome


SLOW_POOL = """
import atexit
atexit.register(lambda: print(pool.process.poll(), file=open("pools.txt", "a")))
from torch._inductor.async_compile import AsyncCompile
pool = AsyncCompile.process_pool()
"""


def test_a_command_waits_for_its_compile_pool_only_in_its_timed_starts(cli):
    options = "--runs", 1, "--env", "TORCHINDUCTOR_COMPILE_THREADS=2"
    outcome = cli("exec", *options, "--", "python", cli.write("pool.py", SLOW_POOL))
    *timed, traced = (cli.folder / "pools.txt").read_text().split()
    assert (set(timed), traced) == ({"0"}, "None") and len(timed) >= 2
    assert outcome.result["outside"]["why_not_checked"] is None
    assert "mostly a wait for the compiler's idle workers" in outcome.stdout


def test_doctor_names_each_framework(cli):
    outcome = cli("doctor", env={"PYTHONHASHSEED": "0"})
    rows = {tuple(line.split()[:2]) for line in outcome.stdout.splitlines()}
    assert {("ok", "torch"), ("ok", "jax"), ("warn", "PYTHONHASHSEED")} <= rows
    assert ("ok" if nvidia()[0] else "absent", "GPU") in rows


def test_jax_differentiates_keywords_and_refuses_a_dtype_that_it_would_narrow(cli):
    scenario = """
        import coldwarm
        scenario = coldwarm.Scenario()

        @scenario.jax
        @scenario.jax(name="wide", params={"dtype": "float64"})
        @scenario.jax(name="high", params={"high": 2**40})
        def build(ctx):
            x = ctx.randn("x", 4, dtype=ctx.params.get("dtype", "float32"))
            inputs = {"x": x, "by": ctx.randint("by", ctx.params.get("high", 9), 4)}
            return coldwarm.Workload(lambda x, by: {"y": x * by}, inputs, backward=True)
    """
    outcome = cli("run", cli.write("grad.py", scenario), *QUICK)
    assert (outcome["jax"]["status"], outcome["jax"]["verdict"]) == ("ok", "hit"), outcome
    assert {check["outcome"] for check in outcome["jax"]["checks"]} == {"same"}
    assert "JAX_ENABLE_X64" in outcome["wide"]["reason"] and not outcome.findings("wide")
    assert "JAX_ENABLE_X64" in outcome["high"]["reason"]
