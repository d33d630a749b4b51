"""The default output: the answer first, on one screen, and made of as few starts as can be."""

import io
import shlex
from typing import get_args

import made_runs
import pytest
import recordings
from msgspec import convert

from coldwarm.judge.account import stored_uncounted
from coldwarm.launch.outside.abilities import why_not_traced
from coldwarm.report import concerns, show
from coldwarm.report.terminal import layout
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
    assert len(shown(results, monkeypatch, columns, verbose=True).splitlines()) > len(lines)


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
