"""The changes of code that `tune` tries: their text, their checks and the advice."""

import json
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from programs import LEAN_ENV

from coldwarm.experiments.code_changes.judging import advised
from coldwarm.launch.machine import nvidia
from coldwarm.report.trades import trades
from coldwarm.results.model import Check, Result
from coldwarm.results.tuning import Trade
from coldwarm.worker.call_record import compare
from coldwarm.worker.outputs import Tensor

MODEL = """\
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.up, self.down = nn.Linear(8, width), nn.Linear(width, 8)

    def forward(self, x):
        return x + self.down(self.up(x).tanh())

class Net(nn.Module):
    def __init__(self, count=4):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(count))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x * 2

torch.manual_seed(0)
"""
CALL = "with torch.no_grad():\n    print(net(torch.ones(2, 8)).sum().item())\n"
COMPILE = 'net = torch.compile(Net().eval(), backend="counting")\n'
TRAIN = """\
net = torch.compile(Net(), backend="counting")
optimiser = torch.optim.SGD(net.parameters(), 0.01)
for step in range(2):
    net(torch.ones(2, 8)).sum().backward()
    optimiser.step()
print(sum(each.sum().item() for each in net.parameters()))
"""
DOUBLING = "        return x * 2\n"
FORMS = {
    "module": MODEL + COMPILE + CALL,
    "in_place": f'{MODEL}nets = dict(a=Net())\nnets["a"].compile(backend="counting")\n'
    f'net = nets["a"]\n{CALL}',
    "method": f'{MODEL}net = Net()\nnet.forward = torch.compile(net.forward, backend="counting")\n'
    + CALL,
    "decorated": MODEL.replace(
        "    def forward(self, x):\n        for",
        '    @torch.compile(backend="counting")\n    def forward(self, x):\n        for',
    )
    + f"net = Net()\n{CALL}",
    "sequential": f"{MODEL}stack = nn.Sequential(nn.Linear(8, 8), Block(), Block(), Block())\n"
    f'net = torch.compile(stack, backend="counting")\n{CALL}',
    "nested": f'{MODEL}net = torch.compile(nn.Sequential(Net(2), Net(3)), backend="counting")\n'
    + CALL,
    "training": MODEL + TRAIN,
}
OTHERS = {
    "no_stack": f"{MODEL}net = torch.compile(Block(), backend='counting')\n{CALL}",
    "unequal": f"{MODEL}stack = nn.Sequential(Block(4), Block(5), Block(6))\n"
    f"net = torch.compile(stack, backend='counting')\n{CALL}",
    "function": f"{MODEL}model = Net()\n"
    f"net = torch.compile(lambda x: model(x), backend='counting')\n{CALL}",
    "other_answer": MODEL.replace(DOUBLING, "        return x + torch.compiler.is_compiling()\n")
    + COMPILE
    + CALL,
    "other_gradient": MODEL.replace(
        DOUBLING, "        return x + (x - x.detach()) * torch.compiler.is_compiling()\n"
    )
    + TRAIN,
    "counter": MODEL.replace(DOUBLING, f"        calls.append(1)\n{DOUBLING}")
    + f"calls = []\n{COMPILE}{CALL}print(len(calls))\n",
    "batch_norm": MODEL.replace("nn.Linear(8, width)", "nn.BatchNorm1d(8)")
    + COMPILE.replace(".eval()", "")
    + CALL * 5,
    "writing": MODEL.replace(
        DOUBLING, f"        open(__file__ + '.log', 'a').write('x')\n{DOUBLING}"
    )
    + COMPILE
    + CALL,
    "printing": MODEL.replace(DOUBLING, f"        print(1, file=log, flush=True)\n{DOUBLING}")
    + f"log = open(__file__ + '.log', 'a')\n{COMPILE}{CALL}",
    "in_a_tuple": MODEL.replace(DOUBLING, "        return x * state[0].add_(1)\n")
    + f"state = (torch.zeros(1), 2)\n{COMPILE}{CALL}print(state)\n",
    "python_random": MODEL.replace(DOUBLING, "        return x * random.uniform(0.5, 2)\n")
    + f"import random\n{COMPILE}{CALL}",
    "varying": MODEL + COMPILE + "for n in (2, 3, 5):\n    print(net(torch.ones(n, 8)).shape)\n",
}


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    if nvidia()[0]:
        pytest.skip("its programs are forks, in which torch's autograd cannot use a GPU's driver")
    folder = tmp_path_factory.mktemp("programs")
    for name, text in (FORMS | OTHERS).items():
        (folder / f"{name}.py").write_text(text)
    driver = Path(__file__).with_name("changed_programs.py")
    done = subprocess.run([sys.executable, driver, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    return found | {"folder": folder}


@pytest.mark.parametrize("form", FORMS)
def test_the_printed_change_is_the_one_that_was_measured(studied, form):
    unchanged, changed, by_hand = (studied[form][k] for k in ("unchanged", "changed", "by hand"))
    assert len(changed["graphs"]) <= 2 and max(changed["graphs"]) < max(unchanged["graphs"]) / 2
    assert by_hand["graphs"] == changed["graphs"]
    assert by_hand["stdout"] == changed["stdout"] == unchanged["stdout"]
    assert changed["checks"] == [["same", ""]] * (2 if form == "training" else 1)
    assert changed["later"].keys() == unchanged["later"].keys() and len(changed["later"]) == 1


def test_a_stack_is_named_with_its_class_and_the_share_of_its_repeats(studied):
    assert studied["module"]["unchanged"]["blocks"] == [["Block", ["model.blocks"], 4, 12 / 17]]
    nested = ["Block", ["model[0].blocks", "model[1].blocks"], 5]
    assert studied["nested"]["unchanged"]["blocks"][0][:3] == nested
    assert "for block in (*model[0].blocks, *model[1].blocks):" in studied["nested"]["lines"]
    assert "for block in model[1:4]:" in studied["sequential"]["lines"]


def test_the_change_names_the_users_line_and_the_keys_that_it_alters(studied):
    assert "# At module.py:23, replace" in studied["module"]["lines"]
    assert "_orig_mod." in studied["module"]["alters"]
    assert "_orig_mod." not in studied["in_place"]["alters"]


@pytest.mark.parametrize("name", ["no_stack", "unequal"])
def test_a_model_without_a_stack_of_equal_blocks_gets_no_change(studied, name):
    assert studied[name].keys() == {"unchanged"} and not studied[name]["unchanged"]["blocks"]


def test_a_function_around_the_model_is_not_rewritten(studied):
    assert "compile call of a module" in studied["function"]["skipped"]


def test_a_change_that_alters_an_output_or_a_gradient_is_found(studied):
    ((outcome, detail),) = studied["other_answer"]["changed"]["checks"]
    assert outcome == "different" and detail.startswith("output: 16 of 16 values differ")
    output, gradients = studied["other_gradient"]["changed"]["checks"]
    assert (output[0], gradients[0]) == ("same", "different") and "gradients" in gradients[1]


def test_a_call_with_side_effects_is_not_repeated(studied):
    for side in ("unchanged", "changed"):
        counter = studied["counter"][side]
        assert counter["stdout"].endswith("\n1\n") and not counter["later"]
        assert "changes an argument, a variable" in counter["why_not"]
        assert "outside its graphs" in studied["writing"][side]["why_not"]
    assert (studied["folder"] / "writing.py.log").read_text() == "xxx"  # once in each start
    assert (studied["folder"] / "printing.py.log").read_text() == "1\n" * 3
    assert "(tensor([1.]), 2)" in studied["in_a_tuple"]["unchanged"]["stdout"]
    assert "random numbers" in studied["python_random"]["unchanged"]["why_not"]


def test_the_programs_own_later_calls_are_timed_where_none_may_be_repeated(studied):
    for side in ("unchanged", "changed"):
        found = studied["batch_norm"][side]
        assert "state of a module" in found["why_not"] and len(found["later"]) == 1


def test_marking_the_size_that_varies_saves_a_graph(studied):
    found = studied["varying"]
    assert [len(found[k]["graphs"]) for k in ("unchanged", "changed", "by hand")] == [2, 1, 1]
    assert found["changed"]["checks"] == [["same", ""]] * 3
    assert "dynamic_sources = \"L['x']:0\"" in found["lines"]


def trade(title, cold_s, warm_s, helps=(), **more):
    return Trade(title=title, cold_s=cold_s, warm_s=warm_s, helps=list(helps), **more)


def test_the_quickest_change_for_the_goal_is_advised():
    both, cold = trade("both", 11, 4, ["cold", "warm"]), trade("cold", 8, 20, ["cold"])
    plain, late = trade("unchanged", 39, 21), trade("late", 62, 9, ["warm"])
    assert [advised([plain, both, cold], goal) for goal in ("cold", "warm")] == [cold, both]
    assert advised([plain, cold], "warm") is cold and advised([plain, late], "cold") is None
    assert advised([plain, trade("ruinous", 8, 20, ["cold"], slower_by=8.2)], "cold") is None
    cheap = trade("cheap", 8, 20, ["cold"], slower_by=1.1, pays_for_calls={"cold": 11_000})
    assert advised([plain, cheap], "cold") is cheap


def tensor(values, dtype):
    return Tensor(dtype, "<f4", values.shape, values.astype("<f4").tobytes())


@pytest.mark.parametrize(
    ("dtype", "autocast", "count", "by", "draws", "outcome"),
    [
        ("bfloat16", None, 5, 0.3, False, "same"),
        ("float32", "bfloat16", 5, 0.3, False, "same"),
        ("float32", None, 5, 0.3, False, "different"),
        ("bfloat16", None, 500, 0.3, False, "different"),
        ("bfloat16", None, 5, 30, False, "different"),
        ("bfloat16", None, 500, 0.3, True, "unchecked"),
    ],
)
def test_only_a_coarse_type_may_have_a_few_near_outliers(
    dtype, autocast, count, by, draws, outcome
):
    wanted = numpy.random.default_rng(0).normal(size=10_000)
    got = wanted + by * (numpy.arange(wanted.size) < count)
    calls = [((), tensor(each, dtype)) for each in (got, wanted)]
    assert compare(*calls, "output", draws, autocast)["outcome"] == outcome


def test_calls_on_other_arguments_are_not_compared():
    found = compare(((1,), 2.0), ((2,), 4.0), "output", False, None)
    assert found["outcome"] == "unchecked" and "other arguments" in found["detail"]


def test_a_slower_later_call_is_told_with_the_calls_that_use_up_the_gain():
    slower = {"slower_by": 0.18, "pays_for_calls": {"cold": 4001}, "advised": True}
    results = [
        Result(id="exec/a@unchanged", trade=trade("unchanged", 20, 2.8)),
        Result(
            id="exec/a@per-block",
            trade=trade("compile each block", 7.2, 2.7, ["cold"], lines="x = 1", **slower),
            checks=[Check(against="cold", outcome="same")],
        ),
    ]
    shown = trades(results)
    text = " ".join(shown.notes)
    assert "18% slower. It stops paying after about 4,000 calls if the start is cold." in text
    assert "the cold start from 20.0 s to 7.20 s" in text and "could NOT be checked" in text
    assert shown.lines == "x = 1" and shown.rows[1][-1] == "-"


def test_bad_options_are_refused(cli):
    refused = cli("tune", "--goal=cold", "--require-hit", "--", "true")
    assert refused.code == 2 and "ships no cache" in refused.stderr
    assert cli("tune", "--code-time-limit=inf", "--", "true").code == 2


def test_the_cold_goal_ships_no_cache_and_builds_no_package(cli):
    program = cli.write("program.py", "import fakec; fakec.build('k'); print(1)")
    outcome = cli("tune", "--goal=cold", "--runs=1", "--save=out", "--", "python", program)
    tuning = outcome["program.py@tuned"]["tuning"]
    assert (outcome.code, tuning["goal"]) == (0, "cold"), outcome
    assert not any("caches" in step["cures"] for step in tuning["steps"])
    assert not any(each["variant"] == "aot" or each["trade"] for each in outcome.run["results"])


DEEP = MODEL.replace("count=4", "count=60") + COMPILE.replace(', backend="counting"', "") + CALL
QUICK = "--goal=cold", "--runs=1", "--time-limit=0.01", "--check-stdout"


@pytest.mark.sweep
def test_tune_advises_compiling_each_block_and_keeps_that_out_of_the_saved_folder(cli):
    program = cli.write("deep.py", DEEP)
    outcome = cli("tune", *QUICK, "--save=out", "--", "python", program, env=LEAN_ENV)
    changed = outcome["deep.py@per-block"]
    assert outcome.code == 0 and changed["trade"]["advised"], outcome
    assert changed["cold"] and changed["verdict"] == "hit" and changed["trade"]["later_call_s"]
    assert {"against": "unchanged", "outcome": "same", "detail": ""} in changed["checks"]
    assert "    net = compile_blocks(Net().eval())" in outcome.stdout
    saved = (path for path in (cli.folder / "out").rglob("*") if path.is_file())
    assert not any(b"compile_blocks" in path.read_bytes() for path in saved)
    assert cli("report", outcome.path, "--html=page.html").code == 0
    assert "def compile_blocks" in (cli.folder / "page.html").read_text()


@pytest.mark.sweep
def test_tune_rejects_a_change_that_alters_the_answer(cli):
    text = DEEP.replace(DOUBLING, "        return x + torch.compiler.is_compiling()\n")
    text = text.replace("Net().eval()", "Net(240).eval(), backend='aot_eager'")
    outcome = cli("tune", *QUICK, "--", "python", cli.write("deep.py", text))
    changed = outcome["deep.py@per-block"]
    assert (outcome.code, changed["status"], changed["trade"]["advised"]) == (0, "skipped", False)
    assert "It changes the output" in changed["reason"] and "WRONG" in outcome.stdout
    assert "compile_blocks" not in outcome.stdout


@pytest.mark.sweep
def test_a_scenario_gets_the_finding_and_the_change(cli):
    builder = """
import coldwarm
scenario = coldwarm.Scenario()

@scenario.torch(compile={"backend": "aot_eager"})
def deep(ctx):
    return Net(200).eval(), ctx.randn("x", 2, 8)
"""
    scenario = cli.write("deep.py", MODEL + builder)
    finding = cli("run", scenario, "--runs=1", "--no-steady").findings()["repeated-blocks"]
    assert "(model.blocks, 200 of Block)" in finding["message"]
    outcome = cli("tune", scenario, *QUICK[:3])
    (found,) = [each["trade"] for each in outcome.run["results"] if each["variant"] == "per-block"]
    # Whether it is advised follows from the later calls' times, which vary with the load.
    assert "cold" in found["helps"] and found["later_call_s"], outcome
    assert "compile=lambda m: compile_blocks(m, backend='aot_eager')" in found["lines"]
