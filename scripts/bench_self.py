#!/usr/bin/env python3
"""coldwarm's own error and cost, beside its peers. Prints the figures of docs/method.md.

    python scripts/bench_self.py [PART...] [--rounds N]

It uses the GPU where there is one. Run nothing beside it.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import psutil
from scipy.special import stdtrit

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))


from coldwarm.experiments.planning import Planner  # noqa: E402
from coldwarm.experiments.runner import CacheState, Runner  # noqa: E402
from coldwarm.experiments.sampling.experiment import Sampling  # noqa: E402
from coldwarm.experiments.session import Session  # noqa: E402
from coldwarm.launch.workspace import workspace  # noqa: E402
from coldwarm.settings import Settings  # noqa: E402

LAYER = """
def make(weight):
    class RMSNorm(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(weight)

        def forward(self, x):
            y = x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * self.weight
            return y * (torch.rand_like(y) > 0.1) / 0.9

    return RMSNorm().eval()
"""
SCENARIO = f"""
import torch, coldwarm
{LAYER}
scenario = coldwarm.Scenario()

@scenario.torch(compile={{"dynamic": True}})
def build(ctx):
    layer, x = make(ctx.randn("weight", 768)), ctx.randn("x", 1, 2048, 768)
    return coldwarm.Workload(layer, x, compare="dropout")
"""
BARE = f"""
import time, numpy, torch
{LAYER}
device = "cuda" if torch.cuda.is_available() else "cpu"
wait = torch.cuda.synchronize if device == "cuda" else lambda: None

def randn(*shape):
    values = numpy.random.default_rng(0).standard_normal(shape, "float32")
    return torch.from_numpy(values).to(device, copy=True)

layer, x = make(randn(768)), randn(1, 2048, 768)
torch.manual_seed(2024)
wait()
with torch.no_grad():
    began = time.monotonic()
    torch.compile(layer, dynamic=True)(x)
    wait()
    print(began, time.monotonic())
"""
FAKE = """
import coldwarm, fakec
scenario = coldwarm.Scenario()

def build(ctx):
    return abs, ctx.randn("x", 100_000)

for number in range({count}):
    scenario.python(build, name=f"n{{number}}", compile=fakec.compile, env={env})
"""
CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TMPDIR", "TRITON_HOME", "CUDA_CACHE_PATH")
STATES = ("cold", "warm")
Round = namedtuple("Round", "sample own_s bare hyperfine")
COLDWARM = [sys.executable, "-m", "coldwarm"]


def write(name, text):
    Path(name).write_text(text)
    return Path(name).absolute()


def cache_env(folder):
    return {**os.environ, **{name: f"{folder}/{name}" for name in CACHE_VARIABLES}}


def bare_start(env, script="bare.py"):
    """What a hand-written loop does: run the script, and read its clock."""
    os.makedirs(env["TMPDIR"], exist_ok=True)
    spawned = time.monotonic()
    # The scheduler may share a core out by session, and a start by coldwarm has its own.
    printed = subprocess.check_output([sys.executable, script], env=env, start_new_session=True)
    began, ended = map(float, printed.split())
    exit_s = time.monotonic() - spawned
    return {"first_run_s": ended - began, "ready_s": ended - spawned, "exit_s": exit_s}


def bare_sample():
    with tempfile.TemporaryDirectory() as folder:
        return {state: bare_start(cache_env(folder)) for state in STATES}


def hyperfine_sample():
    def mean_s(folder, *options):
        words = ["hyperfine", "-N", "--runs=1", "--style=none", "--export-json=h.json", *options]
        command = shlex.join([sys.executable, "bare.py"])
        subprocess.run([*words, command], env=cache_env(folder), check=True)
        return json.loads(Path("h.json").read_text())["results"][0]["mean"]

    with tempfile.TemporaryDirectory() as folder:
        empty = f"sh -c 'rm -rf {folder}/* && mkdir {folder}/TMPDIR'"
        return {"cold": mean_s(folder, f"--prepare={empty}"), "warm": mean_s(folder)}


def difference(ours, theirs):
    """The mean difference of pairs, with its 95% interval."""
    gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
    gap, base = statistics.fmean(gaps), statistics.fmean(theirs)
    margin = stdtrit(len(gaps) - 1, 0.975) * statistics.stdev(gaps) / len(gaps) ** 0.5
    return (
        f"{base + gap:.4g} s against {base:.4g} s: {gap * 1e3:+.1f} ms, {gap / base:+.1%} "
        f"({(gap - margin) / base:+.1%} to {(gap + margin) / base:+.1%})"
    )


def say(figure, value):
    print(f"| {figure} | {value} |", flush=True)


def say_both_clocks(subject, method, ours, theirs):
    for key in ("first_run_s", "ready_s"):
        times = ([each[key] for each in starts] for starts in (ours, theirs))
        say(f"{subject} `{key}` {method}", difference(*times))


def accuracy(rounds):
    """In each round: a sample by coldwarm, one by the bare script, and on a CPU by hyperfine.

    Ctrl-C reports the rounds that are whole.
    """
    write("bare.py", BARE)
    done = []
    with workspace() as folder, contextlib.suppress(KeyboardInterrupt):
        session = Session(folder, Settings(runs=rounds))
        began = time.monotonic()
        runner = Sampling(session, Planner(session).jobs([write("layer.py", SCENARIO)]))
        for _ in runner.steps():
            (result,) = runner.results()
            assert (result.status, result.verdict) == ("ok", "hit"), result.reason
            own_s, bare = time.monotonic() - began, bare_sample()
            beside = shutil.which("hyperfine") and result.device == "cpu"
            done.append(Round(result.samples[-1], own_s, bare, beside and hyperfine_sample()))
            began = time.monotonic()
    say("rounds", f"{len(done)}, on {result.device}")
    for state in STATES:
        for key in ("first_run_s", "ready_s"):
            ours = [getattr(getattr(each.sample, state), key) for each in done]
            theirs = [each.bare[state][key] for each in done]
            say(f"{state} `{key}` against the bare script's", difference(ours, theirs))
        if beside:
            whole = [each.hyperfine[state] for each in done]
            say(f"hyperfine's {state} time against that `ready_s`", difference(whole, theirs))
    wall_times(done[:5])


def wall_times(done):
    own_s = sum(each.own_s for each in done)
    loop_s = sum(each.bare[state]["exit_s"] for each in done for state in STATES)
    starts = [getattr(each.sample, state) for each in done for state in STATES]
    windows = [call.steady.window_s for each in starts for call in each.shapes if call.steady]
    useful_s = sum(each.ready_s for each in starts) + sum(windows)
    timed_s = sum(each.exit_s for each in starts)
    bare_exits_s = loop_s - sum(each.bare[state]["ready_s"] for each in done for state in STATES)
    say(f"{len(done)} samples", f"{own_s:.1f} s")
    say("of which discovery, the untimed process and sandboxes", f"{own_s - timed_s:.1f} s")
    say(
        "and checks and exits", f"{timed_s - useful_s:.1f} s; the loop's exits {bare_exits_s:.1f} s"
    )
    say("against their starts and windows", f"{useful_s:.1f} s: {own_s / useful_s:.2f}x")
    say("against the hand-written loop", f"{loop_s:.1f} s: {own_s / loop_s:.2f}x")


def own_start(session, job, sandbox, state):
    start = Runner(session, job).start(CacheState(sandbox), state).start
    assert not start.error, start.error
    return msgspec.structs.asdict(start)


def two_lanes_on_one_core():
    core = {min(os.sched_getaffinity(0))}
    return ThreadPoolExecutor(2, initializer=os.sched_setaffinity, initargs=(0, core))


def race(rounds):
    """Both at once on one core, where whatever slows the machine slows both alike.

    Each gets half the core, so the times are doubled and their ratio is that of the work. A script
    that waits 100 ms inside its clock shows what a bias would look like.
    """
    write("bare.py", BARE)
    write("slowed.py", BARE.replace("    torch.compile(", "    time.sleep(0.1); torch.compile("))
    heats = [("cold", "bare.py"), ("warm", "bare.py"), ("warm", "slowed.py"), ("warm", "bare.py")]
    pairs = {heat: [] for heat in heats}
    with workspace() as folder, two_lanes_on_one_core() as lanes:
        session = Session(folder, Settings())
        (job,) = Planner(session).jobs([write("layer.py", SCENARIO)])
        for _ in range(rounds):
            with session.sandbox() as sandbox, tempfile.TemporaryDirectory() as caches:
                for state, script in heats:
                    ours = lanes.submit(own_start, session, job, sandbox, state)
                    theirs = lanes.submit(bare_start, cache_env(caches), script)
                    pairs[state, script].append((ours.result(), theirs.result()))
    for (state, script), both in pairs.items():
        say_both_clocks(state, f"in {len(both)} races with {script}", *zip(*both, strict=True))


def warm(rounds):
    """Warm starts alone, in both orders. They are short, so a bias shows most, and many fit."""
    write("bare.py", BARE)
    with workspace() as folder, tempfile.TemporaryDirectory() as caches:
        session = Session(folder, Settings())
        (job,) = Planner(session).jobs([write("layer.py", SCENARIO)])
        with session.sandbox() as sandbox:

            def ours():
                return own_start(session, job, sandbox, "warm")

            def theirs():
                return bare_start(cache_env(caches))

            ours(), theirs()  # these fill the caches
            pairs = alternate(8 * rounds, lambda take: take(), ours, theirs)
    say_both_clocks("warm", f"against the bare script's, in {8 * rounds} pairs", *pairs)


def parent(rounds):
    """What the parent and its supervisor use while a start is timed."""
    command = [*COLDWARM, "run", write("layer.py", SCENARIO), "--runs=1"]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak, busy_s, watched_s = 0, 0.0, 0.0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            ours = [process, *process.children()]
            before, since = cpu_s(ours), time.monotonic()
            time.sleep(0.5)
            peak = max(peak, sum(each.memory_info().rss for each in ours))
            if len(ours) > 1:  # a supervisor that is still there has watched one start throughout
                busy_s += cpu_s(ours) - before
                watched_s += time.monotonic() - since
    assert process.returncode == 0
    say("the parent and its supervisor", f"{peak / 1e6:.0f} MB, {busy_s / watched_s:.1%} of a core")


def cpu_s(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def timed(*command, env=None):
    began = time.monotonic()
    subprocess.run(command, env=env, check=True, capture_output=True)
    return time.monotonic() - began


def alternate(rounds, measure, one, other):
    """Both orders in turn, so that neither always follows the other."""
    ones, others = [], []
    for number in range(rounds):
        for times, setting in [(ones, one), (others, other)][:: 1 if number % 2 else -1]:
            times.append(measure(setting))
    return ones, others


def hook(rounds):
    """The probes alone: the bare script with them, in races with itself."""
    write("bare.py", BARE)
    with workspace() as folder, two_lanes_on_one_core() as lanes:
        plain, hooked = (cache_env(folder.new_folder()) for _ in range(2))
        hooked["PYTHONPATH"] = str(folder.library)
        hooked["COLDWARM_EVENTS"] = str(write("events", ""))
        list(lanes.map(bare_start, (hooked, plain)))  # these fill the caches
        pairs = alternate(200, lambda env: timed(sys.executable, "-c", "", env=env), hooked, plain)
        say("the hook, in an empty Python process", difference(*pairs))
        heats = [list(lanes.map(bare_start, (hooked, plain))) for _ in range(4 * rounds)]
    say_both_clocks("the hook, in warm", f"of {len(heats)} races", *zip(*heats, strict=True))


def startup(rounds):
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": os.path.abspath("b")}
    help_s = statistics.median(timed(*COLDWARM, "--help", env=env) for _ in range(21))
    say("`coldwarm --help`", f"{help_s * 1e3:.0f} ms")
    clocked = "import time; t = time.monotonic(); import coldwarm; print(time.monotonic() - t)"
    times = [subprocess.check_output([sys.executable, "-c", clocked], env=env) for _ in range(21)]
    say("`import coldwarm`", f"{statistics.median(map(float, times)) * 1e3:.1f} ms")


def fake_scenario(count, **env):
    return write("fake.py", FAKE.format(count=count, env=env))


def twins(rounds):
    """One implementation under two names, in one run, judged by `compare`."""
    different = 0
    for _ in range(20):
        timed(*COLDWARM, "run", fake_scenario(2, FAKE_COMPILE_S="0.2"), "--json=both.json")
        run = json.loads(Path("both.json").read_text())
        for name, result in zip(("a.json", "b.json"), run["results"], strict=True):
            write(name, json.dumps(run | {"results": [result | {"id": "fake/one"}]}))
        compare = [*COLDWARM, "compare", "a.json", "b.json", "--format=json"]
        changes = json.loads(subprocess.run(compare, capture_output=True).stdout)["changes"]
        assert changes
        different += any(each["outcome"] not in ("same", "inconclusive") for each in changes)
    say("an A/A test", f"called different in {different} of 20 trials")


def scale(rounds):
    def files_s(count):
        """Less the command's own time, of which the traced start's is taken to be a warm one's."""
        fill = (
            f"cd {{cache}}; if [ -e 1 ]; then cat *; else seq {count} | split -l1 -a6; touch 1; fi"
        )
        wall_s = timed(*COLDWARM, "exec", "--runs=1", "--json=r.json", "--", "sh", "-c", fill)
        (result,) = json.loads(Path("r.json").read_text())["results"]
        return wall_s - result["cold"]["exit_s"] - 2 * result["warm"]["exit_s"]

    def suite_s(count):
        scenario = fake_scenario(count, FAKE_COMPILE_S="0")
        return timed(*COLDWARM, "run", scenario, "--runs=1", "--no-steady", "--json=r.json")

    for what, cost_s, count in (("files", files_s, 100_000), ("implementations", suite_s, 500)):
        few, many = cost_s(count // 10), cost_s(count)
        say(
            f"{count:,} {what} against a tenth",
            f"{many:.1f} s against {few:.1f} s: {many / few:.1f}x",
        )


PARTS = {
    part.__name__: part for part in (accuracy, race, warm, parent, hook, startup, twins, scale)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--rounds",
        type=int,
        default=8,
        help="of accuracy and race; hook takes 4 times as many, warm 8",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 2 or not PARTS.keys() >= set(arguments.parts):
        parser.error(f"give 2 rounds or more, and parts from: {', '.join(PARTS)}")
    paths = [ROOT, ROOT / "tests" / "fake", *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in arguments.parts or PARTS:
            PARTS[part](arguments.rounds)
