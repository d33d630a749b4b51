"""Servers, from the command line."""

import json
import os
import platform

import pytest
from supervised import free_port
from test_timeline_results import assert_perfettos_rules

from coldwarm.experiments.drills import catalogue
from coldwarm.launch.outside.abilities import why_no_trials, why_not_traced

# It listens at once, and compiles on its first request.
SERVER = """
import http.server, json, os, pathlib, sys, time
import fakec

factors = {}

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200 if self.path == "/health" else 404, {})

    def do_POST(self):
        number = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["x"]
        if number < 0:
            print("ValueError: not positive", file=sys.stderr)
            return self.answer(500, {"detail": "no"})
        if not factors:
            was_warm = bool(os.listdir(os.environ["FAKE_CACHE"]))
            factors[0] = fakec.build("model") + was_warm * float(os.environ.get("DRIFT", 0))
            if plan := os.environ.get("PLAN") and pathlib.Path(os.environ["PLAN"]):
                plan.exists() or plan.write_text("compiled")
                plan.read_text()
        self.answer(200, {"y": number * factors[0], "id": os.getpid()})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass

class Server(http.server.HTTPServer):
    def server_bind(self):  # without the look-up of its own name
        super(http.server.HTTPServer, self).server_bind()

Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def serve(cli, *options, command="exec", x=2, env=None):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    asked = ("--ready-url", f"{url}/health", "--request", f"{url}/predict")
    asked += ("--data", json.dumps({"x": x}), "--runs=1")
    program = ("python", cli.write("serve.py", SERVER).name, port)
    return cli(
        command, *asked, *options, "--", *program, env={"FAKE_COMPILE_S": 0.5, **(env or {})}
    )


@pytest.fixture(scope="module")
def served(shared_cli):
    return serve(
        shared_cli, "--require-hit", "--calls=8", "--timeline=trace.json", env={"DRIFT": 1e-9}
    )


def test_the_verdict_covers_the_requests(served):
    assert (served.code, served.result["verdict"]) == (0, "hit"), served
    cold, warm = served.result["cold"], served.result["warm"]
    assert cold["first_response_s"] > cold["ready_s"] + 0.5 and warm["first_response_s"] > 0
    assert list(served.findings()) == ["compiled-after-ready"]
    assert "before it had compiled model" in served.findings()["compiled-after-ready"]["message"]


def test_the_result_names_versions_and_what_the_start_waited_for(served):
    assert served.result["versions"]["python"] == platform.python_version()
    waits = {(each["part"], each["name"]) for each in served.result["warm"]["top"]}
    assert ("imports", "http") in waits and "import of http (serve.py:2)" in served.stdout
    assert served.result["timeline"]["cold"]["lanes"]


def test_the_trace_holds_a_cold_and_a_warm_start(served, shared_cli):
    events = assert_perfettos_rules((shared_cli.folder / "trace.json").read_bytes())
    titles = {each["args"]["name"] for each in events if each["name"] == "process_name"}
    assert {"cold: serve.py", "warm: serve.py"} <= titles


def test_the_terminal_gives_the_milestones_the_latency_and_the_probe(served):
    text = " ".join(served.stdout.split())
    for words in ("listening", "healthy", "to response", "POST /predict", "failureThreshold"):
        assert words in text


def test_a_small_drift_and_a_field_that_always_differs_raise_no_alarm(served):
    assert [check["outcome"] for check in served.result["checks"]] == ["same"]


def test_a_wrong_warm_answer_is_a_wrong_output(cli):
    outcome = serve(cli, "--no-steady", env={"DRIFT": 1})
    assert (outcome.code, outcome.result["status"]) == (1, "wrong-output"), outcome
    assert "y" in outcome.result["checks"][0]["detail"]


def test_a_500_is_an_error_with_the_servers_last_words(cli):
    outcome = serve(cli, x=-1)
    assert (outcome.code, outcome.result["status"]) == (1, "error")
    assert "POST /predict answered 500" in outcome.result["reason"]
    assert "ValueError: not positive" in outcome.result["reason"]


def test_rehearse_takes_the_same_options(cli):
    outcome = serve(cli, "--drill=new-container", command="rehearse")
    assert [result["verdict"] for result in outcome.run["results"]] == ["hit", "hit"], outcome
    assert all(result["warm"]["first_response_s"] for result in outcome.run["results"])


@pytest.mark.skipif(bool(why_not_traced() or why_no_trials()), reason="needs trials")
@pytest.mark.sweep
def test_a_server_is_reached_in_a_trial_which_has_a_network_of_its_own(cli):
    plan = cli.write("xdg/engines/engine.plan", "theirs")
    os.utime(plan, (1e9, 1e9))
    result = serve(cli, "--no-steady", env={"PLAN": plan, "XDG_CACHE_HOME": plan.parents[1]}).result
    assert (result["verdict"], result["outside"]["covered"]) == ("hit", [str(plan.parent)])
    assert plan.read_text() == "theirs"


def test_a_shutdown_that_raises_and_a_writer_that_is_cut_off_are_findings(cli):
    program = """
        import atexit, os, signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        atexit.register(lambda: 1 / 0)
        log, entry = open("server.log", "w"), open(os.environ["FAKE_CACHE"] + "/a.kernel", "w")
        print("up")
        time.sleep(60)
    """
    outcome = cli("exec", "--runs=1", "--ready-when=up", "--", "python", cli.write("s.py", program))
    message = outcome.findings()["killed"]["message"]
    assert "ZeroDivisionError" in message and "a.kernel" in message and "server.log" not in message


def test_detached_remote_caches_are_named(cli):
    outcome = cli("exec", "--runs=1", "--", "true", env={"TORCHINDUCTOR_REDIS_HOST": "cache"})
    assert "unsetting TORCHINDUCTOR_REDIS_HOST" in " ".join(outcome.stdout.split())


def test_the_new_node_drill_runs_only_when_named_and_reads_from_disk(cli):
    weights = cli.folder / "weights.safetensors"
    weights.write_bytes(os.urandom(8 << 20))
    script = "cat weights.safetensors > /dev/null; cat {cache}/k || echo built > {cache}/k"
    outcome = cli("rehearse", "--name=app", "--drill=new-node", "--", "sh", "-c", script)
    result = outcome["exec/app@new-node"]
    if result["status"] == "skipped":
        assert "ignores the request" in result["reason"] or "traced start" in result["reason"]
    else:
        assert result["verdict"] == "hit" and "read 8." in result["drill"]["summary"], outcome
    assert "new-node" in catalogue.NAMES and "new-node" not in catalogue.USUAL
