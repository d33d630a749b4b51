"""The table `compiled` and the finding `recompiled`, from graphs that the hook's API describes."""

import dataclasses
import itertools

import made_runs
import msgspec
import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_starts import made_start
from test_screen import shown

from coldwarm import hook
from coldwarm.evidence.model import Evidence
from coldwarm.hook import log, signatures
from coldwarm.judge.compiled import table
from coldwarm.judge.compiled.buckets import MOST_BUCKETS, buckets
from coldwarm.judge.compiled.finding import recompiled
from coldwarm.protocol import events
from coldwarm.redact import Secrets
from coldwarm.report.html.page import render
from coldwarm.results.compiled import Compiled, VaryingSize
from coldwarm.results.timeline import Top

LIBRARY = "/venv/site-packages/library/ops.py"


@pytest.fixture
def start(monkeypatch):
    """Make a start with one graph for each function that fills in its inputs."""

    def make(*fillers, tracer="jax", path="/app/app.py", guard=None, pids=(7,), **keywords):
        written = []
        monkeypatch.setattr(log, "emit", written.append)
        monkeypatch.setattr(signatures, "_firsts", {})
        for fill in fillers:
            fill(inputs := hook.Inputs())
            hook.signature(tracer, "score", path, 8, inputs, **keywords)
        ids = [{"pid": p, "graph": n + 1} for p in pids for n in range(len(written))]
        pairs = zip(itertools.cycle(written), ids)
        return Evidence(
            processes=tuple(events.ProcessStarted(pid=p, ppid=1, argv=("python",)) for p in pids),
            graphs=tuple(events.Graph(name="jit_score", where="app.py:20", **each) for each in ids),
            signatures=tuple(msgspec.convert(a | b, events.Signature) for a, b in pairs),
            notes=tuple(events.Note(kind="recompile", text=guard, **e) for e in ids[1:] if guard),
        )

    return make


def shaped(*shapes):
    return [lambda inputs, shape=shape: inputs.array("x", shape, "float32") for shape in shapes]


def static(*values, name="option"):
    return [lambda inputs, value=value: inputs.static(name, value) for value in values]


def row(evidence):
    (only,) = table.rows([], [table.functions(evidence)])
    return only


@dataclasses.dataclass(frozen=True)
class Config:
    depth: int
    rate: float


@dataclasses.dataclass(frozen=True)
class Private:
    depth: int
    login: str = dataclasses.field(repr=False)
    link: str = dataclasses.field(compare=False)


class Equal:
    def __eq__(self, other):
        return True

    def __hash__(self):
        return 1


class Opaque:
    pass


@pytest.mark.parametrize(
    ("fillers", "varies", "advice"),
    [
        (shaped(*[(n, 8) for n in range(22, 2, -1)]), "x.shape[0]: 3 to 22", "pad x.shape[0] to"),
        (shaped((2, 64), (2, 16), (2, 17)), "x.shape[1]: 16, 17, 64", "next of 17 and 64"),
        (shaped((4,), (4, 4)), "x.ndim: 1, 2", "same number of dimensions"),
        (static(0.5, 0.25), "the static value option: 0.5, 0.25", "pass it as an array"),
        (static("a", "b"), "the static value option: 'a', 'b'", "Keep option the same"),
        (static(Config(2, 0.1), Config(3, 0.1)), "the static value option.depth: 2, 3", "array"),
        (static(Opaque(), Opaque()), "option: 2 different Opaque objects", "frozen dataclass"),
        ([*static(1), lambda inputs: None], "option: given in only some calls", "or in none"),
        (static(1, 1), table.NOTHING_SEEN, "JAX_EXPLAIN_CACHE_MISSES"),
    ],
)
def test_what_differed_is_named_and_decides_the_advice(start, fillers, varies, advice):
    evidence = start(*fillers)
    found = row(evidence)
    assert (found.name, found.where, found.graphs) == ("score", "app.py:8", len(fillers))
    assert found.varies == [varies]
    (finding,) = recompiled(None, evidence)
    assert varies in finding.message and advice in finding.advice


