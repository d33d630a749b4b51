"""The floor: one addition on eight numbers. What this costs, the toolchain charges every model."""

import coldwarm

scenario = coldwarm.Scenario(same_output=True)


@scenario.torch
@scenario.torch(name="eager", compile=False)
@scenario.paddle
@scenario.jax
def add_one(ctx):
    def forward(x):
        return x + 1

    return forward, ctx.randn("x", 8)
