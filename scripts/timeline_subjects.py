"""The programs that bench_timeline.py measures: `timeline_subjects.py NAME [tiny]`."""

import sys

import torch

TINY = "tiny" in sys.argv[2:]


def device():
    return "cuda" if not TINY or torch.cuda.is_available() else "cpu"


def build_llama():
    """Of the size of Llama 3.2 1B, with random weights."""
    from transformers import LlamaConfig, LlamaForCausalLM

    width, layers, heads, words = (64, 1, 4, 256) if TINY else (2048, 16, 32, 128256)
    config = LlamaConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=heads // 4,
        vocab_size=words,
        tie_word_embeddings=True,
    )
    with torch.device(device()):
        return LlamaForCausalLM(config).to(torch.bfloat16).eval()


def generate():
    from transformers import CompileConfig

    model = build_llama()
    compiling = CompileConfig()
    compiling._compile_all_devices = True  # or it would run eager on a CPU
    prompt = torch.arange(3, 35, device=model.device)[None]
    tokens = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        min_new_tokens=16,
        max_new_tokens=16,
        do_sample=False,
        pad_token_id=0,
        cache_implementation="static",
        compile_config=compiling,
    )
    print(tokens[0, -4:].tolist())


def build_vit():
    """ViT-S, or for `tiny` one narrow block of it."""
    from transformers import ViTConfig, ViTForImageClassification

    width, layers, side = (48, 1, 32) if TINY else (384, 12, 224)
    config = ViTConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=6,
        image_size=side,
        num_labels=1000,
    )
    return ViTForImageClassification(config).to(device()), side


def train():
    model, side = build_vit()
    images = torch.randn(2 if TINY else 32, 3, side, side, device=device())
    labels = torch.zeros(len(images), dtype=torch.long, device=device())
    compiled = torch.compile(model)
    take_steps(lambda: compiled(pixel_values=images, labels=labels).loss, model)


def take_steps(loss_of, model):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(loss.item())


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(256, 1024), torch.nn.Linear(1024, 256)

    def forward(self, x):
        return x + self.down(torch.nn.functional.gelu(self.up(x)))


def ranks():
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(Block())
    compiled, batch = torch.compile(model), torch.randn(64, 256)
    take_steps(lambda: compiled(batch).square().mean(), model)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    torch.manual_seed(0)
    {"generate": generate, "train": train, "ranks": ranks}[sys.argv[1]]()
