"""How much of a warm start the timeline names, and whether py-spy agrees with it.

    python scripts/bench_timeline.py server ranks          # on a CPU
    python scripts/bench_timeline.py generate train        # on a GPU; --tiny runs them anywhere
    python scripts/bench_timeline.py [--ready-url URL] -- COMMAND...

Each subject is started cold, warm, warm with stack sampling, and so once more under py-spy. The
named share is that of the timed warm start. py-spy knows no critical path, so each of that start's
largest things is compared by its time in all main threads of the last start, which both have seen.
The status is 1 if under 95% is named, or if the two differ by more than 15%.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from coldwarm import registry  # noqa: E402
from coldwarm.launch import environment, workspace  # noqa: E402
from coldwarm.launch.plan import Command, StartPlan  # noqa: E402
from coldwarm.launch.sandbox import Sandbox  # noqa: E402
from coldwarm.launch.server.options import parse_http  # noqa: E402
from coldwarm.launch.start import Launch  # noqa: E402
from coldwarm.report import trace  # noqa: E402
from coldwarm.results import files  # noqa: E402
from coldwarm.timeline import attribution  # noqa: E402
from coldwarm.timeline.attribution import StartTimeline  # noqa: E402
from coldwarm.timeline.labels import phrase  # noqa: E402

LEAST_NAMED, MOST_APART, COMPARED, LEAST_SHARE = 0.95, 0.15, 5, 0.04
BUILT_IN = ("server", "ranks", "generate", "train")
SUBJECTS = Path(__file__).with_name("timeline_subjects.py")
STANDARD = os.path.dirname(os.__file__)
TOP_LEVEL = ("function", "(top level)")
IMPORTS = ("imports", "compiler_imports", "bytecode")
# The frames by which py-spy's stacks show each part. Integrations' timers are added to them.
FRAMES = {
    ("_dynamo/convert_frame.py", "_compile"): "tracing",
    ("autograd_cache.py", "try_load"): "cache_load",
    ("_inductor/codecache.py", "load_with_key"): "cache_load",
    ("_inductor/codecache.py", "prepare_key"): "cache_load",
    ("_inductor/codecache.py", "torch_key"): "cache_load",
    ("_inductor/codecache.py", "_precompile_header"): "toolchain",
    ("cpu_vec_isa.py", "check_build"): "toolchain",
    ("compile_fx.py", "fx_codegen_and_compile"): "compile",
    ("triton_heuristics.py", "benchmark_all_configs"): "autotune",
    ("torch/cuda/__init__.py", "_lazy_init"): "device",
    ("torch/cuda/__init__.py", "is_available"): "device",
    ("/socket.py", "create_connection"): "waiting",
    ("/socket.py", "getaddrinfo"): "waiting",
    ("/ssl.py", "do_handshake"): "waiting",
    ("/ssl.py", "read"): "waiting",
}
for timer in (timer for each in registry.integrations() for timer in each.timers):
    FRAMES[f"{timer.module.replace('.', '/')}.py", timer.function.split(".")[-1]] = timer.part
FRAMES_BY_NAME = defaultdict(list)
for (ending, function), part in FRAMES.items():
    FRAMES_BY_NAME[function].append((ending, part))


def built_in(name, tiny):
    if name == "server":
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        argv = (sys.executable, str(ROOT / "examples/embedding_server.py"), f"--port={port}")
        return Command(argv, http=parse_http(f"http://127.0.0.1:{port}/health"))
    launcher = ()
    if name == "ranks":
        launcher = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d")
        launcher += ("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    return Command((sys.executable, *launcher, str(SUBJECTS), name, *["tiny"] * tiny))


def start(place, sandbox, label, command, stacks=False, spied=False):
    asked = {"COLDWARM_STACKS": "1"} if stacks else {}
    env = environment.changes(environment.moves(sandbox), asked)
    plan = StartPlan(label=label, program=command, env=env, timeout=3000)
    with contextlib.closing(Launch(place, sandbox, plan)) as running:
        evidence = running.wait()
    if evidence.status != "ok" and not spied:  # py-spy's own status says little
        raise RuntimeError(f"the {label} start failed: {evidence.error}")
    took_s = (evidence.ready or evidence.exited) - evidence.spawned
    print(f"  {label}: {took_s:.1f} s, load {os.getloadavg()[0]:.1f}", flush=True)
    return evidence


def key_of(part, name, functions=None):
    """A thing as py-spy can tell it: it sees neither a graph's name nor who wanted an import.

    For a sampled thing, `functions` are the user's.
    """
    if part in IMPORTS:
        return "import", name.partition(".")[0]
    if functions is not None:
        return ("function", name.rpartition(".")[2]) if name in functions else TOP_LEVEL
    return ("part", part) if part in FRAMES.values() else None


def functions_of(start):
    return {sample.function for samples in start.samples.values() for sample in samples}


def by_hook(start):
    seconds, functions = Counter(), functions_of(start)
    for lane in mains(start):
        rest = []
        for began, ended, bar in lane.segments:
            if bar.cost.part == "gc":  # which py-spy sees as the work around it
                bar = bar.around or lane.ground[-1]
            if key := key_of(*bar.cost[:2]):
                seconds[key] += ended - began
            elif bar is not lane.exit:
                rest.append((began, ended))
        for cost, sampled_s in start.sampled_in(lane, rest, "program").items():
            seconds[key_of(cost.part, cost.name, functions)] += sampled_s
    return seconds


def mains(start):
    lanes = (lane for lane in start.lanes if not lane.thread)
    return [lane for lane in lanes if lane.process.is_python and not lane.process.is_helper]


def by_spy(path, pids):
    """Of main threads. A stack that was torn as it was read counts as the one before it."""
    stacks, since, keys, seconds = defaultdict(list), {}, {}, Counter()
    for event in json.loads(path.read_bytes()):
        if event["pid"] not in pids or not event["args"]["filename"]:
            continue
        thread = event["pid"], event["tid"]
        stack = stacks[thread]
        if stack and event["ts"] > since[thread]:
            if stack[0][1] in ("<module>", "_run_module_as_main"):
                keys[thread] = key_of_stack(stack)
            seconds[keys.get(thread)] += (event["ts"] - since[thread]) / 1e6
        since[thread] = event["ts"]
        if event["ph"] == "B":
            names = [word for word in event["name"].split(".") if not word.startswith("<")]
            stack.append((event["args"]["filename"], names[-1] if names else event["name"]))
        else:
            stack.pop()
    return seconds


def key_of_stack(stack):
    """By the innermost import or known frame, or else the user's innermost function."""
    function = None
    for index, (path, name) in reversed(list(enumerate(stack))):
        installed = path.partition("-packages/")[2]
        own = not (installed or path.startswith(("<", STANDARD)) or "/coldwarm-run-" in path)
        imported = name == "<module>" and index and "importlib" in stack[index - 1][0]
        if imported and (installed or own):
            return "import", (installed or Path(path).name).partition("/")[0].removesuffix(".py")
        for ending, part in FRAMES_BY_NAME.get(name, ()):
            if path.endswith(ending):
                return "part", part
        if own and not name.startswith("<"):
            function = function or ("function", name)
    return function or TOP_LEVEL


