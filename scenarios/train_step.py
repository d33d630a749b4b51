"""Forward and backward through a small language model. Every gradient is checked."""

import coldwarm

VOCABULARY, WIDTH = 1024, 256

scenario = coldwarm.Scenario(shapes={f"tokens{count}": {"count": count} for count in (2048, 256)})


def one_graph_for_all_sizes(model):
    import torch._dynamo

    # Otherwise LayerNorm's epsilon makes torch throw a trace away, and miss, in every start.
    torch._dynamo.config.specialize_float = True
    return torch.compile(model, dynamic=True)


@scenario.torch(compile=one_graph_for_all_sizes)
@scenario.torch(name="eager", compile=False)
def train_step(ctx):
    from torch import nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(WIDTH)
            self.gate, self.up = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(WIDTH, 4 * WIDTH)
            self.down, self.head = nn.Linear(4 * WIDTH, WIDTH), nn.Linear(WIDTH, VOCABULARY)

        def forward(self, x, labels):
            normed = self.norm(x)
            x = x + self.down(nn.functional.silu(self.gate(normed)) * self.up(normed))
            return nn.functional.cross_entropy(self.head(x), labels)

    def inputs(count):
        x = ctx.randn("x", count, WIDTH).requires_grad_()
        return x, ctx.randint("labels", VOCABULARY, count)

    return coldwarm.Workload(
        Model().to(ctx.device), inputs, backward=True, tokens=lambda count: count
    )
