"""Properties of the verdict rules and of the split of a start's time."""

import collections
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from coldwarm.evidence.model import CompilerRun, Evidence, File
from coldwarm.judge import findings, verdict
from coldwarm.protocol import events
from coldwarm.timeline.model import flatten

KEYS = st.sets(st.sampled_from("abcdef"))


def judge(cold, warm):
    return verdict.judge(verdict.Case(cold, warm))


def adding(evidence, **more):
    return replace(evidence, **{k: (*getattr(evidence, k), item) for k, item in more.items()})


def start(hits=(), misses=(), bypasses=0, stored=(), builds=(), took=1.0):
    outcomes = [("hit", key) for key in hits] + [("miss", key) for key in misses]
    outcomes += [("bypass", None)] * bypasses
    return Evidence(
        ready=took,
        lookups=[events.Lookup(layer="graph", outcome=o, key=key) for o, key in outcomes],
        stored_keys=set(stored),
        builds=[
            CompilerRun(layer=role, role=role, program="g++", source="a.cpp") for role in builds
        ],
        read=[],
    )


@st.composite
def samples(draw):
    compiled = draw(KEYS)
    stored = draw(KEYS) & compiled
    hits = draw(st.just(stored) | KEYS)
    cold = start(misses=compiled, stored=stored, took=draw(st.floats(0.1, 99)))
    warm = start(
        hits=hits,
        misses=draw(KEYS) - hits,
        bypasses=draw(st.integers(0, 1)),
        builds=draw(st.lists(st.sampled_from(["program", "toolchain"]), max_size=2)),
        took=draw(st.floats(0.1, 99)),
    )
    return cold, warm


@given(samples())
def test_a_hit_is_exactly_stored_then_loaded_with_nothing_else(sample):
    cold, warm = sample
    clean = {lookup.outcome for lookup in warm.lookups} == {"hit"} and not warm.builds
    stored = {lookup.key for lookup in warm.lookups} <= cold.stored_keys
    assert (judge(cold, warm) == "hit") == (clean and stored)


@given(samples(), st.floats(0.001, 1000))
def test_speed_is_no_evidence(sample, took):
    cold, warm = sample
    before = judge(cold, warm)
    assert judge(cold, replace(warm, ready=took)) == before


@given(samples())
def test_reusing_the_toolchain_earns_nothing(sample):
    cold, warm = sample
    before = judge(cold, warm)
    header = File(path="tmp/a.gch", cache="tmp", layer="cpp_header", role="toolchain")
    assert judge(adding(cold, written=header), adding(warm, read=header)) == before


@given(samples())
def test_whatever_is_no_hit_has_a_finding_and_a_hit_has_none(sample):
    found = judge(*sample)
    codes = [finding.code for finding in findings.for_sample(verdict.Case(*sample))]
    assert bool(codes) == (found not in ("hit", "none"))


@given(samples(), st.sampled_from(["outside", "foreign", "blind"]))
def test_a_cold_start_that_is_not_cold_or_not_seen_proves_nothing(sample, flaw):
    cold, warm = sample
    if flaw == "outside":
        cold = replace(cold, outside={"jax": "/elsewhere"})
    elif flaw == "foreign":
        cold = adding(cold, lookups=events.Lookup(layer="graph", outcome="hit", key="z"))
    else:
        warm = adding(warm, blind=events.MissingEvidence(what="torch"))
    assert judge(cold, warm) == "unproven"


def test_a_hit_on_what_the_same_start_compiled_is_no_credit():
    cold = start(misses="a", hits="a", stored="a")
    assert judge(cold, start(hits="aa")) == "hit"
    assert judge(cold, start(misses="b", hits="b")) == "miss"


def test_entries_that_no_counter_saw_are_unproven_where_counters_were_expected():
    entry = File(path="inductor/fxgraph/a/b", cache="inductor", layer="fx_graph")
    cold, warm = adding(start(), written=entry), adding(start(), read=entry)
    assert judge(cold, warm) == "hit"  # no hook ran, so files are all there is
    probe = events.Watching(layers=("fx_graph",))
    assert judge(adding(cold, watchers=probe), adding(warm, watchers=probe)) == "unproven"


def test_the_worst_sample_decides():
    assert verdict.worst(["hit", "partial", None, "hit"]) == "partial"
    assert verdict.worst(["hit", "none"]) == "unproven"
    assert verdict.worst([None]) is None


Interval = collections.namedtuple("Interval", "began ended part")
SPANS = st.lists(st.tuples(st.integers(-3, 23), st.integers(0, 9), st.sampled_from("xyz")))


@given(SPANS.filter(lambda spans: len({began for began, *_ in spans}) == len(spans)))
def test_each_moment_goes_to_the_work_that_began_last(spans):
    background = [Interval(0, 8, "first"), Interval(8, 20, "second")]
    work = [Interval(began, began + length, part) for began, length, part in spans]
    expected = {}
    for moment in range(20):
        active = sorted(each for each in work if each.began <= moment < each.ended)
        part = active[-1].part if active else "first" if moment < 8 else "second"
        expected[part] = expected.get(part, 0) + 1
    found = collections.Counter()
    for began, ended, owner in flatten(background, work):
        found[owner.part] += ended - began
    assert found == expected
