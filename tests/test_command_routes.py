"""Routes for an unchanged command: its eager start, its packages, and their recipes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap

import psutil
import pytest
from programs import LEAN, LEAN_ENV
from supervised import free_port

from coldwarm import api
from coldwarm.errors import Skipped
from coldwarm.integrations.torch import redis_server

DOUBLE = """\
import os, types, fakec
class Number(float): shape, dtype = (), types.SimpleNamespace(type=float)
def double(x):
    return x * 2

print(fakec.compile(double)(Number(1)), os.environ.get("OWN_SITE"))
"""
FORMS = """\
import dataclasses, sys, torch

torch.manual_seed(0)

@dataclasses.dataclass
class Answer:
    total: torch.Tensor
    label: str

@torch.compile(fullgraph=True)
def inner(x):
    return x.relu()

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x, scale=1):
        return Answer(inner(self.linear(x)) * scale, "net")

one, two = torch.compile(Net()), Net()
two.compile()
with torch.no_grad():
    for net in (one, two, one):
        answer = net(torch.ones(int(sys.argv[1]), 4), scale=3)
        print(answer.label, f"{answer.total.sum():.3f}", net.linear.in_features)
print("compiler:", "torch._dynamo" in sys.modules, file=sys.stderr)
"""
JITTED = """\
import functools, jax, numpy

@functools.partial(jax.jit, static_argnames="power")
def raised(x, power):
    return {"y": inner(x["in"]) ** power}

inner = jax.jit(lambda x: x + 1)
for power in (2, 3, 2):
    print(raised({"in": numpy.ones(2, "f")}, power)["y"])
"""
LAYER_WITH_ITS_OWN_OUTPUT = """\
import coldwarm
scenario = coldwarm.Scenario()

@scenario.torch
def build(ctx):
    from transformers.modeling_outputs import BaseModelOutput
    return lambda x: BaseModelOutput(last_hidden_state=x * 2), ctx.randn("x", 4, 8)
"""
needs_redis = pytest.mark.skipif(
    not shutil.which(redis_server.PROGRAM), reason="needs redis-server"
)


def routes(cli, program, *names, options=("--check-stdout",), env=None, arguments=()):
    chosen = [f"--route={name}" for name in names]
    command = ("python", cli.write("main.py", program).name, *arguments)
    outcome = cli("routes", *chosen, "--runs=1", *options, "--", *command, env=env)
    assert outcome.run, outcome
    return outcome, {result["variant"]: result for result in outcome.run["results"]}


def follow(cli, result, program, *arguments, env=None):
    """The recipe above the program, in a process that cannot import coldwarm."""
    text = f"import sys; sys.modules['coldwarm'] = None\n{result['route']['recipe']}\n{program}"
    words = [sys.executable, cli.write("changed.py", text), *arguments]
    env = cli.env | (env or {"CXX": "/bin/false"})
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_a_package_stands_in_and_its_recipe_runs_as_it_is_printed(cli):
    cli.write("site/sitecustomize.py", "import os; os.environ['OWN_SITE'] = 'ran'")
    env = {"PYTHONPATH": f"{cli.folder}/site:{cli.env['PYTHONPATH']}"}
    options = ("--check-stdout", "--save", 'it\'s "saved"')
    outcome, found = routes(cli, DOUBLE, "aot", options=options, env=env)
    aot, eager = found["aot"], found["eager"]
    assert outcome.code == 0, outcome
    assert (eager["eager"], eager["verdict"], eager["samples"][0]["warm"]["layers"]) == (
        (True, "none", {})
    )
    assert (aot["verdict"], aot["route"]["rank"], aot["cold"]) == ("hit", 1, None)
    assert [check["outcome"] for each in (aot, eager) for check in each["checks"]] == ["same"] * 2
    assert "double (main.py:6)" in aot["route"]["recipe"]
    assert textwrap.indent(aot["route"]["recipe"], "    ") in outcome.stdout
    assert ("Fastest" in outcome.stdout) == (aot["route"]["against_eager"] <= 1)
    assert follow(cli, aot, DOUBLE).stdout == "2.0 None\n"


def test_the_recipe_that_tune_saves_asks_for_no_variable_of_the_search(cli):
    options = "--check-stdout", "--runs=1", "--time-limit=0.01", "--save=out"
    outcome = cli("tune", *options, "--", "python", cli.write("main.py", DOUBLE).name)
    recipe = (cli.folder / "out/aot/recipe.py").read_text()
    assert "double (main.py:6)" in recipe and "Run with" not in recipe, outcome


def test_a_process_waits_for_the_package_that_another_is_building(tmp_path):
    code = """
    import os, sys, time
    from coldwarm.hook import captures
    stem = sys.argv[1] + "/artifact/aot_fake/package"
    def build():
        time.sleep(0.5)
        os.mkdir(sys.argv[1] + "/built")
    child = os.fork()
    captures.Site("double").build(stem, build)
    status = captures.refused() or not os.path.exists(sys.argv[1] + "/built")
    sys.exit(status or (child and os.wait()[1] != 0))
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code), tmp_path], check=True)


