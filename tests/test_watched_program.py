"""Under `watch`, a program's input, output, terminal, signals and exit status are its own."""

import fcntl
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import termios
import urllib.request
from pathlib import Path

import psutil
import pytest
from conftest import ROOT

SERVER = """\
import concurrent.futures, gc, http.server, os, signal, subprocess, sys, time
import fakec

def stop(*_):
    print("stopping", flush=True)
    sys.exit(0)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        for _ in range(20 if self.path == "/work" else 0):
            fakec.build("late")
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                pool.submit(time.sleep, 0).result()
        sys._clear_type_cache()  # It keeps names alive, up to a limit.
        gc.collect()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % sys.getallocatedblocks())

    def log_message(self, *_):
        pass

signal.signal(signal.SIGTERM, stop)
fakec.build("early")
http.server.socketserver.TCPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
# It prints each signal. It takes them one by one, so that two of a kind are not merged.
SIGNALS = """\
import os, signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("up", os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(number.name, flush=True)
raise SystemExit(7)
"""


@pytest.fixture
def start(cli):
    """Start coldwarm in a session of its own, and end that at the end of the test."""
    started = []

    def start(*words, prefix=(), env=(), **more):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen(
                [*prefix, sys.executable, "-m", "coldwarm", "watch", *map(str, words)],
                cwd=cli.folder,
                env=cli.env | {"PYTHONPATH": str(ROOT), **dict(env)},
                **{**streams, "start_new_session": True, "text": True, **more},
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def result(cli):
    return json.loads((cli.folder / "r.json").read_text())["results"][0]


def test_a_server_is_reported_once_and_goes_on_with_a_hook_that_records_no_more(
    cli, start, wait_for
):
    url = f"http://127.0.0.1:{(port := free_port())}"
    options = ("--ready-url", url, "--json", "r.json")
    fake = {"PYTHONPATH": cli.env["PYTHONPATH"], "FAKE_CACHE": str(cli.folder), "FAKE_LOAD_S": "0"}
    process = start(*options, "--", "python", "-c", SERVER, port, env=fake)
    wait_for((cli.folder / "r.json").exists)
    reported = result(cli)
    assert [key["name"] for key in reported["cache_keys"]["groups"][0]["keys"]] == ["early"]
    assert reported["warm"]["serving"]["healthy_s"] == reported["warm"]["ready_s"]

    def files():
        return {path: path.lstat().st_size for path in cli.temp.rglob("*")}

    def blocks():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + "/work") as r:
            return int(r.read())

    # Only the program and the idle witness stay.
    wait_for(lambda: len(psutil.Process(process.pid).children()) == 2)
    before = files()
    counts = [blocks() for _ in range(25)]
    assert max(counts[5:]) - counts[4] < 100, counts  # 400 lookups and threads lie between them
    assert files() == before and not list(cli.temp.rglob("*.events"))

    process.terminate()
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout) == (0, "stopping\n")
    assert stderr.count("was ready after") == 1 and result(cli) == reported
    assert not list(cli.temp.glob("*/*"))


@pytest.mark.sweep
def test_a_forking_server_is_followed_until_its_workers_have_loaded(cli, start, wait_for):
    pytest.importorskip("gunicorn")
    cli.write("app.py", "import fakec\nfakec.build('f')\napp = print")
    fake = {"PYTHONPATH": cli.env["PYTHONPATH"], "FAKE_CACHE": ".", "FAKE_COMPILE_S": "2"}
    server = ("gunicorn", "app:app", "-w", "2", "-b", f"127.0.0.1:{(port := free_port())}")
    options = ("--ready-port", port, "--json=r.json", "--require-hit")
    process = start(*options, "--", *server, env={**fake, "HOME": str(cli.folder)})
    wait_for((cli.folder / "r.json").exists)
    assert result(cli)["verdict"] == "miss" and "still loading" in result(cli)["note"]
    assert process.poll() is None
    process.terminate()
    assert process.wait() == 3


def test_input_output_files_environment_and_status_are_the_programs(cli, start):
    script = 'cat; echo out; echo err >&2; echo more >&$1; echo "[$LC_CTYPE]" $2 $3; exit 5'
    with (cli.folder / "extra").open("w") as file:
        words = ("bash", "-c", script, "-", file.fileno(), ":::", "{cache}")
        c_locale = dict.fromkeys(("LC_ALL", "LC_CTYPE", "LANG"), "")
        process = start("--require-hit", "--", *words, pass_fds=[file.fileno()], env=c_locale)
    stdout, stderr = process.communicate("in\n")
    assert (process.returncode, stdout) == (5, "in\nout\n[] ::: {cache}\n")
    assert stderr.startswith("err\n") and "exited with status 5" in stderr
    assert (cli.folder / "extra").read_text() == "more\n"


def test_the_program_inherits_the_signals_that_were_ignored_and_blocked(start):
    def before():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    words = ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]
    alone = subprocess.run(words, preexec_fn=before, capture_output=True, text=True)
    assert start("--", *words, preexec_fn=before).communicate()[0] == alone.stdout


def test_each_signal_arrives_once_whether_it_is_sent_to_the_process_or_to_its_group(start):
    process = start("--", "python", "-c", SIGNALS)
    process.stdout.readline()
    for send, name in (os.kill, "SIGUSR1"), (os.killpg, "SIGINT"), (os.kill, "SIGHUP"):
        send(process.pid, signal.Signals[name])
        assert process.stdout.readline() == f"{name}\n"
    process.terminate()
    assert process.communicate()[0] == "" and process.returncode == 7


def test_a_signal_that_the_program_sends_to_its_parent_does_not_come_back(start):
    assert start("--", "sh", "-c", "kill -USR1 $PPID; sleep 0.5; exit 7").wait() == 7


def test_a_death_by_signal_is_passed_on_and_so_is_sigkill(start, wait_for):
    assert start("--", "sh", "-c", "kill -USR1 $$").wait() == -signal.SIGUSR1
    process = start("--", "python", "-c", SIGNALS)
    process.stdout.readline()
    family = psutil.Process(process.pid).children()
    process.kill()
    wait_for(lambda: not any(map(is_alive, family)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_pause_reaches_the_program_and_shows_to_the_shell(start, wait_for):
    process = start("--", "python", "-c", SIGNALS, start_new_session=False, process_group=0)
    program = psutil.Process(int(process.stdout.readline().split()[1]))
    process.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    assert program.status() == psutil.STATUS_STOPPED
    process.send_signal(signal.SIGCONT)
    process.terminate()
    assert process.wait() == 7


@pytest.mark.parametrize("options", [(), ("--ready-when", "^True")])
def test_the_terminal_is_the_programs(start, options):
    outer, inner = os.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 33, 111, 0, 0))
    asks = "import os\nprint(all(map(os.isatty, range(3))), os.get_terminal_size()[0], input())\n"
    process = start(
        *(*options, "--", "python", "-c", asks + SIGNALS),
        **dict.fromkeys(("stdin", "stdout", "stderr"), inner),
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(inner)
    with open(outer, "r+b", buffering=0) as terminal:
        shown = b""
        for typed, awaited in (b"word\n", b"up "), (b"\x03", b"SIGINT"):
            terminal.write(typed)
            while awaited not in shown:
                shown += terminal.read(4096)
        process.terminate()
        with pytest.raises(OSError):  # This is how a terminal ends.
            while True:
                shown += terminal.read(4096)
    assert process.wait() == 7
    assert b"True 111 word\r\nup " in shown and shown.count(b"SIGINT") == 1


def test_output_passes_the_search_for_a_line_unchanged(cli, start):
    script = "echo one; echo two >&2; echo ready; head -c 300000 /dev/zero; (read x <&3; echo late)"
    words = ("--ready-when=^ready", "--json=r.json", "--", "sh", "-c", f"exec 3<&0; {script} &\n:")
    process = start(*words)
    assert process.stdout.read(10) == "one\nready\n"
    assert process.stdout.read(300000) == "\0" * 300000
    assert process.wait() == 0 and result(cli)["status"] == "ok"
    stdout, stderr = process.communicate("\n")  # The subshell has outlived the program.
    assert stdout == "late\n" and stderr.startswith("two\n")


def test_a_reader_that_leaves_breaks_the_programs_pipe(start):
    process = start("--ready-when=never", "--", "yes")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait() == -signal.SIGPIPE


@pytest.mark.sweep
def test_a_stalled_reader_does_not_keep_sigterm_from_ending_it(start, wait_for):
    process = start("--ready-when=never", "--", "yes")
    wait_for(lambda: select.select([process.stdout], [], [], 0)[0])
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM


def test_it_is_a_containers_first_process(start, wait_for):
    namespace = ["unshare", "--user", "--map-root-user", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("needs a PID namespace")
    script = "(true &); echo $PPID; exec sleep 600"
    process = start("--", "sh", "-c", script, prefix=namespace)
    assert process.stdout.readline() == "1\n"
    (first,) = psutil.Process(process.pid).children()
    wait_for(lambda: all(map(is_alive, first.children())))  # The orphan is reaped.
    first.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    assert "was killed by SIGTERM" in process.stderr.read()


@pytest.mark.parametrize(("options", "status"), [((), 0), (["--require-hit"], 3)])
def test_the_program_outlives_its_observer(cli, start, wait_for, options, status):
    process = start(*options, "--", "cat")
    parent = psutil.Process(process.pid)
    wait_for(lambda: len(parent.children()) >= 3)
    next(each for each in parent.children() if each.cmdline() == parent.cmdline()).kill()
    wait_for(lambda: not list(cli.temp.rglob("*.events")))
    stdout, stderr = process.communicate("still here")
    assert (process.returncode, stdout) == (status, "still here")
    assert "coldwarm has no report" in stderr


def test_a_broken_plugin_does_not_stop_the_program(cli, start):
    cli.write("bad-1.dist-info/METADATA", "Name: bad\nVersion: 1\n")
    cli.write("bad-1.dist-info/entry_points.txt", "[coldwarm.integrations]\nbad = absent:IT\n")
    process = start("--", "echo", "ran")
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (0, "ran\n") and "The plugin bad" in stderr


def test_an_output_that_cannot_be_written_loses_nothing_else(cli, start):
    notes = cli.write("notes.txt", "mine")
    process = start("--json", notes, "--store", "store", "--", "echo", "ran")
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout, notes.read_text()) == (0, "ran\n", "mine")
    assert "could not save its result" in stderr and len(list(cli.folder.glob("store/*"))) == 1


@pytest.mark.parametrize("ready", ["--timeout=0.2", "--ready-port"])
def test_a_watch_that_cannot_end_well_leaves_the_program_running(cli, start, wait_for, ready):
    with socket.create_server(("127.0.0.1", 0)) as other:
        ready += f"={other.getsockname()[1]}" if "port" in ready else ""
        process = start(ready, "--json=r.json", "--", "cat")
        wait_for((cli.folder / "r.json").exists)
    assert ("was in use" if "port" in ready else "within 0.2 s") in result(cli)["reason"]
    assert not list(cli.temp.rglob("*.events"))
    assert (process.communicate("alive")[0], process.returncode) == ("alive", 0)


def test_a_missing_command_has_a_shells_status(cli):
    outcome = cli("watch", "--", "no-such-program")
    assert outcome.code == 127 and "cannot run no-such-program" in outcome.stderr


def test_no_other_user_can_put_code_where_a_daemon_still_looks_for_the_hook(cli):
    show = "watch", "--", "sh", "-c", 'echo "${PYTHONPATH%%:*}"'
    hook = Path(cli(*show).stdout.strip())
    private = hook.parents[1]
    assert not hook.exists() and private.stat().st_mode & 0o777 == 0o700
    private.chmod(0o777)
    refused = cli(*show)
    assert refused.code == 0 and "not your private folder" in refused.stderr
    assert str(private) not in refused.stdout
