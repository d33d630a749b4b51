"""The default output: the answer first, on one screen, and made of as few starts as can be."""

import io
import re
import shlex
from typing import get_args

import made_runs
import pytest
import recordings
from msgspec import convert

from coldwarm.cli import COMMANDS
from coldwarm.judge.account import stored_uncounted
from coldwarm.launch.outside.abilities import why_not_traced
from coldwarm.report import concerns, show
from coldwarm.report.terminal import layout
from coldwarm.results import files
from coldwarm.results.findings import Code, Finding
from coldwarm.results.model import Result

COUNTING = """
import os, pathlib, time, fakec
with open(os.environ["STARTS"], "a") as starts:
    starts.write("warm\\n" if os.listdir(os.environ["FAKE_CACHE"]) else "cold\\n")
if download := os.environ.get("DOWNLOAD"):
    if not os.path.exists(download):
        time.sleep(float(os.environ["DOWNLOAD_S"]))
        pathlib.Path(download).write_text("weights")
    pathlib.Path(download).read_text()
fakec.build("kernel")
"""


def shown(results, monkeypatch, columns=100, verbose=False):
    monkeypatch.setenv("COLUMNS", str(columns))
    out = layout.console()
    out.file = io.StringIO()
    show.show(made_runs.run(0, *results), out, verbose)
    return out.file.getvalue()


def finding(code, message="It is so."):
    return Finding(code=code, message=message, advice="Do this.")


@pytest.mark.parametrize("columns", [80, 100])
@pytest.mark.parametrize("name", ["rmsnorm-cpu", "rmsnorm-gpu", "torch-faults-cpu", "training-gpu"])
def test_real_results_fit_one_screen(monkeypatch, name, columns):
    results = [convert(each, Result) for each in recordings.replay(name).values()]
    lines = shown(results, monkeypatch, columns).splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= columns
    assert (" starts soonest " if len(results) > 1 else " cold and ") in lines[0]
    full = shown(results, monkeypatch, columns, verbose=True).splitlines()
    assert len(full) > len(lines)
    assert max(len(line) for line in full if "──" in line) <= columns


@pytest.mark.parametrize("name", recordings.SUBJECTS)
def test_a_compiler_with_counters_needs_no_traced_cold_start(name):
    assert not any(map(stored_uncounted, recordings.load(name)["cold"]))


def test_long_names_keep_every_figure_whole(monkeypatch):
    results = [made_runs.result(f"layer/{'very-long-' * 9}{n}", cold=6.0 + n) for n in (1, 2)]
    lines = shown(results, monkeypatch, 80).splitlines()
    assert max(len(line) for line in lines if " " in line.strip()) <= 80  # a word is never broken
    for figure in ("8.00 s", "9.00 s"):
        assert any("hit" in line and figure in line and "3.00 s" in line for line in lines)


def test_a_finding_stands_once_with_all_its_rows_and_the_serious_one_first(monkeypatch):
    results = [
        made_runs.result("layer/one", findings=[finding("launch-bound")]),
        made_runs.result("layer/two", findings=[finding("launch-bound", "It differs.")]),
        made_runs.result("layer/three", findings=[finding("key-changed")]),
    ]
    said = shown(results, monkeypatch)
    assert said.count("[launch-bound]") == 1
    assert said.index("three [key-changed]") < said.index("one and two [launch-bound]")


def test_verbose_output_has_every_line_of_evidence_that_the_screen_cuts(monkeypatch):
    long = Finding(code="key-changed", message="So.", advice="", lines=list("abcdefghijklm"))
    results = [made_runs.result(findings=[long])]
    short, full = (shown(results, monkeypatch, verbose=each).splitlines() for each in (False, True))
    assert "      (-v has 3 more lines)" in short and "      m" not in short
    assert "      m" in full


@pytest.mark.parametrize("columns", [40, 60, 80, 100])
def test_a_narrow_table_loses_no_cell(columns):
    rows = [[f"a row of the name {n}", "hit", *(f"{n}{c}.5 ms" for c in range(9))] for n in (1, 2)]
    table = layout.Table(["", "verdict", *"abcdefghi"], rows, left=2)
    lines = [line.plain for line in table.lines(columns)]
    assert max(map(len, lines)) <= columns
    assert all(sum(cell in line for line in lines) == 1 for row in rows for cell in row[2:])


