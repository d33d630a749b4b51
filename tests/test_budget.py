import pytest
from made_runs import busy_result, cli, fill, result, run
from msgspec.structs import fields

from coldwarm.errors import BadInput
from coldwarm.history import budget
from coldwarm.results.model import Result, Shape, Times
from coldwarm.results.steady import Steady


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("warm.ready_s=10", 10),
        ("cold.first_run_s = 500ms", 0.5),
        ("steady.device_s=2.5e1 us", 25e-6),
        ("cold.ready_s=2min", 120),
        ("cache_bytes=2GB", 2e9),
        ("warm.peak_host_bytes=.5gib", 2**29),
    ],
)
def test_limits_take_units(text, limit):
    assert budget.parse(text).limit == pytest.approx(limit)


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("warm.ready_s", "warm.ready_s=10"),
        ("warm.redy_s=1", "Did you mean 'warm.ready_s'"),
        ("ready_s=1", "Did you mean 'warm.ready_s'"),
        ("warm.ready_s=2GB", "s, ms"),
        ("cache_bytes=2s", "kB, MB"),
        *((f"warm.ready_s={bad}", "no limit") for bad in ("", "-1", "nan", "inf", "1e999", "1,5")),
    ],
)
def test_a_bad_budget_names_its_cure(text, cure):
    with pytest.raises(BadInput, match=cure):
        budget.parse(text)


def test_every_time_and_size_of_a_start_takes_a_budget():
    named = {f"warm.{f.name}" for f in fields(Times) if f.name.endswith(("_s", "_bytes"))}
    assert named == {figure for figure in budget.figures() if figure.startswith("warm.")}


def broken(text, *results):
    return {c.id: c.detail for c in budget.judge(run(0, *results), [budget.parse(text)])}


def test_a_figure_may_reach_its_limit():
    assert broken("warm.ready_s=3", result()) == {}
    over = {"layer/torch": "500 ms over the limit of 2.50 s"}
    assert broken("warm.ready_s=2.5", result()) == over


def test_each_shape_keeps_to_a_steady_budget():
    shapes = [Shape(name=n, steady=Steady(wall_s=s)) for n, s in (("short", 1e-4), ("long", 1))]
    (change,) = budget.judge(run(0, result(shapes=shapes)), [budget.parse("steady.wall_s=1ms")])
    assert (change.title, change.after) == ("budget for steady.wall_s[long]", 1)


@pytest.mark.parametrize(
    ("text", "results", "why"),
    [
        ("cache_bytes=1GB", [result()], "not measured"),
        ("steady.wall_s=1", [result()], "not measured"),
        ("warm.ready_s=99", [result(status="wrong-output")], "wrong-output"),
        ("warm.ready_s=99", [busy_result()], "busy"),
        ("warm.ready_s=99", [], "no result"),
        ("warm.ready_s=99", [Result(id="a/b", status="skipped")], "no result"),
        ("warm.peak_device_bytes=1GB", [result()], "no result"),
    ],
)
def test_a_figure_that_is_missing_or_spoiled_breaks_its_budget(text, results, why):
    (detail,) = broken(text, *results).values()
    assert why in detail


def test_baselines_and_drills_are_bound_only_when_they_are_all_there_is():
    eager, drill = result("layer/eager", warm=9, eager=True), result("layer/torch@moved", warm=9)
    assert (
        broken("warm.ready_s=5", result(), eager, drill, Result(id="a/b", status="skipped")) == {}
    )
    assert broken("warm.ready_s=5", eager) and broken("warm.ready_s=5", drill)
    assert broken("cache_bytes=9", busy_result(cache_bytes=9)) == {}


def test_check_gates_on_a_budget_without_a_history(tmp_path):
    fill(tmp_path, [run(0, result())])
    assert cli("check", tmp_path, "--budget", "warm.ready_s=10").returncode == 0
    done = cli("check", tmp_path, "--budget", "warm.ready_s=2", "--accept")
    assert done.returncode == 3 and "warm.ready_s: 3.00 s, 1.00 s over the limit" in done.stdout


def test_an_image_is_bound_as_it_is_shipped_and_what_tune_starts_from_is_not():
    def limited(figure, made_by, *variants):
        results = [result(f"exec/a@{each}", made_by=made_by, variant=each) for each in variants]
        found = budget.judge(run(0, *results), [budget.parse(f"{figure}=1ms")])
        return sorted(change.id.partition("@")[2] for change in found)

    assert limited("warm.ready_s", "exec", "as-is", "") == ["", "as-is"]
    assert limited("cold.ready_s", "exec", "as-is", "") == [""]
    assert limited("warm.ready_s", "tune", "as-is", "tuned") == ["tuned"]
