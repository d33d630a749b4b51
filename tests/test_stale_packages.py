"""Real packages meet a program, a machine or inputs that differ from those of their build."""

import json
import pickle
import subprocess
import sys

import pytest
from programs import LEAN, LEAN_ENV
from test_command_routes import routes

pytestmark = pytest.mark.sweep

TORCH = """\
import sys, torch
weight, scale = map(float, sys.argv[1:])

@torch.compiler.disable
def aside(x):
    assert scale == 1 or not torch.compiler.is_dynamo_compiling()
    return x * scale

linear = torch.nn.Linear(2, 1, bias=False)
inner = torch.compile(linear)
model = torch.compile(lambda x: aside(inner(x)) + torch.tensor(0.5))
linear.load_state_dict({"weight": torch.full((1, 2), weight)})
with torch.no_grad():
    for _ in range(2):
        print(model(torch.ones(1, 2)).item())
        linear.weight.mul_(2)
if "torch._dynamo" in sys.modules:
    print("graphs:", torch._dynamo.utils.counters["stats"]["unique_graphs"], file=sys.stderr)
"""
JAX = """\
import sys, jax, numpy
table = numpy.ones(5000, "f")
table[2500], which = float(sys.argv[1]), sys.argv[2]
f = jax.jit({"a": lambda a, b: a * table, "b": lambda a, b: b * table}[which])
print(f(1.0, 2.0)[2500])
if sys.argv[3:]:
    table = table * 10
    jax.clear_caches()
    print(f(1.0, 2.0)[2500])
"""
SCENARIO = """
import coldwarm
scenario = coldwarm.Scenario(shapes={"long": {"rows": 64}, "short": {"rows": 16}})

@scenario.torch
@scenario.jax
def build(ctx):
    return lambda x, y, by: (x + y) * by, lambda rows: (
        ctx.randn("x", rows, 8), ctx.randn("y", rows, 8), 2
    )
"""
TRY = """
for call in %r:
    try:
        print(float(eval(f"model({call})").sum()))
    except (ValueError, TypeError, KeyError):
        print("refused")
"""


def run(cli, result, program, *arguments, **env):
    path = cli.write("changed.py", f"{result['route']['recipe']}\n{program}")
    words = [sys.executable, path, *arguments]
    return subprocess.run(words, env=cli.env | LEAN_ENV | env, capture_output=True, text=True)


def test_torch_takes_live_weights_and_really_compiles_on_a_mismatch(cli):
    options = ("--check-stdout", "--save=saved", *LEAN)
    outcome, found = routes(cli, TORCH, "aot-direct", options=options, arguments=["1", "1"])
    saved = found["aot-direct"]
    assert saved["route"]["recipe"], outcome

    live = run(cli, saved, TORCH, "50", "1", AOT_STRICT="1")
    assert (live.stdout, live.stderr) == ("100.5\n200.5\n", "")
    strict = run(cli, saved, TORCH, "1", "3", AOT_STRICT="1")
    assert (strict.stdout, strict.returncode) == ("", 1) and "has no package" in strict.stderr
    compiled = run(cli, saved, TORCH, "1", "3")
    assert compiled.stdout == "6.5\n12.5\n", compiled.stderr
    assert "torch compiles <lambda>" in compiled.stderr and "graphs: 2" in compiled.stderr

    (needs,) = (cli.folder / "saved").glob("*/aot_torch/*.json")
    needs.write_text(json.dumps([*json.loads(needs.read_text()), "the CPU flag unheard_of"]))
    assert "with the CPU flag unheard_of" in run(cli, saved, TORCH, "1", "1", AOT_STRICT="1").stderr


def test_jax_compiles_for_other_constants_code_or_versions(cli):
    options = ("--check-stdout", "--save=saved")
    _, found = routes(cli, JAX, "aot", options=options, arguments=["3", "a"])
    saved = found["aot"]
    assert run(cli, saved, JAX, "3", "a", AOT_STRICT="1").stdout == "3.0\n"
    for arguments, answer in {"4 a": "4.0\n", "3 b": "6.0\n", "3 a again": "3.0\n30.0\n"}.items():
        done = run(cli, saved, JAX, *arguments.split())
        assert done.stdout == answer and "JAX compiles <lambda>" in done.stderr
    assert "has no package" in run(cli, saved, JAX, "4", "a", AOT_STRICT="1").stderr

    (package,) = (cli.folder / "saved").glob("*/aot_jax/*.pickle")
    needs, *rest = pickle.loads(package.read_bytes())
    package.write_bytes(pickle.dumps((needs | {"jax 0.1"}, *rest)))
    done = run(cli, saved, JAX, "3", "a")
    assert done.stdout == "3.0\n" and "built with jax 0.1" in done.stderr


@pytest.mark.parametrize(
    ("framework", "route", "ones", "calls"),
    [
        (
            "torch",
            "aot-direct",
            "from torch import ones",
            {
                "ones(5, 8), ones(5, 8), 2": "160.0",
                "ones(5, 8), ones(5, 8), 3": "refused",
                "ones(5, 8), ones(6, 8), 2": "refused",
                "ones(5, 9), ones(5, 9), 2": "refused",
                "ones(5, 8), ones(8, 5).T, 2": "refused",
                "ones(5, 8), ones(5, 8).double(), 2": "refused",
                "ones(5, 8), ones(5, 8, 1), 2": "refused",
            },
        ),
        (
            "jax",
            "aot",
            "from jax.numpy import ones",
            {
                "ones((16, 8)), ones((16, 8)), 3": "768.0",
                "ones((5, 8)), ones((5, 8)), 2": "refused",
                "ones((16, 8)), ones((16, 8), int), 2": "refused",
            },
        ),
    ],
)
def test_a_scenario_recipe_refuses_inputs_that_it_cannot_serve(cli, framework, route, ones, calls):
    options = ("--runs=1", "--no-steady", "--device=cpu", "--save=saved", *LEAN)
    scenario = cli.write("layer.py", SCENARIO)
    outcome = cli("routes", scenario, f"--only={framework}", f"--route={route}", *options)
    saved = outcome[f"{framework}@{route}"]
    assert saved["route"]["covers"] == "all 2", outcome
    done = run(cli, saved, ones + TRY % list(calls))
    assert done.stdout.split() == list(calls.values()), done.stderr
