"""What must hold on every release of torch. COLDWARM_TORCH_PYTHON names another interpreter."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT
from measuring import layer, measure
from programs import LEAN, LEAN_ENV, MANY_FAULTS

pytestmark = pytest.mark.sweep
PYTHON = (os.environ.get("COLDWARM_TORCH_PYTHON", sys.executable),)
OPTIONS = (*LEAN, "--env=TORCHINDUCTOR_AUTOGRAD_CACHE=1")  # in 2.6 it is off by default
# As LEAN does, where no variable sets this.
NO_PROBES = "import torch._inductor.config as config; config.cpp.vec_isa_ok = True\n"


def test_a_hit_shows_in_each_layer(cli):
    program = "import torch\ntorch.compile(lambda x: x.tanh() * 3)(torch.ones(8))"
    result, findings = measure(cli, NO_PROBES + program, *OPTIONS, python=PYTHON)
    assert (result["verdict"], findings) == ("hit", {})
    for name in ("aot_autograd", "fx_graph"):
        assert (layer(result, "cold", name)["stored"], layer(result, "warm", name)["hits"]) == (
            1,
            1,
        )
    assert layer(result, "cold", "cpp_kernel")["builds"] == 1
    assert layer(result, "warm", "cpp_kernel")["files_read"] == 1


@pytest.mark.skipif((sys.executable,) == PYTHON, reason="test_misses.py runs it on this release")
def test_faults_are_told_apart(cli):
    program = NO_PROBES + MANY_FAULTS.replace("recompile_limit", "cache_size_limit")
    result, findings = measure(cli, program, *OPTIONS, python=PYTHON)
    assert (result["verdict"], sorted(findings)) == (
        "partial",
        [
            *("autotuned-again", "bypassed", "graph-breaks", "key-changed", "never-stored"),
            *("recompile-limit", "recompiled"),
        ],
    )
    assert "allow_in_graph" in findings["bypassed"]["message"]
    assert "backward pass" in findings["never-stored"]["message"]
    assert "as a tensor" in findings["key-changed"]["advice"]


EXPORT = """
import torch, torch._inductor

class Scaled(torch.nn.Module):
    def forward(self, x, *, by):
        return x * by

exported = torch.export.export(Scaled(), (torch.ones(4),), {"by": torch.ones(4)})
torch._inductor.aoti_compile_and_package(exported, package_path="model.pt2")
"""
LOAD = """
import runpy, torch
model = runpy.run_path(%r)["load"](".")
assert model(torch.ones(4), by=torch.full([4], 3.0)).tolist() == [3] * 4
"""


def test_a_package_that_either_recipe_loads_is_a_hit(cli):
    build = [*PYTHON, cli.write("export.py", NO_PROBES + EXPORT)]
    subprocess.run(build, cwd=cli.folder, env=cli.env | LEAN_ENV, check=True)
    for name in ("direct", "package"):
        recipe = ROOT / f"coldwarm/integrations/torch/recipe_{name}.py"
        result, findings = measure(cli, LOAD % str(recipe), *OPTIONS, python=PYTHON)
        assert (result["verdict"], findings) == ("hit", {}), name
        assert layer(result, "warm", "package")["hits"] == 1
