"""Greedy Hugging Face `generate`: eager, against compiled with a static cache, for each backend.

The wall time of the shape `first-token` is the time to the first token.
`--env GENERATE_MODEL=NAME` takes another causal model, from the hub or from a folder.
"""

import functools
import inspect
import os

import coldwarm

DEFAULT_MODEL = "distilbert/distilgpt2"
PROMPT_TOKENS, NEW_TOKENS = 28, 100
BACKENDS = {"flash": "FLASH_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "math": "MATH"}

scenario = coldwarm.Scenario(
    shapes={"100-tokens": {"new_tokens": NEW_TOKENS}, "first-token": {"new_tokens": 1}}
)


def hub_answers():
    """Ask once. Left to itself, a download retries for half a minute in every start."""
    import huggingface_hub as hub

    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(DEFAULT_MODEL, "config.json"), timeout=5)
    except Exception:
        return False
    return True


def load_model(dtype):
    """The model, and a note that says which it is."""
    try:
        import transformers
    except ModuleNotFoundError:
        raise coldwarm.Skip("it needs transformers: pip install transformers") from None

    models, name = transformers.AutoModelForCausalLM, os.environ.get("GENERATE_MODEL")
    settings = {"dtype": dtype, "attn_implementation": "sdpa"}
    load = functools.partial(models.from_pretrained, name or DEFAULT_MODEL, **settings)
    try:
        return load(local_files_only=True), name or DEFAULT_MODEL
    except OSError:
        if name or hub_answers():
            return load(), name or DEFAULT_MODEL
    model = models.from_config(transformers.GPT2Config(n_layer=6), **settings)
    return model, f"seeded random weights in the shape of {DEFAULT_MODEL}: the hub is out of reach"


def same_text(one, other):
    """Rounding may break a tie the other way, and then two right answers part for good.

    So compare the winning logits, up to and including the first token that differs.
    """
    import torch

    steps = int((one["tokens"] == other["tokens"]).cumprod(0).sum()) + 1
    return torch.allclose(one["logits"][:steps], other["logits"][:steps], rtol=5e-3, atol=2e-2)


def build(ctx, *, static):
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    backend, on_gpu = ctx.params["backend"], ctx.device.type == "cuda"
    if backend == "efficient" and not on_gpu:
        raise coldwarm.Skip("torch has no efficient attention for the CPU")
    if backend == "flash" and on_gpu and static:
        raise coldwarm.Skip("a static cache needs a mask, and flash attention on a GPU takes none")
    if backend == "flash" and on_gpu and torch.cuda.get_device_capability() < (8, 0):
        raise coldwarm.Skip("flash attention needs compute capability 8.0 or later")

    model, note = load_model(torch.float16 if on_gpu else torch.float32)
    model = model.to(ctx.device).eval()
    model.generation_config.eos_token_id = None  # always the full number of tokens
    eager_forward, cache = model.forward, {}
    if static:
        from transformers import StaticCache

        # transformers renamed this keyword within version 5.
        renamed = "cache" in inspect.signature(eager_forward).parameters
        cache["cache" if renamed else "past_key_values"] = StaticCache(
            config=model.config, max_cache_len=PROMPT_TOKENS + NEW_TOKENS
        )

    def generate(decode, prompt, new_tokens):
        # As in transformers' own compiled generation, the prompt goes through eager code.
        @functools.wraps(eager_forward)
        def forward(input_ids, **more):
            step = decode if input_ids.shape[1] == 1 else eager_forward
            return step(input_ids=input_ids, **more)

        model.forward = forward
        for static_cache in cache.values():
            static_cache.reset()
        output = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=new_tokens,
            do_sample=False,
            disable_compile=True,  # it would compile for itself, in the eager reference too
            return_dict_in_generate=True,
            output_logits=True,
            **cache,
        )
        return {
            "tokens": output.sequences[0, PROMPT_TOKENS:],
            "logits": torch.cat(output.logits).amax(-1),
        }

    return coldwarm.Workload(
        eager_forward,
        lambda new_tokens: (
            ctx.randint("prompt", model.config.vocab_size, 1, PROMPT_TOKENS),
            new_tokens,
        ),
        call=generate,
        context=lambda: sdpa_kernel(getattr(SDPBackend, BACKENDS[backend])),
        compare=same_text,
        tokens=lambda new_tokens: new_tokens,
        note=note,
    )


def register(backend):
    params, settings = {"backend": backend}, {"mode": "reduce-overhead", "fullgraph": True}

    @scenario.torch(name=backend, params=params, compile=settings)
    def compiled(ctx):
        return build(ctx, static=True)

    @scenario.torch(name=f"{backend}-eager", params=params, compile=False)
    def eager(ctx):
        return build(ctx, static=False)


for name in BACKENDS:
    register(name)
