"""coldwarm nightly, and the examples for schedulers."""

import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from made_runs import ROOT, fill, result, run

from coldwarm.results import source

EXAMPLES = ROOT / "docs/scheduling"
PROGRAM = """\
import coldwarm
import fakec

scenario = coldwarm.Scenario()


@scenario.python(name="fake", compile=fakec.compile, env={"FAKE_CACHE": "{cache}"})
def build(ctx):
    return (lambda x: x * 2), ctx.randn("x", 8)
"""
# Stands in for coldwarm, and does to the run that it stores what FAULT says.
SABOTEUR = """\
import json, os, pathlib, subprocess, sys

coldwarm, words, fault = [sys.executable, "-m", "coldwarm"], sys.argv[1:], os.environ["FAULT"]
if words[0] == "nightly":  # It starts each step through this script again.
    from coldwarm.cli import main
    main()
if words[0] != "run":
    os.execv(sys.executable, coldwarm + words)
if fault == "nothing":
    sys.exit()
_, _, store, _, copy, *rest = words
shard = ["--shard", "1/2"] if fault == "shard" else []
subprocess.run([*coldwarm, "run", "--json", "part.json", *shard, *rest], check=True)
run = json.loads(pathlib.Path("part.json").read_text())
if shard:
    subprocess.run([*coldwarm, "merge", "part.json", "--store", store, "--json", copy])
    sys.exit()
for result in run["results"]:  # other tests load this machine on any night
    result["findings"] = [f for f in result["findings"] if f["code"] != "host-busy"]
    if fault == "busy":
        result["findings"] += [{"code": "host-busy", "message": "Six hogs ran.", "advice": ""}]
        result["warm"]["first_run_s"] *= 20
if fault == "clock":
    run["started"] = str(int(run["started"][:4]) + 4) + run["started"][4:]
text = json.dumps(run)
pathlib.Path(copy).write_text(text)
pathlib.Path(store, run["run_id"] + ".json").write_text(text[:500] if fault == "cut" else text)
"""
REPORTS = {
    "edit": "with    an edit of the scenario",
    "cut": "a later run cannot be read",
    "clock": "Set the wrong clock",
    "shard": "lacks some of its shards",
    "busy": "Six hogs ran",
}
QUICK = ("--runs", "1", "--no-explain", "--no-steady")


