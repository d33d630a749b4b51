"""The gates --fail-on and --budget recompiles, and the counts in `compare` and `check`."""

import made_runs
import pytest
from msgspec.structs import replace

from coldwarm import api
from coldwarm.errors import BadInput
from coldwarm.history import budget, fail_on
from coldwarm.results.compiled import NOTHING_SEEN, Compiled
from coldwarm.results.findings import Finding

OPAQUE = Compiled(name="step", graphs=20, varies=[NOTHING_SEEN])


def counted(graphs, **more):
    varies = ["x.shape[0]: 3 to 22"] * (graphs > 1)
    rows = [Compiled(name="score", graphs=graphs, varies=varies), Compiled(name="once", graphs=1)]
    return made_runs.result(compiled=rows, **more)


def found(code):
    return [Finding(code=code, message="It is so.", advice="")]


def reasons(code, *results, **more):
    return [each.detail for each in fail_on.judge(made_runs.run(0, *results, **more), [code])]


def test_only_the_named_finding_fails_and_on_any_result():
    assert reasons("recompiled", counted(1, findings=found("graph-breaks"))) == []
    drill = counted(1, id="layer/torch@moved", findings=found("rebuilt"))
    assert reasons("rebuilt", counted(1), drill) == ["It is so."]


@pytest.mark.parametrize(
    ("code", "result", "why"),
    [
        ("recompiled", made_runs.result(), "could not be counted"),
        ("recompiled", counted(1, findings=found("no-evidence")), "no-evidence"),
        ("graph-breaks", counted(1, made_by="tune"), "tune does not look"),
        ("key-changed", counted(1, verdict="unproven"), "unproven"),
        ("recompiled", made_runs.result(compiled=[OPAQUE]), "nothing shows why step made 20"),
        ("repeated-blocks", replace(counted(1), cold=None), "needs a cold start"),
        ("key-changed", counted(1, made_by="watch", findings=found("never-stored")), "not stored"),
        ("cache-empty", counted(1), "only watch"),
        ("launch-bound", counted(1), "steady state"),
        ("wrong-output", counted(1), "not checked"),
        ("host-busy", counted(1), "not watched"),
        ("compiled-after-ready", counted(1), "--request"),
        ("settles-late", counted(1), "--warm-runs"),
        ("no-bytecode", counted(1, status="timeout"), "timeout"),
        ("no-bytecode", counted(1, status="skipped", asked_for=True), "skipped"),
        ("no-bytecode", counted(1, status="skipped"), "nothing was measured"),
    ],
)
def test_a_gate_that_cannot_judge_fails(code, result, why):
    (reason,) = reasons(code, result)
    assert reason.startswith("not judged") and why in reason


def test_an_eager_baseline_and_an_empty_shard_need_not_be_judged():
    assert reasons("recompiled", counted(1), made_runs.result("layer/eager", eager=True)) == []
    assert reasons("recompiled", shard="2/4") == []


@pytest.mark.parametrize(
    ("result", "limit", "why"),
    [
        (counted(20), 19, None),
        (counted(20), 18, "19, over the limit of 18: score made 20 graphs"),
        (made_runs.busy_result(compiled=[]), 0, None),
        (made_runs.result(), 99, "not measured, since its graphs could not be counted"),
    ],
)
def test_the_budget_counts_graphs_beyond_each_first(result, limit, why):
    broken = budget.judge(made_runs.run(0, result), [budget.parse(f"recompiles={limit}")])
    assert [each.detail for each in broken] == ([why] if why else [])


@pytest.mark.parametrize("limit", ["", "-1", "1.5", "2s", "many"])
def test_a_limit_on_recompiles_is_a_whole_number(limit):
    with pytest.raises(BadInput, match="whole number"):
        budget.parse(f"recompiles={limit}")


def changed(judgement):
    facts = (each for each in judgement.changes if not each.unit)
    return {each.title: (each.regression, each.detail) for each in facts}


def test_compare_shows_both_counts_and_ignores_a_run_that_has_none():
    few, many, old = (made_runs.run(0, r) for r in (counted(2), counted(20), made_runs.result()))
    assert changed(api.compare(few, many)) == {
        "recompiles": (True, "1 -> 19"),
        "graphs of score": (True, "2 -> 20: x.shape[0]: 3 to 22"),
    }
    assert changed(api.compare(many, few))["recompiles"] == (False, "19 -> 1")
    assert changed(api.compare(old, many)) == changed(api.compare(many, many)) == {}


def test_check_alarms_on_more_graphs_until_they_are_accepted_and_applies_both_gates(tmp_path):
    nights = [counted(1), counted(1), counted(5), counted(5, findings=found("recompiled"))]
    store = made_runs.fill(tmp_path, [made_runs.run(n, each) for n, each in enumerate(nights)])
    assert changed(api.check(store))["recompiles"] == (True, "0 -> 4")
    assert api.check(store, accept=True).passed
    assert api.check(store, budget={"recompiles": 4}, fail_on="graph-breaks").passed
    assert not api.check(store, budget={"recompiles": 3}).passed
    failed = made_runs.cli("check", store, "--fail-on", "recompiled")
    assert failed.returncode == 3 and "--fail-on recompiled: It is so" in failed.stdout


def test_the_command_line_and_the_settings_file_gate_a_run_that_is_still_saved(cli):
    words = "--runs=1", "--no-explain", "--", "python", "-c", "import fakec; fakec.build('k')"
    assert cli("exec", "--fail-on=key-changed", *words).code == 0
    cli.write("coldwarm.toml", 'fail-on = "key-changed"')
    failed = cli("exec", "--env=FAKE_SALT=pid", *words)
    assert (failed.code, failed.result["verdict"]) == (3, "miss")
    assert "--fail-on key-changed: " in failed.stderr


def test_a_mistyped_code_is_refused_before_any_start(cli):
    refused = cli("exec", "--fail-on=recompile", "--", "touch", "started")
    assert refused.code == 2 and "recompiled" in refused.stderr
    assert not (cli.folder / "started").exists()
