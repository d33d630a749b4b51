"""`--image`, on real containers of images that are built from this machine's files."""

import json
import os
import shutil
import signal
import socket
import subprocess

import psutil
import pytest
from images import SYSTEM_PYTHON, copy_tools, podman_with_base

APP = """
import fakec, helper
print(fakec.build("kernel"))
"""
SERVER = """
import fakec, http.server, socketserver, sys
factor = fakec.build("kernel")
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % factor)
socketserver.TCPServer.allow_reuse_address = True
socketserver.TCPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
# It runs as another user, from an entry point, and has an empty cache folder.
BARE = """
FROM base
COPY *.py /app/
ENV FAKE_CACHE=/cache
RUN mkdir -m 777 /cache /opt && python -m compileall -q /app
USER 1234
ENTRYPOINT ["python"]
CMD ["app.py"]
"""
ONCE = ("--runs=1", "--no-steady")


def with_images(rootless):
    with podman_with_base(rootless) as podman:
        for name, text in {"app": APP, "server": SERVER, "helper": "X = 1"}.items():
            podman.cli.write(f"context/{name}.py", text)
        if (done := podman.build("bare", BARE, check=False)).returncode:
            pytest.skip(f"podman cannot build an image with another user: {done.stderr[-300:]}")
        yield podman


@pytest.fixture(scope="module")
def rootless():
    yield from with_images(rootless=True)


@pytest.fixture(scope="module")
def podman():
    """Root's podman, where the tests are root's."""
    yield from with_images(rootless=os.geteuid() != 0)


def measure(podman, *options, command="exec", code=0):
    outcome = podman.cli(command, "--runs=1", *options)
    assert outcome.code == code, outcome
    assert podman.containers() == [] and list(podman.cli.temp.iterdir()) == []
    return outcome


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def codes(result):
    return [each["code"] for each in result["findings"] if each["code"] != "no-bytecode"]


@pytest.mark.parametrize("engine", ["podman", "rootless"])
def test_an_image_without_its_cache_misses_and_says_what_it_should_hold(request, engine):
    podman = request.getfixturevalue(engine)
    images = podman("images", "--all", "--no-trunc", "--quiet")
    outcome = measure(podman, "--image=bare", "--require-hit", code=3)
    shipped, plain = outcome.run["results"]
    assert (shipped["id"], shipped["verdict"]) == ("exec/bare@as-is", "miss")
    assert codes(shipped) == ["not-in-image"]
    assert shipped["image"]["written"] == [
        {"path": "/cache", "what": "fake", "files": 1, "size_bytes": 85}
    ]
    assert (plain["id"], plain["verdict"], codes(plain)) == ("exec/bare", "hit", [])
    assert plain["command"] == ["python", "app.py"] and plain["image"]["user"] == "1234"
    assert plain["image"]["id"] in images and plain["image"]["size_bytes"] > 10**7
    for times in (shipped["warm"], plain["cold"], plain["warm"]):
        assert 0 < times["parts"]["container_s"] < times["ready_s"]
        assert sum(times["parts"].values()) == pytest.approx(times["ready_s"])
    assert plain["cold"]["parts"]["compile_s"] >= 0.05 and plain["warm"]["peak_host_bytes"] < 4e7
    assert outcome.stdout.startswith("As shipped, bare takes")
    assert "coldwarm pack --image bare --save packed\n" in outcome.stdout
    assert podman("images", "--all", "--no-trunc", "--quiet") == images


PLANTED = {
    "wrong-path": (
        "RUN mkdir /opt/c && FAKE_CACHE=/opt/c python app.py",
        "the fake cache in /opt/c, but the program uses /cache",
    ),
    "unreadable": (
        "RUN python app.py && chmod 700 /cache",
        "/cache has mode 700 and belongs to root",
    ),
    "key-changed": ("RUN FAKE_SALT=other python app.py", "entries in /cache, under other keys"),
    "stale-bytecode": (
        "RUN python app.py && touch -d 2001-01-01 helper.py",
        "bytecode of 1 module is stale",
    ),
}


@pytest.mark.sweep
@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_named(podman, fault):
    step, words = PLANTED[fault]
    podman.build(fault, f"FROM bare\nUSER 0\n{step}\nUSER 1234")
    outcome = measure(podman, "--image", fault, code=int(fault == "unreadable"))
    shipped = outcome[f"{fault}@as-is"]
    assert codes(shipped) == [fault] and words in shipped["findings"][0]["message"]
    verdict = {"unreadable": None, "stale-bytecode": "hit"}.get(fault, "miss")
    assert (shipped["verdict"], outcome[fault]["verdict"]) == (verdict, "hit")


def test_no_container_outlives_a_killed_run_and_no_other_is_touched(podman, wait_for):
    podman("create", "--name=bystander", "bare")
    run = podman.cli.spawn("exec", "--image=bare", "--", "-c", "import time; time.sleep(600.5)")

    def sleeper():
        found = psutil.process_iter(["cmdline"])
        is_it = ["python", "-c", "import time; time.sleep(600.5)"]
        return next((each for each in found if each.info["cmdline"] == is_it), None)

    inside = wait_for(sleeper)
    run.kill()
    run.communicate()
    wait_for(lambda: podman.containers() == ["bystander"] and not inside.is_running())
    podman("rm", "bystander")
    for left in podman.cli.temp.iterdir():
        shutil.rmtree(left)


@pytest.mark.sweep
def test_the_next_run_removes_a_container_whose_watchers_were_all_killed(podman, wait_for):
    run = podman.cli.spawn("exec", "--image=bare", "--", "-c", "import time; time.sleep(600)")
    wait_for(lambda: "sleep(600)" in podman("ps", "--no-trunc", "--filter=status=running"))
    ours = [each for each in psutil.Process(run.pid).children(True) if each.uids()[0] != 1234]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in (psutil.Process(run.pid), *ours):
            process.send_signal(number)
    run.communicate()
    assert len(podman.containers()) == 1
    measure(podman, "--image=bare")


@pytest.mark.sweep
def test_a_wrong_entry_in_the_image_is_a_wrong_output(podman):
    podman.build("wrong", "FROM bare\nRUN FAKE_FACTOR=2 python app.py")
    port = free_port()
    url = f"--request=http://127.0.0.1:{port}/"
    outcome = measure(podman, "--image=wrong", url, "--", "server.py", port, code=1)
    assert [each["status"] for each in outcome.run["results"]] == ["wrong-output", "ok"]


@pytest.mark.sweep
def test_a_hit_in_a_volume_is_not_the_images(podman):
    (volume := podman.folder / "volume").mkdir()
    volume.chmod(0o777)
    options = "--image=bare", f"--container-arg=--volume={volume}:/cache", "--require-hit"
    outcomes = [measure(podman, *options, code=3)["bare@as-is"] for _ in range(2)]
    assert [each["verdict"] for each in outcomes] == ["miss", "unproven"]
    assert "/cache, which lies in a volume" in outcomes[1]["findings"][0]["message"]


@pytest.mark.sweep
def test_a_variable_of_pack_replaces_the_images_and_the_entry_point_stays(podman):
    podman.build("salted", "FROM bare\nENV FAKE_SALT=hash")
    saved, other = podman.folder / "salted", "--container-arg=--entrypoint=sh"
    options = "--image=salted", "--env=FAKE_SALT=fixed", other, "--save", saved
    assert (outcome := podman.cli("pack", *options, "--", "-c", "python app.py")).code == 0, outcome
    assert '["/opt/tuned/run", "python"]\nCMD ["app.py"]' in (saved / "Dockerfile").read_text()
    podman.build("salted-warm", None, saved)
    outcome = measure(podman, "--image=salted-warm", "--require-hit")
    assert [each["verdict"] for each in outcome.run["results"]] == ["hit", "miss"]
    again = podman.cli("pack", "--image=salted-warm", "--save", podman.folder / "twice")
    assert again.code == 2 and "has a saved folder already" in again.stderr


@pytest.mark.sweep
def test_an_output_file_is_read_in_its_container(podman):
    code = "import fakec; open('/opt/out', 'w').write(str(fakec.build('kernel')))"
    options = ["--image=bare", "--check-file=../opt/out", "--save", podman.folder / "checked"]
    outcome = podman.cli("pack", *options, "--", "-c", code)
    assert [each["outcome"] for each in outcome.result["checks"]] == ["same"], outcome


@pytest.mark.sweep
def test_a_server_is_packed_built_and_hits_read_only_as_another_user(podman):
    port = free_port()
    podman.build("server", f'FROM bare\nCMD ["server.py", "{port}"]')
    url, saved = f"--request=http://127.0.0.1:{port}/", podman.folder / "packed"
    assert measure(podman, "--image=server", url)["server@as-is"]["verdict"] == "miss"
    assert podman.cli("pack", "--image=server", url, "--save", saved).code == 0
    podman.build("packed", None, saved)
    strict = [f"--container-arg={word}" for word in ("--read-only", "--user=4321")]
    outcome = measure(podman, "--image=packed", url, *strict, "--require-hit")
    assert [each["verdict"] for each in outcome.run["results"]] == ["hit", "hit"]
    assert outcome["packed@as-is"]["checks"][0]["outcome"] == "same"


@pytest.mark.sweep
@pytest.mark.parametrize("engine", ["podman", "rootless"])
def test_tune_writes_a_dockerfile_that_keeps_the_entry_point_and_the_command(request, engine):
    podman = request.getfixturevalue(engine)
    saved, slow = podman.folder / "tuned", "--env=FAKE_COMPILE_S=2"
    measure(podman, "--image=bare", slow, "--no-aot", "--save", saved, command="tune")
    podman.build("tuned", None, saved)
    config = json.loads(podman("image", "inspect", "tuned"))[0]["Config"]
    assert (config["Entrypoint"], config["Cmd"]) == (["/opt/tuned/run", "python"], ["app.py"])
    assert measure(podman, "--image=tuned")["tuned@as-is"]["verdict"] == "hit"


@pytest.mark.sweep
def test_a_cache_at_a_fixed_path_is_covered_and_copied_there_in_the_build(podman):
    code = "import os, fakec; os.environ['FAKE_CACHE'] = '/app/kernels'; fakec.build('kernel')"
    podman.build("fixed", f"FROM bare\nCMD {json.dumps(['-c', code])}")
    saved = podman.folder / "fixed"
    outcome = podman.cli("pack", "--image=fixed", "--cache-dir=kernels", "--save", saved)
    assert outcome.code == 0, outcome
    podman.build("fixed-warm", None, saved)
    outcome = measure(podman, "--image=fixed-warm", "--cache-dir=kernels", "--require-hit")
    assert outcome["fixed-warm"]["outside"]["covered"] == ["/app/kernels"]


@pytest.mark.sweep
def test_drills_run_in_containers(rootless):
    names = [f"--drill={name}" for name in ("read-only", "stampede", "truncated")]
    drills = measure(rootless, "--image=bare", "--ranks=2", *names, command="rehearse", code=1)
    found = {r["variant"]: r["drill"]["outcome"] for r in drills.run["results"] if r["drill"]}
    assert found == {"read-only": "hit", "stampede": "hit", "truncated": "crashed"}


@pytest.mark.sweep
def test_a_route_is_built_and_saved_in_containers(podman):
    options = [
        "--image=bare",
        "--route=folder",
        "--check-stdout",
        "--save",
        podman.folder / "routes",
    ]
    folder = podman.cli("routes", "--runs=1", *options)["bare@folder"]
    assert folder["verdict"] == "hit" and "\n/opt/tuned/run python" in folder["route"]["recipe"]


@pytest.mark.sweep
def test_a_cpu_limit_is_recorded_and_more_threads_are_a_finding(podman):
    if os.geteuid():
        pytest.skip("only root's podman is sure to apply a limit")
    threads = "from threading import Thread; from time import sleep\n"
    threads += "for _ in range(3): Thread(target=sleep, args=[1]).start()"
    options = ["--image=bare", "--name=t", "--container-arg=--cpus=1.5"]
    plain = measure(podman, *options, "--", "-c", threads)["t"]
    assert plain["image"]["cpu_limit"] == 1.5 and codes(plain) == ["cpu-limit"]
    assert "had 4 threads" in plain["findings"][0]["message"]
    assert codes(measure(podman, *options)["t"]) == []


@pytest.mark.sweep
@pytest.mark.parametrize("engine", ["podman", "rootless"])
def test_an_image_without_python_is_timed_and_says_what_was_not_seen(request, engine):
    podman = request.getfixturevalue(engine)
    copy_tools(podman.folder / "shell" / "rootfs")
    text = 'FROM scratch\nCOPY rootfs /\nUSER 7\nCMD ["/bin/sleep", "0.3"]'
    podman.build("shell", text, podman.folder / "shell")
    outcome = measure(podman, "--image=shell")
    assert "no Python 3" in outcome.stdout
    for result in outcome.run["results"]:
        assert result["warm"]["ready_s"] - result["warm"]["parts"]["container_s"] > 0.25
    fill = "[ -e {cache}/k ] && cat {cache}/k || echo 12345 > {cache}/k"
    outcome = measure(podman, "--image=shell", "--name=own", "--", "/bin/sh", "-c", fill)
    assert outcome["own"]["verdict"] == "hit"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--", "-c", "import sys; sys.exit('no weights')"], "exited with status 1: no weights"),
        (["--timeout=3", "--", "-c", "import time; time.sleep(99)"], "did not end within 3 s"),
        (["--container-arg=--memory=30m", "--", "-c", "b'x' * 10**9"], "memory"),
    ],
)
def test_a_container_that_dies_is_a_result_with_its_cause(podman, options, words):
    outcome = measure(podman, "--image=bare", *options, code=1)
    assert all(words in result["reason"] for result in outcome.run["results"])


@pytest.mark.sweep
def test_dockers_client_serves_on_podmans_socket(podman, wait_for):
    if not shutil.which("docker"):
        pytest.skip("needs docker's client")
    path = podman.folder / "api.sock"
    serve = [podman.program, "system", "service", "--time=60", f"unix://{path}"]
    with subprocess.Popen(serve, env=podman.cli.env) as service:
        try:
            wait_for(path.exists)
            options = ["--image=bare", "--engine=docker", "--container-arg=--network=none"]
            env = {"DOCKER_HOST": f"unix://{path}"}
            outcome = podman.cli("exec", *ONCE, *options, env=env)
            failed = podman.cli("exec", *ONCE, *options, "--", "-c", "exit(7)", env=env)
        finally:
            service.terminate()
    assert [each["verdict"] for each in outcome.run["results"]] == ["miss", "hit"], outcome
    assert codes(outcome["bare@as-is"]) == ["not-in-image"]
    assert outcome["bare"]["warm"]["parts"]["container_s"] > 0
    assert "status 7" in failed.run["results"][0]["reason"] and podman.containers() == []


def test_doctor_tries_an_image_even_where_podmans_usual_limits_are_refused(podman):
    settings = podman.cli.write("plain.conf", '[containers]\nnetns = "none"\n')
    pythons = [f"--python={name}={SYSTEM_PYTHON}" for name in ("torch", "jax", "paddle")]
    outcome = podman.cli("doctor", "--image=bare", *pythons, env={"CONTAINERS_CONF": settings})
    assert "podman has it; its user is 1234, with /usr/bin/python3" in outcome.stdout, outcome


def test_a_missing_image_is_not_pulled(podman):
    outcome = podman.cli("exec", "--image=absent")
    assert outcome.code == 2 and "has no image 'absent'" in outcome.stderr
