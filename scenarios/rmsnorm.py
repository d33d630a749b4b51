"""The reference layer: RMSNorm over 768 features, then dropout by hand, in every framework."""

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
def torch_rmsnorm(ctx):
    import torch

    class RMSNorm(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(ctx.randn("weight", HIDDEN))

        def forward(self, x):
            y = x * torch.rsqrt((x * x).mean(-1, keepdim=True) + EPSILON) * self.weight
            return y * (torch.rand_like(y) > DROP) / (1 - DROP)

    return workload(RMSNorm().eval(), lambda seq: ctx.randn("x", 1, seq, HIDDEN))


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
