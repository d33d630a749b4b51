"""The worker's steady-state loop on the CPU, with real calls of known length."""

import importlib.util
import json
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

import coldwarm
from coldwarm import registry
from coldwarm.protocol.answers import SteadyAnswer
from coldwarm.results.steady import Steady
from coldwarm.settings import SteadySettings
from coldwarm.worker.adapter import load_adapter
from coldwarm.worker.program import Program
from coldwarm.worker.steady import chrome_trace, profiles
from coldwarm.worker.steady.cupti import ActivityRecord
from coldwarm.worker.steady.kernel_time import busy_s
from coldwarm.worker.steady.passes import Passes

MS = 1e-3
quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def measure(workload, *, framework="python", compile=False, compiles=(), **options):
    """Steady state after one first call. `compiles` is a list that grows when one happens."""
    scenario = coldwarm.Scenario()
    getattr(scenario, framework)(workload, compile=compile)
    adapter = load_adapter(registry.adapter(framework))
    adapter.select_device("cpu")
    program = Program(scenario, scenario.implementations[0], adapter)
    program.compile()
    table = SteadySettings(**options).request("one")
    with program.mode():
        program.call(program.inputs("default"))
        found = Passes(program, table, compiles.__len__).run()
    return msgspec.json.decode(json.dumps(found["default"]), type=Steady)


def sleeper(seconds_of_call):
    """A builder whose call number N, counted from 1, takes seconds_of_call(N); and the calls."""
    calls = []

    def call():
        calls.append(None)
        time.sleep(seconds_of_call(len(calls)))

    return (lambda ctx: (call, ())), calls


def test_the_worker_is_given_every_setting_and_the_result_takes_every_figure():
    given = SteadySettings(top=3).request(None)
    assert {"enabled": True, **given} == {**asdict(SteadySettings(top=3)), "profile_name": None}
    assert set(SteadyAnswer.__annotations__) == set(Steady.__struct_fields__)


def test_calls_2_and_3_stand_apart_and_a_cpu_has_no_device_time():
    workload, _ = sleeper(lambda call: {2: 200 * MS, 3: 100 * MS}.get(call, 2 * MS))
    found = measure(workload, max_time=0.2)
    assert found.second_call_s >= 200 * MS and found.third_call_s >= 100 * MS
    assert 2 * MS <= found.wall.q1_s <= found.wall_s <= found.wall.q3_s < 50 * MS
    assert (found.method, found.device_s, found.l2, found.launch_bound) == ("host", *[None] * 3)
    assert found.window_s > 300 * MS


def test_fixed_counts_are_exact():
    workload, calls = sleeper(lambda call: 0)
    found = measure(workload, calls=37, warmup=11)
    assert (found.wall.calls, found.warmup_calls, len(calls)) == (37, 11, 3 + 11 + 37)


def test_the_warm_up_outlasts_calls_that_keep_getting_faster():
    workload, _ = sleeper(lambda call: max(2 * MS, 60 * MS * 0.75**call))
    found = measure(workload, max_time=2)
    assert found.warmup_calls >= 9
    assert found.wall_s < 10 * MS


def test_long_calls_get_three_samples_and_no_more_once_the_time_is_up():
    workload, calls = sleeper(lambda call: 60 * MS)
    found = measure(workload, max_time=0.01)
    assert found.wall.samples == found.wall.calls == 3
    assert len(calls) <= 8


def test_a_time_that_keeps_growing_is_not_called_settled():
    workload, _ = sleeper(lambda call: call * 3 * MS)
    assert measure(workload, calls=18, warmup=0, max_time=0.01).settled is False


def test_a_compile_in_the_window_is_reported_and_left_out():
    compiles = []

    def seconds(call):
        if call != 6:
            return MS
        compiles.append(call)
        return 1000 * MS

    found = measure(sleeper(seconds)[0], compiles=compiles, calls=8, warmup=0)
    assert found.compiling_s >= 1000 * MS
    assert found.wall.calls == 8
    assert found.wall.mean_s < 100 * MS


def test_a_call_that_always_compiles_has_no_steady_state():
    compiles = []
    found = measure(lambda ctx: (lambda: compiles.append(None), ()), compiles=compiles)
    assert found.wall_s is None
    assert found.refusals == ["wall time: it keeps compiling, so it has no steady state"]


def test_a_call_that_changes_its_inputs_always_gets_the_original_ones():
    seen = set()

    def call(array, *, nested):
        seen.add((array[0], len(nested["log"]), nested["same"] is array))
        array += 1
        nested["log"].append("called")

    def inputs():
        array = numpy.zeros(4)
        return {"array": array, "nested": {"log": [], "same": array}}

    assert measure(lambda ctx: (call, inputs), calls=300).changes_inputs
    assert seen == {(0, 0, True)}


def test_unchanged_inputs_are_not_copied_even_if_they_hold_nan():
    array, seen = numpy.full(4, numpy.nan), set()
    found = measure(lambda ctx: (lambda x: seen.add(id(x)), array), calls=5)
    assert (found.changes_inputs, seen) == (False, {id(array)})