def test_a_package_with_another_answer_is_wrong_and_gets_no_recipe(cli):
    outcome, found = routes(cli, DOUBLE, "aot", env={"FAKE_PACKAGE_FACTOR": "3"})
    aot = found["aot"]
    assert (outcome.code, aot["status"], aot["route"]["recipe"]) == (1, "wrong-output", None)


def test_what_cannot_be_exported_is_skipped_with_its_line(cli):
    env = {"FAKE_PACKAGE_FACTOR": "much"}
    outcome, found = routes(cli, DOUBLE, "aot", "folder", options=(), env=env)
    assert (outcome.code, found["aot"]["status"]) == (0, "skipped")
    assert "double (main.py:6) cannot be exported: ValueError" in found["aot"]["reason"]
    assert found["folder"]["route"]["rank"] is None
    assert "Give --check-stdout" in " ".join(outcome.stdout.split())


def test_a_start_that_still_compiles_is_neither_eager_nor_a_package(cli):
    _, found = routes(cli, DOUBLE + "fakec.build('aside')\n", "aot")
    for name in ("eager", "aot"):
        assert found[name]["status"] == "skipped" and "still compiled" in found[name]["reason"]


def test_a_recipe_that_fails_in_a_fresh_process_is_not_printed(cli):
    outcome, found = routes(cli, DOUBLE, "aot", env={"FAKE_FAULT": "needs-hook"})
    route = found["aot"]["route"]
    assert (route["rank"], route["recipe"]) == (1, None)
    assert "it needs the hook" in route["why_no_recipe"] and "sys.path" not in outcome.stdout


@pytest.mark.parametrize(
    ("arguments", "keywords", "said"),
    [
        ((), {}, "Give a scenario, or a command"),
        (("noop",), {"command": ["true"]}, "Give a scenario, or a command"),
        (("noop",), {"check_stdout": True}, "for a command after --"),
        ((), {"command": ["true"], "python": {"jax": "python"}}, "its own interpreter"),
        ((), {"command": ["no-such-program"]}, "There is no command"),
    ],
)
def test_bad_input(arguments, keywords, said):
    with pytest.raises(api.BadInput, match=said):
        api.routes(*arguments, **keywords)


def test_without_redis_server_the_reason_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Skipped, match="install redis-server"), redis_server.server(tmp_path):
        pass


@needs_redis
def test_the_redis_server_is_private_and_ends_with_its_block(tmp_path):
    with redis_server.server(tmp_path) as server:
        (ours,) = [p for p in psutil.Process().children(True) if p.name().startswith("redis")]
        assert [each.laddr.ip for each in ours.net_connections()] == ["127.0.0.1"]
        with socket.create_connection(("127.0.0.1", server.port)) as stranger:
            stranger.sendall(b"SET a b\r\n")
            assert stranger.recv(100).startswith(b"-NOAUTH")
        assert server.stored_bytes() == 0
    assert not ours.is_running()


