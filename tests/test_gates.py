"""A gate is never green by accident, and never red for what is no news."""

import gc
import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from made_runs import (
    arrive,
    busy_result,
    cli,
    day,
    fill,
    gate,
    next_year,
    result,
    run,
    written_on,
)
from msgspec.structs import replace

from coldwarm.api import reading
from coldwarm.errors import BadInput
from coldwarm.history import newest
from coldwarm.history.gate import accept
from coldwarm.history.observations import StoredRun
from coldwarm.report.exports.prometheus import prometheus
from coldwarm.results import files
from coldwarm.results.model import Machine, Result, Shape
from coldwarm.results.source import Stamp

FAILED = Result(id="layer/torch", status="error", reason="boom")


def quiet(nights, **more):
    return [run(night, result(**more)) for night in range(nights)]


def subjects(judgement):
    return {change.subject for change in judgement.regressions}


@pytest.fixture
def store(tmp_path):
    """Eight quiet nights."""
    for night, each in enumerate(quiet(8)):
        arrive(tmp_path / "store", each, night)
    return tmp_path / "store"


@pytest.mark.parametrize(
    ("lost", "subject"),
    [
        ({"verdict": "miss"}, "verdict"),
        ({"shapes": [Shape(name="x", recompiled=True)]}, "recompiled[x]"),
        ({"status": "wrong-output"}, "status"),
    ],
)
def test_facts_follow_a_result_across_edits_and_its_times_do_not(lost, subject):
    runs = quiet(8, shapes=[Shape(name="x", recompiled=False)])
    runs += [run(8 + n, result(warm=9, source_hash=edit, **lost)) for n, edit in enumerate("bc")]
    for end in (9, 10):
        (change,) = gate(runs[:end]).judge().regressions
        assert (change.subject, change.since_run) == (subject, "night8")
        assert change.changed_with == ["an edit of the scenario"]
    assert gate(runs, [accept(gate(runs[:9]).judge(), ["*"], "")]).judge().passed
    assert gate([*runs, run(10, *runs[0].results)]).judge().passed


def test_facts_do_not_follow_a_result_to_another_type_of_machine():
    other = run(8, result(verdict="miss"), machine=Machine(cpu="B chip"))
    judgement = gate([*quiet(8), other]).judge()
    assert judgement.passed and "Its verdict was hit, and is miss" in judgement.notes[0]


DAMAGE = {
    "cut": lambda path: os.truncate(path, 300),
    "emptied": lambda path: os.truncate(path, 0),
    "too large": lambda path: os.truncate(path, 2**27),
    "bad sample": lambda path: path.write_text(
        path.read_text().replace('"later_warm":[]', '"later_warm":7')
    ),
}