def measure(name, command, spy, out):
    print(f"{name}:", flush=True)
    with workspace.workspace() as place, tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(place.new_folder(), registry.caches())
        starts = {label: start(place, sandbox, label, command) for label in ("cold", "warm")}
        starts["sampled"] = start(place, sandbox, "sampled", command, stacks=True)
        if name in BUILT_IN and not starts["warm"].lookups:
            raise RuntimeError("it compiled nothing, so it is not the subject that it should be")
        named = report_names(StartTimeline(starts["warm"]), StartTimeline(starts["sampled"]))
        keep(out, name, starts)
        record = (out or Path(folder)) / f"{name}.py-spy.json"
        options = "--subprocesses --nonblocking --idle --full-filenames --function --rate=50"
        argv = (spy, "record", *options.split(), "--format=chrometrace", f"--output={record}", "--")
        watched = Command(**{**vars(command), "argv": (*argv, *command.argv)})
        spied = start(place, sandbox, "spied", watched, stacks=True, spied=True)
        keep(out, name, {"spied": spied})
        if not record.exists():
            raise RuntimeError(f"py-spy wrote nothing: {spied.error}")
        tops = attribution.top(StartTimeline(starts["warm"]), StartTimeline(starts["sampled"]))
        return report_agreement(tops, StartTimeline(spied), record) and named


