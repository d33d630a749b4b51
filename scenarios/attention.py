"""Causal scaled-dot-product attention, compiled, under each of torch's four backends."""

import functools
import warnings

import coldwarm

BATCH, HEADS, HEAD_SIZE = 4, 8, 64
BACKENDS = {
    "flash": "FLASH_ATTENTION",
    "efficient": "EFFICIENT_ATTENTION",
    "cudnn": "CUDNN_ATTENTION",
    "math": "MATH",
}

scenario = coldwarm.Scenario(
    shapes={f"seq{seq}": {"seq": seq} for seq in (1024, 128)},
    same_output=True,
)


def require(name, query):
    """Skip a backend that cannot serve this query, with torch's own reason."""
    from torch.backends import cuda

    if name == "math" or (name == "flash" and not query.is_cuda):
        return
    if not query.is_cuda:
        raise coldwarm.Skip(f"torch has no {name} attention for the CPU")
    params = cuda.SDPAParams(query, query, query, None, 0.0, True, False)
    with warnings.catch_warnings(record=True) as reasons:
        warnings.simplefilter("always")
        usable = getattr(cuda, f"can_use_{name}_attention")(params, debug=True)
    if not usable:
        why = " ".join(str(reason.message).partition(" (Triggered")[0] for reason in reasons)
        raise coldwarm.Skip(f"this GPU cannot run {name} attention. {why}".strip())


def register(name):
    @scenario.torch(name=name, compile={"dynamic": False})
    def attention(ctx):
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        # The fused GPU kernels want half precision.
        dtype = torch.float16 if ctx.device.type == "cuda" else torch.float32
        only_this_backend = functools.partial(sdpa_kernel, getattr(SDPBackend, BACKENDS[name]))
        with only_this_backend():
            require(name, torch.empty(BATCH, HEADS, 128, HEAD_SIZE, dtype=dtype, device=ctx.device))

        def attend(query, key, value):
            return torch.nn.functional.scaled_dot_product_attention(
                query, key, value, is_causal=True
            )

        def inputs(seq):
            return [ctx.randn(part, BATCH, HEADS, seq, HEAD_SIZE, dtype=dtype) for part in "qkv"]

        return coldwarm.Workload(
            attend,
            inputs,
            context=only_this_backend,
            tokens=lambda seq: BATCH * seq,
            kernels=3,  # shows which kernel really ran
        )


for backend in BACKENDS:
    register(backend)
