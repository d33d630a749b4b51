"""What would be a hit only because code ran eager, or because coldwarm gave a cache its folder."""

import subprocess
import sys

import pytest
from measuring import Pair
from test_verdict_rules import adding, start

from coldwarm.judge import findings, verdict
from coldwarm.protocol import events

KERNEL = "import fakec\nfakec.build('kernel')"


@pytest.mark.parametrize("kind", ["compile-error", "recompile-limit", "fell-back"])
def test_a_start_in_which_a_function_ran_eager_is_no_hit(kind):
    cold, warm = start(misses="a", stored="a"), start(hits="a")
    assert verdict.judge(verdict.Case(cold, warm)) == "hit"
    case = verdict.Case(cold, adding(warm, notes=events.Note(kind=kind, name="decode")))
    assert verdict.judge(case) == "partial"
    (finding,) = findings.for_sample(case)
    assert "decode" in finding.message and "eager" in finding.message


FALLS_BACK = """
import contextlib, torch

def stops_at_the_limit(x):
    return x.sin()

def fails(x):
    return x.cos()

def prints_in_a_loop(x):
    for _ in range(2):
        x = x.exp()
        print()
    return x

def broken(graph, inputs):
    raise ValueError("no kernels today")

limited = torch.compile(stops_at_the_limit, dynamic=False)
limited(torch.ones(4))
with torch.compiler.set_stance("eager_on_recompile"):
    limited(torch.ones(4)), limited(torch.ones(5))
with torch._dynamo.config.patch(recompile_limit=1):
    limited(torch.ones(6))
with contextlib.suppress(Exception):
    torch.compile(fails, backend=broken)(torch.ones(4))
torch.compile(prints_in_a_loop)(torch.ones(4))
"""


@pytest.mark.sweep
def test_each_way_in_which_torch_falls_back_is_seen(cli):
    pair = Pair(cli, FALLS_BACK)
    notes = [note for note in pair.case.warm.notes if note.kind in verdict.RAN_EAGER]
    assert [(note.kind, note.name.split(" (")[0], note.cause) for note in notes] == [
        ("fell-back", "A compiled function", "torch.stance"),
        ("recompile-limit", "stops_at_the_limit", None),
        ("compile-error", "fails", "torch.caught-error"),
        ("fell-back", "prints_in_a_loop", "torch.skipped-frame"),
    ]
    assert pair.summary[0] == "partial" and pair.warm["fx_graph"].misses == 0


JITTED = "import numba\n\n@numba.njit(cache=True)\ndef half(x):\n    return x / 2\n\nhalf(3)\n"


@pytest.mark.sweep
def test_a_program_that_goes_on_in_python_when_numba_fails_is_no_hit(cli):
    program = JITTED + "try:\n    numba.njit(lambda: open('a'))()\nexcept Exception:\n    pass"
    assert Pair(cli, program).summary == ("partial", ["compiler-off"])


@pytest.fixture
def blocked(cli):
    """A path under which not even root can write."""
    return cli.write("blocked", "")


def test_a_variable_that_names_an_unwritable_folder_fails_the_gate_at_no_further_start(
    cli, blocked
):
    def measure(folder):
        log = cli.folder / f"{folder.name}.log"
        words = ("--runs=1", "--require-hit", "--", "python", "-c", KERNEL)
        outcome = cli("exec", *words, env={"FAKE_CACHE": folder, "FAKE_LOG": log})
        return outcome, log.read_text().count("begin")

    (bad, starts), (good, usual) = measure(blocked / "bad"), measure(cli.folder / "new" / "good")
    assert (bad.code, good.code, starts) == (3, 0, usual)
    finding = bad.findings()["cache-off"]
    assert "blocked/bad" in finding["message"] and finding["env"] == {"FAKE_CACHE": "{cache}"}
    assert not (cli.folder / "new").exists()


def test_a_default_that_the_program_gives_a_variable_is_the_real_folder(cli, blocked):
    program = f"import os\nos.environ.setdefault('FAKE_CACHE', 'blocked/a')\n{KERNEL}"
    assert Pair(cli, program).summary == ("hit", ["cache-off"])
    assert Pair(cli, program, env={"FAKE_CACHE": "fine"}).summary == ("hit", [])


STORES = """
import os, pathlib, sys
entry = pathlib.Path(os.environ.get(sys.argv[1]) or os.environ["TRITON_HOME"], sys.argv[2])
entry.parent.mkdir(parents=True, exist_ok=True)
entry.read_text() if entry.exists() else entry.write_text("code")
"""
TRITON = ("TRITON_HOME", ".triton/cache/a1/k.cubin")


@pytest.mark.parametrize(
    ("entry", "env", "wrapper", "variable"),
    [
        (TRITON, {"HOME": "blocked"}, (), "TRITON_HOME"),
        (TRITON, {}, ("env", "HOME=blocked"), "TRITON_HOME"),
        (TRITON, {"HOME": "blocked", "TRITON_CACHE_DIR": "fine"}, (), None),
        (TRITON, {"TRITON_CACHE_DIR": "blocked/a"}, (), "TRITON_CACHE_DIR"),
        (("TORCH_EXTENSIONS_DIR", "a.so"), {"HOME": "blocked", "XDG_CACHE_HOME": "fine"}, (), None),
        (
            ("TORCH_EXTENSIONS_DIR", "a.so"),
            {"XDG_CACHE_HOME": "blocked"},
            (),
            "TORCH_EXTENSIONS_DIR",
        ),
    ],
)
@pytest.mark.sweep
def test_the_real_folder_follows_the_variables_and_the_home(
    cli, blocked, entry, env, wrapper, variable
):
    pair = Pair(cli, STORES, env=env, python=(*wrapper, "python"), arguments=entry)
    assert [each.variable for each in pair.case.cold.unwritable] == ([variable] if variable else [])


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("cure", "fails"),
    [
        ({}, True),
        ({"NUMBA_CACHE_DIR": "blocked/numba"}, True),
        ({"NUMBA_CACHE_DIR": "fine"}, False),
        ({"XDG_CACHE_HOME": "fine"}, False),
    ],
)
def test_numba_is_reported_exactly_where_it_would_find_no_folder(cli, blocked, cure, fails):
    cli.write("__pycache__", "")
    env = {"HOME": "blocked", "XDG_CACHE_HOME": None, **cure}
    pair = Pair(cli, JITTED, env=env)
    assert pair.summary == ("hit", ["cache-off"] if fails else [])
    plain = {name: value for name, value in (cli.env | env).items() if value}
    done = subprocess.run(
        [sys.executable, "app.py"], cwd=cli.folder, env=plain, capture_output=True
    )
    assert (b"no locator available" in done.stderr) == fails
