#!/usr/bin/env python3
"""coldwarm's timers beside the usual ones, on one GPU. Prints the tables of docs/steady-state.md.

    python scripts/bench_timers.py [PART...]

It needs torch and Triton, JAX for one part, and nvbench (`pip install cuda-bench`) for another.
Each part runs in a process of its own. The exit status is 1 if a target is missed.
"""

import functools
import itertools
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import coldwarm  # noqa: E402
from coldwarm import registry  # noqa: E402
from coldwarm.settings import SteadySettings  # noqa: E402
from coldwarm.worker.adapter import load_adapter  # noqa: E402
from coldwarm.worker.program import Program  # noqa: E402
from coldwarm.worker.steady.passes import Passes  # noqa: E402

METHODS = ("profiler", "held-events", "events", "loop", "graph")
USUAL = ("`do_bench`", "`do_bench_cudagraph`", "`torch.utils.benchmark`")
KNOWN = [(true_us, host_us) for host_us in (0, 150) for true_us in (2, 10, 100, 1000)]


def measure_scenario(scenario, **options):
    """Steady state of a scenario's first implementation, as a start of `coldwarm run` takes it."""
    implementation = scenario.implementations[0]
    adapter = load_adapter(registry.adapter(implementation.framework))
    adapter.select_device("cuda:0")
    program = Program(scenario, implementation, adapter)
    program.compile()
    with program.mode():
        for shape in program.shapes:
            adapter.synchronize(program.call(program.inputs(shape)))
        return Passes(program, SteadySettings(**options).request(None), lambda: 0).run()


def measure(fn, *inputs, framework="torch", **options):
    scenario = coldwarm.Scenario()
    getattr(scenario, framework)(lambda ctx: (fn, inputs), compile=False)
    found = measure_scenario(scenario, **options)["default"]
    for problem in filter(None, [found.get("error"), *found["refusals"]]):
        print("refused:", problem, file=sys.stderr)
    return found


def usual_timers(call):
    """In seconds. Take them before coldwarm's, so that they never meet its profiler."""
    from torch.utils.benchmark import Timer
    from triton.testing import do_bench, do_bench_cudagraph

    return [
        do_bench(call, return_mode="median") / 1e3,
        do_bench_cudagraph(call, rep=2, return_mode="median") / 1e3,
        Timer("call()", globals={"call": call}).blocked_autorange().median,
    ]


def row(*cells):
    """A row of a Markdown table. Floats are seconds, and are shown as microseconds."""
    texts = (f"{c * 1e6:.2f}" if isinstance(c, float) else "-" if c is None else c for c in cells)
    print("|", " | ".join(map(str, texts)), "|", flush=True)


