"""Outputs are checked: wrong ones are caught, and randomness raises no false alarm."""

import collections
import decimal
import enum
import functools
import pickle
import threading

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldwarm.worker.adapter import Adapter
from coldwarm.worker.compare import difference
from coldwarm.worker.outputs import Tensor, freeze
from coldwarm.worker.structure import Comparison

SCENARIO = """
import os, threading, coldwarm, fakec, numpy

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

class Out:
    def __init__(self, value):
        self.value = value

def wrapped(factor, *more):
    def compile(function):
        compiled = fakec.compile(abs)
        return lambda x: (Out(compiled(x) * factor), 4, *more)
    return {"function": lambda x: (Out(abs(x) * 2), 4, *more), "compile": compile}

add("object", **wrapped(999))
add("partly", **wrapped(2, threading.Lock()))
add("partly-wrong", **wrapped(999, threading.Lock()))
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
        ("object", "wrong-output", {"cold": "same", "eager": "different"}),
        ("partly", "ok", {"cold": "unchecked", "eager": "unchecked"}),
        ("partly-wrong", "wrong-output", {"cold": "unchecked", "eager": "different"}),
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


def compared(got, wanted, dropout=False, how=Comparison.exactly):
    """What differs, and what could not be compared."""
    got, wanted = (v if isinstance(v, Tensor) else freeze(v, Adapter()) for v in (got, wanted))
    comparison = Comparison(functools.partial(difference, dropout=dropout, rtol=None, atol=None))
    return how(comparison, got, pickle.loads(pickle.dumps(wanted))), comparison.doubts


def differs(got, wanted, dropout=False):
    return compared(got, wanted, dropout)[0]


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


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("__value",)

    def __init__(self, value):
        self.__value = value


def in_a_cycle(value):
    box = Box(value=value)
    box.again = [box]
    return box


Colour = enum.Enum("Colour", "red green blue")
Pair = collections.namedtuple("Pair", "left right")
WRAPPERS = [
    lambda v: Box(value=v, kind=Box, dtype=numpy.dtype("f4")),
    lambda v: Slotted([v, numpy.ones(2)]),
    lambda v: Pair(v, None),
    lambda v: {"a": v},
    lambda v: {Box(): v},
    lambda v: collections.deque([v]),
    in_a_cycle,
]
CORES = [
    lambda n: numpy.full(3, n, "f4"),
    lambda n: {n, 7},
    lambda n: {f"key{n}": 0},
    lambda n: numpy.array([str(n)]),
    lambda n: [0] * n,
    lambda n: bytearray([n]),
    decimal.Decimal,
    Colour,
]


@given(st.sampled_from(CORES), st.lists(st.sampled_from(WRAPPERS), max_size=4))
def test_no_wrapping_lets_a_difference_pass_as_the_same(core, wrappers):
    def make(n):
        return functools.reduce(lambda value, wrap: wrap(value), wrappers, core(n))

    assert compared(make(1), make(1)) == (None, [])
    problem, doubts = compared(make(1), make(2))
    assert problem or (doubts and core is not CORES[0])


@pytest.mark.parametrize(
    ("got", "wanted", "words"),
    [
        ((Box(x=999.0), 4), (Box(x=2.0), 4), "output[0].x"),
        ({"a": 1}, {"b": 1}, "extra key 'a'"),
        (((1, 2), 3), (1, (2, 3)), "output[0] is a sequence, not 1"),
        ((None, 1), (1, None), "output[0] is None"),
        (Colour.red, Colour.blue, "Colour.red, not Colour.blue"),
    ],
)
def test_attributes_keys_and_structure_are_compared(got, wanted, words):
    assert words in differs(got, wanted)


def test_what_cannot_be_compared_is_named(checked):
    assert "output[2]" in checked.findings("partly")["unchecked"]["message"]
    problem, (doubt,) = compared(Box(x=1, lock=threading.Lock()), Box(x=1, lock=threading.Lock()))
    assert problem is None and "output.lock" in doubt


def test_two_implementations_may_pack_their_values_differently():
    how = Comparison.in_order
    assert compared({"weight": 1.0, "x": [2.0, None]}, (1.0, 2.0), how=how) == (None, [])
    assert compared({"weight": 1.0}, (3.0,), how=how)[0]
    assert compared((Box(x=1), 2), (Box(x=5), 2), how=how)[0]
    problem, doubts = compared((1.0, Box(x=2.0)), (1.0, 2.0), how=how)
    assert problem is None and "output[1]" in doubts[0]


@pytest.mark.sweep
@pytest.mark.parametrize("static", [False, True])
def test_a_model_output_agrees_with_its_compiled_form_cache_and_all(static):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from coldwarm.integrations.torch.adapter import TorchAdapter

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=32, num_hidden_layers=1, **sizes)
    model = transformers.LlamaForCausalLM(config).eval()

    def output(function, spoil=1):
        cache = transformers.StaticCache(config, max_cache_len=8) if static else None
        with torch.no_grad():
            found = function(torch.tensor([[1, 2, 3]]), past_key_values=cache, use_cache=True)
        found.past_key_values.layers[0].keys *= spoil
        return freeze(found, TorchAdapter())

    comparison = Comparison(functools.partial(difference, dropout=False, rtol=None, atol=None))
    compiled = torch.compile(model, backend="aot_eager")
    assert (comparison.exactly(output(compiled), output(model)), comparison.doubts) == (None, [])
    assert ".layers[0].keys" in comparison.exactly(output(compiled, 2), output(model))
