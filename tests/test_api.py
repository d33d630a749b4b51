"""coldwarm as a library, and as a pytest fixture."""

import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from coldwarm import api
from coldwarm.judge import summary
from coldwarm.report.progress import Listener

KERNEL = [sys.executable, "-c", "import fakec; fakec.build('kernel')"]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)


def global_state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return dict(os.environ), os.getcwd(), list(sys.path), gc.isenabled(), handlers


def test_a_run_from_a_thread_is_silent_and_leaves_no_trace(cli, capfd):
    before = global_state()
    keywords = {"only": "fake", "runs": 1, "max_time": 0.02, "json": cli.folder / "r.json"}
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(api.run, cli.fake_scenario(), store="store", **keywords).result()
    (result,) = run.results
    assert (result.id, result.verdict, run.complete) == ("tiny/fake", "hit", True)
    assert result.warm.ready_s > 0 and result.shapes[0].steady.wall_s > 0
    assert api.load("r.json") == api.load("store") == run
    assert not api.compare(run, "r.json").regressions and not api.check("store").regressions
    assert (capfd.readouterr(), global_state()) == (("", ""), before)


def test_a_run_shows_as_its_table_and_names_stay_text():
    run = api.command(KERNEL, name="<b>mine", runs=1)
    assert "<b>mine" in repr(run) and "hit" in repr(run) and "\x1b" not in repr(run)
    assert "&lt;b&gt;mine" in run._repr_html_() and "<b>" not in run._repr_html_()


def test_a_failed_start_is_a_result_and_progress_comes_when_asked(capfd):
    (result,) = api.command(["false"], progress=True).results
    assert (result.status, "status 1" in result.reason) == ("error", True)
    assert "exec/false" in capfd.readouterr().err


@pytest.mark.sweep
def test_variants_drills_and_routes(cli):
    run = api.command(KERNEL, runs=1, explain=False, variant={"a": {}, "b": {"FAKE_SALT": "pid"}})
    assert [(r.name, r.verdict) for r in run.results] == [("a", "hit"), ("b", "miss")]
    drilled = api.rehearse(command=KERNEL, drill="moved").results[-1]
    assert (drilled.variant, drilled.drill.outcome) == ("moved", "hit")
    routed = api.routes(cli.fake_scenario(), route="folder", runs=1, steady=False)
    slower = routed.results[-1].route.against_eager > 1
    assert f"{'Nearest to eager' if slower else 'Fastest'}: folder" in repr(routed)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: api.run("noop", rnus=1), "Did you mean 'runs'"),
        (lambda: api.run("noop", runs=0), "runs"),
        (lambda: api.run("nope"), "no scenario 'nope'"),
        (lambda: api.run(), "Give a scenario"),
        (lambda: api.run("noop", python={"troch": "x"}), "Did you mean 'torch'"),
        (lambda: api.run("noop", config="absent.toml"), "absent.toml"),
        (lambda: api.command("python app.py"), "['python', 'app.py']"),
        (lambda: api.command(["true"], ready_port=0), "from 1 to 65535"),
        (lambda: api.rehearse("noop", drill="move"), "Did you mean 'moved'"),
        (lambda: api.routes("noop", route="folders"), "Did you mean 'folder'"),
        (lambda: api.load("absent.json"), "absent.json"),
    ],
)
def test_bad_input_raises(call, words):
    with pytest.raises(api.BadInput) as raised:
        call()
    assert words in str(raised.value)


def test_an_interruption_keeps_the_finished_samples():
    class Impatient(Listener):
        def step(self, text):
            if "cold start 2" in text:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as raised:
        api.command(KERNEL, progress=Impatient(), json="r.json")
    run = raised.value.run
    assert (run.complete, len(run.results[0].samples), api.load("r.json")) == (False, 1, run)


USERS_TESTS = f"""
import sys

def test_unused():
    ours = {{name for name in sys.modules if name.startswith("coldwarm")}}
    assert ours == {{"coldwarm", "coldwarm.scenario", "coldwarm.pytest_plugin"}}

def test_hit(coldwarm):
    coldwarm.assert_hit(coldwarm.command({KERNEL}, runs=1))

def test_miss(coldwarm):
    coldwarm.assert_hit(coldwarm.command({KERNEL}, runs=1, env={{"FAKE_FAULT": "unstored"}}))
"""


def test_the_fixture_costs_nothing_unused_and_shows_the_findings_of_a_miss(cli):
    cli.write("test_theirs.py", USERS_TESTS)
    # Named, since a checkout that is not installed has no entry point.
    env = cli.env | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "coldwarm.pytest_plugin",
    }
    done = subprocess.run([sys.executable, "-m", "pytest"], env=env, capture_output=True, text=True)
    assert "1 failed, 2 passed" in done.stdout and "::test_miss" in done.stdout, done.stdout
    assert "[never-stored]" in done.stdout


class FailsInTheThirdSample(Listener):
    def __init__(self, error):
        self.error = error

    def step(self, text):
        if "start 3 of" in text:
            raise self.error


@pytest.mark.parametrize("error", [AssertionError("planted"), MemoryError(), SystemExit(1)])
def test_an_unforeseen_exception_keeps_the_finished_samples(error):
    with pytest.raises(type(error)):
        api.command(["true"], runs=3, store="store", progress=FailsInTheThirdSample(error))
    stored = api.load("store")
    assert (stored.complete, len(stored.results[0].samples)) == (False, 2)


def test_a_fault_in_summing_up_keeps_the_results_that_were_taken_before_it(monkeypatch):
    summarize = summary.summarize

    def fail_from_the_third_sample(result):
        assert len(result.samples) < 3, "planted"
        summarize(result)

    monkeypatch.setattr(summary, "summarize", fail_from_the_third_sample)
    with pytest.raises(AssertionError, match="planted"):
        api.command(["true"], runs=3, store="store")
    stored = api.load("store")
    assert not stored.complete and stored.results[0].samples


@pytest.mark.parametrize("gate", [{"require_hit": True}, {"budget": ["warm.ready_s=0.001"]}])
def test_a_gate_that_fails_raises_with_the_saved_run(gate):
    with pytest.raises(api.GateFailed) as failure:
        api.command([sys.executable, "-c", "pass"], runs=1, json="r.json", **gate)
    assert failure.value.run == api.load("r.json") and "exec/" in str(failure.value)