def keep(out, name, starts):
    for label, evidence in starts.items() if out else ():
        (out / f"{name}.{label}.evidence.json").write_bytes(files.encode(evidence))
    if out and "cold" in starts:
        (out / f"{name}.trace.json").write_bytes(trace.encode(starts.items()))


def report_names(warm, sampled):
    tops = attribution.top(warm, sampled)
    ready_s = sum(each.spent_s for each in tops)
    vague = {step.cost[:2] for step in warm.path if step.cost.unnamed}
    vague_s = sum(e.spent_s for e in tops if (e.part, e.name) in vague and e.sampled is not True)
    estimated_s = sum(each.spent_s for each in tops if each.sampled is True)
    for each in tops[:12]:
        mark = "~" if each.sampled is True else " "
        print(f"  {mark}{each.spent_s:6.2f} s  {phrase(each.part, each.name)}  {each.where}")
    named = 1 - vague_s / ready_s
    print(
        f"  named: {named:.1%}, of which by stack samples: {estimated_s / ready_s:.1%}", flush=True
    )
    return named >= LEAST_NAMED


def report_agreement(tops, spied, record):
    ours, theirs = by_hook(spied), by_spy(record, {lane.process.pid for lane in mains(spied)})
    sizes, functions = Counter(), functions_of(spied)
    for each in tops:
        key = key_of(each.part, each.name, functions if each.sampled is True else None)
        sizes[key or ("unseen", phrase(each.part, each.name))] += each.spent_s
    apart = []
    for key, spent_s in sizes.most_common():
        if len(apart) == COMPARED or spent_s < LEAST_SHARE * sizes.total():
            break
        if key[0] == "unseen":
            print(f"  {key[1]}: {spent_s:.2f} s, which py-spy's stacks do not show")
            continue
        apart.append(ours[key] / theirs[key] - 1 if theirs[key] else float("inf"))
        print(
            f"  {' '.join(key):32} {ours[key]:6.2f} s, py-spy {theirs[key]:6.2f} s {apart[-1]:+.0%}"
        )
    return bool(apart) and max(map(abs, apart)) <= MOST_APART


def main():
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT")
    parser.add_argument("--tiny", action="store_true", help="small models, to try the script")
    parser.add_argument("--ready-url", help="for a COMMAND that is a server")
    parser.add_argument("--py-spy", default="py-spy", help="its path")
    parser.add_argument("--out", type=Path, help="a folder for the evidence and the traces")
    arguments = parser.parse_args(words[:split])
    commands = {name: built_in(name, arguments.tiny) for name in arguments.subjects}
    if words[split + 1 :]:
        commands["command"] = Command(
            tuple(words[split + 1 :]), http=parse_http(arguments.ready_url)
        )
    if not commands or not set(arguments.subjects) <= set(BUILT_IN):
        parser.error(f"give a command after --, or subjects from: {', '.join(BUILT_IN)}")
    if not (spy := shutil.which(arguments.py_spy)):
        parser.error("py-spy was not found; install it with pip, or give --py-spy its path")
    if out := arguments.out and arguments.out.resolve():
        out.mkdir(parents=True, exist_ok=True)
    missed = []
    for name, command in commands.items():
        try:
            if not measure(name, command, os.path.abspath(spy), out):
                missed.append(name)
        except RuntimeError as error:
            print(f"  {error}")
            missed.append(name)
    print(f"Missed: {', '.join(missed)}" if missed else "All targets were met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