def test_show_prints_both_parts_of_a_merged_exec_and_tune_run(tmp_path):
    deployed, tuned = (
        made_runs.command_result(f"app@{variant}", "app", made_by="tune", warm=warm)
        for variant, warm in (("as-is", 8), ("tuned", 4))
    )
    parts = [
        made_runs.run(0, made_runs.command_result("app", "app")),
        made_runs.run(0, deployed, tuned),
    ]
    parts[1].run_id = "tuning"
    for part in parts:
        files.write(part, tmp_path / f"{part.run_id}.json")
    merged = tmp_path / "merged.out"
    assert made_runs.cli("merge", tmp_path, "-o", merged).returncode == 0
    said = " ".join(made_runs.cli("show", merged).stdout.split())
    assert "app takes 7.00 s cold and 3.00 s warm" in said
    assert "as deployed 9.00 s" in said and "tuned 5.00 s" in said


def test_each_scenario_has_its_own_answer(monkeypatch):
    results = [
        made_runs.result(f"{scenario}/{name}", warm=2 if name == best else 5)
        for name in ("a", "b")
        for scenario, best in (("one", "a"), ("two", "b"))
    ]
    for verbose in (False, True):
        said = shown(results, monkeypatch, verbose=verbose)
        assert "one: Warm, a starts soonest" in said and "two: Warm, b starts soonest" in said


def test_the_help_lists_each_command_once_under_its_question():
    said = made_runs.cli("--help").stdout
    listed = re.findall(r"^  (\w+)  +[A-Z]", said, re.M)
    assert listed == COMMANDS and len(set(listed)) == len(listed)
    assert said.index("survive deployment?") < said.index("  tune ") < said.index("last night?")


def test_every_finding_has_a_rank():
    assert sorted(concerns.SERIOUS + concerns.MINOR) == sorted(get_args(Code))


def test_the_printed_command_cures_the_miss_and_show_prints_it_again(cli):
    program = cli.write("app.py", "import fakec; fakec.build('kernel')")
    words = "exec", "--runs=1", "--env", "FAKE_SALT=hash", "--", "python", program
    missed = cli(*words, env={"PYTHONHASHSEED": None})
    assert missed.result["verdict"] == "miss" and "missed its cache" in missed.stdout
    joined = missed.stdout.replace("\\\n", "")
    (advised,) = [line for line in joined.splitlines() if line.strip().startswith("coldwarm ")]
    assert cli(*shlex.split(advised)[1:], env={"PYTHONHASHSEED": None}).result["verdict"] == "hit"
    short, long = (cli("show", missed.path, *more).stdout for more in ([], ["-v"]))
    assert short[short.index("Findings") :] == missed.stdout[missed.stdout.index("Findings") :]
    assert "[key-changed]" in long and long != short


@pytest.mark.parametrize(("download", "colds"), [(None, 1), ("model.safetensors", 2)])
def test_a_cold_start_is_repeated_only_if_it_lost_time_to_a_first_run(cli, download, colds):
    if reason := why_not_traced():
        pytest.skip(reason)
    env = {"STARTS": cli.write("starts.log", ""), "DOWNLOAD": download, "DOWNLOAD_S": "1"}
    outcome = cli("exec", "--runs=1", "--", "python", cli.write("app.py", COUNTING), env=env)
    starts = env["STARTS"].read_text().split()
    assert outcome.result["verdict"] == "hit" and len(outcome.result["samples"]) == 1
    assert (starts.count("cold"), starts.count("warm")) == (colds, colds + 1)


def test_eager_code_is_started_once_in_later_samples_and_rows_come_as_they_are_measured(cli):
    outcome = cli("run", cli.fake_scenario(), "--runs=2", "--no-steady")
    first, second = outcome["eager"]["samples"]
    assert first["cold"] != first["warm"] and second["cold"] == second["warm"]
    assert all(each["cold"] != each["warm"] for each in outcome["fake"]["samples"])
    said = outcome.stderr
    assert said.index("tiny/fake: hit") < said.index("cold start 2 of 2")
