"""What must hold on every release of torch. COLDWARM_TORCH_PYTHON names another interpreter."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT
from measuring import Pair
from programs import LEAN_ENV, MANY_FAULTS

pytestmark = pytest.mark.sweep
PYTHON = (os.environ.get("COLDWARM_TORCH_PYTHON", sys.executable),)
ENV = {**LEAN_ENV, "TORCHINDUCTOR_AUTOGRAD_CACHE": "1"}  # in 2.6 it is off by default
# As LEAN_ENV does, where no variable sets this.
NO_PROBES = "import torch._inductor.config as config; config.cpp.vec_isa_ok = True\n"


def test_a_hit_shows_in_each_layer(cli):
    program = "import torch\ntorch.compile(lambda x: x.tanh() * 3)(torch.ones(8))"
    pair = Pair(cli, NO_PROBES + program, ENV, PYTHON)
    assert pair.summary == ("hit", [])
    for name in ("aot_autograd", "fx_graph"):
        assert (pair.cold[name].stored, pair.warm[name].hits) == (
            1,
            1,
        )
    assert pair.cold["cpp_kernel"].builds == 1
    assert pair.warm["cpp_kernel"].files_read == 1


@pytest.mark.skipif((sys.executable,) == PYTHON, reason="test_misses.py runs it on this release")
def test_faults_are_told_apart(cli):
    program = NO_PROBES + MANY_FAULTS.replace("recompile_limit", "cache_size_limit")
    pair = Pair(cli, program, ENV, PYTHON)
    assert (pair.summary[0], sorted(pair.findings)) == (
        "partial",
        [
            *("bypassed", "graph-breaks", "key-changed", "never-stored"),
            *("recompile-limit", "recompiled"),
        ],
    )
    assert "allow_in_graph" in pair.findings["bypassed"]["message"]
    assert "backward pass" in pair.findings["never-stored"]["message"]
    assert len(pair.case.warm.covered_notes("autotune")) == 1


def test_a_backward_pass_that_computes_nothing_is_not_said_to_have_never_run(cli):
    program = "torch.compile(lambda x: x + 1)(torch.ones(4, requires_grad=True)).sum().backward()"
    pair = Pair(cli, f"{NO_PROBES}import torch\n{program}", ENV, PYTHON)
    assert "computes nothing" in pair.findings["never-stored"]["message"]


def test_a_training_step_is_a_hit(cli):
    program = "torch.compile(torch.sin)(torch.ones(4, requires_grad=True)).sum().backward()"
    pair = Pair(cli, f"{NO_PROBES}import torch\n{program}", ENV, PYTHON)
    assert pair.summary == ("hit", [])
    assert not pair.case.cold.covered_notes("not-saving")


EXPORT = """
import torch, torch._inductor
from coldwarm.integrations.torch.artifacts import write_check

class Scaled(torch.nn.Module):
    def forward(self, x, *, by):
        return x * by

exported = torch.export.export(Scaled(), (torch.ones(4),), {"by": torch.ones(4)})
torch._inductor.aoti_compile_and_package(exported, package_path="model.pt2")
write_check(exported, [((torch.ones(4),), {"by": torch.ones(4)})], ".")
"""
LOAD = """
import runpy, torch
model = runpy.run_path(%r)["load"](".")
assert model(torch.ones(4), by=torch.full([4], 3.0)).tolist() == [3] * 4
"""


def test_a_package_that_either_recipe_loads_is_a_hit(cli):
    build = [*PYTHON, cli.write("export.py", NO_PROBES + EXPORT)]
    subprocess.run(
        build, cwd=cli.folder, env=cli.env | LEAN_ENV | {"PYTHONPATH": str(ROOT)}, check=True
    )
    for name in ("direct", "package"):
        recipe = ROOT / f"coldwarm/integrations/torch/recipe_{name}.py"
        pair = Pair(cli, LOAD % str(recipe), ENV, PYTHON)
        assert pair.summary == ("hit", []), name
        assert pair.warm["package"].hits == 1