def header(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def waiting_kernel():
    """A function that makes one warp wait for a given number of nanoseconds."""
    import triton
    import triton.language as tl
    from triton.language.extra.cuda import globaltimer

    @triton.jit(do_not_specialize=["nanoseconds"])
    def wait(nanoseconds):
        now = globaltimer()
        deadline = now + nanoseconds.to(tl.int64)
        while now < deadline:
            now = globaltimer()

    return lambda nanoseconds: wait[(1,)](nanoseconds, num_warps=1)


def workload(wait, true_us, host_us):
    def call():
        until = time.perf_counter() + host_us / 1e6
        while time.perf_counter() < until:
            pass
        wait(true_us * 1000)

    return call


def nvbench_once():
    """Its isolated times, at its defaults but for a cap of 2 s a case."""
    import torch
    from cuda import bench
    from cuda.bench.results import BenchmarkResult

    wait = waiting_kernel()
    wait(1)  # compiling would stall behind nvbench's blocking kernel
    torch.cuda.synchronize()

    def waits(state):
        call = workload(wait, *KNOWN[state.get_int64("case")])
        torch.cuda.set_stream(torch.cuda.ExternalStream(state.get_stream().addressof()))
        state.exec(lambda launch: call(), batched=False)

    bench.register(waits).add_int64_axis("case", range(len(KNOWN))).set_timeout(2)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/result.json"
        bench.run_all_benchmarks(["nvbench", "--devices", "0", "--quiet", "--json", path])
        for state in BenchmarkResult.from_json(path)["waits"]:
            print("nvbench", state.summaries["nv/cold/time/gpu/mean"].value)
    return True


def known():
    import torch

    said = run_part("nvbench_once", stdout=subprocess.PIPE).stdout
    nvbench = [float(line.split()[1]) for line in said.splitlines() if line.startswith("nvbench ")]
    wait = waiting_kernel()
    usual = [
        [*usual_timers(workload(wait, *case)), theirs]
        for case, theirs in itertools.zip_longest(KNOWN, nvbench)
    ]
    header(
        f"Kernels of known duration, in us. {torch.cuda.get_device_name()}",
        *("true", "host work", "coldwarm device", "its check", "coldwarm wall"),
        *(*USUAL, "nvbench"),
    )
    met = bool(nvbench)
    for (true_us, host_us), others in zip(KNOWN, usual, strict=True):
        found = measure(workload(wait, true_us, host_us))
        check_s = found.get("check", {}).get("device_s")
        row(true_us, host_us, found["device_s"], check_s, found["wall_s"], *others)
        met &= abs(found["device_s"] * 1e6 - true_us) <= max(1, true_us / 100)
    return met


def reference_once():
    scenario = runpy.run_path(str(ROOT / "scenarios" / "rmsnorm.py"))["scenario"]
    for name, found in measure_scenario(scenario).items():
        print(name, found["device_s"], found["window_s"], found.get("setup_s", 0))
    return True


def repeat():
    runs = {}
    for _ in range(5):
        for line in run_part("reference_once", stdout=subprocess.PIPE).stdout.splitlines():
            name, *figures = line.split()
            runs.setdefault(name, []).append([float(figure) for figure in figures])
    header(
        "The reference layer in five processes",
        *("shape", "device time, us", "highest over lowest", "longest window", "set-up"),
    )
    met = bool(runs)
    for name, figures in runs.items():
        device, window, setup = zip(*figures, strict=True)
        gap = max(device) / min(device) - 1
        times = ", ".join(f"{seconds * 1e6:.2f}" for seconds in device)
        once = f"{statistics.median(setup):.2f} s" if any(setup) else None
        row(name, times, f"{gap:.1%}", f"{max(window):.2f} s", once)
        met &= len(device) == 5 and gap <= 0.02 and max(window) < 0.3
    return met


def torch_profiler_s(call):
    import torch

    warnings.filterwarnings("ignore", ".*Profiler clears events")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(20):
            call()
        torch.cuda.synchronize()
    return sum(event.self_device_time_total for event in profile.key_averages()) / 20 / 1e6


def sizes():
    import torch

    torch.set_grad_enabled(False)
    weight = torch.randn(768, device="cuda")

    @torch.compile(dynamic=True)
    def layer(x):
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * weight

    inputs = {rows: torch.randn(1, rows, 768, device="cuda") for rows in (2048, 128, 16384, 131072)}
    calls = {rows: functools.partial(layer, x) for rows, x in inputs.items()}
    usual = {rows: usual_timers(call) for rows, call in calls.items()}
    figures = {}
    for rows, x in inputs.items():
        figures[rows] = {
            f"`--method {name}`": measure(layer, x, method=name).get("device_s")
            for name in ("auto", *METHODS)
        }
        figures[rows]["`--l2 kept`"] = measure(layer, x, l2="kept").get("device_s")
        figures[rows].update(zip(USUAL, usual[rows], strict=True))
    for rows, call in calls.items():
        figures[rows]["`torch.profiler`"] = torch_profiler_s(call)
    header("Compiled RMSNorm without dropout, in us", "rows", *sorted(inputs))
    for timer in figures[128]:
        row(timer, *(figures[rows][timer] for rows in sorted(inputs)))
    return True


def frameworks():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import torch
    from jax.experimental.buffer_callback import buffer_callback

    wait = waiting_kernel()
    wait(1)
    header("One kernel launched from torch and from JAX, in us", "kernel", "torch", "JAX")
    for true_us in (2, 10, 100, 1000):

        def on_stream_of_xla(context, output, nanoseconds=true_us * 1000):
            with torch.cuda.stream(torch.cuda.ExternalStream(context.stream)):
                wait(nanoseconds)

        from_jax = jax.jit(buffer_callback(on_stream_of_xla, jax.ShapeDtypeStruct((1,), "int32")))
        times = measure(wait, true_us * 1000), measure(from_jax, framework="jax")
        row(f"waits {true_us} us", *(found.get("device_s") for found in times))
    return True


TABLES = (known, repeat, sizes, frameworks)
PARTS = {part.__name__: part for part in (*TABLES, reference_once, nvbench_once)}


def run_part(name, **settings):
    # One compile thread: Inductor's pool would keep the host busy while it starts.
    env = {**os.environ, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    return subprocess.run([sys.executable, __file__, name], env=env, text=True, **settings)


def main(names):
    if not PARTS.keys() >= set(names):
        sys.exit(f"{__doc__}\nParts: {', '.join(PARTS)}")
    if len(names) == 1:
        return 0 if PARTS[names[0]]() else 1
    missed = [name for name in names or list(PARTS)[: len(TABLES)] if run_part(name).returncode]
    print(f"\nMissed or failed: {', '.join(missed)}" if missed else "\nEvery target was met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
