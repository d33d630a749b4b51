"""Readiness, requests and their options, against real servers."""

import json
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from supervised import begin, free_port, python, supervise

from coldwarm.errors import BadInput
from coldwarm.judge import summary
from coldwarm.judge.responses import describe_budget
from coldwarm.launch.ending import server_problem
from coldwarm.launch.server import client, exchange
from coldwarm.launch.server.options import Repeats, parse_http
from coldwarm.results.model import Result, Sample, Start

SERVER = [sys.executable, "-S", str(Path(__file__).parent / "fake" / "fake_server.py")]


def serve(tmp_path, *paths, health=None, data=(), headers=(), **options):
    port = free_port()
    urls = [path and f"http://localhost:{port}{path}" for path in (health, *paths)]
    http = parse_http(urls[0], urls[1:], data, headers)
    return supervise(tmp_path, [*SERVER, str(port)], http=http, **options)


def noted(report):
    lines = reversed(report.tails["stdout"].splitlines())
    return {name: float(when) for name, when in map(str.split, lines)}


def test_the_milestones_of_a_server_that_is_slow_on_its_first_request(tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    report = serve(
        tmp_path,
        "/predict?key=hush",
        health="/health",
        data=['{"x": 1}'],
        headers=["X-Api-Key: hush"],
        repeats=Repeats(calls=6, seconds=60),
    )
    served, (response,) = report.served, report.served.responses
    assert server_problem(report, 60) is None
    assert noted(report)["starting"] < served.listening < noted(report)["healthy"] < served.healthy
    assert report.ready == served.healthy <= response.sent < served.first_response - 0.3
    assert served.answered == served.first_response < report.asked_to_stop
    echo = json.loads(response.body)
    assert (echo["data"], echo["path"], echo["X-Api-Key"]) == (
        '{"x": 1}',
        "/predict?key=hush",
        "hush",
    )
    assert echo["Content-Type"] == "application/json"
    steady = response.steady
    assert 0.01 <= steady.wall.q1_s <= steady.wall_s <= steady.wall.q3_s and steady.wall.calls == 5
    stored = served.as_stored(report.spawned)
    assert stored.answers[0].name == "POST /predict" and "hush" not in repr(stored)
    assert 0 < stored.listening_s < stored.healthy_s < stored.answers[0].response_s


def test_requests_alone_wait_for_the_port_sit_out_a_503_and_time_the_first_byte(tmp_path):
    report = serve(tmp_path, "/warming", "/stream")
    warming, streamed = report.served.responses
    assert (report.ready, report.served.healthy) == (report.served.listening, None)
    assert warming.attempts == 4 and warming.began < warming.sent and warming.steady is None
    assert noted(report)["event1"] < streamed.first_byte < streamed.ended > noted(report)["event2"]
    assert streamed.body == b"data: 1\n\ndata: 2\n\n"


@pytest.mark.parametrize("last", ["line", "port"])
def test_a_server_is_ready_when_all_conditions_hold(tmp_path, last):
    steps = ["print('up')", "held = socket.create_server(('127.0.0.1', int(sys.argv[1])))"]
    first, second = steps if last == "port" else steps[::-1]
    source = f"import socket, sys, time; {first}; time.sleep(0.3); print(time.monotonic())"
    port = free_port()
    argv = python(f"{source}; {second}; time.sleep(600)", port)
    report = supervise(tmp_path, argv, ready_when="^up$", ready_port=port)
    (between,) = (float(line) for line in report.tails["stdout"].split() if line != "up")
    assert between < report.ready == max(report.served.listening, report.served.ready_line)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/typo", ["GET /typo answered 404 Not Found. Its last output:\n  starting"]),
        (
            "/fails",
            ['500 Internal Server Error ({"detail": "no model"})', "ValueError: no weights"],
        ),
        ("/moved", ["307 Temporary Redirect, to /health, and no redirect is followed"]),
        ("/dies", ["it exited with status 9 while", "GET /dies", "out of luck"]),
        ("/broken", ["GET /broken had its answer broken off"]),
    ],
)
def test_a_request_that_fails_is_a_clear_error(tmp_path, path, words):
    report = serve(tmp_path, path, ready_when="starting")
    assert report.served.first_response is None and not report.timed_out
    assert all(word in server_problem(report, 60) for word in words), server_problem(report, 60)


