"""Drills: on the fake compiler, on commands, and what they find in the real frameworks."""

import pytest
from made_runs import cli
from programs import LEAN

from coldwarm.launch.machine import describe

DRILLS = ["moved", "new-container", "read-only", "stampede", "killed", "truncated", "changed"]


def drill(outcome, name):
    (found,) = [r for r in outcome.run["results"] if r["id"].endswith(f"@{name}")]
    return found


def story(result):
    return result["drill"]["outcome"], result["drill"]["heals"]


def only(*names):
    return [word for name in names for word in ("--drill", name)]


@pytest.fixture(scope="module")
def fake(shared_cli):
    scenario = shared_cli.fake_scenario()
    change = ("--warm-env", "FAKE_SALT=new")
    return shared_cli("rehearse", scenario, "--ranks=2", "--kills=1", *change)


def test_every_drill_is_an_ordinary_result(fake):
    ids = [result["id"] for result in fake.run["results"]]
    assert ids == ["tiny/fake", *(f"tiny/fake@{name}" for name in DRILLS)], fake
    assert max(map(len, fake.stdout.splitlines())) <= 100
    plain, moved = fake["fake"], drill(fake, "moved")
    assert moved["drill"]["cost"] == moved["warm"]["ready_s"] / plain["warm"]["ready_s"]
    assert "tiny/fake@moved" in cli("export", fake.path, "--format", "csv").stdout
    assert cli("compare", fake.path, fake.path).returncode == 0


@pytest.mark.parametrize("name", ["moved", "new-container", "read-only", "stampede"])
def test_a_sound_cache_passes(fake, name):
    result = drill(fake, name)
    assert (result["status"], result["verdict"], story(result)) == ("ok", "hit", ("hit", None))
    assert {check["outcome"] for check in result["checks"]} == {"same"}


def test_a_cut_entry_crashes_for_good_and_fails_the_run(fake):
    result = drill(fake, "truncated")
    assert (fake.code, result["status"], story(result)) == (1, "error", ("crashed", False))
    assert "IndexError" in result["reason"] and "checksum" in result["drill"]["advice"]


def test_a_change_that_is_in_the_key_recompiles_and_heals(fake):
    result = drill(fake, "changed")
    assert (result["verdict"], story(result)) == ("miss", ("recompiled", True))
    assert "On an empty cache the same change takes" in result["drill"]["summary"]


TOOL = """
import hashlib, os, sys, time
folder, habit = sys.argv[1:3]
name = hashlib.md5(folder.encode()).hexdigest() if habit == "keys-its-path" else "plan"
entry = os.path.join(folder, name + ".bin")
if habit == "locks":
    open(os.path.join(folder, "x.lock"), "w").close()
if not os.path.exists(entry):
    with open(entry, "w") as file:
        time.sleep(0.5)
        file.write(os.environ.get("ANSWER", "42") * 8)
while habit == "waits" and os.path.getsize(entry) < 16:
    time.sleep(0.1)
print(open(entry).read())
"""


@pytest.mark.parametrize(
    ("name", "habit", "options", "expected", "code"),
    [
        ("moved", "keys-its-path", [], ("recompiled", True), 0),
        ("read-only", "locks", [], ("crashed", False), 1),
        ("killed", "plain", ["--check-stdout"], ("wrong-output", False), 1),
        ("truncated", "waits", ["--timeout=3"], ("hung", False), 1),
        ("changed", "plain", ["--check-stdout", "--warm-env=ANSWER=7"], ("wrong-output", False), 1),
        ("changed", "plain", ["--warm-env=ANSWER=7"], ("hit", None), 0),
    ],
)
@pytest.mark.sweep
def test_a_commands_weakness_is_found(cli, name, habit, options, expected, code):
    cli.write("tool.py", TOOL)
    command = ("python", "tool.py", "{cache}", habit)
    outcome = cli("rehearse", *only(name), *options, "--", *command)
    assert (story(drill(outcome, name)), outcome.code) == (expected, code), outcome