@pytest.mark.parametrize("name", [None, "tonight.json"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_fails_its_own_night_and_no_later_one(store, damage, name):
    path = arrive(store, run(8, result()), 8)
    path = path.rename(store / (name or path.name))
    DAMAGE[damage](path)
    written_on(path, 8)
    for judgement in (reading.check(store), reading.compare(run(0, result()), store)):
        (gap,) = judgement.regressions
        assert gap.subject == "unreadable" and path.name in gap.detail
    with pytest.raises(BadInput, match=path.name):
        reading.load(store)
    with pytest.raises(BadInput, match="Nothing was accepted"):
        reading.check(store, accept=True)
    assert subjects(reading.check(store, run="night8")) == {"unreadable"}
    assert reading.check(store, run="night7").passed
    arrive(store, run(9, result()), 9)
    assert reading.check(store).passed and reading.load(store).run_id == "night9"


def test_fresh_damage_to_an_old_file_and_a_foreign_file_are_only_named(store):
    os.truncate(old := min(store.iterdir()), 0)
    (store / "export.json").write_text('[{"name": "a", "value": 1}]')
    judgement = reading.check(store)
    assert judgement.passed and len(judgement.notes) == 2 and old.name in judgement.notes[0]


@pytest.mark.parametrize(
    "date",
    [next_year(), f"{day(-365)}T02:00:00Z", f"{day(6)}T14:00:00Z"],
    ids=["a year ahead", "a year behind", "before the last run"],  # the same in each test process
)
def test_a_wrong_clock_fails_its_own_night_and_hides_no_later_one(store, date):
    arrive(store, replace(run(8, result()), started=date), 8)
    for options in ({}, {"run": "night8"}):
        judgement = reading.check(store, **options)
        assert (judgement.run_id, subjects(judgement)) == ("night8", {"order"})
    assert reading.check(store, run="night5").passed
    assert "order" in subjects(reading.compare(run(0, result()), store))
    arrive(store, run(9, result()), 9)
    assert reading.check(store).passed and reading.load(store).run_id == "night9"
    assert subjects(reading.check(store, max_age=30)) == {"age"}
    arrive(store, run(10, result(verdict="miss")), 10)
    assert subjects(reading.check(store)) == {"verdict"}


@pytest.mark.parametrize(
    ("days", "tonight", "passes"),
    [
        ([-2, -1, 365, 0], 3, True),  # it was a year ahead last night
        ([363, 364, 365, 0], 3, False),  # it is a year behind tonight
        ([-2, -1, 0.5, 0], 3, False),
    ],
)
def test_a_wrong_clock_that_dates_the_files_too(days, tonight, passes):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    dates = [now + timedelta(days=offset) for offset in days]
    runs = [
        StoredRun(Stamp(date, int(date.timestamp() * 1e9), Path("r.json")), run(night), {})
        for night, date in enumerate(dates)
    ]
    for until in (None, f"night{tonight}"):
        assert (not newest.order(runs, [], until, now).gaps) == passes


def test_a_copied_store_a_copied_file_and_a_long_run_are_in_order(store, tmp_path):
    (copy := tmp_path / "copy").mkdir()
    for number, path in enumerate(sorted(store.iterdir(), reverse=True)):
        os.utime(shutil.copy(path, copy), ns=(0, 10**18 + number * 10**7))
    assert reading.check(copy).passed
    shutil.copy(min(store.iterdir()), store / "again.json")
    assert reading.check(store).passed
    arrive(store, replace(run(6, result()), run_id="long", wall_s=30 * 3600), 8)
    assert reading.check(store).passed


@pytest.mark.parametrize(
    ("results", "complete", "subject"),
    [
        ([result()], False, "complete"),
        ([], False, "empty"),
        ([], True, "empty"),
        ([Result(id="layer/torch", status="skipped")], True, "empty"),
    ],
)
def test_unfinished_and_empty_runs_never_become_normal(results, complete, subject):
    runs = quiet(3) + [run(night, *results, complete=complete) for night in range(3, 38)]
    acceptance = accept(gate(runs).judge(), ["*"], "")
    assert subjects(gate(runs, [acceptance]).judge()) == {subject}


def test_every_output_says_that_the_run_was_not_judged(store, tmp_path):
    os.truncate(max(store.iterdir()), 300)
    done = cli("check", store, "--quiet")
    assert done.returncode == 3 and "Could not be judged" in done.stdout
    assert "No regression" not in done.stdout and "--accept" not in done.stdout
    assert "Could not be judged" in cli("export", store, "--format", "markdown").stdout
    assert "coldwarm_check_passed 0" in cli("export", store, "--format", "prometheus").stdout
    assert "<failure" in cli("export", store, "--format", "junit").stdout
    assert "Could not be judged" in cli("report", store, "--html", "-").stdout


@pytest.mark.parametrize("unmeasured", [FAILED, busy_result()], ids=["failed", "busy"])
def test_accepting_a_night_leaves_the_slowdown_that_it_did_not_measure(store, unmeasured):
    fill(store, [run(8, result(warm=3)), run(9, unmeasured)])
    done = cli("check", store, "--accept", "--quiet")
    taken, _, left = done.stdout.partition("Not accepted")
    assert done.returncode == 0 and "cache load + run: 2.00 s -> 3.00 s" in left
    assert ("ok -> error: boom" in taken) == (unmeasured is FAILED)
    fill(store, [run(10, result(warm=3))])
    assert "warm.first_run_s" in subjects(reading.check(store))


def test_an_acceptance_that_an_earlier_version_wrote_covers_what_it_did(store):
    fill(store, [run(8, result(warm=3)), run(9, FAILED), run(10, result(warm=3))])
    written = {"format": 1, "run_id": "night9", "started": run(9).started, "ids": ["*"]}
    files.write_bytes(json.dumps(written).encode(), store / "accepted/old.json")
    assert reading.check(store).passed


@pytest.mark.parametrize("options", [{}, {"threshold": 200}, {"confirm": 2}])
def test_accepting_shows_all_that_it_silences(store, options):
    fill(store, [run(8, result(warm=3))])
    alarms = subjects(reading.check(store))
    accepted = reading.check(store, accept=True, **options).accepted
    assert alarms and {change.subject for change in accepted} == alarms
    assert reading.check(store).passed


def test_a_busy_night_is_inconclusive_and_stays_out_of_the_baseline():
    runs = quiet(8) + [run(night, busy_result(warm=5, cache_bytes=9)) for night in range(8, 20)]
    one = gate(runs[:9]).judge()
    assert one.passed and "60% of the CPUs" in one.notes[0]
    assert {change.outcome for change in one.changes} == {"inconclusive"}
    assert gate([*runs, run(20, result())]).judge().passed
    slower = gate([*runs, run(20, result(warm=2.6))]).judge().regressions[0]
    assert slower.before == pytest.approx(2)
    assert subjects(gate([*runs, run(20, busy_result(verdict="miss"))]).judge()) == {"verdict"}


def test_a_job_that_is_inconclusive_night_after_night_does_not_pass(store):
    fill(store, [run(night, busy_result(warm=5)) for night in (8, 9, 10)])
    assert reading.check(store, run="night9").passed
    done = cli("check", store, "--quiet")
    assert done.returncode == 1 and "inconclusive for 3 runs in a row" in done.stdout
    assert "Regressions" not in done.stdout and "No regression" not in done.stdout


def test_an_alarm_names_versions_briefly():
    def changed_with(before, after):
        runs = [*quiet(8, versions=before), run(8, result(warm=3, versions=after))]
        return gate(runs).judge().regressions[0].changed_with

    many = {"torch": "2.13.0"} | {f"p{n}": "1" for n in range(40)}
    assert changed_with({}, many) == changed_with(many, {}) == []
    assert changed_with(many, many | {"torch": "2.14.1"}) == ["torch 2.13.0 -> 2.14.1"]
    assert changed_with({"torch": "2.13.0", "old": "3"}, many) == [
        "now uses p0 1, p1 1, p2 1, p3 1, p4 1 and 35 more",
        "no longer uses old 3",
    ]
    everything = changed_with(many, dict.fromkeys(many, "9"))
    assert len(everything) == 6 and "p39 1 -> 9" in everything[-1]


def test_the_library_prints_nothing_and_leaves_the_collector_on(store, capfd):
    (store / "20250101T000000Z-cut.json").touch()
    heard = []
    assert reading.check(str(store), accept="layer/*", warn=heard.append).notes == []
    assert [message.split()[0] for message in heard] == ["Skipped:", "Accepted,"]
    assert reading.compare(reading.load(store), store, threshold=10).passed
    assert gc.isenabled() and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0},
        {"threshold": float("nan")},
        {"confirm": 0},
        {"max_age": float("nan")},
        {"label": {"branch": "none"}},
        {"budget": {"warm.ready": 1}},
        {"accept": "nothing"},
    ],
)
def test_the_library_refuses_bad_input(store, options):
    with pytest.raises(BadInput):
        reading.check(store, **options)


def test_a_servers_first_response_and_whole_memory_are_judged_and_exported():
    runs = quiet(9)
    for each in runs:
        warm, factor = each.results[0].warm, 2 if each is runs[-1] else 1
        warm.first_response_s, warm.peak_tree_bytes = 4.0 * factor, 10**9 * factor
    assert subjects(gate(runs).judge()) == {"warm.first_response_s", "warm.peak_tree_bytes"}
    text = prometheus(runs[-1])
    assert "coldwarm_first_response_seconds{" in text and "coldwarm_peak_tree_bytes{" in text
