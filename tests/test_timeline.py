"""Costs are planted in real programs, and each must be found in its place."""

import dataclasses
import socket
import subprocess
import sys

import pytest
from planted import Planter

from coldwarm.launch import versions
from coldwarm.launch.activity import ActivityReader
from coldwarm.timeline import attribution, parts
from coldwarm.timeline.attribution import StartTimeline


@pytest.fixture(scope="module")
def planter(tmp_path_factory):
    return Planter(tmp_path_factory.mktemp("planted"))


class Found:
    def __init__(self, evidence, sampled=None):
        self.top = attribution.top(StartTimeline(evidence), sampled and StartTimeline(sampled))
        self.parts = parts.parts(evidence)
        ready_s = evidence.ready - evidence.spawned
        assert sum(each.spent_s for each in self.top) == pytest.approx(ready_s, abs=1e-6)
        assert sum(self.parts.values()) == pytest.approx(ready_s, abs=1e-6)
        for key, seconds in self.parts.items():
            own = [each.spent_s for each in self.top if f"{each.part}_s" == key]
            assert sum(own) == pytest.approx(seconds, abs=1e-6)

    def __repr__(self):
        return "\n".join(map(repr, self.top[:12]))

    def has(self, part, name, least_s):
        found = [each for each in self.top if (each.part, each.name) == (part, name)]
        assert found and found[0].spent_s >= least_s, self
        return found[0]

    def lacks(self, word):
        assert sum(each.spent_s for each in self.top if word in each.name) < 0.05, self


def test_imports_go_by_package_with_the_line_that_pulled_each_in(planter):
    planter.write("site-packages/outer/__init__.py", "from . import deep")
    planter.write("site-packages/outer/deep.py", "import busy\nbusy.spin(0.2)\nimport inner")
    planter.write("site-packages/inner.py", "import time\ntime.sleep(0.4)")
    planter.write("mine/__init__.py", "")
    planter.write("mine/tables.py", "import busy\nbusy.spin(0.3)\nimport outer")
    found = Found(planter.start("import os\nimport mine.tables"))
    assert found.has("imports", "inner", 0.4).where == "tables.py:3 > outer/deep.py:3"
    assert found.has("imports", "outer", 0.19).where == "tables.py:3"
    assert found.has("imports", "mine.tables", 0.29).where == "app.py:2"


def test_only_the_sampled_start_names_functions_and_its_seconds_are_labelled(planter):
    program = """
    import busy, ctypes

    def tables():
        busy.spin(0.4)

    def native():
        for _ in range(12): ctypes.PyDLL(None).usleep(50_000)  # which keeps the GIL

    def quick():
        pass

    tables()
    native()
    quick()
    """
    timed, sampled = planter.start(program), planter.start(stacks=True)
    assert not timed.stacks
    alone = Found(timed)
    alone.has("program", "app.py", 0.95)
    assert not any(each.sampled is True for each in alone.top)
    found = Found(timed, sampled)
    tables, native = found.has("program", "tables", 0.3), found.has("program", "native", 0.45)
    assert tables.sampled is native.sampled is True
    assert (tables.where, native.where) == ("app.py:4 > busy.spin", "app.py:7")
    found.lacks("quick")


def test_native_code_that_begins_while_the_sampler_writes_is_still_named(planter):
    program = """
    import ctypes, sys, threading, time

    writing = threading.Event()
    if sampler := sys.modules.get("coldwarm.hook.stacks"):
        write = sampler.write
        sampler.write = lambda: (write(), writing.set(), sampler._sleep(0.02))
        writing.wait()

    def native():
        ctypes.PyDLL(None).usleep(600_000)

    native()
    time.sleep(0.1)
    """
    timed = planter.start(program)
    # On a busy machine, the sampler can lose its turn.
    tries = (Found(timed, planter.start(stacks=True)) for _ in range(6))
    assert any(each.name == "native" and each.spent_s > 0.3 for one in tries for each in one.top)


@pytest.mark.parametrize(
    "call",
    [
        "subprocess.run(['sleep', '0.5'])",
        "subprocess.Popen(['sleep', '0.5']).wait(timeout=60)",
        "os.system('sleep 0.5')",
        "child = subprocess.Popen(['sleep', '0.5'])\nwhile child.poll() is None: time.sleep(0.05)",
    ],
)
def test_a_child_that_is_waited_for_is_blamed(planter, call):
    Found(planter.start(f"import os, subprocess, time\n{call}")).has("children", "sleep", 0.35)


