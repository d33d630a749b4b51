"""scripts/nightly, and the examples for schedulers."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from made_runs import ROOT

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
QUICK = ("--runs", "1", "--no-explain", "--no-steady")


@pytest.fixture
def bare_env(cli):
    """What cron gives a job, and what keeps this test apart from others."""
    program = cli.write("bin/coldwarm", f'#!/bin/sh\nexec "{sys.executable}" -m coldwarm "$@"')
    program.chmod(0o755)
    cli.write("tiny.py", PROGRAM)
    kept = {name: cli.env[name] for name in ("TMPDIR", "COLDWARM_LOCK_DIR", "PYTHONPATH")}
    kept["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return {"PATH": "/usr/bin:/bin", "COLDWARM": str(program), **kept}


@pytest.fixture
def nightly(cli, bare_env):
    def start(*words, **env):
        return subprocess.Popen(
            [ROOT / "scripts/nightly", "--store", "the store", *words],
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
    return [run for _, run in sorted(source.scan(cli.folder / "the store", pytest.fail))]


def play(cli, nightly, nights, slow_from, miss_on):
    """Returns what each night said. The slowdown is accepted on the morning after its second."""
    said = {}
    for night in range(1, nights + 1):
        flags = ["--env", f"FAKE_LOAD_S={1.5 if night >= slow_from else 0.2}"]
        flags += ["--env", "FAKE_COMPILE_S=0.2", "--label", f"night={night}"]
        if night == miss_on:
            flags += ["--env", "FAKE_SALT=pid"]
        # Other tests share this machine, so only a change of 150% counts.
        status, output = ended(nightly("tiny.py", *QUICK, *flags, COLDWARM_CHECK="--threshold 150"))
        assert (status, bool(output)) in ((0, False), (3, True)), output
        if status:
            said[night] = output
        if night == slow_from + 1:
            assert cli("check", "the store", "--accept").code == 0
    assert list(said) == sorted([miss_on, slow_from, slow_from + 1]), said
    assert "verdict: hit -> miss" in said[miss_on] and "FAKE_SALT (unset) -> pid" in said[miss_on]
    for night in (slow_from, slow_from + 1):
        assert re.search(r"slower +cache load \+ run: .*\n +phase: first call", said[night])
        assert "flag FAKE_LOAD_S 0.2 -> 1.5" in said[night]
        assert f"label night {slow_from - 1} -> {slow_from}" in said[night]
    assert len(stored(cli)) == nights
    assert "hit -&gt; miss" in (cli.folder / "the store/report.html").read_text()


def test_a_week_of_nights(cli, nightly):
    play(cli, nightly, nights=7, slow_from=5, miss_on=3)


@pytest.mark.sweep
def test_a_month_of_nights(cli, nightly):
    play(cli, nightly, nights=30, slow_from=16, miss_on=9)


def test_a_night_that_finds_the_last_one_going_leaves_it_alone(cli, nightly, wait_for):
    log = cli.folder / "fake.log"
    words = ("tiny.py", *QUICK, "--env", f"FAKE_LOG={log}", "--env", "FAKE_LOAD_S=100")
    first = nightly(*words)
    try:
        wait_for(lambda: log.exists() and "begin hit" in log.read_text())
        status, output = ended(nightly(*words))
        assert status == 1 and f"(process {first.pid}," in output and "still going" in output
        assert first.poll() is None
    finally:
        first.send_signal(signal.SIGTERM)
    assert ended(first)[0] == 130
    assert not os.listdir(cli.temp)


def test_a_failure_and_bad_usage_have_their_own_status(cli, nightly):
    status, output = ended(nightly("exec", "--runs", "1", "--", "false"))
    assert status == 1 and "status: error" in output
    assert stored(cli)[0].results[0].status == "error"
    status, output = ended(nightly("nowhere.py"))
    assert status == 2 and "There is no scenario" in output and "Report" not in output
    assert ended(nightly(COLDWARM="/nowhere"))[0] == 2


# A stand-in for sbatch: it runs each job at once, so the dependency holds by itself.
SBATCH = """\
#!/bin/bash
tasks=1
while [[ $1 == --* ]]; do [[ $1 == --array=* ]] && tasks=${1##*-}; shift; done
for task in $(seq "$tasks"); do SLURM_ARRAY_TASK_ID=$task "$@" >&2; done
echo 77
"""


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
    assert "No regression" in done.stderr and "Shard 3/3 has nothing" in done.stderr, done.stderr
    (run,) = stored(cli)
    assert run.complete and [part["shard"] for part in run.merged_from] == ["1/3", "2/3", "3/3"]
    assert [(r.id, r.verdict) for r in run.results] == [("other/fake", "hit"), ("tiny/fake", "hit")]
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


def test_the_scripts_pass_shellcheck():
    assert checked_by("shellcheck", ROOT / "scripts/nightly", EXAMPLES / "slurm.sh") == ""


def test_the_units_pass_systemds_check(tmp_path):
    for name in ("coldwarm.service", "coldwarm.timer"):
        text = (EXAMPLES / name).read_text()
        (tmp_path / name).write_text(text.replace("/opt/coldwarm", str(ROOT)))
    assert str(tmp_path) not in checked_by("systemd-analyze", "verify", *tmp_path.iterdir())
