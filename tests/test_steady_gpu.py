"""The device timers on a real GPU, on work of known duration.

Run as a script, this file measures one group of cases and prints the figures. So the test process
never holds the GPU, and a group pays for its imports once.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import pytest

import coldwarm
from coldwarm.results.steady import Steady

pytestmark = pytest.mark.gpu
US = 1e-6
DEVICE_METHODS = ("profiler", "held-events", "events", "loop", "graph")


def measure(fn, *inputs, framework="torch", compile=False, workload=None, **options):
    from coldwarm import registry
    from coldwarm.settings import SteadySettings
    from coldwarm.worker.adapter import load_adapter
    from coldwarm.worker.program import Program
    from coldwarm.worker.steady.passes import Passes

    scenario = coldwarm.Scenario()
    built = coldwarm.Workload(fn, lambda: [make() for make in inputs], **workload or {})
    getattr(scenario, framework)(lambda ctx: built, compile=compile)
    adapter = load_adapter(registry.adapter(framework))
    adapter.select_device("cuda:0")
    program = Program(scenario, scenario.implementations[0], adapter)
    program.compile()
    with program.mode():
        adapter.synchronize(program.call(program.inputs("default")))
        return Passes(program, SteadySettings(**options).request("t"), lambda: 0).run()["default"]


def torch_cases(folder):
    import torch
    import triton
    import triton.language as tl
    from triton.language.extra.cuda import globaltimer

    @triton.jit
    def wait_kernel(microseconds):
        now = globaltimer()
        deadline = now + 1000 * tl.load(microseconds)
        while now < deadline:
            now = globaltimer()

    def wait(microseconds):
        wait_kernel[(1,)](microseconds, num_warps=1)

    def us(count):
        return lambda: torch.tensor([count], device="cuda")

    def behind_host_work(duration):
        until = time.perf_counter() + 500 * US
        while time.perf_counter() < until:
            pass
        wait(duration)

    def synchronises(duration):
        wait(duration)
        duration.item()
        behind_host_work(duration)

    side = torch.cuda.Stream()

    def beside(long, short):  # the side stream is never joined
        with torch.cuda.stream(side):
            wait(long)
        wait(short)

    def grows(duration):
        wait(duration)
        duration.add_(10)

    def asks_the_stream(duration):  # does not wait, and still breaks a capture
        behind_host_work(duration)
        torch.rand(4, device="cuda")
        torch.cuda.current_stream().query()

    def floats():
        return torch.randn(2**21, device="cuda")

    yield "short", measure(behind_host_work, us(10))
    yield "short, events", measure(behind_host_work, us(10), method="events")
    yield "long", measure(wait, us(500))
    yield "host", measure(wait, us(500), method="host")
    for method in DEVICE_METHODS:
        yield method, measure(wait, us(500), method=method, stream="own", calls=12, warmup=2)
        yield f"grows, {method}", measure(grows, us(500), method=method)
    yield "sync each", measure(wait, us(500), method="loop", sync_each=True)
    yield "synchronises", measure(synchronises, us(100))
    yield "synchronises, graph", measure(synchronises, us(100), method="graph")
    yield "two streams", measure(beside, us(900), us(400))
    yield "two streams, loop", measure(beside, us(900), us(400), method="loop")
    yield "no kernel", measure(lambda: None)
    for l2 in ("flushed", "kept"):
        for method in ("auto", "graph"):
            sized = {"bytes": 2**24}
            yield (
                f"{l2}, {method}",
                measure(torch.neg, floats, l2=l2, method=method, workload=sized),
            )
    yield "capped", measure(torch.neg, floats, method="graph", pool_mb=40)
    graph, duration = torch.cuda.CUDAGraph(), us(20)()
    with torch.cuda.graph(graph):
        wait(duration)
    yield "own graph", measure(lambda: (time.sleep(100 * US), graph.replay()))
    yield "profiles", measure(lambda x: x.sin().cos().sin(), floats, kernels=True, trace=folder)
    yield "after a trace", measure(wait, us(500))
    yield "bad capture", measure(asks_the_stream, us(10), kernels=True)


def jax_cases(folder):
    import jax

    def floats():
        return jax.numpy.ones(2**26)

    def case(compile=True, **options):
        return measure(lambda x: -x, floats, framework="jax", compile=compile, **options)

    yield "jax", case(workload={"bytes": 2**29})
    yield "jax, donated", case({"donate_argnums": 0})
    yield "jax, loop", case(method="loop")
    yield "jax, events", case(method="events")
    yield "jax, refusals", case(method="graph", stream="own")
    yield "jax, profiles", case(kernels=True, trace=folder)


def run_group(group, folder):
    done = subprocess.run(
        [sys.executable, __file__, group, str(folder)], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    lines = (json.loads(line) for line in done.stdout.splitlines() if line.startswith('["'))
    return {name: msgspec.convert(figures, Steady) for name, figures in lines}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return run_group("torch", tmp_path_factory.mktemp("traces"))


@pytest.fixture(scope="module")
def jax_results(tmp_path_factory):
    return run_group("jax", tmp_path_factory.mktemp("traces"))


def test_a_short_kernel_behind_host_work_is_launch_bound(cases):
    found = cases["short"]
    assert found.device_s == pytest.approx(10 * US, abs=2 * US)
    assert found.wall_s > 500 * US
    assert (found.method, found.l2, found.launch_bound) == ("profiler", "flushed", True)
    assert (found.check.method, found.check.agrees) == ("held-events", True)
    assert found.device_s * 0.9 < found.graph_replay_s < found.wall_s / 4


def test_the_check_exposes_events_that_time_the_host(cases):
    found = cases["short, events"]
    assert found.device_s > 300 * US
    assert not found.check.agrees
    assert found.check.device_s == pytest.approx(10 * US, abs=2 * US)


def test_a_long_kernel_is_not_launch_bound(cases):
    found = cases["long"]
    assert found.launch_bound is False
    assert found.wall_s == pytest.approx(500 * US, rel=0.05)
    assert (found.launches, found.streams, found.main_kernel) == (1, 1, "wait_kernel")
    assert 0 < found.gpu.sm_mhz <= found.gpu.max_sm_mhz
    assert found.refusals == []


def test_the_host_clock_claims_no_device_time(cases):
    assert (cases["host"].method, cases["host"].device_s) == ("host", None)


def assert_reads_500_us(found):
    launch_s = 100 * US if found.method == "events" else 0  # it alone waits for the host
    assert 475 * US < found.device_s < 525 * US + launch_s


@pytest.mark.parametrize("method", DEVICE_METHODS)
def test_each_method_reads_a_long_kernel_with_fixed_counts(cases, method):
    found = cases[method]
    assert (found.method, found.stream, found.warmup_calls) == (method, "own", 2)
    assert found.device.calls == found.wall.calls == 12
    assert_reads_500_us(found)


@pytest.mark.parametrize("method", DEVICE_METHODS)
def test_changed_inputs_never_reach_a_later_call(cases, method):
    found = cases[f"grows, {method}"]
    assert found.changes_inputs
    assert_reads_500_us(found)


def test_a_synchronise_after_each_call_shows_in_the_loop(cases):
    assert cases["sync each"].sync_each
    assert cases["sync each"].device_s > cases["loop"].device_s


def test_a_call_that_synchronises_is_timed_without_its_host_work(cases):
    found = cases["synchronises"]
    assert found.device_s == pytest.approx(200 * US, rel=0.05)
    assert (found.check.method, found.check.agrees) == ("serial-profiler", True)
    assert found.graph_replay_s is None and "waits for the device" in found.no_graph_replay
    refused = cases["synchronises, graph"]
    assert refused.device_s is None and "waits for the device" in refused.refusals[0]


def test_overlapping_streams_are_neither_missed_nor_counted_twice(cases):
    for found in (cases["two streams"], cases["two streams, loop"]):
        assert found.streams == 2
        assert found.device_s == pytest.approx(900 * US, rel=0.05)
        assert found.check.agrees


def test_a_call_without_device_work_has_no_device_time(cases):
    assert cases["no kernel"].device_s is None
    assert "ran nothing on the GPU" in cases["no kernel"].refusals[0]


@pytest.mark.parametrize("method", ["auto", "graph"])
def test_a_flushed_l2_is_slower_than_a_kept_one(cases, method):
    flushed, kept = cases[f"flushed, {method}"], cases[f"kept, {method}"]
    assert (flushed.l2, kept.l2) == ("flushed", "kept")
    assert flushed.device_s > 1.1 * kept.device_s
    assert flushed.copy_bytes_per_second > 1e10


def test_pools_stay_within_the_memory_cap(cases):
    assert cases["capped"].pool == 2
    assert cases["kept, graph"].pool == 1


def test_profiles_name_the_kernels_and_the_stacks_that_launched_them(cases):
    found = cases["profiles"]
    sin, cos = found.profile.top
    assert ("sin" in sin.name, sin.launches, cos.launches) == (True, 2, 1)
    assert found.profile.total_s == pytest.approx(found.device_s, rel=0.2)
    trace, _, device = (Path(path).read_text() for path in found.files)
    assert "Input Dims" in trace and "[memory]" in trace
    assert any("aten::cos;" in line and "<lambda>" in line for line in device.splitlines())


def test_an_earlier_profiler_does_not_spoil_the_time(cases):
    found = cases["after a trace"]
    assert (found.method, found.check.agrees) == ("profiler", True)
    assert found.device_s == pytest.approx(500 * US, rel=0.01)


def test_a_call_that_replays_its_own_graph_is_timed_and_not_captured(cases):
    found = cases["own graph"]
    assert found.device_s == pytest.approx(20 * US, abs=2 * US) and found.check.agrees
    assert found.no_graph_replay == "the call already replays CUDA graphs"


def test_a_failed_capture_costs_only_the_replay_figure(cases):
    found = cases["bad capture"]
    assert found.no_graph_replay.startswith("capturing the call failed")
    assert found.device_s and found.profile and found.error is None


def test_jax_moves_memory_at_about_the_speed_of_a_copy(jax_results):
    plain = jax_results["jax"]
    assert (plain.check.method, plain.check.agrees) == ("serial-profiler", True)
    for name in ("jax", "jax, donated", "jax, loop"):
        rate = plain.bytes / jax_results[name].device_s
        assert 0.7 < rate / plain.copy_bytes_per_second < 1.2
    assert jax_results["jax, donated"].changes_inputs


def test_jax_refuses_what_it_cannot_do(jax_results):
    found = jax_results["jax, refusals"]
    assert (found.device_s, found.stream) == (None, "default")
    assert [text.partition(":")[0] for text in found.refusals] == ["own stream", "graph"]
    assert jax_results["jax, events"].refusals == ["events: jax does not give out its stream"]


def test_jax_has_kernel_tables_and_traces(jax_results):
    found = jax_results["jax, profiles"]
    assert found.profile.top[0].name in Path(found.files[-1]).read_text()
    assert found.files[-1].endswith(".device.folded")


if __name__ == "__main__":
    group = {"torch": torch_cases, "jax": jax_cases}[sys.argv[1]]
    for case in group(sys.argv[2] if sys.argv[2:] else tempfile.mkdtemp()):
        print(json.dumps(case), flush=True)
