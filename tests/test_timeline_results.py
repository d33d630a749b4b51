"""What is made of a timeline: the stored summary, the trace, the terminal's block and growths."""

import itertools
import json
from collections import defaultdict

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import HOSTILE
from made_starts import made_start

from coldwarm.evidence.model import CompilerRun, Evidence
from coldwarm.evidence.observed import Response, SeenProcess, ServerEvents
from coldwarm.protocol import events
from coldwarm.redact import Secrets
from coldwarm.report import trace
from coldwarm.report.terminal import breakdown
from coldwarm.results import files
from coldwarm.results.model import Result, Times
from coldwarm.results.timeline import GraphRow, GraphTimes, Top
from coldwarm.timeline import attribution, parts, summary
from coldwarm.timeline.attribution import StartTimeline
from coldwarm.timeline.labels import grew
from coldwarm.timeline.processes import python_name

MOMENTS = st.integers(0, 100).map(lambda tenths: 100 + tenths / 10)
IDS = st.integers(1, 5)
KINDS = ("work", "import", "timer", "gc", "spawn", "start", "listen", "end", *events.Wait.__args__)


@st.composite
def spans(draw):
    began, ended = sorted([draw(MOMENTS), draw(MOMENTS)])
    return events.Span(
        pid=draw(IDS),
        tid=draw(IDS),
        began=began,
        t=ended,
        kind=draw(st.sampled_from(KINDS)),
        part=draw(st.sampled_from(["imports", "tracing", "waiting", "bytecode"])),
        name=draw(st.sampled_from(["a", "a.b", "c"])),
        other=draw(st.none() | IDS),
        other_cpu_s=draw(st.none() | st.just(1.0)),
        unfinished=draw(st.booleans()),
    )


PYTHONS = st.builds(
    lambda pid, ppid, t, by: events.ProcessStarted(
        pid=pid, tid=pid, ppid=ppid, t=t, argv=(), forked_by=by
    ),
    *(IDS, IDS, MOMENTS, st.none() | IDS),
)
SEEN = st.builds(
    lambda pid, parent, t, s: SeenProcess(pid=pid, parent=parent, argv=(), began=t, ended=t + s),
    *(IDS, st.none() | IDS, MOMENTS, st.integers(0, 9)),
)
BUILDS = st.builds(
    lambda pid, t: CompilerRun(
        layer="compiler", program="cc", source="", pid=pid, began=t, ended=t + 1
    ),
    *(IDS, MOMENTS),
)


def assert_perfettos_rules(data):
    """Whole microseconds, a name for each process and thread, and slices that nest."""
    found = json.loads(data)["traceEvents"]
    named = {(each["name"], each["tid"]) for each in found if each["ph"] == "M"}
    tracks = defaultdict(list)
    for each in (each for each in found if each["ph"] != "M"):
        assert each["ph"] == "X" and each["ts"] >= 0 and each["dur"] > 0
        assert all(type(each[key]) is int for key in ("pid", "tid", "ts", "dur"))
        assert {("process_name", each["pid"]), ("thread_name", each["tid"])} <= named
        tracks[each["tid"]].append((each["ts"], each["ts"] + each["dur"]))
    for slices in tracks.values():
        for (a, b), (c, d) in itertools.combinations(slices, 2):
            assert a <= c and (b <= c or d <= b)
    return found


@given(
    st.lists(spans(), max_size=14),
    st.lists(PYTHONS, max_size=4),
    st.lists(SEEN, max_size=4),
    st.lists(BUILDS, max_size=2),
    st.sampled_from([104.0, 110.0]),
)
def test_any_evidence_gives_a_whole_path_and_a_valid_trace(happened, pythons, tree, builds, ready):
    evidence = Evidence(
        spawned=100.0,
        ready=ready,
        exited=110.0,
        spans=tuple(happened),
        processes=tuple(pythons),
        tree=tuple(tree),
        builds=tuple(builds),
    )
    path = StartTimeline(evidence).path
    assert (path[0].began, path[-1].ended) == (100, ready)
    assert all(a.ended == b.began < b.ended for a, b in itertools.pairwise(path))
    analysis = summary.analyse([evidence], [evidence], evidence)
    assert sum(each.spent_s for each in analysis.warm_top) == pytest.approx(ready - 100, abs=0.01)
    assert_perfettos_rules(trace.encode([("cold", evidence)]))


def test_the_summary_is_that_of_the_median_start():
    colds = [made_start(compile_s=seconds) for seconds in (9, 4, 5)]
    warms = [made_start(import_s=seconds) for seconds in (1, 2, 3, 30)]
    cold_top, warm_top, timeline = summary.analyse([*colds, Evidence()], warms)
    assert cold_top[0] == Top(name="Net.forward", part="compile", spent_s=5, where="app.py:9")
    assert warm_top[0] == Top(name="heavy", part="imports", spent_s=2.5, where="app.py:1")
    assert timeline.cold.ready_ms == round(1000 * (colds[2].ready - colds[2].spawned))
    times = GraphTimes(1, 750, 250, 5000), GraphTimes(1, 750, 250, 0)
    assert timeline.graphs == [GraphRow("Net.forward", *times)]
    own, beside = timeline.warm.lanes
    assert own.critical == [(0, timeline.warm.ready_ms)]
    assert (beside.name, beside.critical) == ("app.py, thread prefetch", [])


def test_sampled_seconds_are_scaled_to_the_timed_start_but_not_without_limit():
    sampled = StartTimeline(made_start(own_s=1, sampled=True))
    for own_s, named_s in ((0.8, 0.8), (10, 2)):
        top = attribution.top(StartTimeline(made_start(own_s=own_s)), sampled)
        found = {each.name: each for each in top if each.part == "program"}
        assert (found["warm_up"].spent_s, found["warm_up"].sampled) == (
            pytest.approx(named_s),
            True,
        )
    assert found["app.py"].spent_s == pytest.approx(8)


