"""Caches that no row names, from the command line."""

import os
import shlex
import time

import pytest
from test_exec import C_SOURCE
from test_outside_kernel import forbid

from coldwarm import api
from coldwarm.experiments.outside import finder
from coldwarm.launch.outside.abilities import why_no_trials, why_not_traced

pytestmark = pytest.mark.skipif(
    bool(why_not_traced() or why_no_trials()), reason="needs tracing and mount namespaces"
)

JIT = """
import os, pathlib, sys, time
entry = pathlib.Path(sys.argv[1].replace("+", "/")).expanduser()
entry.parent.mkdir(parents=True, exist_ok=True)
if not entry.exists():
    time.sleep(0.5)
    entry.write_bytes(b"compiled")
assert entry.read_bytes() and os.getuid() == int(os.environ["UID"])
pathlib.Path("checkpoint.pt").write_text(str(os.getpid()))
"""


@pytest.fixture
def home(cli):
    folder = cli.folder / "home"
    folder.mkdir()
    cli.env |= {"HOME": str(folder), "UID": str(os.getuid()), "XDG_CACHE_HOME": None}
    cli.write("jit.py", JIT)
    return folder


def pasted(outcome):
    """The options that the finding `not-cold` says to add."""
    assert (outcome.code, outcome.result["verdict"]) == (3, "unproven"), outcome
    return shlex.split(outcome.findings()["not-cold"]["advice"].partition("add: ")[2])


@pytest.mark.parametrize("used", [False, True], ids=["new", "used"])
def test_an_unknown_cache_gets_a_true_cold_start_and_stays_as_it_was(cli, home, used):
    entry = home / ".cache/jit/kernel.bin"
    if used:
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text("theirs")
        os.utime(entry, (1e9, 1e9))
    command = "python", "jit.py", "~+.cache+jit+kernel.bin"
    outcome = cli("exec", "-v", "--runs=2", "--require-hit", "--", *command)
    result, said = outcome.result, " ".join(outcome.stdout.split())
    assert (outcome.code, result["verdict"]) == (0, "hit"), outcome
    assert all(sample["cold"]["ready_s"] > 0.5 for sample in result["samples"])
    assert result["outside"]["covered"] == [str(entry.parent)]
    assert "Covered with a private folder" in said
    assert "~/.cache/jit was taken for a cache, since it lies under your cache folder" in said
    assert (cli.folder / "checkpoint.pt").read_text()
    if used:
        assert (entry.read_text(), entry.stat().st_mtime) == ("theirs", 1e9)


@pytest.mark.parametrize(
    ("place", "option"), [(".+engine.plan", "--prepare-cold"), (".+plans+a.plan", "--cache-dir")]
)
def test_any_other_cache_is_named_with_a_line_that_makes_its_figures_true(cli, home, place, option):
    command = "--require-hit", "--", "python", "jit.py", place
    line = pasted(cli("exec", "--runs=1", *command))
    outcome = cli("exec", "--runs=2", *line, *command)
    assert (line[0], outcome.code, outcome.result["findings"]) == (option, 0, []), outcome
    for sample in outcome.result["samples"]:
        assert sample["cold"]["ready_s"] > 0.5 and sample["cache_bytes"] == len(b"compiled")


def test_a_prepare_cold_that_misses_the_cache_proves_nothing(cli, home):
    options = "--runs=1", "--require-hit", "--prepare-cold", "rm -f other.plan"
    assert (
        "engine.plan" in pasted(cli("exec", *options, "--", "python", "jit.py", "engine.plan"))[1]
    )


@pytest.mark.sweep
def test_a_leak_beside_a_hit_is_named_and_then_counted(cli, home):
    cli.write("a.c", C_SOURCE)
    script = "test -x a.out || cc a.c; ./a.out; python -c \"import fakec; fakec.build('k')\""
    command = "--runs=1", "--require-hit", "--", "sh", "-c", script
    result = cli("exec", *pasted(cli("exec", *command)), *command).result
    assert (result["verdict"], result["outside"]["removed"]) == ("hit", [f"{cli.folder}/a.out"])
    (sample,) = result["samples"]
    assert [layer["files_written"] for layer in sample["cold"]["layers"].values()].count(1) == 2


