"""Steady state over several starts: the summary, the findings and the tables."""

import io
import random

import pytest
from msgspec.structs import replace
from rich.console import Console

from coldwarm.judge.steady_findings import findings
from coldwarm.judge.steady_summary import summarize
from coldwarm.report.terminal import layout
from coldwarm.report.terminal.steady import tables
from coldwarm.results.model import Call, Result, Sample, Shape, Start
from coldwarm.results.steady import CrossCheck, GpuState, Kernel, Profile, Spread, Steady

US, MB = 1e-6, 10**6
SHAPES = ("long", "short", "tiny")


def steady(wall_us=100.0, device_us=95.0, **more):
    def spread(us):
        return Spread(q1_s=0.99 * us * US, q3_s=1.01 * us * US, mean_s=us * US, samples=9, calls=90)

    figures = {
        "wall_s": wall_us * US,
        "wall": spread(wall_us),
        "device_s": device_us * US,
        "device": spread(device_us),
        "method": "profiler",
        "l2": "flushed",
        "stream": "default",
        "settled": True,
        "check": CrossCheck(method="held-events", device_s=(device_us + 2) * US, agrees=True),
        "gpu": GpuState(sm_mhz=1980, max_sm_mhz=1980, throttled_by=[], other_processes=0),
    }
    return Steady(**figures | more)


def start(make=steady, **more):
    return Start(shapes=[Call(name=name, steady=make()) for name in SHAPES], **more)


def result(cold=start, warm=start, runs=3):
    samples = [Sample(cold=cold(), warm=warm()) for _ in range(runs)]
    shapes = [
        Shape(name=name, steady=summarize([sample.warm.shapes[n].steady for sample in samples]))
        for n, name in enumerate(SHAPES)
    ]
    return Result(id="model/torch", samples=samples, shapes=shapes)


def with_steady(**fields):
    return result(*[lambda: start(lambda: steady(**fields))] * 2)


def noisy(rng, sigma, slower=1.0):
    def around(value):
        return value * rng.lognormvariate(0, sigma)

    return lambda: start(
        lambda: steady(around(100), around(50 * slower)), peak_host_bytes=int(around(500 * MB))
    )


def codes(one):
    return [finding.code for finding in findings(one)]


def test_the_summary_takes_medians_and_keeps_the_range_between_starts():
    profile = Profile(kind="kernels", top=[], total_s=US, distinct=1, calls=1)
    starts = [steady(110, 9), steady(900, 11, profile=profile, files=["a"]), steady(100, 10)]
    found = summarize([*starts, Steady(error="boom")])
    assert (found.wall_s, found.device_s) == (110 * US, 10 * US)
    assert (found.wall.lowest_s, found.wall.highest_s, found.wall.calls) == (
        100 * US,
        900 * US,
        270,
    )
    assert (found.profile, found.files, found.error) == (profile, ["a"], "boom")
    assert summarize([]) is None


def test_the_summary_does_not_mix_methods():
    found = summarize([steady(device_us=1, method="held-events"), steady(), steady(device_us=97)])
    assert (found.method, found.device_s) == ("profiler", pytest.approx(96 * US))


@pytest.mark.parametrize("sigma", [0.002, 0.03, 0.3])
@pytest.mark.parametrize("runs", [1, 2, 3])
def test_noise_alone_almost_never_gives_a_finding(sigma, runs):
    make = noisy(random.Random(1), sigma)
    assert sum(bool(findings(result(make, make, runs))) for _ in range(300)) <= 1


def test_a_slower_warm_start_is_found_and_a_faster_one_is_not():
    rng = random.Random(2)
    usual, slow = noisy(rng, 0.005), noisy(rng, 0.005, slower=1.15)
    assert all(codes(result(usual, slow)) == ["warm-slower"] for _ in range(50))
    assert codes(result(slow, usual)) == []
    assert codes(result(usual, slow, runs=1)) == []  # one start has no spread


@pytest.mark.parametrize(("cold", "warm", "found"), [(100, 200, 1), (1, 2, 0), (1000, 1020, 0)])
def test_more_memory_counts_when_it_is_large_in_share_and_in_bytes(cold, warm, found):
    starts = (lambda mb=mb: start(peak_device_bytes=mb * MB) for mb in (cold, warm))
    assert codes(result(*starts)) == ["warm-larger"] * found