def test_inputs_beyond_the_memory_cap_are_timed_but_not_checked():
    found = measure(lambda ctx: (len, numpy.zeros(2**18)), pool_mb=1, calls=3)
    assert found.wall_s and found.changes_inputs is None
    assert "--pool-mb" in found.refusals[0]


def test_an_error_in_a_later_call_is_a_result():
    found = measure(sleeper(lambda call: 0 if call < 5 else 1 / 0)[0])
    assert (found.wall_s, found.error) == (None, "ZeroDivisionError: division by zero")


def test_what_cannot_be_done_here_is_refused_by_name(tmp_path):
    asked = {"method": "graph", "stream": "own", "kernels": True, "trace": str(tmp_path)}
    found = measure(sleeper(lambda call: 0)[0], calls=3, **asked)
    refused = [text.partition(":")[0] for text in found.refusals]
    assert refused == ["graph", "own stream", "kernel table", "trace"]
    assert found.wall_s and found.method == "host" and not found.files


def test_declared_bytes_and_tokens_are_recorded():
    found = measure(lambda ctx: coldwarm.Workload(dict, bytes=lambda: 64, tokens=7), calls=3)
    assert (found.bytes, found.tokens) == (64, 7)


@quick
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 20))))
def test_busy_time_counts_each_nanosecond_once(spans):
    activities = [ActivityRecord(start, start + length, 0, "k") for start, length in sorted(spans)]
    covered = {ns for start, length in spans for ns in range(start, start + length)}
    assert busy_s(activities) == len(covered) / 1e9


@quick
@given(st.recursive(st.just([]), st.lists, max_leaves=20), st.randoms())
def test_folded_stacks_give_every_frame_its_own_time(tree, random):
    events, expected = [], {}

    def add(children, start, stack):  # each frame works 1 us before its children, and 2 after
        end = start + 1
        for number, child in enumerate(children):
            end = add(child, end, (*stack, f"f{number}"))
        events.append({"name": stack[-1], "ts": start, "dur": end + 2 - start})
        expected[";".join(stack)] = "3000"
        return end + 2

    add(tree, 0, ("main",))
    random.shuffle(events)
    host, device = chrome_trace.folded_stacks(events)
    assert (dict(line.split() for line in host.splitlines()), device) == (expected, "")


@quick
@given(st.lists(st.text(max_size=80), unique=True))
def test_every_shape_gets_a_file_name_of_its_own(shapes):
    names = profiles.file_names(shapes).values()
    assert len(set(names)) == len(shapes)
    assert not any("/" in name or "\0" in name or len(name.encode()) > 100 for name in names)


def framework_cases(framework, folder):
    """Run in a process of its own, so that the test process imports no framework."""
    seen = set()

    def multiply(ctx):
        def forward(x):
            return (x @ x) @ x + 1

        return forward, ctx.randn("x", 384, 384)

    def in_place(ctx):
        def change(x):
            if framework == "jax":
                return x + 1
            seen.add(float(x[0]))
            return x.add_(x)

        return change, lambda: ctx.randn("x", 4)

    compile = framework != "torch"  # Inductor would take half a minute
    profiled = measure(multiply, framework=framework, compile=compile, kernels=True, trace=folder)
    compile = framework == "jax" and {"donate_argnums": 0}
    return profiled, measure(in_place, framework=framework, compile=compile, calls=20), len(seen)


@pytest.mark.parametrize(
    ("framework", "operator", "in_trace"),
    [
        ("torch", "aten::mm", ["Input Dims", "[memory]", "forward"]),
        ("jax", "", ["hlo_op", "program.py"]),
        ("paddle", "matmul", ["input_shapes"]),
    ],
)
@pytest.mark.sweep
def test_profiles_and_changed_inputs_in_each_framework(tmp_path, framework, operator, in_trace):
    if not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    command = [sys.executable, __file__, framework, str(tmp_path / "new földer")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    last_line = done.stdout.splitlines()[-1]
    profiled, changing, values = msgspec.json.decode(last_line, type=tuple[Steady, Steady, int])

    assert profiled.refusals == [] and profiled.profile.kind == "operators"
    top = profiled.profile.top[0]
    assert operator in top.name and top.launches in (1, 2)
    assert 0.3 * profiled.profile.total_s < top.time_s <= profiled.profile.total_s
    trace, stacks = (Path(path).read_text() for path in profiled.files)
    assert json.loads(trace)["traceEvents"] and all(word in trace for word in in_trace)
    assert top.name in stacks and "passes.py" not in stacks
    assert all(int(line.rpartition(" ")[2]) > 0 for line in stacks.splitlines())

    assert changing.changes_inputs and changing.wall.calls == 20 and changing.error is None
    assert values <= 1


if __name__ == "__main__":
    print(msgspec.json.encode(framework_cases(*sys.argv[1:])).decode())
