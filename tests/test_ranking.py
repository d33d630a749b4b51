"""The first sentences of `run`, which compare a scenario's implementations."""

import pytest
import recordings
from made_runs import busy_result, result
from msgspec import convert

from coldwarm.judge.summary import break_even
from coldwarm.report.answer import answer
from coldwarm.report.ranking import compile_costs
from coldwarm.results.model import Result, Shape
from coldwarm.results.steady import Steady


def made(name, call_s=None, **more):
    shapes = [Shape(name="one", steady=Steady(wall_s=call_s) if call_s else None)]
    return result(f"layer/{name}", shapes=shapes, **more)


def eager(call_s=0.01):
    return made("eager", call_s, cold=1, warm=1, verdict="none", eager=True)


def costs(compiled, plain):
    compiled.break_even = break_even(compiled, plain)
    (line,) = compile_costs([compiled, plain])
    return line


def test_a_real_gpu_run_is_summed_up():
    results = [convert(each, Result) for each in recordings.replay("rmsnorm-gpu").values()]
    assert answer(results).text == (
        "Warm, jax starts soonest (1.25 s). Cold, eager starts soonest (1.94 s). "
        "Afterwards, triton is fastest (21.1 us a call of seq2048)."
    )
    torch, triton, jax = compile_costs(results)
    assert "compile + first run takes 5.48 s, cache load + run 3.27 s" in torch
    assert "never pays" in torch and "after about 21,000 calls if cold" in triton
    assert "at once if warm" in jax


@pytest.mark.parametrize(("factor", "is_tie"), [(1, True), (1.07, True), (1.09, False)])
def test_a_difference_inside_eight_percent_is_a_tie(factor, is_tie):
    text = answer([made("a", 0.01, warm=9), made("b", 0.01 * factor, warm=10 * factor - 1)]).text
    assert ("Warm, a starts soonest (10.0 s), and b about as soon." in text) == is_tie
    assert ("a is fastest (10.0 ms a call), and b about as fast." in text) == is_tie


def test_a_lead_inside_the_spread_of_the_samples_is_not_claimed():
    text = answer([made("a", warm=2), made("b", warm=3, spread=(0.5, 1, 1.5))]).text
    assert "(3.00 s), but the samples are too noisy to rule out b." in text


def test_a_busy_machine_is_said_to_leave_the_order_open():
    assert "order is uncertain" in answer([busy_result(), eager()]).text


@pytest.mark.parametrize(
    ("call_s", "said"),
    [
        (0.005, "pays after about 1,000 calls if cold, and after about 200 calls if warm."),
        (0.02, "Compiling never pays, since a call of eager is faster."),
        (0.0104, "A call takes about as long as one of eager."),
        (None, "takes 6.00 s, cache load + run 2.00 s."),
    ],
)
def test_compiling_is_said_to_pay_only_where_that_is_known(call_s, said):
    assert costs(made("torch", call_s), eager()).endswith(said)


@pytest.mark.parametrize("verdict", ["miss", "partial", "unproven"])
def test_only_a_hit_is_called_a_cache_load(verdict):
    missed = made("torch", verdict=verdict)
    assert "cache load" not in costs(missed, eager())
    assert "warm start of torch" in answer([made("jax", cold=9), missed]).advice


@pytest.mark.parametrize("status", ["error", "timeout", "wrong-output"])
def test_a_failure_comes_first_and_wins_nothing(status):
    text = answer([made("quick", 1e-6, warm=0.2, status=status), made("torch"), eager()]).text
    assert text.startswith("quick ") and text.count("quick") == 1
    assert "Of the others: Warm, eager starts soonest" in text


def test_one_implementation_beside_a_skipped_one_is_compared_with_nothing():
    results = [Result(id="layer/triton", status="skipped"), made("torch", 0.01)]
    assert answer(results).text.startswith("torch starts in 7.00 s cold and 3.00 s warm.")
    assert not list(compile_costs(results))


def test_an_implementation_without_a_steady_state_is_named():
    assert "Afterwards" not in answer([made("a", 0.001), made("b")]).text
    assert "calls of b were not timed" in answer([made("a", 0.001), made("b"), eager()]).text
