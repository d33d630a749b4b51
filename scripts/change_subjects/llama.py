"""`generate` of a small Llama with random weights on a GPU, which transformers itself compiles."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 16}
with torch.device("cuda"):
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=12, **sizes)).bfloat16().eval()
BLOCKS = model.model.layers
prompt = torch.arange(3, 35, device="cuda")[None]
settings = {"min_new_tokens": 24, "max_new_tokens": 24, "do_sample": False, "pad_token_id": 0}
with torch.no_grad():
    tokens = model.generate(prompt, cache_implementation="static", **settings)
print(tokens.shape[1])
