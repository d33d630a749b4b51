"""No verdict without a full account: properties over several layers, files and processes."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldwarm.evidence.model import CompilerRun, Evidence, File
from coldwarm.judge import findings
from coldwarm.judge.gate import why_no_hit
from coldwarm.judge.verdict import Case, judge
from coldwarm.protocol import events
from coldwarm.results.model import Result

COUNTED, PLAIN = ("fx_graph", "xla", "numba"), ("cpp_kernel", "own")
PIECES = ("lookups", "written", "read", "builds", "watchers")


def entry(layer, key, folder="cache"):
    return File(path=f"{folder}/{layer}/{key}", cache=layer, layer=layer, key=key, size=9)


def start(deeds, inherited=()):
    """Each deed is a process, whether it has the hook, a layer, a key, and whether it compiles."""
    found = {piece: [] for piece in PIECES}
    for pid, hooked, layer, key, compiles in deeds:
        counted = hooked and layer in COUNTED
        if counted:
            outcome = "miss" if compiles else "hit"
            found["watchers"].append(events.Watching(pid=pid, layers=(layer,)))
            found["lookups"].append(events.Lookup(pid=pid, layer=layer, outcome=outcome, key=key))
        found["written" if compiles else "read"].append(entry(layer, key))
        if compiles and not counted:
            found["builds"].append(CompilerRun(layer=layer, program="cc", source=key, pid=pid))
    return Evidence(ready=1.0, **{piece: tuple(items) for piece, items in found.items()})


@st.composite
def samples(draw, least_missed):
    """A cold start that compiles all; a warm one that loads some, and compiles the rest again."""
    hooked = draw(st.lists(st.booleans(), min_size=3, max_size=3))
    work = st.tuples(st.integers(0, 2), st.sampled_from(COUNTED + PLAIN))
    loaded = draw(st.lists(work, min_size=1 - least_missed, max_size=5))
    missed = draw(st.lists(work, min_size=least_missed, max_size=3 * least_missed))
    deeds = [(p, hooked[p], layer, f"k{n}") for n, (p, layer) in enumerate(loaded + missed)]
    salt = draw(st.sampled_from(["", "-new"]))
    warm = [(*deed, False) for deed in deeds[: len(loaded)]]
    warm += [(*deed[:3], deed[3] + salt, True) for deed in deeds[len(loaded) :]]
    return start((*deed, True) for deed in deeds), start(warm)


def without_each_piece(evidence):
    for piece in PIECES:
        items = getattr(evidence, piece)
        for index in range(len(items)):
            yield replace(evidence, **{piece: items[:index] + items[index + 1 :]})


@given(samples(least_missed=0))
def test_a_warm_start_that_only_loads_is_a_hit(sample):
    assert judge(Case(*sample)) == "hit"


@settings(max_examples=300)
@given(samples(least_missed=1))
def test_no_one_piece_of_evidence_stands_between_a_miss_and_a_hit(sample):
    cold, warm = sample
    assert judge(Case(cold, warm)) != "hit" and findings.for_sample(Case(cold, warm))
    assert all(judge(Case(cold, less)) != "hit" for less in without_each_piece(warm))
    assert all(judge(Case(less, warm)) != "hit" for less in without_each_piece(cold))


def codes(case):
    return [finding.code for finding in findings.for_sample(case)]


COLD, WARM = (start([(1, True, "fx_graph", "a", compiles)]) for compiles in (True, False))


def test_a_hit_on_a_key_that_was_never_stored_is_no_hit():
    case = Case(COLD, start([(1, True, "fx_graph", "b", False)]))
    assert (judge(case), codes(case)) == ("unproven", ["not-cold"])
    assert judge(Case(COLD, replace(case.warm, inherited_keys=frozenset("b")))) == "hit"


@pytest.mark.parametrize(("key", "verdict"), [("kernel", "hit"), ("another", "partial")])
def test_a_hit_may_unpack_only_what_the_cold_start_stored(key, verdict):
    cold = replace(COLD, written=(*COLD.written, entry("triton", "kernel")))
    probe = events.Watching(layers=("triton",))
    warm = replace(WARM, written=(entry("triton", key),), watchers=(*WARM.watchers, probe))
    assert judge(Case(cold, warm)) == verdict


def test_a_function_that_failed_to_compile_spoils_a_hit():
    case = Case(COLD, replace(WARM, notes=(events.Note(kind="compile-error", name="f"),)))
    assert (judge(case), codes(case)) == ("partial", ["compiler-off"])
    assert why_no_hit(Result(id="a/b", verdict=judge(case))) == "partial"


def test_an_unwatched_compiler_is_partial_beside_a_hit_and_else_unproven():
    note = (events.Unwatched(compiler="Some JIT"),)
    beside, alone = (
        Case(COLD, replace(WARM, unwatched=note)),
        Case(start([]), Evidence(unwatched=note)),
    )
    assert (judge(beside), codes(beside)) == ("partial", ["unwatched"])
    assert (judge(alone), codes(alone)) == ("unproven", ["unwatched"])


def test_a_package_is_a_hit_with_or_without_a_cold_start():
    loads = Evidence(lookups=(events.Lookup(layer="package", outcome="hit"),))
    assert judge(Case(None, loads)) == judge(Case(loads, loads)) == "hit"
