"""The table `compiled` on the real frameworks. Each program's advice is then followed."""

import importlib.util

import pytest
from measuring import Pair

from coldwarm.judge.compiled import table

pytestmark = pytest.mark.sweep
needs_triton = pytest.mark.skipif(
    not importlib.util.find_spec("triton"), reason="needs Triton, but no GPU"
)

JAX = """import dataclasses, functools, jax, jax.numpy as jnp, numpy as np
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
ones = lambda n, dtype=np.float32: np.ones(n, dtype)
"""
JAX_FAULTS = """
@jax.jit
def sized(batch): return batch["ids"].sum()
for n in range(3, 9): sized({"ids": ones((2, n))})

@jax.jit
def typed(x): return x + 1
typed(ones(2)), typed(ones(2, np.int32))

@jax.jit
def weak(x, scale): return x * scale
weak(ones(2), 2.0), weak(ones(2), jnp.asarray(2.0, jnp.float32))

@functools.partial(jax.jit, static_argnames="rate")
def fixed(x, rate): return x * rate
for rate in (0.5, 0.25): fixed(ones(2), rate)

def smooth(x):
    @jax.jit
    def body(v): return v / 2
    return body(x)
for _ in range(4): smooth(ones(2))

@jax.jit
def masked(x, mask): return x if mask is None else x * mask
masked(ones(2), None), masked(ones(2), ones(2))

@jax.jit
def placed(x): return x - 1
placed(jnp.ones(2)), placed(jax.device_put(jnp.ones(2), jax.devices()[0]))

class Model:
    def __call__(self, x): return x * 3
model = jax.jit(Model())
model(ones(2)), model(ones(3))

@jax.jit
def keyed(tree): return sum(tree.values())
for prefix in "ab": keyed({f"{prefix}{n}": ones(2) for n in range(30)})

jnp.linalg.cond(ones((2, 2)))
for _ in range(5): jax.lax.scan(lambda total, x: (total + x, x), 0.0, ones(3))
"""
JAX_ORDINARY = """
@jax.jit
def layer(x): return jnp.tanh(x)
def loss(w): return layer(w).sum() + layer(w[:2]).sum()
for n in range(1, 8): jnp.roll(jnp.arange(n + 1.0), n).sum()
jax.jit(loss)(ones(4)), jax.jit(jax.grad(loss))(ones(4))
for _ in range(3): jax.jit(loss)(ones(4))
jax.grad(lambda w: layer(w).sum())(ones(4)), layer(ones(4)), jax.vmap(layer)(ones((3, 4)))
def scale(x, by): return x * by
double = jax.jit(functools.partial(scale, by=2))
triple = jax.jit(functools.partial(scale, by=3))
double(ones(2))
triple(ones(2))
"""
JAX_CURED = """
@jax.jit
def sized(batch): return batch["ids"].sum()
for n in range(3, 9): sized({"ids": np.pad(ones((2, n)), [(0, 0), (0, 8 - n)])})
@jax.jit
def weak(x, scale): return x * scale
for scale in (2.0, jnp.float32(2)): weak(ones(2), jnp.asarray(scale, jnp.float32))
@jax.jit
def placed(x): return x - 1
for _ in range(2): placed(jax.device_put(jnp.ones(2), jax.devices()[0]))
"""
TORCH_FAULTS = """import torch
compile = torch.compile(backend="eager", dynamic=False)
@compile
def sized(ids, mask): return ids * mask
for n in (4, 8, 30, 32): sized(torch.ones(2, n), torch.ones(2, n))

class Net(torch.nn.Module):
    step = 0
    def forward(self, x): return x + self.step
net = Net(); compiled = compile(net)
for net.step in range(3): compiled(torch.ones(2))

@compile
def typed(x): return x + 1
typed(torch.ones(2)), typed(torch.ones(2).double())

def report(x):
    print("shape", tuple(x.shape))
@compile
def noisy(x):
    x = x + 1
    report(x)
    if x.sum() > 0: x = x + 1
    return x * 2
noisy(torch.ones(2))
"""
TORCH_CURED = """import torch
compile = torch.compile(backend="eager", dynamic=False)
@compile
def sized(ids, mask): return ids * mask
for n in (4, 8, 30, 32):
    ids, mask = torch.ones(2, n), torch.ones(2, n)
    if n == 4: torch._dynamo.mark_dynamic(ids, 1), torch._dynamo.mark_dynamic(mask, 1)
    sized(ids, mask)

class Net(torch.nn.Module):
    def forward(self, x): return x + self.step
net = Net(); compiled = compile(net)
for step in range(3):
    net.step = torch.tensor(step)
    compiled(torch.ones(2))
compile(torch.nn.Linear(2, 2))(torch.ones(2))
compile(torch.nn.LayerNorm(2))(torch.ones(2))
"""
NUMBA = """import numba, numpy as np
@numba.njit(cache=True)
def double(x): return x * 2
@numba.njit(cache=True)
def total(x): return double(x[0])
total(np.ones(4)), total(np.ones(4, np.float32)), total(np.ones(4))
@numba.njit(["f8(f8)", "f4(f4)"], cache=True)
def meant(x): return x
"""
TRITON_WITHOUT_A_GPU = """import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

class NoDevice:  # Triton compiles for a named target without a GPU.
    get_current_device = staticmethod(lambda: 0)
    get_current_stream = staticmethod(lambda device: 0)
    get_current_target = staticmethod(lambda: GPUTarget("cuda", 90, 32))
triton.runtime.driver.set_active(NoDevice())
out = triton.MockTensor(tl.float32)
"""
TRITON = """
@triton.heuristics({"VALUE": lambda given: given["VALUE"]})
@triton.jit
def fill(out, n, VALUE: tl.constexpr):
    at = tl.arange(0, 8)
    tl.store(out + at, VALUE, at < n)
for n, value in ((1, 1), (16, 1), (7, 1), (7, 2), (9, 2)):
    fill.run(out, n, VALUE=value, grid=(1,), warmup=True)

@triton.jit(do_not_specialize=["n"])
def cured(out, n, value):
    at = tl.arange(0, 8)
    tl.store(out + at, value, at < n)
for n, value in ((1, 1.0), (16, 1.0), (7, 2.0)):
    cured.run(out, n, value, grid=(1,), warmup=True)
"""
PADDLE = """import paddle
def scale(x, by): return x * by
static = paddle.jit.to_static(scale, full_graph=%s, backend=None%s)
for n in (3, 5): static(paddle.ones([2, n]), 2)
"""


