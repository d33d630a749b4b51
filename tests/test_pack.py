"""`pack` on the fake compiler, and the Dockerfile of a saved folder."""

import json
import shutil
import socket
import subprocess
import sys

import jsonschema
import pytest
from conftest import ROOT
from test_tune import TOKEN, new_container, plant

from coldwarm import api
from coldwarm.experiments.saving import dockerfile
from coldwarm.launch.host import BaseImage, Host
from coldwarm.redact import Secrets
from coldwarm.report.html.page import render

# The planted integration owns a cache, so that its cures count as a used compiler's.
CURES = """
    Cure("salted", "add salt", {"FAKE_SALT": "cured"}, LOAD, fill="anew", harmless=True),
    Cure("users", "the user's own", {"USERS": "cured"}, LOAD, fill="anew", harmless=True),
    Cure("future", "too new", {"FUTURE": "1"}, LOAD, since={"python": (9,)}, harmless=True),
    Cure("measured", "needs measuring", {"MEASURED": "1"}, LOAD),
    Cure("risky", "risky", {"RISKY": "1"}, LOAD, risk="stale code can hit", needs=MODEL),
), caches=(__import__("coldwarm.plugin").plugin.Cache("planted", {"PLANTED": "{}"}),"""
PROGRAM = """
import os, pathlib, sys
os.environ.setdefault("FAKE_CACHE", os.environ["TMPDIR"])
import fakec

with open("starts", "a") as log:
    print(os.environ.get("RISKY"), file=log)
cache = pathlib.Path(os.environ["FAKE_CACHE"])
was_filled = any(cache.glob("*.kernel"))
print(fakec.build("kernel"))
%s
"""
SEE_CURES = """
import helper
plan = pathlib.Path(os.environ.get("PLANTED", cache), "plan")
plan.read_text() if plan.exists() else plan.write_text("plan")
print([os.environ.get(name) for name in ("FAKE_SALT", "USERS", "MEASURED")])
"""
SERVER = """
import http.server, json, os, socketserver, sys
import fakec

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        factor = fakec.build("kernel") if self.path == "/work" else None
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"factor": factor, "id": os.getpid()}).encode())

socketserver.TCPServer.allow_reuse_address = True
socketserver.TCPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def pack(cli, more, *options, **keywords):
    cli.write("program.py", PROGRAM % more)
    outcome = cli("pack", "--save=out", *options, "--", "python", "program.py", **keywords)
    outcome.starts = (cli.folder / "starts").read_text().split()
    outcome.saved = (cli.folder / "out").exists()
    outcome.cures = [step["cures"][0] for step in outcome.result["tuning"]["steps"]]
    return outcome


@pytest.fixture(scope="module")
def packed(shared_cli):
    plant(shared_cli, CURES)
    shared_cli.write("helper.py", "")
    options = "--check-stdout", "--cure=risky", "--env=USERS=mine", f"--env=HF_TOKEN={TOKEN}"
    outcome = pack(shared_cli, SEE_CURES, *options)
    assert outcome.code == 0, outcome
    return outcome


def test_two_starts_fill_and_prove(packed):
    result = packed.result
    assert (result["id"], result["verdict"]) == ("exec/program.py@packed", "hit")
    assert result["checks"] == [{"against": "cold", "outcome": "same", "detail": ""}]
    assert packed.starts == ["None", "1"]  # a cure that is no part of the caches skips the fill
    assert "hit its caches. Saved" in packed.stdout and "RISK: stale code" in packed.stdout


def test_only_harmless_cures_of_a_used_compiler_come_unasked(packed, shared_cli):
    assert packed.cures == ["salted", "risky", "bytecode"]
    script = (shared_cli.folder / "out" / "run").read_text()
    assert not any(word in script for word in ("TORCH", "JAX", "FUTURE", TOKEN))
    assert not (shared_cli.folder / "__pycache__").exists()


def test_a_read_only_copy_hits_in_a_new_container(packed, shared_cli, tmp_path):
    folder = shutil.copytree(shared_cli.folder / "out", tmp_path / "elsewhere")
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    done = new_container(shared_cli, tmp_path, folder / "run", "python", "program.py")
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    assert (done.work, done.stderr) == (["hit"], "")
    assert done.stdout == "1.0\n['cured', 'mine', None]\n"
    assert list(folder.glob("bytecode/*/helper.*.pyc"))


def test_the_result_holds_no_time_and_can_be_shown(packed, shared_cli):
    result = packed.result
    assert result["cold"] is result["warm"] is result["samples"][0]["warm"]["ready_s"] is None
    jsonschema.validate(packed.run, json.loads((ROOT / "docs/result.schema.json").read_text()))
    assert shared_cli("show", packed.path).stdout == packed.stdout
    assert "hit its caches" in render(api.load(packed.path))
    assert "| hit |" in shared_cli("export", packed.path, "--format=markdown").stdout


def test_what_only_a_second_start_stores_is_shipped_too(cli, tmp_path):
    outcome = pack(cli, 'was_filled and fakec.build("later")')
    assert (outcome.code, len(outcome.starts)) == (0, 3), outcome
    assert "second-fill" in outcome.cures
    done = new_container(cli, tmp_path, cli.folder / "out/run", "python", "program.py")
    assert done.work == ["hit", "hit"]


def test_an_output_that_differs_with_no_start_left_to_check_it_fails_the_gate(cli):
    outcome = pack(cli, 'was_filled and print(fakec.build("later"))', "--check-stdout")
    assert (outcome.code, len(outcome.starts)) == (3, 3) and "no start was left" in outcome.stderr


def test_a_variable_replaces_the_value_that_it_was_packed_over_and_no_other(cli):
    assert pack(cli, "", "--env=THREADS=2", env={"THREADS": "8"}).code == 0
    for given, used in ({}, "2"), ({"THREADS": "8"}, "2"), ({"THREADS": "4"}, "4"):
        words = [cli.folder / "out/run", "printenv", "THREADS"]
        assert subprocess.check_output(words, env=cli.env | given, text=True) == f"{used}\n"


def test_an_entry_that_points_back_to_where_it_was_filled_is_no_hit(cli):
    build = "echo 1 > {cache}/a.so; echo {cache}/a.so > {cache}/index"
    script = f'cat "$(cat {{cache}}/index)" || {{ {build}; }}'
    outcome = cli("pack", "--save=out", "--", "sh", "-c", script)
    assert outcome.code == 3 and outcome.result["verdict"] != "hit", outcome


def test_downloads_stay_where_they_were_when_run_moves_a_cache(cli):
    assets = cli.write("home/.cache/vllm/assets/file", "").parent
    entry = '"$VLLM_CACHE_ROOT"/torch_compile_cache/a/rank_0_0/artifact_1'
    script = f"cat {entry} || {{ mkdir -p $(dirname {entry}); echo 1 > {entry}; }}"
    env = {"HOME": str(cli.folder / "home"), "XDG_CACHE_HOME": str(cli.folder / "home/.cache")}
    outcome = cli("pack", "--save=out", "--", "sh", "-c", script, env=env)
    assert outcome.code == 0, outcome
    words = [cli.folder / "out/run", "printenv", "VLLM_ASSETS_CACHE"]
    assert subprocess.check_output(words, env=cli.env | env, text=True) == f"{assets}\n"


def test_a_miss_exits_with_3_says_why_and_saves_nothing(cli):
    unpinned = {"PYTHONHASHSEED": None}
    outcome = pack(cli, "", "--env=FAKE_SALT=hash", env=unpinned)
    assert (outcome.code, len(outcome.starts), outcome.saved) == (3, 3, False), outcome
    assert "salt" in outcome.findings()["key-changed"]["message"]
    assert "Nothing was saved" in outcome.stdout and "requires a hit" in outcome.stderr
    assert pack(cli, "", "--env=FAKE_SALT=hash", "--cure=hash-seed", env=unpinned).code == 0


@pytest.mark.sweep
def test_a_partial_hit_is_saved_and_exits_with_3(cli):
    outcome = pack(cli, 'os.environ["FAKE_FAULT"] = "bypass"; fakec.build("other")')
    assert (outcome.code, len(outcome.starts), outcome.saved) == (3, 2, True), outcome
    assert outcome.result["verdict"] == "partial" and "bypassed" in outcome.findings()


@pytest.mark.sweep
def test_a_cache_that_the_program_keeps_elsewhere_is_no_hit(cli):
    cli.write("mine/notes", "")
    outcome = pack(cli, "", f"--env=FAKE_CACHE={cli.folder}/mine")
    assert (outcome.code, outcome.saved, outcome.result["verdict"]) == (3, False, "unproven")
    assert "not-cold" in outcome.findings()


def test_reading_the_folders_own_prelude_is_no_hit(cli):
    cli.write("helper.py", "")  # its bytecode is shipped, which takes the prelude
    cli.write("app.py", "import helper, os; open(os.environ['TMPDIR'] + '/sum', 'w').write('123')")
    outcome = cli("pack", "--save=out", "--", "python", "app.py")
    assert (outcome.code, outcome.result["verdict"]) == (3, "none"), outcome


@pytest.mark.parametrize(
    ("more", "status", "starts"),
    [
        ("sys.exit(7)", "error", 1),
        pytest.param("sys.exit(was_filled)", "error", 2, marks=pytest.mark.sweep),
        ("print(was_filled)", "wrong-output", 3),
    ],
)
def test_a_start_that_goes_wrong_saves_nothing(cli, more, status, starts):
    outcome = pack(cli, more, "--check-stdout")
    assert (outcome.code, outcome.result["status"], outcome.saved) == (1, status, False), outcome
    assert len(outcome.starts) == starts


@pytest.mark.sweep
def test_a_server_is_packed_through_its_requests(cli):
    cli.write("server.py", SERVER)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = "--save=out", f"--ready-url={url}/", f"--request={url}/work"
    outcome = cli("pack", *options, "--", "python", "server.py", port)
    assert (outcome.code, outcome.result["verdict"]) == (0, "hit"), outcome
    (check,) = outcome.result["checks"]
    assert check["outcome"] == "same" and check["detail"].endswith("cold starts: id")


@pytest.fixture
def here(cli, monkeypatch):
    """Lets the library run in this process, on a cache that needs no plugin."""
    monkeypatch.chdir(cli.folder)
    monkeypatch.setenv("TMPDIR", str(cli.temp))
    return ["sh", "-c", "cat {cache}/kernel || echo code > {cache}/kernel"]


def test_it_needs_no_namespace_or_tracing_and_builds_on_the_hosts_image(cli, here, monkeypatch):
    for ability in ("why_not_traced", "why_no_trials", "why_not_covered"):
        monkeypatch.setattr(Host, ability, lambda *_: pytest.fail("it asked for a privilege"))
    monkeypatch.setattr(Host, "base_image", BaseImage("app:1", ["tini", "--"], ["serve"]))
    assert api.pack(here, save="out", lock="none").results[0].verdict == "hit"
    assert "FROM app:1\n" in (cli.folder / "out/Dockerfile").read_text()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"save": "taken"}, "exists already"),
        ({"cure": "no-heder"}, "Did you mean 'no-header'"),
        ({"variant": ["a", "b"]}, "holds one program"),
        ({"timeline": "trace.json"}, "times nothing"),
        ({"json": "out/result.json"}, "which is shipped"),
        ({"command": []}, "Give a command"),
    ],
)
def test_bad_input_is_refused(cli, here, keywords, message):
    mine = cli.write("taken/mine", "data")
    with pytest.raises(api.BadInput, match=message):
        api.pack(**{"command": here, "save": "out", "lock": "none", **keywords})
    assert mine.read_text() == "data" and not (cli.folder / "out").exists()


def instructions(image, measured=("warm-up",)):
    lines = dockerfile.on_image(image, measured, Secrets()).splitlines()
    return dict(line.split(" ", 1) for line in lines if not line.startswith("#"))


@pytest.mark.parametrize(
    ("entrypoint", "cmd", "new_cmd"),
    [
        (["python", "serve.py"], ["--port", "80"], ["--port", "80"]),
        (["/bin/sh", "-c", 'exec app "$X"\nRUN true'], [], None),
        ([], ["python", "é.py"], ["python", "é.py"]),
        ([], [], ["warm-up"]),
    ],
)
def test_the_dockerfile_keeps_the_images_entry_point_and_command(entrypoint, cmd, new_cmd):
    found = instructions(BaseImage("localhost/app:1", entrypoint, cmd))
    assert json.loads(found.pop("ENTRYPOINT")) == ["/opt/tuned/run", *entrypoint]
    assert json.loads(found.pop("CMD", "null")) == new_cmd
    assert found == {"FROM": "localhost/app:1", "COPY": ". /opt/tuned"}


def test_the_images_user_can_read_all_of_the_folder():
    assert instructions(BaseImage("app", user="7:7"))["COPY"] == "--chown=7:7 . /opt/tuned"


def test_the_dockerfile_holds_no_secret_and_no_stray_line():
    image = BaseImage("app", ["serve", "--api-key"], ["s3cr3t-value-123"])
    assert "s3cr3t" not in str(instructions(image)) and dockerfile.hides_words(image, (), Secrets())
    with pytest.raises(api.BadInput, match="plain tag"):
        instructions(BaseImage("app\nRUN true"))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("program", "cures"),
    [
        ("import jax; print(jax.jit(jax.numpy.tanh)(1.0))", {"store-everything"}),
        (
            "import torch; print(torch.compile(lambda x: x.sin() + 1)(torch.ones(8)))",
            {"no-header", "no-cpu-tests"},
        ),
    ],
    ids=["jax", "torch"],
)
def test_a_real_compiler_is_packed(cli, program, cures):
    cli.write("app.py", program)
    outcome = cli("pack", "--save=out", "--check-stdout", "--", sys.executable, "app.py")
    assert (outcome.code, outcome.result["verdict"]) == (0, "hit"), outcome
    assert {step["cures"][0] for step in outcome.result["tuning"]["steps"]} - {"bytecode"} == cures
