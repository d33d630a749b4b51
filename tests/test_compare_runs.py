import json

import numpy as np
import pytest
from made_runs import busy_result, cli, fill, gate, result, run

from coldwarm.api import reading
from coldwarm.history.comparison import compare
from coldwarm.report.change_text import headline
from coldwarm.results import files
from coldwarm.results.model import Machine, Result


def outcomes(old, new, **options):
    return {change.subject: change.outcome for change in compare(old, new, **options).changes}


def test_each_figure_is_faster_slower_same_or_inconclusive():
    old = run(0, result())
    assert set(outcomes(old, run(1, result(warm=2.02))).values()) == {"same"}
    both = outcomes(old, run(1, result(cold=4, warm=3)))
    assert (both["cold.first_run_s"], both["warm.first_run_s"]) == ("faster", "slower")
    noisy = run(1, result(warm=2.3, spread=(0.7, 1, 1.3)))
    assert set(outcomes(old, noisy).values()) == {"inconclusive"}
    single = outcomes(run(0, result(spread=[1])), run(1, result(warm=3, spread=[1])))
    assert set(single.values()) == {"inconclusive"}
    assert outcomes(old, run(1, result(warm=2.3)), threshold=0.2)["warm.first_run_s"] == "same"


def test_equal_code_rarely_alarms_and_its_intervals_hold_the_truth():
    rng = np.random.default_rng(0)

    def suite():
        entries = []
        for n in range(10):
            spread = np.exp(rng.normal(0, 0.05, 3))
            middle = float(np.median(spread))
            entries.append(result(f"s/{n}", 6 * middle, 2 * middle, (spread / middle).tolist()))
        return run(0, *entries)

    judgements = [compare(suite(), suite()) for _ in range(200)]
    assert sum(bool(judgement.regressions) for judgement in judgements) <= 12
    changes = [change for judgement in judgements for change in judgement.changes]
    assert 0.935 < np.mean([change.low < 1 < change.high for change in changes]) < 0.965


def test_a_lost_hit_output_or_result_is_a_regression_and_an_old_failure_is_not():
    broken = Result(id="a/broken", status="error", reason="boom")
    old = run(0, result("a/miss"), result("a/wrong"), result("a/gone"), broken)
    new = run(1, result("a/miss", verdict="miss"), result("a/wrong", status="wrong-output"), broken)
    assert {change.id: change.detail for change in compare(old, new).regressions} == {
        "a/miss": "hit -> miss",
        "a/wrong": "ok -> wrong-output",
        "a/gone": "measured -> vanished: the new run does not have it",
    }
    assert not compare(new, old).regressions


def test_a_failed_result_that_vanishes_is_not_said_to_have_been_measured():
    broken = Result(id="a/broken", status="error", reason="boom")
    (change,) = compare(run(0, result(), broken), run(1, result())).regressions
    assert change.detail.startswith("ran -> vanished")


def test_another_machine_is_judged_only_by_force():
    old, new = run(0, result()), run(1, result(warm=4), machine=Machine(cpu="B chip"))
    assert set(outcomes(old, new).values()) == {"inconclusive"}
    assert "another machine type" in compare(old, new).notes[0]
    assert compare(old, new, force=True).regressions


def test_the_command(tmp_path):
    files.write(run(0, result(versions={"torch": "2.12"})), old := tmp_path / "old.json")
    files.write(run(1, result(warm=3, versions={"torch": "2.13"})), new := tmp_path / "new.json")
    done = cli("compare", old, new)
    assert done.returncode == 3 and max(map(len, done.stdout.splitlines())) <= 100
    for text in ("2.00 s -> 3.00 s, +50%", "first call 1.90 s -> 2.90 s", "torch 2.12 -> 2.13"):
        assert text in done.stdout
    back = cli("compare", new, old, "--format", "json")
    assert back.returncode == 0
    assert {change["outcome"] for change in json.loads(back.stdout)["changes"]} == {
        "same",
        "faster",
    }
    missing = cli("compare", old, tmp_path / "none.json")
    assert (missing.returncode, missing.stderr.count("\n")) == (2, 1)


WHOLE = run(0, result(), result("layer/jax"))


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        (run(0), WHOLE, "old run: it has no results"),
        (WHOLE, run(1), "new run: it has no results"),
        (run(0), run(1), "no results"),
        (*(run(n, Result(id="a/b", status="error")) for n in (0, 1)), "none of its results"),
        (run(0, Result(id="a/b", status="skipped")), WHOLE, "skipped"),
        (WHOLE, run(1, *WHOLE.results, complete=False), "new run: it was interrupted"),
        (run(0, result(), complete=False), WHOLE, "old run: it was interrupted"),
    ],
)
def test_what_cannot_be_compared_does_not_pass(old, new, why):
    judgement = reading.compare(old, new)
    assert not judgement.passed and why in f"{judgement.gaps[0].title}: {judgement.gaps[0].detail}"


def test_an_unfinished_old_run_serves_if_it_has_every_result():
    judgement = reading.compare(run(0, *WHOLE.results, complete=False), WHOLE)
    assert judgement.passed and judgement.notes == ["Run night0 is incomplete."]


def test_a_busy_side_makes_times_inconclusive_and_leaves_facts_and_sizes():
    quiet, busy = run(0, result()), run(1, busy_result(warm=5))
    for old, new in ((quiet, busy), (busy, quiet)):
        assert set(outcomes(old, new, force=True).values()) == {"inconclusive"}
        assert "60% of the CPUs" in compare(old, new).notes[0]
    (change,) = compare(quiet, run(1, busy_result(warm=5, verdict="miss"))).regressions
    assert change.subject == "verdict"


@pytest.mark.parametrize("spread", [[1], [0.5, 1, 2]])
@pytest.mark.parametrize("factor", [0.3, 1, 1.5, 1.95, 2.05, 2.23, 40])
def test_compare_and_check_agree_where_the_samples_prove_nothing(factor, spread):
    old, new = run(0, result(spread=spread)), run(1, result(warm=2 * factor, spread=spread))
    compared, checked = compare(old, new), gate([old, new]).judge()
    assert compared.passed == checked.passed == (factor < 2)
    assert headline(compared) == headline(checked) != "No regression"


def test_no_heading_calls_an_inconclusive_change_none(tmp_path):
    store = fill(tmp_path, [run(n, result(warm=2 + n, spread=[1])) for n in (0, 1)])
    for words in (
        ["compare", min(store.iterdir()), store],
        ["check", store, "--format", "markdown"],
        ["report", store, "--html", "-"],
    ):
        said = cli(*words).stdout
        assert "Inconclusive for 4 of 4 figures" in said and "No regression" not in said
    assert headline(compare(run(0, result()), run(1, result()))) == "No regression"
