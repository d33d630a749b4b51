"""Routes, and their recipes, which must work where coldwarm is absent."""

import os
import subprocess
import sys

import pytest
from made_runs import ROOT
from programs import LEAN

LAYER = """
import coldwarm
scenario = coldwarm.Scenario(shapes={"long": {"rows": 64}, "short": {"rows": 16}})

@scenario.torch(compile={"dynamic": True})
@scenario.jax
def build(ctx):
    return lambda x: x * 2 + 1, lambda rows: ctx.randn("x", rows, 8)
"""
WITHOUT_COLDWARM = "import sys; sys.modules['coldwarm'] = None\n"


def by_route(outcome):
    assert outcome.code == 0, outcome
    return {result["route"]["name"]: result for result in outcome.run["results"]}


def routes(cli, scenario, *names, options=()):
    chosen = [word for name in names for word in ("--route", name)]
    common = ("--runs=1", "--max-time=0.05", "--save=saved")
    return cli("routes", scenario, *chosen, *common, *options)


def follow_recipe(cli, winner, use):
    saved = cli.folder / winner["route"]["saved"]
    assert (saved / "recipe.py").read_text() == winner["route"]["recipe"]
    program = WITHOUT_COLDWARM + winner["route"]["recipe"] + use
    env = {**os.environ, "TMPDIR": str(cli.temp), "CXX": "/bin/false"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_routes_are_ranked_and_a_shell_recipe_serves_a_hit(cli):
    outcome = routes(cli, cli.fake_scenario())
    found = by_route(outcome)
    assert {name for name, result in found.items() if result["status"] == "skipped"} == {
        *("bundle", "precompile", "redis", "aot", "aot-direct")
    }
    assert "Only torch" in found["bundle"]["reason"]
    first, second = sorted((found["folder"], found["everything"]), key=lambda r: r["route"]["rank"])
    assert first["warm"]["ready_s"] <= second["warm"]["ready_s"]
    assert (found["eager"]["route"]["rank"], second["route"]["recipe"]) == (None, None)
    assert (first["verdict"], first["route"]["covers"]) == ("hit", "all 2")

    use = "python -c 'import fakec; fakec.build(\"double\", (64,))'"
    script = f"FAKE_LOG=log {first['route']['recipe'].replace('COMMAND...', use).splitlines()[-1]}"
    subprocess.run(["sh", "-c", script], env=cli.env, cwd=cli.folder, check=True)
    assert (cli.folder / "log").read_text().startswith("begin hit")

    again = routes(cli, cli.fake_scenario())
    assert again.code == 2 and "exists already" in again.stderr


@pytest.mark.sweep
def test_jax_executables_start_without_a_compile(cli):
    outcome = routes(cli, cli.write("layer.py", LAYER), "aot", options=["--only=jax"])
    aot = by_route(outcome)["aot"]
    assert (aot["verdict"], aot["route"]["rank"], aot["route"]["covers"]) == ("hit", 1, "all 2")
    assert [check["outcome"] for check in aot["checks"]] == ["same"]
    use = "import numpy; print(model(numpy.ones((16, 8), 'f')).sum())"
    assert follow_recipe(cli, aot, use) == "384.0"


@pytest.mark.sweep
def test_the_direct_loader_needs_no_compiler_and_is_marked_private(cli):
    scenario = cli.write("layer.py", LAYER)
    options = ["--only=torch", "--device=cpu", *LEAN]
    outcome = routes(cli, scenario, "aot-direct", "bundle", options=options)
    found = by_route(outcome)
    direct, bundle = found["aot-direct"], found["bundle"]
    assert (direct["verdict"], direct["route"]["covers"]) == ("hit", "all 2")
    assert (bundle["verdict"], bundle["findings"][0]["code"]) == ("partial", "rebuilt")
    assert "PRIVATE API" in outcome.stdout
    assert follow_recipe(cli, direct, "print(model(torch.ones(5, 8)).sum().item())") == "120.0"


@pytest.mark.sweep
def test_a_model_that_cannot_take_a_route_is_skipped_with_the_reason(cli):
    outcome = routes(cli, "train_step", "aot")
    aot = by_route(outcome)["aot"]
    assert aot["status"] == "skipped" and "no backward pass" in aot["reason"]


@pytest.mark.sweep
def test_precompile_serves_the_reference_layer_but_not_with_a_local_import(cli):
    def precompile(scenario, *options):
        words = ("--route=precompile", "--runs=1", "--only=torch", "--no-steady", *LEAN, *options)
        return by_route(cli("routes", scenario, *words))["precompile"]

    served = precompile("rmsnorm")
    assert served["status"] == "ok" and served["verdict"] in ("hit", "partial")
    assert served["route"]["covers"] == "all 4"

    local = (ROOT / "scenarios/rmsnorm.py").read_text().replace("RMSNorm, torch", "RMSNorm")
    refused = precompile(cli.write("local.py", local), "--route=eager")
    assert refused["status"] == "skipped" and "add `global torch`" in refused["reason"]