@pytest.fixture
def bare_env(cli):
    """What cron gives a job, and what keeps this test apart from others."""
    program = cli.write("bin/coldwarm", f'#!/bin/sh\nexec "{sys.executable}" -m coldwarm "$@"')
    program.chmod(0o755)
    cli.write("tiny.py", PROGRAM)
    kept = {name: cli.env[name] for name in ("TMPDIR", "COLDWARM_LOCK_DIR", "PYTHONPATH")}
    kept["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return {"PATH": "/usr/bin:/bin", **kept}


@pytest.fixture
def nightly(cli, bare_env):
    def start(*words, program="bin/coldwarm", **env):
        return subprocess.Popen(
            [program, "nightly", "--store", "the store", *words],
            cwd=cli.folder,
            env=bare_env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


def ended(process):
    output, _ = process.communicate(timeout=300)
    return process.returncode, output


def stored(cli):
    return [each for _, each in sorted(source.scan(cli.folder / "the store", pytest.fail))]


@pytest.fixture
def saboteur(cli):
    program = cli.write("bin/saboteur", f"#!{sys.executable}\n{SABOTEUR}")
    program.chmod(0o755)
    return str(program)


def play(cli, nightly, saboteur, nights, slow_from, miss_on, faults):
    """The slowdown is accepted on the morning after its second night."""
    said, logs = {}, {}
    for night in range(1, nights + 1):
        fault = faults.get(night, "")
        flags = ["--env", f"FAKE_LOAD_S={1.5 if night >= slow_from else 0.2}"]
        flags += ["--env", "FAKE_COMPILE_S=0.2", "--label", f"night={night}"]
        if night == miss_on:
            flags += ["--env", "FAKE_SALT=pid"]
        salted = PROGRAM.replace('env={"', 'env={"FAKE_SALT": "pid", "')
        cli.write("tiny.py", salted if fault == "edit" else PROGRAM)
        # Other tests share this machine, so only a change of 150% counts.
        env = {"COLDWARM_CHECK": "--threshold 150", "program": saboteur, "FAULT": fault}
        process = nightly("tiny.py", *QUICK, *flags, **env)
        status, output = ended(process)
        assert (status, bool(output)) in ((0, False), (3, True)), output
        logs[night] = next((cli.folder / "the store/logs").glob(f"*-{process.pid}.log")).read_text()
        if status:
            said[night] = output
        if night == slow_from + 1:
            assert cli("check", "the store", "--accept").code == 0
    alarming = [night for night, fault in faults.items() if fault != "busy"]
    assert list(said) == sorted([miss_on, slow_from, slow_from + 1, *alarming]), said
    for night, fault in faults.items():
        where = logs if fault == "busy" else said  # one busy night is no reason for a mail
        assert [n for n, text in where.items() if REPORTS[fault] in text] == [night], where
    assert "verdict: hit -> miss" in said[miss_on] and "FAKE_SALT (unset) -> pid" in said[miss_on]
    for night in (slow_from, slow_from + 1):
        assert re.search(r"slower +cache load \+ run: .*\n +phase: first call", said[night])
        assert "flag FAKE_LOAD_S 0.2 -> 1.5" in said[night]
        assert f"label night {slow_from - 1} -> {slow_from}" in said[night]
    assert len(list((cli.folder / "the store").glob("*.json"))) == nights
    assert "hit -&gt; miss" in (cli.folder / "the store/report.html").read_text()


@pytest.mark.sweep
def test_a_week_of_nights(cli, nightly, saboteur):
    play(cli, nightly, saboteur, nights=7, slow_from=5, miss_on=3, faults={})


@pytest.mark.sweep
def test_a_month_of_nights(cli, nightly, saboteur):
    faults = {6: "edit", 12: "cut", 20: "clock", 23: "shard", 26: "busy"}
    play(cli, nightly, saboteur, nights=30, slow_from=16, miss_on=9, faults=faults)


def test_a_night_that_stores_nothing_speaks(cli, nightly, saboteur):
    fill(cli.folder / "the store", [run(0, result())])
    status, output = ended(nightly("tiny.py", program=saboteur, FAULT="nothing"))
    assert status == 1 and "Nothing was stored tonight" in output


@pytest.mark.sweep
def test_the_third_busy_night_in_a_row_speaks(cli, nightly, saboteur):
    nights = [ended(nightly("tiny.py", *QUICK, program=saboteur, FAULT="busy")) for _ in range(3)]
    assert nights[:2] == [(0, "")] * 2
    assert nights[2][0] == 1 and "inconclusive for 3 runs in a row" in nights[2][1]


def test_the_command_leaves_a_programs_words_alone(cli):
    words = ("exec", "--runs", "1", "--", "true", "--store", "elsewhere", "--help")
    env = {"COLDWARM_STORE": "the store"}
    done = cli("nightly", *words, env=env | {"COLDWARM_CHECK": "--budget warm.ready_s=1ns"})
    assert done.code == 3 and "budget for warm.ready_s" in done.stdout
    assert stored(cli)[0].results[0].command == list(words[4:])
    assert "budget for warm.ready_s" in (cli.folder / "the store/report.html").read_text()
    assert "COLDWARM_CHECK" in cli("nightly", "tiny.py", "--help").stdout
    assert cli("nightly", "--store").code == cli("nightly", "--store", "/dev/null").code == 2


def test_a_night_that_finds_the_last_one_going_leaves_it_alone(cli, nightly, wait_for):
    log = cli.folder / "fake.log"
    words = ("tiny.py", *QUICK, "--env", f"FAKE_LOG={log}", "--env", "FAKE_LOAD_S=100")
    first = nightly(*words)
    try:
        wait_for(lambda: log.exists() and "begin hit" in log.read_text())
        status, output = ended(nightly(*words))
        assert status == 1 and f"(pid {first.pid}," in output and "still going" in output
        assert first.poll() is None
    finally:
        first.send_signal(signal.SIGTERM)
    assert ended(first)[0] == 130
    assert not os.listdir(cli.temp)


def test_a_night_that_is_killed_takes_its_program_with_it(cli, nightly, wait_for):
    pid = cli.folder / "pid"
    night = nightly("exec", "--runs=1", "--", "sh", "-c", "echo $$ > pid; exec sleep 100")
    program = psutil.Process(int(wait_for(lambda: pid.exists() and pid.read_text())))
    night.kill()
    ended(night)
    wait_for(lambda: not program.is_running() and not os.listdir(cli.temp))


def test_a_failure_and_bad_usage_have_their_own_status(cli, nightly):
    status, output = ended(nightly("exec", "--runs", "1", "--", "false"))
    assert status == 1 and "status: error" in output
    assert stored(cli)[0].results[0].status == "error"
    status, output = ended(nightly("nowhere.py"))
    assert status == 2 and "There is no scenario" in output and "Report" not in output


# A stand-in for sbatch: it runs each job at once, so the dependency holds by itself.
SBATCH = """\
#!/bin/bash
tasks=1
while [[ $1 == --* ]]; do [[ $1 == --array=* ]] && tasks=${1##*-}; shift; done
for task in $(seq "$tasks"); do SLURM_ARRAY_TASK_ID=$task "$@" >&2; done
echo 77
"""


@pytest.mark.sweep
def test_the_slurm_example_shards_merges_and_reports(cli, bare_env):
    cli.write("bin/sbatch", SBATCH).chmod(0o755)
    cli.write("other.py", PROGRAM)
    done = subprocess.run(
        [EXAMPLES / "slurm.sh", "the store", "3", "tiny.py", "other.py", *QUICK],
        cwd=cli.folder,
        env=bare_env | {"PATH": f"{cli.folder}/bin:/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert "no history yet" in done.stderr and "Shard 3/3 has nothing" in done.stderr, done.stderr
    (whole,) = stored(cli)
    assert whole.complete and [part["shard"] for part in whole.merged_from] == ["1/3", "2/3", "3/3"]
    assert [(r.id, r.verdict) for r in whole.results] == [
        ("other/fake", "hit"),
        ("tiny/fake", "hit"),
    ]
    assert (cli.folder / "the store/report.html").exists()


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "a/b"])
def test_a_bad_shard_is_refused(cli, shard):
    done = cli("run", cli.fake_scenario(), "--shard", shard)
    assert done.code == 2 and "from 1 to N" in done.stderr


def checked_by(program, *words):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_workflow_passes_actionlint():
    assert checked_by("actionlint", EXAMPLES / "github-actions.yml") == ""


def test_the_slurm_script_passes_shellcheck():
    assert checked_by("shellcheck", EXAMPLES / "slurm.sh") == ""


def test_the_units_pass_systemds_check(tmp_path):
    for name in ("coldwarm.service", "coldwarm.timer"):
        text = (EXAMPLES / name).read_text()
        (tmp_path / name).write_text(text.replace("/opt/coldwarm/.venv", sys.prefix))
    assert str(tmp_path) not in checked_by("systemd-analyze", "verify", *tmp_path.iterdir())