def test_no_hidden_field_array_or_address_is_stored_or_blamed(start):
    depth, login = row(start(*static(Private(1, "ann", "db:a"), Private(2, "bob", "db:b")))).varies
    assert "option.depth: 1, 2" in depth and "option.login: <str " in login
    assert "0.25" not in str(row(start(*static(numpy.full(2, 0.25), numpy.full(2, 0.5)))))
    assert row(start(*static(Equal(), Equal()))).varies == [table.NOTHING_SEEN]


@pytest.mark.parametrize(("forked_by", "forked_at", "graphs"), [(7, 2, 2), (7, 0, 1), (None, 2, 1)])
def test_a_forked_worker_counts_the_graphs_that_it_inherited(start, forked_by, forked_at, graphs):
    made = start(*shaped((3,), (4,)))
    worker = events.ProcessStarted(
        pid=8, ppid=7, argv=("python",), forked_by=forked_by, t=forked_at
    )
    first, second = made.graphs
    made = dataclasses.replace(
        made,
        processes=(*made.processes, worker),
        graphs=(dataclasses.replace(first, t=1), dataclasses.replace(second, pid=8, t=3)),
        signatures=(made.signatures[0], dataclasses.replace(made.signatures[1], pid=8)),
    )
    assert row(made).graphs == graphs and len(list(recompiled(None, made))) == graphs - 1


def test_a_declared_function_that_is_made_anew_is_an_alarm(start):
    fillers = [lambda inputs, n=n: inputs.add("", "function", n) for n in range(3)]
    (finding,) = recompiled(None, start(*fillers, declared=True))
    assert "a new one was made 3 times" in finding.message


@pytest.mark.parametrize("tracer", ["jax", "torch", "other"])
@pytest.mark.parametrize("sizes", [(1, 2), (5, 9)])
def test_advice_to_pad_says_to_mask(start, tracer, sizes):
    (finding,) = recompiled(None, start(*shaped(*[(n,) for n in sizes]), tracer=tracer))
    assert "mask the padding" in finding.advice


def test_sizes_are_kept_as_numbers_and_ranks_do_not_add_up(start):
    found = row(start(*shaped((4, 9), (4, 5)), pids=(7, 8, 9)))
    assert (found.graphs, found.sizes) == (2, [VaryingSize(argument="x", dimension=1, seen=[5, 9])])


@pytest.mark.parametrize(
    ("sizes", "guard", "words"),
    [
        ((1, 2), "tensor 'x' size mismatch at index 0. expected 1, actual 2", "size of 2 first"),
        ((10, 16), "tensor 'x' size mismatch at index 0.", "torch._dynamo.mark_dynamic(x, 0)"),
        ((4, 4), "GLOBAL_STATE changed: grad_mode", "what that guard tests"),
    ],
)
def test_torch_is_advised_by_its_sizes_or_else_by_its_guard(start, sizes, guard, words):
    (finding,) = recompiled(None, start(*shaped(*zip(sizes)), tracer="torch", guard=guard))
    assert words in finding.advice and guard in finding.message


def test_a_size_that_both_graphs_take_as_dynamic_is_no_difference(start):
    fillers = [lambda inputs, n=n: inputs.array("x", (n,), "float32", [0]) for n in (4, 9)]
    guard = "GLOBAL_STATE changed: " + "a long name " * 40
    assert row(start(*fillers, guard=guard)).varies == [f"the guard {guard}"]


def test_no_buckets_are_advised_once_a_graph_takes_sizes_unseen(start):
    first, later = (
        lambda inputs, n=n: inputs.array("kwargs['ids']", (n,), "int64", [0] * (n > 8))
        for n in (8, 12)
    )
    evidence = start(first, later, tracer="torch")
    assert row(evidence).varies == ["ids.shape[0]: 8, 12, then dynamic"]
    assert row(evidence).sizes[0].argument == "kwargs['ids']"
    (finding,) = recompiled(None, evidence)
    assert "mark_dynamic(ids, 0)" in finding.advice and "pad" not in finding.advice


def test_no_alarm_for_one_graph_declared_ones_or_a_librarys_few(start):
    sizes = [(n,) for n in range(5)]
    quiet = (
        start(*shaped((3,))),
        start(*shaped(*sizes), declared=True),
        start(*shaped(*sizes[:4]), path=LIBRARY),
        start(*static(*range(9)), path=LIBRARY),
    )
    assert [list(recompiled(None, each)) for each in quiet] == [[]] * 4
    (finding,) = recompiled(None, start(*shaped(*sizes), path=LIBRARY))
    assert "score (called at app.py:20)" in finding.message


