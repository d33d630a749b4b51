"""Under a server that forks, the path follows the worker that answered."""

import sys

import pytest
from planted import Planter
from supervised import free_port

from coldwarm.judge import repeated_work, server_findings
from coldwarm.judge.record import record
from coldwarm.launch.server.options import parse_http
from coldwarm.timeline import attribution
from coldwarm.timeline.attribution import StartTimeline

LOADS = """
import os, time

def is_first():
    try:
        return not os.mkdir(os.environ["TMPDIR"] + "/first")
    except FileExistsError:
        return False

def load():
    if is_first():
        import quick
    else:
        import slow
"""
APP = """
import loads
loads.load()

def wsgi(environ, respond):
    respond("200 OK", [])
    return [b"ok"]

async def asgi(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"ok"})
"""
FORKS = """
import http.server, os, sys
import loads

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
for _ in range(2):
    if not os.fork():
        loads.load()
        server.serve_forever()
os.wait()
"""
GUNICORN = "-m gunicorn app:wsgi -w 2 -b 127.0.0.1:{} --no-control-socket"
UVICORN = "-m uvicorn app:asgi --workers 2 --lifespan off --port {}"
SLOW_S = 1.5


@pytest.fixture(scope="module")
def planter(tmp_path_factory):
    planter = Planter(tmp_path_factory.mktemp("planted"))
    planter.write("site-packages/quick.py", "import time; time.sleep(0.5)")
    planter.write("site-packages/slow.py", f"import time; time.sleep({SLOW_S})")
    planter.write("loads.py", LOADS)
    planter.write("forks.py", FORKS)
    return planter


def serve(planter, words, app=APP, by="url"):
    port = free_port()
    url = f"127.0.0.1:{port}"
    ready = {
        "url": {"http": parse_http(url)},
        "request": {"http": parse_http(requests=[url])},
        "line": {"ready_when": "Started server process"},
    }[by]
    return planter.start(app, argv=[sys.executable, *words.format(port).split()], **ready)


def imports(evidence):
    top = attribution.top(StartTimeline(evidence))
    return {each.name: each for each in top if each.part == "imports"}


@pytest.mark.parametrize(
    ("words", "worker", "by"),
    [
        (GUNICORN, "gunicorn worker", "url"),
        (GUNICORN + " --threads 2", "gunicorn worker", "request"),
        (UVICORN, "uvicorn worker", "url"),
        pytest.param(UVICORN, "uvicorn worker", "line", marks=pytest.mark.sweep),
        ("forks.py {}", "forks.py worker", "url"),
    ],
    ids=["gunicorn", "gthread", "uvicorn", "uvicorn-line", "fork"],
)
def test_the_path_follows_the_worker_that_answered(planter, words, worker, by):
    evidence = serve(planter, words, by=by)
    found = imports(evidence)
    assert found["quick"].spent_s >= 0.5 and found["quick"].where.endswith(f"in {worker}")
    assert "slow" not in found
    start = record(evidence)
    slow = next(span for span in evidence.spans if span.name == "slow" and not span.unfinished)
    assert start.serving.workers == 2
    if by == "url":
        assert start.serving.health_reply_s <= start.ready_s - start.serving.first_worker_s + 1e-9
    assert start.serving.last_worker_s >= slow.t - evidence.spawned
    assert not list(repeated_work.findings(evidence, evidence))


def test_with_preload_the_path_runs_through_the_master(planter):
    evidence = serve(planter, GUNICORN + " --preload")
    assert imports(evidence)["quick"].where == "loads.py:11"
    assert StartTimeline(evidence).path[-1].lane.process.name == "gunicorn worker"
    assert record(evidence).serving.workers == 2


@pytest.mark.parametrize(
    "idling",
    [
        "os.wait()",
        *(
            pytest.param(call, marks=pytest.mark.sweep)
            for call in ("signal.pause()", "time.sleep(600)")
        ),
    ],
)
def test_a_line_of_output_leads_to_the_child_that_printed_it(planter, idling):
    program = f"""
    import os, signal, time, loads
    for _ in range(2):
        if not os.fork():
            loads.load()
            print("ready", flush=True)
            time.sleep(600)
    {idling}
    """
    found = imports(planter.start(program, ready_when="ready"))
    assert found["quick"].spent_s >= 0.5 and "slow" not in found


def test_a_worker_that_still_loads_does_not_compile_after_ready(planter):
    planter.write(
        "site-packages/compiles.py",
        "from coldwarm import hook\nhook.lookup('own', 'miss', name='f')",
    )
    evidence = serve(
        planter, GUNICORN, APP.replace("loads.load()", "loads.load(); import compiles")
    )
    assert max(each.t for each in evidence.lookups) > evidence.ready
    assert not list(server_findings.compiled_after_ready(evidence, evidence))


@pytest.mark.sweep
def test_exec_counts_the_workers_compile_and_says_when_all_were_ready(cli):
    cli.write("app.py", APP.replace("import loads\nloads.load()", "import fakec; fakec.build('f')"))
    port = free_port()
    words = ("--ready-url", f"127.0.0.1:{port}", "--", "python", *GUNICORN.format(port).split())
    outcome = cli("exec", "--runs=1", *words, env={"FAKE_COMPILE_S": "0.5"})
    assert outcome.result["verdict"] == "hit" and not outcome.findings(), outcome
    assert outcome.result["cold"]["parts"]["compile_s"] >= 0.5
    assert "all 2 workers ready" in outcome.stdout


@pytest.mark.sweep
def test_tune_ships_the_caches_and_tries_the_cure_for_a_workers_cost(cli):
    loading = "import fakec; fakec.build('f'); kept = [[n] for n in range(2_000_000)]"
    cli.write("app.py", APP.replace("import loads\nloads.load()", loading))
    port = free_port()
    words = ("--request", f"127.0.0.1:{port}", "--", "python", *GUNICORN.format(port).split())
    outcome = cli("tune", "--runs=1", "--no-aot", "--save=out", *words, env={"FAKE_COMPILE_S": "1"})
    (tuned,) = [each for each in outcome.run["results"] if each["tuning"]]
    steps = {name: step["outcome"] for step in tuned["tuning"]["steps"] for name in step["cures"]}
    assert steps["caches"] == "kept" and "collector" in steps, outcome
    assert (cli.folder / "out" / "run").exists()


@pytest.mark.sweep
def test_a_start_without_the_hook_is_not_timed_while_a_worker_still_loads(cli):
    cli.write("loads.py", LOADS)
    busy = """
    import os, time
    open(os.environ["TMPDIR"] + "/loading", "w").close()
    end = time.monotonic() + 2
    while time.monotonic() < end: pass
    os.remove(os.environ["TMPDIR"] + "/loading")
    """
    cli.write("slow.py", busy), cli.write("quick.py", "import time; time.sleep(0.3)")
    slowed = "    time.sleep(0.3 * os.path.exists(os.environ['TMPDIR'] + '/loading'))\n    respond("
    cli.write("app.py", "import os, time" + APP.replace("    respond(", slowed))
    port = free_port()
    words = ("--request", f"127.0.0.1:{port}", "--", "python", *GUNICORN.format(port).split())
    outcome = cli("tune", "--runs=1", "--no-aot", "--calls=3", *words)
    (tuned,) = [each for each in outcome.run["results"] if each["tuning"]]
    assert tuned["shapes"][0]["steady"]["wall_s"] < 0.3, outcome