@needs_redis
def test_the_redis_server_ends_when_its_parent_is_killed(cli, wait_for):
    script = (
        "import pathlib, time\nfrom coldwarm.integrations.torch import redis_server\n"
        "with redis_server.server(pathlib.Path.cwd()):\n    print(flush=True)\n    time.sleep(60)"
    )
    words = [sys.executable, "-c", script]
    with subprocess.Popen(words, cwd=cli.folder, env=cli.env, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(True)
        (server,) = [each for each in children if each.name().startswith("redis")]
        os.kill(parent.pid, signal.SIGKILL)
    wait_for(lambda: not server.is_running())


@pytest.mark.sweep
def test_every_form_of_torch_compile_is_replaced(cli):
    options = ("--check-stdout", "--save=saved", *LEAN)
    outcome, found = routes(cli, FORMS, "aot-direct", options=options, arguments=["2"])
    direct, eager = found["aot-direct"], found["eager"]
    assert (outcome.code, direct["verdict"], direct["route"]["rank"]) == (0, "hit", 1), outcome
    assert direct["samples"][0]["warm"]["layers"]["package"]["hits"] == 2
    assert direct["route"]["without_model_s"] and "private API" in outcome.stdout
    assert [check["outcome"] for check in eager["checks"]] == ["same"]
    assert not eager["warm"]["parts"].get("compiler_imports_s")

    served, unseen = follow(cli, direct, FORMS, "2"), follow(cli, direct, FORMS, "4", env=LEAN_ENV)
    assert served.stderr.strip() == "compiler: False"
    assert "torch compiles Net" in unseen.stderr and "compiler: True" in unseen.stderr
    totals = [[float(line.split()[1]) for line in e.stdout.splitlines()] for e in (served, unseen)]
    assert totals[1] == pytest.approx([2 * total for total in totals[0]], abs=0.01)


@pytest.mark.sweep
def test_jitted_functions_are_replaced_with_their_static_arguments(cli):
    outcome, found = routes(cli, JITTED, "aot", options=("--check-stdout", "--save=saved"))
    aot = found["aot"]
    assert (outcome.code, aot["verdict"], aot["route"]["rank"]) == (0, "hit", 1), outcome
    assert aot["route"]["without_model_s"] and found["eager"]["status"] == "ok"
    assert follow(cli, aot, JITTED).stdout == "[4. 4.]\n[8. 8.]\n[4. 4.]\n"


@pytest.mark.sweep
@needs_redis
def test_a_server_with_no_local_cache_hits_from_redis(cli):
    port = free_port()
    program = (
        "import socket, time, torch\ntorch.compile(lambda x: x + 1)(torch.ones(4))\n"
        f"listening = socket.create_server(('127.0.0.1', {port}))\ntime.sleep(600)"
    )
    outcome, found = routes(cli, program, "redis", options=(f"--ready-port={port}", *LEAN))
    redis = found["redis"]
    assert redis["status"] == "ok" and redis["route"]["size_bytes"], outcome
    graphs = redis["samples"][0]["warm"]["layers"]["fx_graph"]
    assert (graphs["hits"], graphs["misses"]) == (1, 0)
    assert redis["verdict"] == "partial"  # the server holds no C++ kernel
    assert "redis://" not in json.dumps(outcome.run)


@pytest.mark.sweep
def test_a_recipe_imports_the_class_that_its_model_returns(cli):
    scenario = cli.write("layer.py", LAYER_WITH_ITS_OWN_OUTPUT)
    options = ("--route=aot-direct", "--runs=1", "--no-steady", "--device=cpu", "--save=saved")
    outcome = cli("routes", scenario, *options, *LEAN)
    direct = outcome["torch@aot-direct"]
    assert direct["route"]["without_model_s"], outcome
    done = follow(cli, direct, "print(model(torch.ones(4, 8)).last_hidden_state.sum().item())")
    assert done.stdout == "64.0\n"
