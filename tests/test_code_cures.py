"""Advice that is a change of code. Each program has its fault, or with CURED what was advised."""

import pytest
from measuring import Pair, cured, measure
from programs import LEAN_ENV
from test_compiled_frameworks import TRITON_WITHOUT_A_GPU, needs_triton
from test_other_compilers import python  # noqa: F401

pytestmark = pytest.mark.sweep

HEAD = "import os\nCURED = 'CURED' in os.environ\n"
TORCH = """import torch
from torch._inductor import config, custom_graph_pass
x = torch.ones(8)
"""
CUSTOM_PASS = """
class Pass(custom_graph_pass.CustomGraphPass):
    def __call__(self, graph): pass
    def uuid(self): return "1"
config.post_grad_custom_pre_pass = Pass() if CURED else lambda graph: None
torch.compile(lambda x: x.sin())(x)
"""
UNPICKLABLE = """
def chosen(name): return False
config.is_nightly_or_source = chosen if CURED else lambda name: False
torch.compile(lambda x: x.sin())(x)
"""
OPAQUE = """
def double(x: torch.Tensor) -> torch.Tensor: return x * 2
if CURED:
    double = torch.library.custom_op("app::double", double, mutates_args=())
    double.register_fake(torch.empty_like)
else:
    double = torch.compiler.allow_in_graph(double)
torch.compile(lambda x: double(x).sin())(x)
"""
GRADIENTS = """
with torch.set_grad_enabled(not CURED):
    torch.compile(torch.nn.PReLU())(x)
"""
STANCE = """
@torch.compile(dynamic=None if CURED else False)
def step(x): return x.sin()
if CURED:
    torch._dynamo.mark_dynamic(x, 0)
step(x)
torch.compiler.set_stance("eager_on_recompile")
step(torch.ones(9))
"""
BREAK_IN_A_LOOP = """
def inner(x): return x.exp()
def loop(x):
    for _ in range(2):
        x = inner(x)
        print()
inner, loop = (torch.compile(inner), loop) if CURED else (inner, torch.compile(loop))
loop(x)
"""
PRECOMPILE = """
torch.compile(lambda x: x.sin())(x)
if CURED:
    torch.compiler.save_cache_artifacts()
"""
JAX = """import jax, numpy
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
x = numpy.ones(8, "f")
"""
JIT_IN_A_CALL = """
@jax.jit
def hoisted(x, by): return x * by
def scale(x, by):
    return hoisted(x, by) if CURED else jax.jit(lambda x: x * by)(x)
for _ in range(4): scale(x, 2.0)
"""
STATIC_OBJECT = """
import dataclasses
class Settings:
    by: float = 2.0
if CURED:
    Settings = dataclasses.dataclass(frozen=True)(Settings)
scale = jax.jit(lambda x, settings: x * settings.by, static_argnums=1)
for _ in range(3): scale(x, Settings())
"""
PYTENSOR = """
import pytensor, pytensor.tensor as pt
from pytensor.link.c.op import COp

class Copy(COp):
    __props__ = ()
    itypes = otypes = [pt.dvector]
    def perform(self, node, given, made): made[0][0] = given[0].copy()
    def c_code(self, node, name, given, made, sub):
        return f"Py_XDECREF({made[0]}); {made[0]} = (PyArrayObject*) PyArray_Copy({given[0]});"
    def c_code_cache_version(self): return (1,) if CURED else ()
x = pt.dvector()
pytensor.function([x], Copy()(x), mode="CVM")([1.0, 2.0])
"""
CONSTEXPR = """
@triton.jit
def constant(out, value: tl.constexpr): tl.store(out, value)
@triton.jit
def plain(out, value): tl.store(out, value)
(plain if CURED else constant).run(out, os.getpid() + 0.5, grid=(1,), warmup=True)
"""
PROGRAMS = {
    "custom-pass": (TORCH + CUSTOM_PASS, "bypassed", "CustomGraphPass with a uuid()"),
    "unpicklable": (TORCH + UNPICKLABLE, "bypassed", "importable ones"),
    "opaque": (TORCH + OPAQUE, "bypassed", "torch.library.custom_op"),
    "gradients": (TORCH + GRADIENTS, "never-stored", "torch.no_grad()"),
    "stance": (TORCH + STANCE, "compiler-off", "mark their sizes dynamic"),
    "break-in-a-loop": (TORCH + BREAK_IN_A_LOOP, "compiler-off", "the functions that it calls"),
    "jit-in-a-call": (JAX + JIT_IN_A_CALL, "recompiled", "Hoist"),
    "static-object": (JAX + STATIC_OBJECT, "recompiled", "frozen dataclass"),
}


def follow(cli, program, code, words, env=(), **more):
    env = {**LEAN_ENV, "JAX_COMPILATION_CACHE_DIR": cli.folder / "jax", **dict(env)}
    findings = Pair(cli, HEAD + program, env, **more).findings
    assert code in findings and words in findings[code]["advice"], findings
    after = Pair(cli, HEAD + program, {**env, "CURED": 1}, **more)
    assert after.summary == ("hit", []), after.findings


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_advised_change_gives_a_hit_with_no_finding(cli, name):
    follow(cli, *PROGRAMS[name])


def test_a_save_stores_what_precompile_made(cli):
    env = {"TORCH_CACHING_PRECOMPILE": 1}
    follow(cli, TORCH + PRECOMPILE, "never-stored", "save_cache_artifacts()", env)


def test_a_version_lets_pytensor_keep_a_module(cli, python):  # noqa: F811
    follow(cli, PYTENSOR, "rebuilt", "c_code_cache_version", python=python)


@needs_triton
def test_a_plain_argument_cures_a_constant_that_differs_by_process(cli):
    program = HEAD + TRITON_WITHOUT_A_GPU + CONSTEXPR
    assert "plain argument" in measure(cli, program)[1]["key-changed"]["advice"]
    assert Pair(cli, program, {"CURED": 1}).summary == ("hit", [])


@needs_triton
def test_unsetting_tritons_switch_gives_a_hit(cli):
    program, env = HEAD + TRITON_WITHOUT_A_GPU + CONSTEXPR, {"CURED": 1, "TRITON_ALWAYS_COMPILE": 1}
    finding = Pair(cli, program, env).findings["cache-off"]
    assert Pair(cli, program, cured(env, finding)).summary == ("hit", [])
