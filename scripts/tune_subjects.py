"""The programs that bench_tune.py measures: `tune_subjects.py torch|jax|flax`.

Each prints one line, which is the same in every start.
"""

import sys


def small_torch():
    import torch

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = [torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 256)]
    model = torch.compile(torch.nn.Sequential(torch.nn.LayerNorm(256), *layers).to(device).eval())
    with torch.no_grad():
        print(f"{model(torch.randn(64, 256, device=device)).abs().mean().item():.3f}")


def many_jax_functions():
    """Sixty functions, each of which compiles too quickly for JAX to store it by default."""
    import jax
    import numpy

    def block(x):
        x = jax.nn.softmax(x @ x.T / x.shape[1]) @ x
        return jax.nn.standardize(x + jax.nn.gelu(x)).std()

    rows = numpy.random.default_rng(0).normal(size=(70, 64)).astype(numpy.float32)
    print(f"{sum(float(jax.jit(block)(rows[:size])) for size in range(8, 68)):.2f}")


def flax_training():
    """Three steps of Adam on a transformer of four blocks, at JAX's defaults."""
    import flax.linen as nn
    import jax
    import optax

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, x):
            for _ in range(4):
                x = x + nn.MultiHeadDotProductAttention(num_heads=8)(nn.LayerNorm()(x))
                x = x + nn.Dense(512)(nn.gelu(nn.Dense(2048)(nn.LayerNorm()(x))))
            return x

    model, optimizer = Transformer(), optax.adam(1e-5)
    batch = jax.random.normal(jax.random.key(0), (8, 256, 512))
    weights = model.init(jax.random.key(1), batch)
    state = optimizer.init(weights)

    @jax.jit
    def step(weights, state, batch):
        loss, slopes = jax.value_and_grad(lambda w: (model.apply(w, batch) ** 2).mean())(weights)
        updates, state = optimizer.update(slopes, state)
        return optax.apply_updates(weights, updates), state, loss

    for _ in range(3):
        weights, state, loss = step(weights, state, batch)
    print(f"{float(loss):.1f}")


if __name__ == "__main__":
    {"torch": small_torch, "jax": many_jax_functions, "flax": flax_training}[sys.argv[1]]()