def test_a_scenario_may_make_one_graph_for_each_of_its_shapes(start):
    calls = [events.FirstCallEnded(shape=str(n), began=n, ended=n + 0.9, t=n + 0.9) for n in (1, 2)]

    def at(*times):
        made = start(*shaped(*zip(range(len(times)))))
        graphs = [dataclasses.replace(g, t=t) for g, t in zip(made.graphs, times, strict=True)]
        return dataclasses.replace(made, framework="jax", calls=tuple(calls), graphs=tuple(graphs))

    assert row(at(0.5, 1.5, 2.5)).graphs == 2  # The builder's graph is not covered.
    assert not list(recompiled(None, at(0.5, 1.5, 2.5)))
    assert list(recompiled(None, at(1.5, 1.6, 2.5)))


def test_small_operations_are_left_out_and_what_was_not_seen_is_unknown(start):
    made = start(*shaped((1,), (2,)))
    small = tuple(dataclasses.replace(graph, is_builtin=True) for graph in made.graphs)
    assert table.rows([], [table.functions(dataclasses.replace(made, graphs=small))]) == []
    for unseen in (
        {"processes": ()},
        {"notes": (events.Note(kind="unknown-graph"),)},
        {"blind": (events.MissingEvidence(what="a probe"),)},
        {"graphs": (), "lookups": (events.Lookup(layer="fake", outcome="hit"),)},
    ):
        assert table.rows([], [table.functions(dataclasses.replace(made, **unseen))]) is None


def test_seconds_are_the_medians_of_each_side():
    colds = [table.functions(made_start(compile_s=seconds)) for seconds in (9, 4, 5)]
    (found,) = table.rows(colds, [table.functions(made_start()), None])
    assert (found.name, found.graphs, found.cold_s, found.warm_s) == ("Net.forward", 1, 6, 1)


def test_a_static_value_under_a_secrets_name_is_hidden(start):
    made = start(*static("hunter-1", "hunter-2", name="api_key"), guard="api_key == 'hunter-1'")
    evidence = Secrets().tree(made)
    assert "hunter" not in repr(evidence) + repr(row(evidence))
    assert "api_key" in row(evidence).varies[0]


@given(st.sets(st.integers(0, 5000), min_size=2, max_size=200))
def test_buckets_are_fewer_than_the_sizes_cover_them_and_state_their_padding(sizes):
    chosen = buckets(list(sizes))
    assert len(chosen.sizes) <= min(MOST_BUCKETS, len(sizes) - 1)
    padded = sum(min(edge for edge in chosen.sizes if edge >= size) for size in sizes)
    assert chosen.padding == pytest.approx(padded / sum(sizes) - 1)


def test_buckets_follow_the_clusters():
    assert buckets([7, 8, 120, 128, 1000, 1024]).sizes == (128, 1024)


def test_the_screen_has_the_costly_rows_and_verbose_output_and_the_page_have_all(monkeypatch):
    long = "the guard " + "x" * 300 + " <b>end</b>"
    rows = [Compiled(name=f"step{n}", graphs=2, cold_s=9.0 - n, varies=[long]) for n in range(6)]
    result = made_runs.result(compiled=[*rows, Compiled(name="once", graphs=1, cold_s=20.0)])
    short, full = (shown([result], monkeypatch, verbose=each) for each in (False, True))
    assert "step0" in short and "step5" not in short and "once" not in short
    assert "2 more functions" in short and "end</b>" not in short
    assert "step5" in full and "once" in full and "x" * 300 in full and "end</b>" in full
    page = render(made_runs.run(0, result))
    assert page.count("x" * 300 + " &lt;b&gt;end") == 6 and "once" in page


@pytest.mark.parametrize(("cold_s", "is_named"), [(20, True), (3, False)])
def test_the_cold_starts_waits_are_named_where_they_are_the_larger_trouble(
    monkeypatch, cold_s, is_named
):
    result = made_runs.result(cold=cold_s, warm=2)
    result.cold.top = [Top(name="Net.forward", part="compile", spent_s=cold_s)]
    assert ("compiling: Net.forward" in shown([result], monkeypatch)) == is_named
    assert "What the cold start waited for" in shown([result], monkeypatch, verbose=True)
