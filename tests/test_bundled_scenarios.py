"""Every bundled scenario, through the real command line."""

import runpy
from pathlib import Path

import pytest

SCENARIOS = Path(__file__).parents[1] / "scenarios"
BRIEF = ("--runs", 1, "--calls", 1, "--warmup", 0)

# Scenario, implementation, verdict, and a word from the name of the kernel that takes most time.
ON_A_GPU = [
    ("generate", "efficient", "hit", ""),
    ("generate", "math", "hit", ""),
    ("generate", "flash-eager", "none", ""),
    ("encoder", "torch", "hit", ""),
    ("train_step", "torch", "hit", "gemm"),
    ("rmsnorm", "torch", "hit", "triton"),
    ("rmsnorm", "triton", "hit", "rmsnorm_row"),
    ("rmsnorm", "reduce-overhead", "hit", ""),
    ("rmsnorm", "max-autotune", "hit", ""),
    ("attention", "flash", "hit", "flash_fwd"),
    ("attention", "efficient", "hit", "fmha_cutlass"),
    ("attention", "cudnn", "hit", "cudnn"),
    ("attention", "math", "hit", ""),
    ("noop", "jax", "hit", "add"),
]


def run(cli, scenario, *names, options=BRIEF, device="cpu", env=None):
    only = [word for name in names for word in ("--only", name)]
    outcome = cli("run", scenario, *only, *options, "--device", device, env=env)
    assert outcome.code == 0, outcome
    return outcome


def assert_measured(result, verdict):
    assert (result["status"], result["verdict"]) == ("ok", verdict), result["findings"]
    checks = {check["against"]: check["outcome"] for check in result["checks"]}
    assert set(checks.values()) == {"same"}
    assert result["eager"] or "eager" in checks
    for shape in result["shapes"]:
        assert shape["steady"]["wall_s"] > 0 and shape["steady"]["refusals"] == []


def top_names(result):
    return [kernel["name"] for kernel in result["shapes"][0]["steady"]["profile"]["top"]]


def test_every_scenario_is_in_these_tests():
    assert {path.stem for path in SCENARIOS.glob("*.py")} == {case[0] for case in ON_A_GPU}


@pytest.mark.sweep
def test_noop_gives_one_answer_in_two_frameworks(cli):
    outcome = run(cli, "noop", "jax", "paddle")
    assert_measured(outcome["jax"], "hit")
    assert_measured(outcome["paddle"], "none")
    assert "noop/paddle" in [check["against"] for check in outcome["jax"]["checks"]]


def test_the_triton_kernel_is_skipped_on_a_cpu_and_the_tuned_modes_are_opt_in(cli):
    result = cli("run", "rmsnorm", "--only", "triton", "--device", "cpu").result
    assert result["status"] == "skipped" and "needs a GPU" in result["reason"]
    implementations = runpy.run_path(str(SCENARIOS / "rmsnorm.py"))["scenario"].implementations
    assert [one.name for one in implementations if one.opt_in] == [
        "reduce-overhead",
        "max-autotune",
        "tensorflow",
    ]


@pytest.mark.sweep
def test_attention_shows_the_operator_that_ran_and_skips_what_a_cpu_lacks(cli):
    outcome = run(cli, "attention")
    for name in ("flash", "math"):
        assert_measured(outcome[name], "hit")
        assert any("flash" in kernel for kernel in top_names(outcome[name])) == (name == "flash")
    for name in ("efficient", "cudnn"):
        assert outcome[name]["status"] == "skipped"
        assert f"no {name} attention for the CPU" in outcome[name]["reason"]


@pytest.mark.sweep
def test_generate_on_the_real_model(cli):
    outcome = run(cli, "generate", "flash", options=(*BRIEF, "-v"))
    assert_measured(outcome.result, "hit")
    assert "distilbert/distilgpt2" in outcome.result["note"]
    whole, first = (shape["steady"] for shape in outcome.result["shapes"])
    assert (whole["tokens"], first["tokens"]) == (100, 1)
    assert whole["wall_s"] > first["wall_s"] and "tokens/s" in outcome.stdout


@pytest.mark.sweep
def test_generate_says_so_when_its_weights_are_random(cli, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": tmp_path / "no models"}
    outcome = run(cli, "generate", "math-eager", options=("--runs", 1, "--no-steady"), env=offline)
    assert [check["outcome"] for check in outcome.result["checks"]] == ["same"]
    assert "seeded random weights" in outcome.stdout


@pytest.mark.sweep
def test_the_encoder_lists_its_top_operators_for_both_inputs(cli):
    outcome = run(cli, "encoder", "torch", options=(*BRIEF, "-v"))
    assert_measured(outcome.result, "hit")
    assert any("mm" in name or "linear" in name for name in top_names(outcome.result))
    assert "encoder/torch, long" in outcome.stdout and "encoder/torch, short" in outcome.stdout


@pytest.mark.sweep
def test_the_train_step_caches_its_backward_graph_too(cli):
    result = run(cli, "train_step", "torch").result
    assert_measured(result, "hit")
    assert max(layer["hits"] or 0 for layer in result["samples"][0]["warm"]["layers"].values()) >= 2


@pytest.mark.sweep
def test_the_train_step_catches_one_gradient_that_is_a_percent_off(cli):
    spoiler = """
def spoil(model):
    model.up.weight.register_hook(lambda gradient: 1.01 * gradient)
    return model

scenario.torch(name="spoiled", compile=spoil)(train_step)
"""
    scenario = cli.write("step.py", (SCENARIOS / "train_step.py").read_text() + spoiler)
    outcome = cli("run", scenario, "--only", "spoiled", "--runs", 1, "--no-steady")
    assert (outcome.code, outcome.result["status"]) == (1, "wrong-output")
    assert "up.weight" in outcome.findings()["wrong-output"]["message"]


@pytest.mark.gpu
@pytest.mark.sweep
@pytest.mark.parametrize(("scenario", "name", "verdict", "kernel"), ON_A_GPU)
def test_on_a_gpu(cli, scenario, name, verdict, kernel):
    outcome = run(cli, scenario, name, options=("--runs", 1), device="cuda")
    if name == "max-autotune" and "autotuned-again" in outcome.findings():
        verdict = outcome.result["verdict"]  # torch 2.11 searches again, and may try new kernels
        assert verdict in ("hit", "partial") and "key-changed" not in outcome.findings()
    assert_measured(outcome.result, verdict)
    steady = outcome.result["shapes"][0]["steady"]
    assert steady["device_s"] > 0 and steady["check"]
    assert kernel in steady["main_kernel"]
    assert (scenario, name) != ("attention", "math") or "flash" not in steady["main_kernel"]
