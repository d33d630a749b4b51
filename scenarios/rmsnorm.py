"""The reference layer: RMSNorm over 768 features, then dropout by hand, in every framework."""

import random

import coldwarm

HIDDEN = 768
EPSILON = 1e-6
DROP = 0.1

scenario = coldwarm.Scenario(
    shapes={f"seq{seq}": {"seq": seq} for seq in (2048, 128, 4096, 1)},
    same_output=True,
)


def workload(layer, inputs, **more):
    return coldwarm.Workload(
        layer, inputs, compare="dropout", bytes=lambda seq: 2 * 4 * seq * HIDDEN, **more
    )


@scenario.torch(compile={"dynamic": True})
@scenario.torch(name="eager", compile=False)
@scenario.torch(name="reduce-overhead", compile={"mode": "reduce-overhead"}, opt_in=True)
@scenario.torch(name="max-autotune", compile={"mode": "max-autotune"}, opt_in=True)
def torch_rmsnorm(ctx):
    global RMSNorm, torch  # torch's precompile can serve neither if it is local to a function
    import torch

    class RMSNorm(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(ctx.randn("weight", HIDDEN))

        def forward(self, x):
            y = x * torch.rsqrt((x * x).mean(-1, keepdim=True) + EPSILON) * self.weight
            return y * (torch.rand_like(y) > DROP) / (1 - DROP)

    return workload(RMSNorm().eval(), lambda seq: ctx.randn("x", 1, seq, HIDDEN))


# Triton compiles at the first launch, so the compile step has nothing to do.
@scenario.torch(name="triton", compile=lambda layer: layer)
def triton_rmsnorm(ctx):
    if ctx.device.type != "cuda":
        raise coldwarm.Skip("a Triton kernel needs a GPU")
    import torch
    import triton
    import triton.language as tl

    # Triton would otherwise compile again for each seed that 16 divides.
    @triton.jit(do_not_specialize=["seed"])
    def rmsnorm_row(x, weight, y, seed, epsilon, drop, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
        columns = tl.arange(0, BLOCK)
        inside = columns < WIDTH
        places = tl.program_id(0) * WIDTH + columns
        row = tl.load(x + places, inside, 0.0)
        row *= tl.rsqrt(tl.sum(row * row) / WIDTH + epsilon) * tl.load(weight + columns, inside)
        tl.store(y + places, tl.where(tl.rand(seed, places) > drop, row / (1 - drop), 0.0), inside)

    weight, block = ctx.randn("weight", HIDDEN), triton.next_power_of_2(HIDDEN)

    def rmsnorm(x):
        y, seed = torch.empty_like(x), random.getrandbits(31)
        rmsnorm_row[(x.shape[1],)](x, weight, y, seed, EPSILON, DROP, HIDDEN, block)
        return y

    return workload(rmsnorm, lambda seq: ctx.randn("x", 1, seq, HIDDEN))


@scenario.paddle(env={"FLAGS_deny_cinn_ops": "slice;"})
def paddle_rmsnorm(ctx):
    import paddle

    class RMSNorm(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.weight = self.create_parameter([HIDDEN])
            self.weight.set_value(ctx.randn("weight", HIDDEN))

        def forward(self, x):
            y = x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + EPSILON) * self.weight
            return y * (paddle.rand(paddle.shape(y)) > DROP).astype(y.dtype) / (1 - DROP)

    layer = RMSNorm()
    layer.eval()
    return workload(
        layer,
        lambda seq: ctx.randn("x", 1, seq, HIDDEN),
        input_spec=[paddle.static.InputSpec([1, None, HIDDEN], "float32")],
    )


@scenario.jax
def jax_rmsnorm(ctx):
    import jax

    def rmsnorm(x, weight, key):
        y = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + EPSILON) * weight
        return y * (jax.random.uniform(key, y.shape) > DROP) / (1 - DROP)

    weight, key = ctx.randn("weight", HIDDEN), jax.random.key(ctx.seed)
    return workload(rmsnorm, lambda seq: (ctx.randn("x", 1, seq, HIDDEN), weight, key))


@scenario.tensorflow(opt_in=True)
def tensorflow_rmsnorm(ctx):
    import tensorflow as tf

    def rmsnorm(x, weight, seed):
        y = x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + EPSILON) * weight
        kept = tf.random.stateless_uniform(tf.shape(y), seed) > DROP
        return y * tf.cast(kept, y.dtype) / (1 - DROP)

    weight, seed = ctx.randn("weight", HIDDEN), tf.constant([ctx.seed, 0])
    return workload(rmsnorm, lambda seq: (ctx.randn("x", 1, seq, HIDDEN), weight, seed))