def test_autotuning_counts_only_in_the_warm_start():
    tuning = lambda: start(autotune_runs=6)  # noqa: E731
    assert codes(result(cold=tuning)) == []
    assert codes(result(tuning, tuning)) == ["autotuned-again"]


def test_autotuning_is_not_compared_with_a_cold_start_that_was_never_made():
    alone = replace(result(), samples=[Sample(warm=start(autotune_runs=6))], verdict="hit")
    (finding,) = findings(alone)
    assert "again: 6. " in finding.message
    assert codes(replace(alone, verdict="miss")) == []


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        (
            {"device_us": 7, "launch_bound": True, "graph_replay_s": 9 * US},
            "launch-bound",
            "takes 100 us, and its kernels 7.00 us; replayed as a CUDA graph it takes 9.00 us",
        ),
        ({"launch_bound": True, "no_graph_replay": "it waits"}, "launch-bound", "it waits"),
        (
            {"method": "events", "check": CrossCheck(method="profiler", device_s=US, agrees=False)},
            "timers-disagree",
            "events gives 95.0 us and profiler 1.00 us",
        ),
        ({"compiling_s": 0.5}, "compiled-again", "1.50 s"),
        ({"settled": False}, "unsettled", "every shape"),
        ({"refusals": ["graph: no"]}, "not-timed", "graph: no"),
        ({"error": "KeyError: 1"}, "not-timed", "KeyError: 1"),
        ({"gpu": GpuState(other_processes=2)}, "gpu-shared", "2 other processes"),
        (
            {"gpu": GpuState(sm_mhz=1200, max_sm_mhz=1980, throttled_by=["power cap"])},
            "gpu-throttled",
            "1200 of 1980 MHz",
        ),
    ],
)
def test_each_problem_gives_one_finding_for_all_shapes(fields, code, words):
    (finding,) = findings(with_steady(**fields))
    assert finding.code == code and finding.advice
    assert words in " ".join([finding.message, *finding.lines])


def test_a_low_clock_or_a_cap_alone_is_no_throttling():
    for mhz, reasons in ((1200, []), (1965, ["power cap"])):
        gpu = GpuState(sm_mhz=mhz, max_sm_mhz=1980, throttled_by=reasons)
        assert codes(with_steady(gpu=gpu)) == []


def shown(*results, width=layout.WIDTH):
    console = Console(file=io.StringIO(), width=width)
    layout.print_blocks(console, [layout.Block(tables(list(results)))])
    return console.file.getvalue()


def test_the_table_shows_rates_and_names_each_method():
    moving = with_steady(device_us=10, bytes=2e7, copy_bytes_per_second=3e12)
    talking = replace(with_steady(tokens=50.0, method="loop", l2="kept"), id="talk/torch")
    text = shown(moving, talking)
    for words in ("2,000 GB/s", "3,000 GB/s", "500,000 tok/s", "95.0 us*"):
        assert words in text
    assert "device*: one event pair round a loop, L2 kept" in text


def test_tables_fit_100_columns_and_show_names_as_they_are():
    kernels = [Kernel(name="void [bold]k\x1b" + "x" * 300, time_s=30 * US, launches=2)]
    profile = Profile(kind="kernels", top=kernels, total_s=40 * US, distinct=5, calls=9)
    times = dict.fromkeys(("second_call_s", "third_call_s", "graph_replay_s"), 0.0123)
    wide = replace(with_steady(profile=profile, bytes=1e8, **times), id="[red]" + "a" * 80 + "/[/]")
    text = shown(wide)
    assert max(map(len, text.splitlines())) <= 100
    for words in ("[red]", "[/]", "[bold]k\\x1b", "75.0%", "total of 5 kernels", "1,053"):
        assert words in text
    assert text.count("12.3 ms") == 9


def test_nothing_is_printed_without_steady_state():
    assert shown(Result(id="a/b", shapes=[Shape(name="s", steady=Steady(error="x"))])) == ""
