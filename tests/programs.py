"""Programs that are both run for real and recorded."""

# These halve a cold start on a CPU, for tests that are not about the toolchain.
LEAN_ENV = {"TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0", "TORCHINDUCTOR_VEC_ISA_OK": "1"}
LEAN = tuple(word for name, value in LEAN_ENV.items() for word in ("--env", f"{name}={value}"))

MANY_FAULTS = """
import time, torch

STARTED = time.time()
def stamped(x):
    return x.tanh() * STARTED
torch.compile(stamped)(torch.ones(8))

def opaque(x):
    return x.exp()
torch.compiler.allow_in_graph(opaque)
def wrapped(x):
    return opaque(x)
torch.compile(wrapped)(torch.ones(8))

def trainable(x):
    return x.view(2, 4) @ x.view(4, 2)
torch.compile(trainable)(torch.ones(8, requires_grad=True))

torch._dynamo.config.recompile_limit = 2
def fickle(x, mode):
    return x + len(mode)
for mode in ("a", "bb", "ccc"):
    torch.compile(fickle, backend="eager")(torch.ones(8), mode)

def broken(x):
    x = x + 1
    print("between")
    return x + 1
torch.compile(broken, backend="eager")(torch.ones(8))

from torch._inductor.runtime.benchmarking import benchmarker
benchmarker.benchmark_cpu(int, warmup=1, rep=1)
"""
NUMBA = """
import numba, numpy

@numba.njit
def inner(x):
    return x.sum()

@numba.njit(cache=True)
def outer(x):
    return inner(x) + 1

outer(numpy.ones(4))
"""
TRITON = """
import os, torch, triton, triton.language as tl

@triton.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out + tl.arange(0, 8), VALUE)

fill[(1,)](torch.empty(8, device="cuda"), VALUE=%s)
"""
CUPY = """
import os, cupy
cupy.ElementwiseKernel("float32 x", "float32 y", f"y = x + {%s}", "shift")(cupy.ones(8, "f"))
"""
TRAINING = """
import torch

model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.LayerNorm(256))
compiled = torch.compile(model.cuda(), mode=%r)
compiled(torch.ones(512, 256, device="cuda")).sum().backward()
"""
CUDNN = """
import torch

torch.backends.cudnn.benchmark = True
layer = torch.nn.Conv2d(64, 64, 3).cuda().half().to(memory_format=torch.channels_last)
layer(torch.ones(8, 64, 56, 56, device="cuda").half()).sum().backward()
"""
JAX_MATMUL = """
import jax

jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
x = jax.numpy.ones((512, 512), "bfloat16")
jax.jit(lambda x: jax.nn.relu(x @ x))(x).block_until_ready()
"""
