"""A transformer encoder with keyword inputs, under autocast, on a long and a short input."""

import coldwarm

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH = 8192, 384, 6, 4, 2

scenario = coldwarm.Scenario(shapes={"long": {"seq": 256}, "short": {"seq": 16}})


@scenario.torch
@scenario.torch(name="eager", compile=False)
def encoder(ctx):
    import torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.feed = nn.Sequential(
                nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
            )
            self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

        def forward(self, x, mask):
            query, key, value = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
            attended = nn.functional.scaled_dot_product_attention(query, key, value, mask)
            x = self.first_norm(x + self.mix(attended.transpose(1, 2).flatten(2)))
            return self.second_norm(x + self.feed(x))

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(512, WIDTH)
            self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))

        def forward(self, input_ids, attention_mask):
            x = self.words(input_ids) + self.places.weight[: input_ids.shape[1]]
            for block in self.blocks:
                x = block(x, attention_mask[:, None, None, :])
            return x

    def inputs(seq):
        mask = torch.ones(BATCH, seq, dtype=torch.bool)
        mask[-1, seq * 3 // 4 :] = False  # the last text is shorter, and padded
        return {
            "input_ids": ctx.randint("ids", VOCABULARY, BATCH, seq),
            "attention_mask": mask.to(ctx.device),
        }

    return coldwarm.Workload(
        Encoder().to(ctx.device).eval(),
        inputs,
        context=lambda: torch.autocast(ctx.device.type, torch.bfloat16),
        rtol=5e-2,  # the output is float32, but it is only as exact as bfloat16
        tokens=lambda seq: BATCH * seq,
        kernels=14,
    )