def test_detail_is_dropped_to_fit_and_the_lists_still_add_up():
    start = made_start(small_imports=80)
    sizes = []
    for most_bytes in (None, 5000, 2500):
        analysis = summary.analyse([start], [start], most_bytes=most_bytes)
        sizes.append(len(msgspec.json.encode(analysis)))
        assert sizes[-1] <= (most_bytes or 20_000)
        for top in (
            analysis.cold_top,
            analysis.warm_top,
            attribution.largest(analysis.warm_top, 3),
        ):
            total_s = sum(each.spent_s for each in top)
            assert total_s == pytest.approx(start.ready - start.spawned, abs=0.002)
    assert sizes[0] > sizes[1] > sizes[2]
    assert len(msgspec.json.encode(attribution.largest(analysis.warm_top, 3))) < 400


def test_a_servers_chart_goes_on_to_its_first_answers_and_its_parts_do_not():
    start = made_start(compile_s=5)
    answer = Response(name="POST /", began=102.2, sent=102.2, first_byte=109, ended=109.5)
    served = ServerEvents(ready=102.1, responses=(answer,))
    server = Evidence(**{**vars(start), "ready": 102.1, "served": served})
    assert parts.parts(server) == pytest.approx({"interpreter_s": 0.1, "imports_s": 2})
    timeline = summary.analyse([server], []).timeline
    assert (timeline.cold.ready_ms, timeline.cold.end_ms) == (2100, 9500)
    assert "compile" in {label.part for label in timeline.labels}


def test_the_trace_has_both_starts_with_the_path_first_and_evidence_survives_its_file(tmp_path):
    kept = msgspec.json.decode(files.encode(made_start(sampled=True)), type=Evidence)
    starts = [("cold", made_start(compile_s=5)), ("warm", kept)]
    found = assert_perfettos_rules(trace.encode(starts))
    processes = [each["args"]["name"] for each in found if each["name"] == "process_name"]
    assert processes[::2] == [
        f"{title}: the critical path (inferred)" for title in ("cold", "warm")
    ]
    lengths = {each["name"]: each["dur"] for each in found if each["ph"] == "X"}
    assert (lengths["compiling: Net.forward"], lengths["warm_up"]) == (5_000_000, 1_000_000)


def test_every_name_can_be_hidden():
    start = made_start(name="SECRET", sampled=True)

    def hide(text):
        return text.replace("SECRET", "<hidden>")

    hidden = Secrets({"TOKEN": "SECRET"}).tree(start)
    stored = msgspec.json.encode(summary.analyse([hidden], [hidden], hidden))
    for data in (stored, trace.encode([("warm", start)], hide)):
        assert b"<hidden>" in data and b"SECRET" not in data


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("-u /srv/app.py --key SECRET", "app.py"),
        ("-X importtime -W error -m pkg.serve SECRET", "pkg.serve"),
        ("-mpkg SECRET", "pkg"),
        ("-uc SECRET", "python -c"),
        ("", "python"),
    ],
)
def test_a_python_process_is_named_without_its_arguments(words, name):
    assert python_name(["python", *words.split()]) == name


def test_the_terminal_gives_five_things_and_labels_estimates():
    timed, sampled = (made_start(name=HOSTILE, sampled=each) for each in (False, True))
    top = summary.analyse([], [timed], sampled).warm_top
    result = Result(id="exec/app", warm=Times(ready_s=timed.ready - timed.spawned, top=top))
    elements = breakdown.waits([result], [result])
    _, heading, *rows, note = (line.plain for each in elements for line in each.lines(300))
    assert "inferred" in heading and "untimed" in note and len(rows) == 5
    assert rows[0].split()[:5] == ["2.00", "s", "43%", "import", "of"] and "\x1b" not in rows[0]
    assert rows[1].split()[0] == "~1.00"


def imports(**seconds):
    return [Top(name=name, part="imports", spent_s=each) for name, each in seconds.items()]


def test_what_grew_is_named():
    before = imports(big=3, scipy=0.5, same=0.2)
    after = imports(big=3.02, scipy=1.3, new=0.4, same=0.2)
    assert grew(before, after) == ["import of scipy, +800 ms", "import of new, +400 ms"]
    assert grew(after, before) == grew([], after) == grew(before, before) == []


def test_growth_is_not_made_up_of_a_shortened_list_or_of_a_change_of_name():
    before = attribution.largest(imports(big=3, a=0.5, b=0.49, c=0.4), 2)
    assert grew(before, imports(big=3, b=0.51, a=0.5)) == []
    assert grew(before, imports(big=3, b=2)) == ["import of b, +1.50 s or more"]
    unnamed = [Top(name="app.py", part="program", spent_s=2)]
    named = [Top(name="main", part="program", spent_s=2, sampled=True)]
    assert grew(unnamed, named) == grew(named, unnamed) == []
    old, moved = ([Top(name=f"f (a.py:{n})", part="tracing", spent_s=n)] for n in (3, 4))
    assert grew(old, moved) == ["tracing of f (a.py:4), +1.00 s"]


def test_a_scenarios_timeline_names_nothing_of_coldwarms(cli):
    cli.fake_scenario()
    outcome = cli("run", "tiny.py", "--only=fake", "--runs=1", "--no-steady", "--timeline=t.json")
    result, trace = outcome.result, (cli.folder / "t.json").read_text()
    shown = str([result["timeline"], result["cold"]["top"], result["warm"]["top"]])
    assert "numpy" in shown and "import of numpy" in trace
    assert "coldwarm" not in shown + trace
