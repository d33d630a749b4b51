"""Scenarios as projects keep them: in packages, with options and workers, with lazy callables."""

import shutil
import subprocess
import sys

import pytest

from coldwarm.cluster import payload

QUICK = ("--runs=1", "--no-steady")
IN_A_PACKAGE = """
import argparse, multiprocessing
import coldwarm, fakec
import project.model
from ..model import double
from . import sizes

parser = argparse.ArgumentParser()
parser.add_argument("--rows", type=int, default=sizes.ROWS)
options = parser.parse_args()
assert double is project.model.double and __name__ == "coldwarm_scenario"
scenario = coldwarm.Scenario()

class Batch:
    def __init__(self, rows):
        self.rows = rows

def load(batch):
    return Batch(double(batch.rows) + options.rows)

@scenario.python(name="spawn", compile=fakec.compile, params={"how": "spawn"})
@scenario.python(name="forkserver", compile=fakec.compile, params={"how": "forkserver"})
def build(ctx):
    with multiprocessing.get_context(ctx.params["how"]).Pool(1) as pool:
        batch = pool.apply(load, [Batch(2)])
    assert type(batch) is Batch and batch.rows == 12
    return double, ctx.randn("x", batch.rows)
"""
EAGER = """
import coldwarm
scenario = coldwarm.Scenario()
scenario.python(compile=False)(lambda ctx: (double, 1))
"""


def write_project(cli):
    for name in ("__init__", "bench/__init__"):
        cli.write(f"src/project/{name}.py", "")
    cli.write("src/project/bench/sizes.py", "ROWS = 8")
    cli.write("src/project/bench/random.py", "raise ImportError('not the standard one')")
    cli.write("src/project/model.py", "def double(x):\n    return x * 2\n")
    return cli.write("src/project/bench/layer.py", IN_A_PACKAGE)


@pytest.mark.sweep
def test_a_scenario_in_a_package_with_options_and_spawned_workers(cli):
    outcome = cli("run", write_project(cli), *QUICK, "--timeout=60")
    found = [(r["id"], r["status"], r["verdict"]) for r in outcome.run["results"]]
    assert found == [("layer/spawn", "ok", "hit"), ("layer/forkserver", "ok", "hit")], outcome