def test_a_result_that_is_computed_only_when_absent_is_left_alone_and_said(cli, home):
    script = "test -e stats.json || { sleep 0.4; echo 6 > stats.json; }; cat stats.json"
    outcome = cli("exec", "--runs=1", "--", "sh", "-c", script)
    assert (outcome.result["verdict"], (cli.folder / "stats.json").read_text()) == ("none", "6\n")
    assert "stats.json only when absent" in " ".join(outcome.stdout.split())


def test_prepare_runs_before_every_start_and_the_count_is_said_first(cli, home):
    options = "--prepare", "echo item > inbox; echo p >> log", "--prepare-cold", "echo c >> log"
    outcome = cli("exec", "--runs=2", *options, "--", "sh", "-c", "rm inbox && echo s >> log")
    assert outcome.stderr.startswith("The command will run about 5 times"), outcome
    # The search runs --prepare-cold once more, to see what it removes.
    assert "".join((cli.folder / "log").read_text().split()) == "pcspspscpcsps"


def test_a_prepare_that_fails_ends_the_run_with_its_words(cli):
    outcome = cli("exec", "--prepare", "echo no database >&2; exit 4", "--", "touch", "ran")
    assert outcome.code == 1 and not (cli.folder / "ran").exists()
    assert "The command of --prepare exited with status 4: no database" in outcome.stderr


def test_a_cache_that_only_a_cold_start_uses_is_found_too(cli, home):
    script = (
        "cat {cache}/plan || { python jit.py '~+.cache+jit+kernel.bin'; echo p > {cache}/plan; }"
    )
    result = cli("exec", "--runs=1", "--", "sh", "-c", script).result
    assert (result["verdict"], result["outside"]["covered"]) == ("hit", [f"{home}/.cache/jit"])
    assert result["cold"]["ready_s"] > 0.5


def test_a_cache_of_cold_starts_is_not_covered_beside_a_record_of_every_start(cli, home):
    script = (
        "cat {cache}/plan || { python jit.py '~+.cache+jit+kernel.bin'; echo p > {cache}/plan; }"
    )
    script += "; echo >> ~/.cache/jit/done; echo >> starts.log"
    result = cli("exec", "--runs=1", "--", "sh", "-c", script).result
    assert (result["verdict"], result["outside"]["covered"]) == ("unproven", [])
    assert (home / ".cache/jit/done").read_text() == (cli.folder / "starts.log").read_text()


def test_a_cache_that_a_trial_has_no_time_to_build_is_named(cli, home, monkeypatch):
    cli.write("engine.plan", "built earlier")
    monkeypatch.setattr(finder, "LEAST_TRIAL_PATIENCE_S", 0.5)
    monkeypatch.chdir(cli.folder)
    words = ["sh", "-c", "cat engine.plan || { sleep 60; echo new > engine.plan; }"]
    (result,) = api.command(words, runs=1, lock="none", when_busy="ignore").results
    assert result.verdict == "unproven" and result.outside.uncovered[0].endswith("engine.plan")


def test_a_folder_that_a_probe_reports_is_left_alone_if_an_input_lies_there(cli, home):
    cli.write("mine/labels.json", "[]")
    time.sleep(0.1)  # A file's time is too coarse to tell it from the start's own otherwise.
    program = "import os, time, fakec; os.environ['FAKE_CACHE'] = 'mine'; open('mine/labels.json');"
    result = cli(
        "exec", "--runs=1", "--", "python", "-c", f"{program} time.sleep(0.05); fakec.build('k')"
    ).result
    assert (result["status"], result["outside"]["covered"]) == ("ok", [])