def test_work_beside_the_path_is_not_blamed(planter):
    planter.write("site-packages/beside.py", "import time\ntime.sleep(0.3)")
    found = Found(
        planter.start("""
        import subprocess, sys, threading, time

        def idle_thread():
            time.sleep(0.3)

        def main():
            threading.Thread(target=idle_thread, daemon=True).start()
            subprocess.Popen([sys.executable, "-c", "import beside"])
            time.sleep(0.8)

        main()
        """)
    )
    assert found.has("program", "sleep in main", 0.8).where == "app.py:9"
    found.lacks("idle_thread")
    found.lacks("beside")


@pytest.mark.parametrize(
    ("begin", "wait"),
    [
        ("t = threading.Thread(target=load); t.start()", "t.join()"),
        ("threading.Thread(target=load, daemon=True).start()", "done.wait()"),
        ("threading.Thread(target=load).start()", "pass"),
        ("p = ThreadPoolExecutor(1); p.submit(int).result(); f = p.submit(load)", "f.result()"),
        ("p = fork.Process(target=load); p.start()", "p.join()"),
        ("p = ProcessPoolExecutor(1, fork); f = p.submit(load)", "f.result()"),
    ],
    ids=["join", "event", "at-exit", "pool", "fork", "process-pool"],
)  # fmt: skip
def test_the_path_runs_through_what_was_waited_for_and_not_the_work_meanwhile(planter, begin, wait):
    found = Found(
        planter.start(f"""
        import multiprocessing, threading, time
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

        fork = multiprocessing.get_context("fork")
        done = threading.Event()

        def load():
            time.sleep(0.8)
            done.set()

        def meanwhile():
            time.sleep(0.2)

        {begin}
        meanwhile()
        {wait}
        """)
    )
    found.has("program", "sleep in load", 0.79)
    found.lacks("meanwhile")


RANK = """
import os, time

def straggle():
    time.sleep(1.5)

if os.environ["RANK"] == "1":
    straggle()
else:
    import beside
"""


def test_the_slow_rank_is_blamed_under_a_shell(planter):
    planter.write("site-packages/beside.py", "import time\ntime.sleep(0.3)")
    line = f"RANK=0 {sys.executable} app.py & RANK=1 {sys.executable} app.py & wait"
    found = Found(planter.start(RANK, argv=["sh", "-c", line]))
    assert found.has("program", "sleep in straggle", 1.5).where == "app.py:4, in app.py (rank 1)"
    found.lacks("beside")


@pytest.mark.sweep
def test_the_rank_that_is_late_for_a_collective_is_blamed(planter):
    program = """
    import time, torch, torch.distributed as dist

    def straggle():
        time.sleep(3)

    def save():
        time.sleep(1)

    dist.init_process_group("gloo")
    if dist.get_rank() == 1:
        straggle()
    dist.all_reduce(torch.ones(1))
    if dist.get_rank() == 0:
        save()
    dist.destroy_process_group()
    """
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    found = Found(planter.start(program, argv=[*launcher, *address, "app.py"]))
    assert "(rank 1)" in found.has("program", "sleep in straggle", 3).where
    assert "(rank 0)" in found.has("program", "sleep in save", 1).where


def test_a_compile_counts_in_full_while_another_process_imports(planter):
    planter.write("bin/g++", "#!/bin/sh\nsleep 1")
    (planter.folder / "bin/g++").chmod(0o755)
    planter.write("site-packages/beside.py", "import time\ntime.sleep(0.5)")
    found = Found(
        planter.start("""
        import subprocess, sys
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(0.1); import beside"])
        subprocess.run(["bin/g++", "-c", "kernel.cpp", "-o", "kernel.o"])
        """)
    )
    found.has("compile", "g++", 0.95)
    found.lacks("beside")


def test_sampling_does_not_crash_a_program_that_collects_all_the_time(planter):
    planter.write("site-packages/deep.py", "def dive(n):\n    return n and dive(n - 1) + 1")
    program = """
    import gc, sys, time, deep
    sys.setrecursionlimit(5000)
    sys.setswitchinterval(1e-5)
    gc.set_threshold(1)
    until = time.monotonic() + 1
    while time.monotonic() < until:
        deep.dive(2000)
    """
    assert planter.start(program, stacks=True).status == "ok"


