import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_runs import HOSTILE, cli, day, fill, gate, hostile_result, result, run
from scipy import stats

from coldwarm.history import changepoints
from coldwarm.history.gate import accept
from coldwarm.judge import statistics
from coldwarm.results.model import Machine, Result, Shape, Times
from coldwarm.results.steady import Steady

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def nights(levels, noise=0.02, seed=0, **more):
    wobble = np.exp(np.random.default_rng(seed).normal(0, noise, len(levels)))
    return [
        run(night, result(warm=float(2 * level * wobble[night]), **more))
        for night, level in enumerate(levels)
    ]


def alarms(runs, acceptances=(), **options):
    found = gate(runs, acceptances, **options).judge().regressions
    return {(change.subject, change.since_run) for change in found}


def store_of_fifty(logs):
    return [
        run(night, *(Result(id=f"s/{n}", warm=Times(ready_s=v)) for n, v in enumerate(values)))
        for night, values in enumerate(np.exp(logs).tolist())
    ]


@pytest.mark.parametrize(("noise", "step"), [(0.03, 1.25), (0.01, 1.10)])
def test_a_step_is_caught_on_its_first_night_in_a_store_of_fifty(noise, step):
    rng, caught = np.random.default_rng(0), 0
    for _ in range(20):
        logs = rng.normal(0, noise, (31, 50))
        logs[-1, :10] += math.log(step)
        found = {change.id for change in gate(store_of_fifty(logs)).judge().regressions}
        caught += len(found & {f"s/{n}" for n in range(10)})
    assert caught >= 0.95 * 200


@pytest.mark.sweep
def test_under_one_quiet_night_in_a_hundred_alarms_in_a_store_of_fifty():
    rng = np.random.default_rng(0)
    assert sum(bool(alarms(store_of_fifty(rng.normal(0, 0.03, (31, 50))))) for _ in range(600)) < 6


HISTORIES = {
    "flat": [1] * 30,
    "spikes": [1] * 8 + [1.8] + [1] * 10 + [1.4, 1.5] + [1] * 9,
    "dip last night": [1] * 29 + [0.6],
    "step down": [1.5] * 24 + [1] * 6,
    "drift up": [1.008**n for n in range(-40, 0)],
    "drift down": [0.992**n for n in range(-40, 0)],
    "old step up": [0.6] * 10 + [1] * 35,
    "slowdown that was undone": [1] * 15 + [1.4] * 8 + [1] * 7,
}


@pytest.mark.parametrize("name", HISTORIES)
def test_real_histories_neither_alarm_nor_hide_a_step(name):
    past = HISTORIES[name]
    for seed in range(10):
        assert alarms(nights([*past, 1], seed=seed)) == set()
        assert ("warm.first_run_s", f"night{len(past)}") in alarms(nights([*past, 1.3], seed=seed))


def test_drift_is_named():
    assert "drifted by +2" in gate(nights(HISTORIES["drift up"])).judge().notes[0]


def test_a_step_alarms_every_night_until_it_is_accepted_and_a_later_one_alarms_again():
    runs = nights([1] * 20 + [1.3] * 10 + [1.8] * 2)
    for end in range(21, 31):
        assert ("warm.first_run_s", "night20") in alarms(runs[:end])
    for accepted_on in (21, 22, 26):
        acceptance = accept(gate(runs[:accepted_on]).judge(), ["*"], "")
        assert all(alarms(runs[:end], [acceptance]) == set() for end in range(accepted_on, 31))
        assert {since for _, since in alarms(runs[:31], [acceptance])} == {"night30"}
    assert alarms(runs[:25], [accept(gate(runs[:21]).judge(), ["other/*"], "")])


def test_a_step_stops_alarming_on_the_night_that_it_is_undone():
    assert alarms(nights([1] * 20 + [1.3] * 6 + [1])) == set()


def test_confirm_lets_one_spike_pass():
    runs = nights([1] * 20 + [1.4, 1.4])
    assert alarms(runs[:21], confirm=2) == set()
    assert ("warm.first_run_s", "night20") in alarms(runs, confirm=2)