@pytest.mark.parametrize(
    ("health", "path", "words"),
    [
        ("/never", "/predict", "GET /never, which last answered 503"),
        (None, "/hangs", "did not answer within 3 s while coldwarm waited for an answer to GET"),
    ],
)
def test_a_timeout_says_what_was_missing(tmp_path, health, path, words):
    report = serve(tmp_path, path, health=health, timeout=3)
    assert report.timed_out and words in server_problem(report, 3)


def test_a_wrong_ready_url_fails_long_before_the_timeout(tmp_path, monkeypatch):
    assert serve(tmp_path, health="/loading").served.healthy  # a 404 that passes is borne with
    monkeypatch.setattr(client, "GIVE_UP_S", 0.5)
    report = serve(tmp_path, health="/helth")
    assert not report.timed_out and "GET /helth answered 404" in server_problem(report, 60)


def test_a_failure_among_the_repeats_gives_no_latency(tmp_path):
    (response,) = serve(tmp_path, "/once", repeats=Repeats()).served.responses
    assert response.steady.wall_s is None and "GET /once answered 500" in response.steady.error


def test_a_port_in_use_is_refused_before_anything_runs(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        http = parse_http(requests=[f"127.0.0.1:{listener.getsockname()[1]}/a"])
        report = supervise(tmp_path, ["touch", str(tmp_path / "ran")], http=http)
    assert "in use before" in server_problem(report, 60) and not (tmp_path / "ran").exists()


def test_a_start_can_be_killed_while_a_request_waits(tmp_path, wait_for):
    port = free_port()
    http = parse_http(requests=[f"127.0.0.1:{port}/hangs"])
    with begin(tmp_path, [*SERVER, str(port)], http=http) as process:
        wait_for(lambda: process.awaited() == "an answer to GET /hangs")
        process.kill()
        report = process.wait()
    assert (report.code, report.timed_out, report.stopped) == (-9, False, False)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_takes_a_certificate_of_the_servers_own_making(tmp_path, monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: pytest.fail("loaded"))
    pem, port = str(tmp_path / "own.pem"), free_port()
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout - -out -"
    Path(pem).write_bytes(subprocess.run(make.split(), capture_output=True, check=True).stdout)
    http = parse_http(f"https://127.0.0.1:{port}/health")
    assert supervise(tmp_path, [*SERVER, str(port), pem], http=http).served.healthy


@pytest.mark.parametrize(
    "host",
    ["example.invalid", "192.0.2.1", "0.0.0.0", "localhost.invalid", "127.0.0.1@a.invalid", "[::]"],
)
def test_only_loopback_is_taken_and_no_name_is_looked_up(monkeypatch, host):
    monkeypatch.delattr(socket, "getaddrinfo")
    monkeypatch.delattr(socket, "gethostbyname")
    with pytest.raises(BadInput, match="loopback"):
        parse_http(requests=[f"http://{host}:8000/"])


TEXT = st.lists(st.sampled_from([*"@:/[]%#?.\\ \n0aé\udcff", "::1", "127.0.0.1"])).map("".join)


@given(TEXT, TEXT, TEXT)
def test_any_options_are_refused_clearly_or_stay_on_loopback(url, rest, header):
    for options in ({"ready_url": url}, {"ready_url": f"http://[::1]{rest}", "headers": [header]}):
        try:
            request = parse_http(**options).health
        except BadInput:
            continue
        assert all(host.startswith(("127.", "::1")) for host in request.port.hosts)


def test_data_belongs_to_its_request(tmp_path):
    def sent(paths, data, order=""):
        urls = [f"localhost:1/{path}" for path in paths]
        return [(r.name, r.data) for r in parse_http(None, urls, data, (), order.split()).requests]

    (tmp_path / "body").write_bytes(b"\xff")
    assert sent("a", ["1", f"@{tmp_path}/body"]) == [("POST /a", b"1"), ("POST /a #2", b"\xff")]
    expected = [("GET /a", None), ("POST /b", b"1")]
    assert sent("ab", ["", "1"]) == sent("ab", ["1"], "request request header data") == expected
    with pytest.raises(BadInput, match="which belong together"):
        sent("ab", ["1"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": ["1"]}, "needs a --request"),
        ({"headers": ["A: b"]}, "needs a --request"),
        ({"ready_url": "ftp://localhost:21"}, "http or https"),
        ({"ready_url": "http://localhost:99999"}, "valid port"),
        ({"ready_url": "localhost:1", "headers": ["Bearer hush"]}, "NAME:VALUE"),
        ({"ready_url": "localhost:1", "headers": ["A: hush\r\nB: c"]}, "one line"),
        ({"requests": ["localhost:1"], "data": ["@/no/such"]}, "No such file"),
    ],
)
def test_bad_options_are_named_and_no_secret_is_repeated(options, words):
    with pytest.raises(BadInput, match=words) as error:
        parse_http(**options)
    assert "hush" not in str(error.value)


def test_a_login_in_the_url_is_sent_and_not_named():
    request = parse_http("http://me:hush@127.0.0.1:8000/a b").health
    assert request.name == "GET /a%20b"
    assert {("Authorization", "Basic bWU6aHVzaA=="), ("Host", "127.0.0.1:8000")} < {
        *request.headers
    }


@pytest.mark.parametrize("path", ["/gives-up", "/gives-up-late"])
def test_a_stream_that_reports_an_error_is_no_answer(tmp_path, path):
    report = serve(tmp_path, path)
    assert not report.served.responses
    assert 'but with an error ({"error": {"message": "no memory"}})' in server_problem(report, 60)


@pytest.mark.parametrize(
    ("body", "is_error"),
    [
        (b'data: {"text": "a"}\r\n\r\ndata:{"error": "boom"}\r\n\r\n', True),
        (b'data: {"object": "error", "message": "boom"}\n\n', True),
        (b'data: {"type": "error", "message": "boom"}\n\n', True),
        (b"data: 1\n\nevent: error\ndata: boom\n\n", True),
        (b'{"response": "a"}\n{"error": "boom"}\n', True),
        (b'{\n  "error": {"code": 500}\n}', True),
        (b'data: {"text": "a", "error": null}\n\n', False),
        (b'data: {"text": "event: error\\n{\\"error\\": \\"a\\"}"}\n\n', False),
        (b'{"error": 0.03}', False),
        (b'{"checks": [\n{"error": "a typo"}\n]}', False),
        (b"an error is a mistake\xff", False),
    ],
)
def test_what_counts_as_an_error_in_a_body(body, is_error):
    assert bool(exchange.reported_error(body)) == is_error


def test_early_hints_are_passed_over(tmp_path):
    (response,) = serve(tmp_path, "/hints").served.responses
    assert (response.status, response.body) == (200, b'{"y": 2}')


def test_the_probes_timeout_covers_the_measured_reply(tmp_path):
    report = serve(tmp_path, health="/stream")  # It takes 0.6 s.
    serving = report.served.as_stored(report.spawned)
    assert 0.6 <= serving.health_reply_s < serving.healthy_s
    start = Start(ready_s=30, serving=replace(serving, health_reply_s=1.01))
    summary.summarize(result := Result(id="exec/a", samples=[Sample(cold=start)]))
    assert "with timeoutSeconds: 2, periodSeconds: 1" in describe_budget(result.startup_probe)
