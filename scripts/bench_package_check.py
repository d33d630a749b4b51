"""What does it cost to check that a package fits a call?

    python scripts/bench_package_check.py {torch-small,torch-server,jax-arguments,jax-constants}

It prints this process's CPU time, on one thread for torch: that of the first call, and the median
of 200 later ones. A function that returns at once plays the package, so only the check is left.
"""

import statistics
import sys
import time


def cpu_ms(call, times=1):
    took = []
    for _ in range(times):
        began = time.process_time()
        call()
        took.append(time.process_time() - began)
    return f"{statistics.median(took) * 1000:.2f} ms"


def torch_call(size):
    import torch

    from coldwarm.integrations.torch.packages import PackagedCompile

    class Checked(PackagedCompile):
        def open(self, stem, trace):
            results = trace.inputs[:1] * len(trace.returned)
            return lambda tensors: results

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    if size == "server":
        from transformers import AutoModel

        model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
        x = torch.ones(1, 128, dtype=torch.long)
    else:
        nn, x = torch.nn, torch.ones(32, 256)
        model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 8), nn.LayerNorm(8))
    checked = Checked(model, {})
    return lambda: checked.call((x,), {}), lambda: model(x)


def jax_call(weights_are):
    import jax

    from coldwarm.integrations.jax.packages import PackagedJit

    class Checked(PackagedJit):
        def open(self, stem, lowered, leaves):
            return lambda *leaves: leaves[:1]

    def model(x, weights):
        for weight in weights:
            x = jax.nn.gelu(x @ weight)
        return x

    x, *weights = (jax.numpy.arange(1024.0**2).reshape(1024, -1) + n for n in range(25))
    if weights_are == "arguments":
        checked = Checked(model, {})
        return lambda: checked(x, weights), None
    checked = Checked(lambda x: model(x, weights), {})
    return lambda: checked(x), None


if __name__ == "__main__":
    framework, _, form = sys.argv[1].partition("-")
    check, eager = {"torch": torch_call, "jax": jax_call}[framework](form)
    print(f"first call {cpu_ms(check)}, later calls {cpu_ms(check, 200)}")
    if eager:
        print(f"an uncompiled call {cpu_ms(eager, 20)}")