def test_a_young_series_is_inconclusive_unless_the_change_is_gross():
    judgement = gate(nights([1, 1, 1.1])).judge()
    assert {change.outcome for change in judgement.changes} == {"inconclusive"}
    assert ("warm.first_run_s", "night1") in alarms(nights([1, 3]))


def test_an_alarm_names_the_phase_and_what_changed_with_it():
    runs = nights([1] * 12 + [1.5] * 6)
    for night, each in enumerate(runs):
        each.git_commit = f"{night:02}" * 20
        each.results[0].versions = {"torch": "2.12" if night < 12 else "2.13", "python": "3.11"}
        each.results[0].env = {"FLAG": "1"} if night >= 12 else {}
    for end in (13, 18):
        change = gate(runs[:end]).judge().regressions[0]
        assert change.phase.name == "first_call_s" and change.low < change.ratio < change.high
        assert change.ratio == pytest.approx(1.5, abs=0.1)
        assert change.changed_with == [
            "torch 2.12 -> 2.13",
            "flag FLAG (unset) -> 1",
            "commit 111111111111 -> 121212121212",
        ]


def test_memory_cache_size_and_steady_state_are_judged():
    def night(number, factor, l2="flushed"):
        steady = Steady(wall_s=1e-4 * factor, device_s=1e-5 * factor, method="events", l2=l2)
        entry = result(cache_bytes=int(1e6 * factor), shapes=[Shape(name="x", steady=steady)])
        entry.cold.peak_host_bytes = entry.warm.peak_device_bytes = int(1e9 * factor)
        return run(number, entry)

    past = [night(number, 1) for number in range(10)]
    sizes = {"cache_bytes", "cold.peak_host_bytes", "warm.peak_device_bytes", "steady.wall_s[x]"}
    assert {s for s, _ in alarms([*past, night(10, 1.2)])} == sizes | {"steady.device_s[x]"}
    assert {s for s, _ in alarms([*past, night(10, 1.2, l2="kept")])} == sizes
    assert alarms([*past, night(10, 1.04)]) == set()


@pytest.mark.parametrize(
    ("tonight", "subject"),
    [
        ([result(verdict="miss")], "verdict"),
        ([result(verdict="partial")], "verdict"),
        ([result(verdict="none")], "verdict"),
        ([result(shapes=[Shape(name="x", recompiled=True)])], "recompiled[x]"),
        ([result(status="wrong-output")], "status"),
        ([Result(id="layer/torch", status="timeout")], "status"),
        ([Result(id="layer/torch", status="skipped")], "measured"),
        ([], "measured"),
    ],
)
def test_some_changes_need_no_statistics(tonight, subject):
    well = [result(shapes=[Shape(name="x", recompiled=False)]), result("layer/jax")]
    runs = [run(0, *well), *(run(night, *tonight, well[1]) for night in (1, 2))]
    assert alarms(runs[:2]) == alarms(runs) == {(subject, "night1")}
    assert alarms(runs, [accept(gate(runs[:2]).judge(), ["layer/torch"], "")]) == set()
    assert alarms([*runs, run(3, *well)]) == set()


def test_another_machine_type_or_scenario_starts_a_series_and_another_host_does_not():
    past = nights([1] * 10)
    other_chip = run(10, result(warm=9), machine=Machine(cpu="B chip", cores=8))
    edited = run(10, result(warm=9, source_hash="b"))
    for tonight, why in ((other_chip, "another machine type"), (edited, "a changed scenario")):
        judgement = gate([*past, tonight]).judge()
        assert not judgement.regressions and why in judgement.notes[0]
    twin = run(11, result(warm=3), machine=Machine(hostname="two", cpu="A chip", cores=8))
    assert ("warm.first_run_s", "night11") in alarms([*past, other_chip, twin])


def test_jobs_that_share_a_store_do_not_miss_each_other():
    assert alarms([run(n, result(f"job{n % 2}/torch")) for n in range(6)]) == set()