def test_a_named_file_is_a_commands_output(cli):
    cli.write("tool.py", TOOL)
    command = ("sh", "-c", "python tool.py {cache} plain > answer.txt")
    outcome = cli("rehearse", *only("truncated"), "--check-file=answer.txt", "--", *command)
    assert "answer.txt has other bytes" in drill(outcome, "truncated")["reason"]


def test_a_cache_that_never_hits_is_not_drilled(cli):
    outcome = cli("rehearse", cli.fake_scenario(), "--env", "FAKE_FAULT=unstored")
    assert "never-stored" in outcome.findings("fake")
    assert {drill(outcome, name)["status"] for name in DRILLS} == {"skipped"}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "Give a scenario, or a command"),
        (["noop", "--drill=changed"], "--warm-env"),
        (["noop", "--check-stdout"], "for a command"),
        (["noop", "--only=eager"], "Eager code has nothing to ship"),
    ],
)
def test_bad_usage_names_its_cure(cli, words, said):
    outcome = cli("rehearse", *words)
    assert outcome.code == 2 and said in outcome.stderr


@pytest.mark.sweep
def test_jax_misses_when_moved_and_never_heals_a_cut_entry(cli):
    outcome = cli("rehearse", "noop", "--only=jax", *only("moved", "truncated"))
    moved = drill(outcome, "moved")
    assert (moved["verdict"], moved["drill"]["cure"]["works"]) == ("miss", True), outcome
    assert "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES=none" in moved["drill"]["advice"]
    assert story(drill(outcome, "truncated")) == ("recompiled", False)


ON_CPU = ("--only=torch", "--device=cpu")


@pytest.mark.sweep
def test_torch_rebuilds_its_header_in_a_new_container(cli):
    result = drill(cli("rehearse", "noop", *ON_CPU, *only("new-container")), "new-container")
    (finding,) = result["findings"]
    assert (result["verdict"], finding["code"]) == ("partial", "rebuilt")
    assert "counters say hit" in finding["message"] and "precompiled header" in finding["message"]


@pytest.mark.sweep
def test_a_cut_torch_kernel_crashes_every_later_start(cli):
    outcome = cli("rehearse", "noop", *ON_CPU, *LEAN, *only("truncated"))
    trials = drill(outcome, "truncated")["drill"]["trials"]
    (kernel,) = [trial for trial in trials if trial["label"].startswith("C++ kernel *.so")]
    assert (kernel["outcome"], kernel["heals"], outcome.code) == ("crashed", False, 1)


CUSTOM_OP = """
import torch, coldwarm
scenario = coldwarm.Scenario()
library = torch.library.Library("drill", "DEF")
library.define("shift(Tensor x) -> Tensor")
library.impl("shift", lambda x: x + %d, "CompositeImplicitAutograd")

@scenario.torch
def build(ctx):
    return lambda x: torch.ops.drill.shift(x).sin(), ctx.randn("x", 64)
"""


@pytest.mark.sweep
def test_a_changed_custom_op_hits_with_wrong_numbers(cli):
    old, new = (cli.write(f"v{n}/op.py", CUSTOM_OP % n) for n in (1, 2))
    outcome = cli("rehearse", old, *ON_CPU, *LEAN, *only("changed"), "--warm-scenario", new)
    result = drill(outcome, "changed")
    assert (result["verdict"], result["status"], outcome.code) == ("hit", "wrong-output", 1)
    assert "and is right" in result["drill"]["summary"]


@pytest.mark.sweep
def test_another_vector_width_hits_with_wrong_numbers(cli):
    if describe().cpu_vector != "avx512f":
        pytest.skip("needs a CPU with both AVX-512 and AVX2")
    narrower = ("--warm-env", "ATEN_CPU_CAPABILITY=avx2")
    scenario = cli.write("op.py", CUSTOM_OP % 1)
    outcome = cli("rehearse", scenario, *ON_CPU, *only("changed"), *narrower)
    assert drill(outcome, "changed")["status"] == "wrong-output", outcome
    assert "The cache hit, yet the output is wrong" in outcome.stdout
