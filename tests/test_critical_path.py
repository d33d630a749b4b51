"""The walk along the critical path ends, takes linear work, and cannot cost a measurement."""

import itertools
import json
import random
import sys

import pytest
from supervised import free_port

from coldwarm import api
from coldwarm.evidence.model import CompilerRun, Evidence
from coldwarm.evidence.observed import SeenProcess
from coldwarm.protocol import events
from coldwarm.timeline import attribution, summary
from coldwarm.timeline.model import Cost, IdlePeriod, LaneBar, ProcessNode, ThreadLane
from coldwarm.timeline.path import critical_path


def lines_run(function, most):
    """Count the lines of Python that a call runs, and fail beyond `most` instead of hanging."""
    count = 0

    def tracer(frame, event, argument):
        nonlocal count
        count += 1
        if count > most:
            pytest.fail(f"it ran over {most} lines")
        return tracer

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        return function(), count
    finally:
        sys.settrace(before)


def random_lanes(rng):
    """Lanes that wait for each other, and that may have started each other in a circle."""

    def stretch():
        return sorted(rng.randrange(31) / 100 for _ in range(2))  # All lie close together.

    processes, lanes = [], []
    for pid in range(1, rng.randint(2, 4)):
        parent = rng.choice(processes) if processes else None
        processes.append(process := ProcessNode(pid, "p", "p", 0, 0.3, parent, rng.random() < 0.7))
        for tid in range(1, rng.randint(2, 5)):
            began, ended = stretch() if lanes else (0, 0.3)
            lane = ThreadLane(process, tid, began, ended, "thread" if tid > 1 else "")
            idle = IdlePeriod(began, ended) if rng.random() < 0.3 else None
            lane.background = [LaneBar(began, ended, Cost("program", "p"), idle=idle)]
            for _ in range(rng.randrange(4)):
                began, ended = stretch()
                kind, other = rng.choice(events.Wait.__args__), rng.choice([None, None, 1, 2, 3])
                span = events.Span(pid=pid, part="waiting", began=began, kind=kind, other=other)
                idle = IdlePeriod(began, ended, count=rng.randint(1, 3))
                lane.bars.append(LaneBar(began, ended, Cost("waiting", kind), span, idle=idle))
            process.lanes.append(lane)
            lanes.append(lane)
    for lane in lanes[1:]:
        lane.started_by = rng.choice(lanes)
    return lanes


def test_the_walk_ends_with_a_whole_path_on_any_lanes():
    for seed in range(3000):
        rng = random.Random(seed)
        lanes, until = random_lanes(rng), rng.randint(1, 30) / 100
        evidence = Evidence(exited=0.3)
        path, _ = lines_run(lambda: critical_path(evidence, lanes, until), 100_000)  # noqa: B023
        assert (path[0].began, path[-1].ended) == (0, until), seed
        assert all(a.ended == b.began < b.ended for a, b in itertools.pairwise(path)), seed


def one_child_after_another(kind, count):
    """A start whose children each take 0.1 s, with 1 ms between them."""
    spans, pythons, tree, builds = [], [], [], []
    if kind != "shell":
        pythons.append(
            events.ProcessStarted(pid=1, tid=1, ppid=0, t=0.01, argv=("python", "app.py"))
        )
    for number in range(1, count + 1):
        pid, began, ended = number + 1, number * 0.101, number * 0.101 + 0.1
        tree.append(SeenProcess(pid=pid, parent=1, argv=("tool",), began=began, ended=ended))
        wait = {"pid": 1, "tid": 1, "part": "waiting", "began": began, "t": ended, "kind": "child"}
        if kind != "shell":
            spans.append(events.Span(**wait, other=None if kind == "os.system" else pid))
        if kind == "python":
            pythons.append(
                events.ProcessStarted(pid=pid, tid=pid, ppid=1, t=began, argv=("py", "tool"))
            )
        if kind == "compiler":
            spans.append(
                events.Span(**wait | {"part": "compile", "kind": "work", "t": ended + 1e-4})
            )
            spans.append(events.Span(**wait | {"kind": "spawn", "t": began}, other=pid))
            times = {"pid": pid, "began": began, "ended": ended}
            builds.append(CompilerRun(layer="compiler", program="tool", source="a.c", **times))
    end = (count + 1) * 0.101
    tree.append(SeenProcess(pid=1, parent=None, argv=("app",), began=0, ended=end))
    return Evidence(ready=end, exited=end, spans=spans, processes=pythons, tree=tree, builds=builds)


@pytest.mark.parametrize("kind", ["shell", "os.system", "python", "compiler"])
def test_the_work_grows_in_proportion_to_the_number_of_children(kind):
    few, many = (one_child_after_another(kind, count) for count in (100, 1000))
    _, lines = lines_run(lambda: summary.analyse([], [few]), 10**7)
    analysis, _ = lines_run(lambda: summary.analyse([], [many]), 11 * lines)
    largest = analysis.warm_top[0]
    assert (largest.name, largest.spent_s) == ("tool", pytest.approx(100, rel=0.01))


def test_a_server_with_a_thread_for_each_request_gets_an_answer(cli):
    program = """
    import http.server, socketserver, sys

    class Handler(http.server.BaseHTTPRequestHandler):
        refusals = 30

        def do_GET(self):
            Handler.refusals -= 1
            self.send_response(200 if Handler.refusals < 0 else 503)
            self.end_headers()

    socketserver.ThreadingTCPServer.allow_reuse_address = True
    socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
    """
    port = free_port()
    words = ("--ready-url", f"127.0.0.1:{port}", "--", "python", cli.write("app.py", program), port)
    outcome = cli.finish(cli.spawn("exec", "--runs=1", *words), timeout=120)
    warm = outcome.result["warm"]
    assert outcome.code == 0 and sum(warm["parts"].values()) == pytest.approx(warm["ready_s"])


@pytest.mark.parametrize(("owner", "name"), [(attribution, "lanes"), (summary, "chart")])
def test_a_fault_in_the_timeline_keeps_the_measurement(tmp_path, monkeypatch, caplog, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: 1 / 0)
    outputs = {"store": tmp_path / "store", "timeline": tmp_path / "trace.json"}
    run = api.command(["true"], runs=1, lock="none", when_busy="ignore", **outputs)
    (result,) = api.load(outputs["store"]).results
    assert (run.complete, result.status, result.timeline) == (True, "ok", None)
    assert result.warm.ready_s > 0 and bool(result.warm.parts) == (name == "chart")
    assert "ZeroDivisionError" in caplog.text and "true" in repr(run)
    assert "traceEvents" in json.loads(outputs["timeline"].read_text())