@quick
@given(st.integers(0, 999), st.integers(8, 50), st.integers(8, 50), st.sampled_from([-0.4, 0.4]))
def test_a_clear_step_is_found_in_its_place(seed, before, after, size):
    values = np.random.default_rng(seed).normal(0, 0.02, before + after)
    values[before:] += size
    # One history in some hundreds has a step of pure noise too, which is a tenth of the size.
    (step,) = (s for s in changepoints.segment(values).steps if abs(s.estimate.difference) > 0.07)
    assert step.position == before and step.estimate.difference == pytest.approx(size, abs=0.07)


@quick
@given(st.lists(st.floats(0, 1e12) | st.sampled_from([0, 1, 2]), min_size=1, max_size=45))
def test_any_history_gives_finite_figures(values):
    runs = [
        run(n, Result(id="a/b", warm=Times(ready_s=v), cache_bytes=int(v)))
        for n, v in enumerate(values)
    ]
    judgement = gate(runs).judge()
    for change in judgement.changes + judgement.steps:
        assert math.isfinite(change.after)
        assert change.low is None or change.low <= change.ratio <= change.high < math.inf


@quick
@given(st.integers(0, 999), st.integers(2, 9), st.integers(2, 9))
def test_the_tests_agree_with_scipy(seed, old_count, new_count):
    rng = np.random.default_rng(seed)
    old, new = rng.normal(0, 1, old_count), rng.normal(1, 1, new_count)
    ours, theirs = statistics.two_samples(old, new), stats.ttest_ind(new, old)
    assert 2 * ours.p_value() == pytest.approx(theirs.pvalue)
    assert np.log(ours.ratio_interval()) == pytest.approx(tuple(theirs.confidence_interval()))
    chances = rng.random(20) ** 4
    expected = stats.false_discovery_control(chances) <= 0.05
    assert statistics.benjamini_hochberg(chances.tolist(), 0.05) == expected.tolist()


def test_the_command_alarms_accepts_and_filters(tmp_path):
    runs = nights([1] * 12 + [1.5] * 2)
    branch = run(14, result(warm=9), labels={"branch": "trial"})
    for each in runs:
        each.labels = {"branch": "main"}
    fill(tmp_path, [*runs, branch])
    main = ("check", tmp_path, "--label", "branch=main")
    done = cli(*main)
    assert done.returncode == 3
    assert f"since {day(12)} (2 runs)" in done.stdout and "phase: first call" in done.stdout
    assert json.loads(cli(*main, "--format", "json").stdout)["run_id"] == "night13"
    quiet = cli(*main, "--run", "night11", "--quiet")
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "")
    assert "Did you mean 'layer/torch'" in cli(*main, "--accept", "layer/troch").stderr
    assert cli(*main, "--accept").returncode == cli(*main).returncode == 0
    assert cli("check", tmp_path).returncode == 3
    stale = cli(*main, "--max-age", "30")
    assert stale.returncode == 3 and "still scheduled" in stale.stdout


def test_names_stay_text_in_the_terminal(tmp_path):
    fill(tmp_path, [run(0, hostile_result()), run(1, hostile_result(verdict="miss"))])
    done = cli("check", tmp_path, "--all")
    assert done.returncode == 3 and "\x1b" not in done.stdout
    assert HOSTILE.replace("\x1b", "\\x1b").replace("\n", "\\n") in done.stdout


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        (["."], "--store"),
        (["missing"], "missing does not exist"),
        ([__file__], "not a store"),
        (["store", "--run", "x"], "the newest is 'night0'"),
        (["store", "--label", "x"], "branch=main"),
        (["store", "--threshold", "nan"], "percentage"),
    ],
)
def test_bad_input_names_its_cure(tmp_path, words, cure):
    fill(tmp_path / "store", [run(0, result())])
    done = cli("check", *words, cwd=tmp_path)
    assert done.returncode == 2 and cure in done.stderr and "Traceback" not in done.stderr