@pytest.mark.parametrize("loaded", ["os", "threading"])
def test_the_exit_is_a_part_of_its_own(planter, loaded):
    program = f"import atexit, time, {loaded}\natexit.register(time.sleep, 0.5)\ntime.sleep(0.2)"
    found = Found(planter.start(program))
    assert found.parts["exit_s"] >= 0.5
    found.has("program", "sleep in app.py", 0.2)


@pytest.mark.parametrize("child", ["torch/_inductor/compile_worker/__main__.py", "upload"])
def test_an_exit_says_when_it_waits_for_the_compilers_workers(planter, child):
    program = f"""
        import atexit, subprocess, sys
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(0.6)", {child!r}])
        atexit.register(child.wait, 300)
    """
    tops = attribution.top(StartTimeline(planter.start(program)))
    (last,) = [each for each in tops if each.part == "exit"]
    assert ("compiler's idle workers" in last.where) == (child != "upload")


def test_collections_locks_and_the_network_are_named(planter):
    found = Found(
        planter.start("""
        import fcntl, gc, socket, time

        class Slow:
            def __del__(self):
                until = time.monotonic() + 0.2
                while time.monotonic() < until:
                    pass

        def fetch():
            ours, silent = socket.socketpair()
            ours.settimeout(0.3)
            try:
                ours.recv(1)
            except TimeoutError:
                pass

        def lock():
            import signal
            held, wanted = open("lock", "w"), open("lock", "w")
            fcntl.flock(held, fcntl.LOCK_EX)
            signal.signal(signal.SIGALRM, lambda *_: held.close())
            signal.setitimer(signal.ITIMER_REAL, 0.4)
            fcntl.flock(wanted, fcntl.LOCK_EX)

        circle = Slow()
        circle.itself = circle
        del circle
        gc.collect()
        fetch()
        lock()
        """)
    )
    found.has("gc", "garbage collection", 0.2)
    found.has("waiting", "the network, in fetch", 0.29)
    found.has("waiting", "a lock, in lock", 0.2)


def test_a_wait_for_the_network_has_its_address_and_the_import_that_waited(planter):
    planter.write("site-packages/rates.py", """
    import contextlib, socket, sys
    with socket.create_connection(("localhost", sys.port), 0.4) as line:
        with contextlib.suppress(TimeoutError):
            line.makefile().read()
    """)  # fmt: skip
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        found = Found(planter.start(f"import sys; sys.port = {port}\nimport rates"))
    wait = found.has("waiting", "the network, in the import of rates", 0.39)
    assert wait.where == f"localhost:{port}, from app.py:2"


def test_an_integrations_timer_names_weight_loading(planter):
    planter.write("site-packages/safetensors/__init__.py", "")
    planter.write("site-packages/safetensors/flax.py", "from busy import spin as load_file")
    found = Found(planter.start("from safetensors.flax import load_file\nload_file(0.3)"))
    assert found.has("weights", "safetensors.flax.load_file", 0.3).where == "app.py:2"


SERVER = """
import signal, time

def load():
    time.sleep(0.6)

signal.signal(signal.SIGINT, signal.SIG_DFL)
load()
print("ready", flush=True)
time.sleep(60)
"""


# Python's launcher passes no signal on, so its server is ended only after the whole grace.
@pytest.mark.parametrize(
    "launcher", ["none", pytest.param("python", marks=pytest.mark.sweep), "shell"]
)
def test_a_server_that_is_killed_once_ready_is_booked_up_to_then(planter, launcher):
    planter.write("launch.py", """
    import signal, subprocess, sys
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    subprocess.run([sys.executable, "app.py"])
    """)  # fmt: skip
    argv = {
        "python": [sys.executable, "launch.py"],
        "shell": ["sh", "-c", f"sleep 0.3; {sys.executable} app.py; true"],
    }.get(launcher)
    found = Found(planter.start(SERVER, argv=argv, ready_when="ready"))
    found.has("program", "sleep in load", 0.6)
    assert "exit_s" not in found.parts
    if launcher == "shell":
        found.has("children", "sleep", 0.2)


