"""Outputs are checked: wrong ones are caught, and randomness raises no false alarm."""

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldwarm.worker.adapter import Adapter
from coldwarm.worker.compare import difference
from coldwarm.worker.outputs import Tensor, freeze

SCENARIO = """
import os, coldwarm, fakec, numpy

scenario = coldwarm.Scenario()
FAKE = {"FAKE_CACHE": "{cache}"}
OFF = {**FAKE, "FAKE_FACTOR": "1.01"}

def drop(x):
    return x * (numpy.random.random(x.shape) > 0.1)

def other_draws(function):
    compiled = fakec.compile(function)
    return lambda x: (numpy.random.random(), compiled(x))[1]

def add(name, function, env=FAKE, compile=fakec.compile, **more):
    scenario.python(name=name, compile=compile, env=env)(
        lambda ctx: coldwarm.Workload(function, ctx.randn("x", 4096), **more)
    )

def wrong_when_warm(function):
    warm = bool(os.listdir(os.environ["FAKE_CACHE"]))
    compiled = fakec.compile(function)
    return lambda x: compiled(x) + warm

calls = []
def stateful(x):
    calls.append(1)
    x += len(calls)
    return x

add("scale", abs, OFF)
add("warm", abs, compile=wrong_when_warm, compare=lambda got, wanted: True)
add("dropout", drop, compile=other_draws, compare="dropout")
add("dropout-scale", drop, OFF, compile=other_draws, compare="dropout")
add("undeclared", drop, compile=other_draws)
add("unseeded", lambda x: x + numpy.random.default_rng().random())
add("stateful", stateful)
add("own-test", abs, OFF, compare=lambda got, wanted: numpy.testing.assert_allclose(got, wanted))
add("tolerant", abs, OFF, rtol=0.02)
"""


@pytest.fixture(scope="module")
def checked(shared_cli):
    scenario = shared_cli.write("checked.py", SCENARIO)
    return shared_cli("run", scenario, "--runs", "1", "--no-steady")


@pytest.mark.parametrize(
    ("name", "status", "outcomes"),
    [
        ("scale", "wrong-output", {"cold": "same", "eager": "different"}),
        ("warm", "wrong-output", {"cold": "different", "eager": "same"}),
        ("dropout", "ok", {"cold": "same", "eager": "same"}),
        ("dropout-scale", "wrong-output", {"cold": "same", "eager": "different"}),
        ("undeclared", "ok", {"cold": "same", "eager": "unchecked"}),
        ("unseeded", "ok", {"cold": "unchecked", "eager": "unchecked"}),
        ("stateful", "ok", {"cold": "same", "eager": "same"}),
        ("own-test", "wrong-output", {"cold": "same", "eager": "different"}),
        ("tolerant", "ok", {"cold": "same", "eager": "same"}),
    ],
)
def test_each_kind_of_answer(checked, name, status, outcomes):
    result = checked[name]
    assert {check["against"]: check["outcome"] for check in result["checks"]} == outcomes
    assert (checked.code, result["status"], result["verdict"]) == (1, status, "hit")
    codes = {"different": "wrong-output", "unchecked": "unchecked"}
    assert set(checked.findings(name)) == {codes[o] for o in outcomes.values() if o in codes}


def test_same_output_compares_implementations_with_equal_params(cli):
    scenario = cli.write(
        "pair.py",
        """
        import coldwarm
        scenario = coldwarm.Scenario(same_output=True)

        def add(name, factor, **params):
            scenario.python(name=name, compile=False, params=params)(
                lambda ctx: (lambda x: x * factor, ctx.randn("x", 64))
            )

        add("first", 2), add("same", 2), add("other", 2.02), add("apart", 3, size=1)
        """,
    )
    outcome = cli("run", scenario, "--runs", "1", "--no-steady")
    statuses = [result["status"] for result in outcome.run["results"]]
    assert statuses == ["ok", "ok", "wrong-output", "ok"]
    assert "pair/first" in outcome.findings("other")["wrong-output"]["message"]


def differs(got, wanted, dropout=False):
    got, wanted = (v if isinstance(v, Tensor) else freeze(v, Adapter()) for v in (got, wanted))
    return difference(got, wanted, dropout=dropout, rtol=None, atol=None)


def dropped(values, seed, rate=0.1):
    return values * (numpy.random.default_rng(seed).random(values.shape) > rate).astype("float32")


@given(st.integers(0, 2**31), st.integers(768, 20000), st.floats(1e-6, 1e6))
def test_dropout_passes_any_two_masks_and_no_wrong_scale(seed, size, scale):
    values = (numpy.random.default_rng(seed).standard_normal(size) * scale).astype("float32")
    ours, theirs = dropped(values, seed + 1), dropped(values, seed + 2)
    assert differs(ours, theirs, dropout=True) is None
    assert "differ" in differs(ours * numpy.float32(1.01), theirs, dropout=True)
    assert "dropped" in differs(dropped(values, seed + 1, 0.5), theirs, dropout=True)
    assert "dropped" in differs(values * 0, theirs, dropout=True)


@given(st.integers(0, 2**31))
def test_narrow_types_may_round_but_not_drift(seed):
    values = numpy.random.default_rng(seed).standard_normal(4096).astype("float32")

    def bfloat16(array):
        rounded = ((array.view("uint32") + 0x8000) & 0xFFFF0000).view("float32")
        return Tensor("bfloat16", "<f4", array.shape, rounded.tobytes())

    assert differs(bfloat16(values), values) is None
    assert "times those expected" in differs(bfloat16(values * numpy.float32(1.01)), values)


@pytest.mark.parametrize(
    ("got", "wanted", "words"),
    [
        (numpy.array([1.0, numpy.nan]), numpy.array([1.0, 2.0]), "NaN"),
        (numpy.zeros((2, 3)), numpy.zeros((3, 2)), "shape"),
        (numpy.array([10**12 + 1]), numpy.array([10**12]), "1 of 1"),
        ({"a": (1, "x")}, {"a": (1, "y")}, "output['a'][1]"),
        ((1, 2), (1,), "2 values"),
        (numpy.array([-1e30, 2.0], "f4"), numpy.array([-1e30, 1.0], "f4"), "1 of 2"),
    ],
)
def test_differences_are_named(got, wanted, words):
    assert words in differs(got, wanted)


def test_nan_in_the_same_place_agrees():
    assert differs(numpy.array([numpy.nan, 1 + 1e-12]), numpy.array([numpy.nan, 1])) is None