def loads(cli, path):
    code = "import sys, coldwarm.worker.loader as it; it.load_scenario(sys.argv[1]); import random"
    done = subprocess.run([sys.executable, "-c", code, path], env=cli.env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(
    ("name", "imports"),
    [
        ("project/bench/absolute.py", "from project.model import double\nimport sizes"),
        ("project/project.py", "from project.model import double"),
        ("project/no_init/plain.py", "from project.model import double"),
        ("project/no_init/deeper/relative.py", "from ...model import double"),
    ],
)
def test_each_way_to_import_the_package_works_here_and_on_a_node(cli, name, imports):
    write_project(cli)
    path = cli.write(f"src/{name}", imports + EAGER)
    loads(cli, path)
    packed = payload.pack([path])
    shutil.rmtree(cli.folder / "src")
    loads(cli, packed.unpack(cli.folder / "node")[path.parent] / path.name)


def test_an_option_without_a_default_gets_its_cure(cli):
    text = "import argparse\np = argparse.ArgumentParser()\np.add_argument('x')\np.parse_args()"
    outcome = cli("run", cli.write("needs.py", text))
    assert outcome.code == 2 and "needs.py:4" in outcome.stderr and "a default" in outcome.stderr


LAZY = """
import asyncio, concurrent.futures, itertools, time
import coldwarm

scenario = coldwarm.Scenario()

async def coroutine(x):
    await asyncio.sleep(0.02)
    return x

def generator(x):
    yield x
    time.sleep(0.02)

async def async_generator(x):
    yield x
    await asyncio.sleep(0.02)

async def returns_generator(x):
    return generator(x)

pool = concurrent.futures.ThreadPoolExecutor(1)
for name, function in {
    "coroutine": coroutine,
    "generator": generator,
    "async-generator": async_generator,
    "wrapped": lambda x: returns_generator(x),
    "future": lambda x: pool.submit(lambda: list(generator(x))),
    "endless": itertools.repeat,
    "buried": lambda x: (generator(x), 1),
}.items():
    scenario.python(name=name, compile=False)(lambda ctx, function=function: (function, 3))
"""


@pytest.fixture(scope="module")
def lazy(shared_cli):
    return shared_cli("run", shared_cli.write("lazy.py", LAZY), "--runs=1", "--calls=3")


@pytest.mark.parametrize("name", ["coroutine", "generator", "async-generator", "wrapped", "future"])
def test_lazy_work_is_inside_every_clock(lazy, name):
    result = lazy[name]
    assert result["status"] == "ok", result["reason"]
    assert result["cold"]["first_run_s"] >= 0.02
    assert result["shapes"][0]["steady"]["wall_s"] >= 0.02
    assert {check["outcome"] for check in result["checks"]} == {"same"}


@pytest.mark.parametrize(("name", "words"), [("endless", "goes on"), ("buried", "a generator")])
def test_what_cannot_be_run_to_its_end_is_refused(lazy, name, words):
    assert lazy[name]["status"] == "error"
    assert words in lazy[name]["reason"] and "call=" in lazy[name]["reason"]


@pytest.mark.sweep
def test_one_input_under_several_names_is_said(cli):
    text = """
        import coldwarm, numpy
        scenario = coldwarm.Scenario(shapes={"a": {"n": 2}, "b": {"n": 4}, "again": {"n": 4}})

        def add(name, inputs):
            workload = coldwarm.Workload(lambda x: 1, inputs, note="Mine.")
            scenario.python(name=name, compile=False)(lambda ctx: workload)

        add("fixed", numpy.ones(3))
        add("ignores", lambda n: numpy.random.random(3))
        add("heeds", lambda n: numpy.full(3, n))
        add("layout", lambda n: numpy.ones((2, 2), order="C" if n == 2 else "F"))
        """
    outcome = cli("run", cli.write("same.py", text), *QUICK)
    assert outcome.code == 0, outcome
    for name in ("fixed", "ignores"):
        assert outcome[name]["note"].startswith("Mine. The shapes a, b, again all time one input")
    assert outcome["heeds"]["note"] == outcome["layout"]["note"] == "Mine."
    assert "time one input" in " ".join(outcome.stdout.split())


COUNT_CALLS = """
import sys, time
from coldwarm.settings import SteadySettings
from coldwarm.worker.tasks import start

time.sleep = lambda seconds: None
path, adapter = sys.argv[1], "coldwarm.worker.adapter.Adapter"
target = {"path": path, "name": "python", "adapter": adapter, "device": "cpu", "bytecode": None}
request = {"target": target, "shapes": None, "compile": False, "load": None, "save": None}
request["pause"] = None
request["outputs"] = {"save": path + ".out", "compare": {"cold": path + ".out"}}
request["steady"] = SteadySettings(calls=1, warmup=0).request(None)
start.main(request)  # for its imports
calls = []
sys.setprofile(lambda *event: calls.append(None))
start.main(request)
print(len(calls))
"""


def test_the_workers_cost_grows_in_step_with_the_shapes(cli):
    def calls(count):
        text = f"""
            import coldwarm
            scenario = coldwarm.Scenario(shapes={{str(n): {{"n": n}} for n in range({count})}})
            scenario.python(compile=False)(lambda ctx: (lambda x: 1, lambda n: ctx.randn("x", n)))
            """
        command = [sys.executable, "-c", COUNT_CALLS, cli.write("many.py", text)]
        return int(subprocess.check_output(command, env=cli.env))

    assert calls(400) < 4.2 * calls(100)


@pytest.mark.sweep
def test_a_data_loader_spawns_and_torch_agrees_with_jax(cli):
    text = """
        import coldwarm, torch
        scenario = coldwarm.Scenario(same_output=True)

        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 1

            def __getitem__(self, index):
                return 8

        @scenario.torch(compile=False)
        def with_torch(ctx):
            workers = {"num_workers": 1, "multiprocessing_context": "spawn"}
            (rows,) = torch.utils.data.DataLoader(Rows(), **workers)
            return (lambda x: x.max(0)), ctx.randn("x", int(rows), 4)

        @scenario.jax(compile=False)
        def with_jax(ctx):
            return (lambda x: {"a": x.max(0), "b": x.argmax(0)}), ctx.randn("x", 8, 4)
        """
    outcome = cli("run", cli.write("both.py", text), *QUICK)
    assert outcome.code == 0, outcome
    assert {"against": "both/torch", "outcome": "same", "detail": ""} in outcome["jax"]["checks"]