def test_a_loop_that_polls_for_a_thread_waits_for_that_thread(planter):
    evidence = planter.start(
        """
        import asyncio, threading, time

        def load():
            time.sleep(0.7)

        async def serve():
            thread = threading.Thread(target=load)
            thread.start()
            while thread.is_alive():
                await asyncio.sleep(0.03)
            print("ready", flush=True)
            await asyncio.sleep(60)

        asyncio.run(serve())
        """,
        ready_when="ready",
    )
    Found(evidence).has("program", "sleep in load", 0.66)

    # The same, where the loop wakes a moment before the thread does.
    sleep = next(span for span in evidence.spans if span.kind == "sleep")
    spans = [
        dataclasses.replace(span, t=sleep.t - 1e-3)
        if span.kind == "network" and span.began < sleep.t - 1e-3 < span.t
        else span
        for span in evidence.spans
    ]
    Found(dataclasses.replace(evidence, spans=tuple(spans))).has("program", "sleep in load", 0.66)


def test_wrapped_built_in_functions_behave_as_before(planter):
    planter.start("""
    import atexit, copy, inspect, os, pickle, time

    class Clock:
        sleep = time.sleep

    Clock().sleep(0)
    for function in (time.sleep, os.system, os.waitpid, atexit.register):
        assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
    assert time.sleep.__name__ == "sleep" and "command" in inspect.signature(os.system).parameters
    assert atexit.register(int) is int and os.system(command=b"exit 1") == 256
    """)


def test_versions_are_those_of_what_was_imported_even_if_the_process_is_killed(planter):
    packages = {
        "Some_Thing": "some/__init__.py",
        "spaced": "space/one.py",
        "unused": "space/two.py",
    }
    for number, (name, file) in enumerate(packages.items()):
        planter.write(f"site-packages/{file}", "")
        info = f"site-packages/{name}-{number}.dist-info"
        planter.write(f"{info}/METADATA", f"Name: {name}\nVersion: {number}.5\n")
        planter.write(f"{info}/RECORD", f"{file},,\n")
    planter.write("site-packages/broken-1.dist-info/RECORD", "some/__init__.py,,\n")
    evidence = planter.start(f"import some, space.one\n{SERVER}", ready_when="ready")
    found = versions.of_command(evidence)
    ours = {name: found.get(name) for name in ("python", "some-thing", "spaced", "unused")}
    python = sys.version.split()[0]
    assert ours == {"python": python, "some-thing": "0.5", "spaced": "1.5", "unused": None}


def test_the_progress_text_follows_the_start(planter, wait_for):
    planter.write("site-packages/gate.py", """
    import os, time

    def until(name):
        while not os.path.exists(name):
            time.sleep(0.01)
    """)  # fmt: skip
    planter.write("site-packages/heavy.py", "import gate\ngate.until('importing heavy')")
    program = """
    import heavy, gate, subprocess
    from coldwarm import hook

    hook.enter_graph("forward")
    gate.until("compiling graph 1")
    hook.leave_graph()
    gate.until("running")
    subprocess.run(["sh", "-c", "until [ -e 'waiting for sh' ]; do sleep 0.02; done"])
    """

    def follow(events):
        activity = ActivityReader(events)
        for text in ("importing heavy", "compiling graph 1", "running", "waiting for sh"):
            wait_for(lambda text=text: activity.now() == text)
            (planter.folder / text).touch()

    planter.start(program, meanwhile=follow)


@pytest.mark.sweep
def test_the_hooks_wrappers_change_nothing_that_dynamo_captures(planter):
    program = """
    import gc, sys, time, torch

    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    @torch.compile(backend=backend)
    def f(x):
        x = x.sin()
        time.sleep(0.01)
        x = x.cos() + torch.cuda.is_available()
        gc.collect()
        return x.tan()

    f(torch.ones(2))
    counters = torch._dynamo.utils.counters
    with open(sys.argv[1], "w") as file:
        print(graphs, dict(counters["frames"]), sum(counters["graph_break"].values()), file=file)
    """
    planter.start(program, argv=[sys.executable, "app.py", "hooked"])
    subprocess.run([sys.executable, "app.py", "plain"], cwd=planter.folder, check=True)
    assert (planter.folder / "hooked").read_text() == (planter.folder / "plain").read_text()
