"""Six layers of BERT-base with random weights, on a GPU, on five requests of different sizes."""

import torch
from transformers import BertConfig, BertModel

torch.manual_seed(0)
model = BertModel(BertConfig(num_hidden_layers=6)).to("cuda", torch.float16).eval()
BLOCKS = model.encoder.layer
model = torch.compile(model)
means = []
with torch.no_grad():
    for size in ((2, 16), (2, 48), (4, 48), (8, 128), (3, 77)):
        tokens = torch.randint(1000, 20000, size, device="cuda")
        means.append(model(input_ids=tokens).last_hidden_state.abs().mean().item())
print([round(mean, 2) for mean in means])