def rows(pair):
    found = table.rows([table.functions(pair.case.cold)], [table.functions(pair.case.warm)])
    assert all(row.cold_s > 0 and row.warm_s > 0 for row in found), found
    return found


def repeated(pair):
    return {row.name: (row.graphs, row.varies) for row in rows(pair) if row.graphs > 1}


def test_each_reason_for_which_jax_compiles_again_is_named(cli):
    pair = Pair(cli, JAX + JAX_FAULTS, {"JAX_COMPILATION_CACHE_DIR": cli.folder / "cache"})
    found = repeated(pair)
    assert found.pop("placed")[1][0].startswith("the sharding of x: uncommitted, Single")
    assert found.pop("keyed")[1][0].startswith("the structure of tree: 30 leaves")
    assert found == {
        "Model": (2, ["x.shape[0]: 2, 3"]),
        "sized": (6, ["batch['ids'].shape[1]: 3 to 8"]),
        "typed": (2, ["the type of x: float32, int32"]),
        "weak": (2, ["the weak type of scale: weak, strong"]),
        "fixed": (2, ["the static value rate: 0.5, 0.25"]),
        "body": (4, ["the function object: a new one was made 4 times"]),
        "masked": (2, ["the structure of mask: PyTreeDef(None), PyTreeDef(*)"]),
        "scan": (5, ["the function object: a new one was made 5 times"]),
    }
    assert pair.summary == ("hit", ["recompiled"])


def test_ordinary_and_cured_jax_code_has_no_second_graph(cli):
    pair = Pair(cli, JAX + JAX_ORDINARY + JAX_CURED, {"JAX_COMPILATION_CACHE_DIR": cli.folder})
    assert pair.summary == ("hit", []) and repeated(pair) == {}
    assert {row.name for row in rows(pair)} == {"layer", "loss", "scale", "sized", "weak", "placed"}


def test_torchs_sizes_attributes_and_breaks_are_named_and_the_advice_cures(cli):
    pair = Pair(cli, TORCH_FAULTS)
    assert repeated(pair) == {
        "sized": (4, ["ids.shape[1]: 4, 8, 30, 32", "mask.shape[1]: 4, 8, 30, 32"]),
        "forward": (3, ["the static value self.step: 0, 1, 2"]),
        "typed": (2, ["the type of x: float32, float64"]),
    }
    advice = pair.findings["recompiled"]["advice"]
    assert "mark_dynamic(ids, 1) (and likewise for mask)" in advice and "next of 8 and 32" in advice
    assert "Make self.step a tensor" in advice
    broken = pair.findings["graph-breaks"]
    assert "at app.py:18, for: a call of print()" in broken["message"]
    assert "Remove the print at app.py:18" in broken["advice"]
    assert broken["lines"] == ["1 at app.py:23: a branch on a tensor's value"]
    cured = Pair(cli, TORCH_CURED)
    assert repeated(cured) == {} and "recompiled" not in cured.findings


def test_numbas_signatures_are_counted_and_only_the_undeclared_ones_alarm(cli):
    pair = Pair(cli, NUMBA)
    assert repeated(pair) == {
        "total": (2, ["the type of x: array(float64, 1d, C), array(float32, 1d, C)"]),
        "meant": (2, ["the type of x: float64, float32"]),
    }
    message = pair.findings["recompiled"]["message"]
    assert "total (app.py:4)" in message and "meant" not in message


@needs_triton
def test_tritons_specialisations_are_counted_and_the_advice_cures(cli):
    pair = Pair(cli, TRITON_WITHOUT_A_GPU + TRITON)
    varies = ["the specialisation of n: equal to 1, divisible by 16, any value"]
    assert repeated(pair) == {"fill": (4, [*varies, "the static value VALUE: 1, 2"])}
    assert {row.name for row in rows(pair)} == {"fill", "cured"}
    assert "n in triton.jit(do_not_specialize" in pair.findings["recompiled"]["advice"]


@pytest.mark.parametrize("full_graph", [True, False])
def test_paddles_programs_are_counted(cli, full_graph):
    pair = Pair(cli, PADDLE % (full_graph, ""))
    assert repeated(pair) == {"scale": (2, ["x.shape[1]: 3, 5"])}
    assert "input_spec with None" in pair.findings["recompiled"]["advice"]


def test_an_input_spec_cures_paddles_second_program(cli):
    pair = Pair(cli, PADDLE % (True, ", input_spec=[paddle.static.InputSpec([2, None])]"))
    assert [(row.name, row.graphs) for row in rows(pair)] == [("scale", 1)]