def test_a_folder_that_a_probe_reports_keeps_its_counters(cli, home):
    program = "import os, fakec; os.environ['FAKE_CACHE'] = 'mine'; fakec.build('k')"
    (cli.folder / "mine").mkdir()
    result = cli("exec", "--runs=1", "--", "python", "-c", program).result
    assert (result["verdict"], result["findings"]) == ("hit", [])
    assert list(result["samples"][0]["warm"]["layers"]) == ["fake"]


def test_a_folder_that_a_probe_reports_is_left_alone_if_outputs_go_there_too(cli, home):
    program = (
        "import os, time, fakec; os.environ['FAKE_CACHE'] = 'out'; fakec.build('k');"
        "time.sleep(0.05); open('out/answers', 'a').write('x')"
    )
    (cli.folder / "out").mkdir()
    outcome = cli("exec", "--runs=1", "--", "python", "-c", program)
    assert (outcome.result["verdict"], outcome.result["outside"]["covered"]) == ("unproven", [])
    assert (cli.folder / "out/answers").read_text() == "xxx"


def test_cache_dir_covers_by_hand_and_drills_work_on_it(cli, home):
    drills = ("--drill=moved", "--drill=read-only", "--drill=new-container", "--drill=truncated")
    command = ("python", "jit.py", "~+models+kernel.pt")
    outcome = cli("rehearse", *drills, "--cache-dir", home / "models", "--", *command)
    assert [r["verdict"] for r in outcome.run["results"]] == ["hit"] * 5, outcome
    assert os.listdir(home) == []
    refused = cli("exec", "--cache-dir", ".", "--", "true")
    assert refused.code == 2 and "would hide the working folder" in refused.stderr


@pytest.mark.sweep
def test_a_scenarios_unknown_cache_is_covered(cli, home):
    scenario = """
        import runpy, sys, coldwarm
        scenario = coldwarm.Scenario()

        def compile(function):
            sys.argv[1:] = ["~+.cache+jit+kernel.bin"]
            runpy.run_path("jit.py")
            return function

        @scenario.python(compile=compile)
        def build(ctx):
            return abs, -1
    """
    result = cli("run", cli.write("s.py", scenario), "--runs=1", "--no-steady").result
    assert (result["verdict"], result["cold"]["first_run_s"] > 0.5) == ("hit", True)


def test_a_program_with_nothing_suspect_costs_one_untimed_warm_start(cli, home):
    cli.write("settings.toml", "a = 1")
    cli.write("weights.safetensors", "weights")
    script = "cat settings.toml weights.safetensors; echo start >> starts.log"
    outcome = cli("exec", "--runs=2", "--", "sh", "-c", script)
    assert (outcome.result["verdict"], outcome.result["findings"]) == ("none", [])
    assert len((cli.folder / "starts.log").read_text().split()) == 2 * 2 + 1
    assert "It used no cache outside the sandbox" in " ".join(outcome.stdout.split())


@pytest.mark.parametrize(
    "forbidden",
    [("unshare",), pytest.param(("unshare", "seccomp"), marks=pytest.mark.sweep)],
    ids=" and ".join,
)
@pytest.mark.sweep
def test_where_a_container_forbids_it_the_proof_and_the_doctor_say_so(cli, home, forbidden):
    cli.before_exec = lambda: forbid(*forbidden)
    outcome = cli("exec", "--runs=1", "--", "python", "jit.py", "~+.cache+jit+kernel.bin")
    said, doctor = (" ".join(each.stdout.split()) for each in (outcome, cli("doctor")))
    assert "Operation not permitted" in doctor
    if "seccomp" in forbidden:
        assert outcome.result["verdict"] == "none"
        assert "Outside files were not checked" in said and "not checked" in doctor
    else:
        assert outcome.result["verdict"] == "unproven"
        assert "~/.cache/jit" in outcome.findings()["not-cold"]["message"]
