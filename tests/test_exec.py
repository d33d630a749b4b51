"""`coldwarm exec`: evidence from unchanged commands."""

import os
import shutil
import socket

import pytest
from test_outside_kernel import forbid

FAKE = ("--runs", "1")
KERNEL = "import fakec; fakec.build('kernel')"
C_SOURCE = "int main(void) { return 0; }\n"


def test_a_command_hits_and_has_no_first_run(cli):
    cli.write("app.py", KERNEL)
    outcome = cli("exec", *FAKE, "--require-hit", "--", "python", "app.py")
    result = outcome.result
    assert (outcome.code, result["id"], result["verdict"]) == (0, "exec/app.py", "hit")
    assert result["findings"] == [] and result["warm"]["first_run_s"] is None
    assert sum(result["cold"]["parts"].values()) == pytest.approx(result["cold"]["ready_s"])
    assert result["cold"]["parts"]["compile_s"] >= 0.05


TREES = {
    "shell": ["sh", "-c", "cd . && python app.py; true"],
    "module": ["python", "-m", "app"],
    "exit": ["python", "-c", "import app, os; os._exit(0)"],
    "closefds": ["python", "-c", "import os; os.closerange(3, 999); import app"],
    "fork": ["python", "pool.py", "fork"],
    "spawn": ["python", "pool.py", "spawn"],
}


def test_the_hook_reaches_every_process_of_the_tree(cli):
    cli.write("app.py", KERNEL)
    cli.write(
        "pool.py",
        """
        import multiprocessing, sys, fakec
        if __name__ == "__main__":
            child = multiprocessing.get_context(sys.argv[1]).Process(target=fakec.build, args=["k"])
            child.start(), child.join()
        """,
    )
    names = [word for name in TREES for word in ("--name", name)]
    words = [word for argv in TREES.values() for word in (":::", *argv)][1:]
    outcome = cli("exec", *FAKE, *names, "--", *words)
    for name in TREES:
        assert outcome[name]["verdict"] == "hit"
        assert outcome[name]["samples"][0]["warm"]["layers"]["fake"]["hits"] == 1


def test_processes_that_differ_are_shown_apart(cli):
    cli.write("app.py", "import fakec, os; fakec.build(os.environ['RANK'])")
    script = "RANK=0 python app.py; RANK=1 FAKE_SALT=pid python app.py"
    outcome = cli("exec", *FAKE, "--", "sh", "-c", script)
    assert outcome.result["verdict"] == "partial"
    assert "warm, app.py (rank 0): fake 1 hit" in outcome.stdout
    assert "warm, app.py (rank 1): fake 1 miss" in outcome.stdout


def test_the_hook_is_light_and_keeps_the_users_sitecustomize(cli):
    cli.write("site/sitecustomize.py", "import builtins; builtins.MINE = True")
    cli.write(
        "app.py",
        """
        import sys, sitecustomize
        assert MINE and "site/" in sitecustomize.__file__
        open(sys.argv[1], "w").write(" ".join(sys.modules))
        """,
    )
    env = {"PYTHONPATH": f"{cli.folder / 'site'}:{cli.env['PYTHONPATH']}"}
    script = "python app.py hooked && COLDWARM_EVENTS= python app.py plain"
    assert cli("exec", "--runs", "1", "--", "sh", "-c", script, env=env).code == 0
    hooked, plain = (set((cli.folder / n).read_text().split()) for n in ("hooked", "plain"))
    added = {name for name in hooked - plain if not name.startswith("coldwarm")}
    assert "coldwarm.hook" in hooked and added <= {"_json", "atexit", "__future__", "gc"}


def test_variants_compare_side_by_side(cli):
    variants = (
        "--variant",
        "plain",
        "--variant",
        "salted:FAKE_SALT=pid",
        "--variant",
        "salted:A=1",
    )
    outcome = cli("exec", *FAKE, *variants, "--", "python", "-c", KERNEL)
    assert (outcome["exec/plain"]["verdict"], outcome["exec/salted"]["verdict"]) == ("hit", "miss")
    assert outcome["salted"]["env"]["A"] == "1"


BUILD_ONCE = 'test -x "$1/a" || cc a.c -o "$1/a"; "$1/a"'


@pytest.mark.parametrize(
    ("script", "folder", "verdict", "codes"),
    [
        (BUILD_ONCE, "{cache}", "hit", []),
        (BUILD_ONCE.replace("$1", "$TMPDIR"), "", "hit", []),
        ('cc a.c -o "$1/a"; "$1/a"', "{cache}", "miss", ["rebuilt"]),
        ('cc a.c -o "$1/b"; ' + BUILD_ONCE, "{cache}", "partial", ["rebuilt"]),
        ("cc --version; cc -E a.c; " + BUILD_ONCE, "{cache}", "hit", []),
        # Merely faster the second time:
        ('cat "$TMPDIR/seen" || { sleep 0.3; echo > "$TMPDIR/seen"; }', "", "none", []),
        (
            'test -e "$1/seen" || { sleep 0.3; echo > "$1/seen"; }',
            "{cache}",
            "unproven",
            ["no-evidence"],
        ),
    ],
)
@pytest.mark.sweep
def test_without_a_hook_files_and_children_decide(cli, script, folder, verdict, codes):
    # Enough code that the compiler outlasts the supervisor's longest pause.
    cli.write("a.c", "".join(f"int f{n}() {{ return {n}; }}\n" for n in range(900)) + C_SOURCE)
    outcome = cli("exec", "--runs", "2", "--", "sh", "-c", script, "sh", folder)
    assert (outcome.result["verdict"], list(outcome.findings())) == (verdict, codes), outcome
    if verdict == "hit":
        assert "rests on files and child processes" in " ".join(outcome.stdout.split())
    if folder == ".":
        assert (cli.folder / "a").exists()
        assert str(cli.folder) in outcome.findings()["not-cold"]["message"]


def test_a_hit_while_a_compiler_builds_is_partial(cli):
    cli.write("a.c", C_SOURCE)
    build = (
        "import os, subprocess; subprocess.run(['cc', 'a.c', '-o', os.environ['TMPDIR'] + '/a'])"
    )
    outcome = cli("exec", *FAKE, "--", "python", "-c", f"{KERNEL}; {build}")
    assert outcome.result["verdict"] == "partial"
    assert "counters say hit, yet the warm start ran cc" in outcome.findings()["rebuilt"]["message"]


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache(cli):
    cli.write("a.c", "#include <regex.h>\n#include <math.h>\nint salt = SALT;\n" + C_SOURCE)
    os.utime(cli.folder / "a.c", (1, 1))
    (cli.folder / "gcc").symlink_to(shutil.which("ccache"))
    commands = {
        "hits": "ccache gcc -DSALT=1 -c a.c -o a.o && gcc a.o -o a",
        "disguised": "./gcc -O2 -DSALT=1 -c a.c -o a.o",
        "misses": "ccache gcc -DSALT=$$ -c a.c -o a.o",
    }
    names = [word for name in commands for word in ("--name", name)]
    words = [word for script in commands.values() for word in (":::", "sh", "-c", script)][1:]
    outcome = cli("exec", "--runs", "1", *names, "--", *words)
    assert [outcome[name]["verdict"] for name in commands] == ["hit", "hit", "miss"], outcome
    assert outcome["hits"]["samples"][0]["warm"]["layers"]["ccache"]["hits"] == 1
    assert (list(outcome.findings("hits")), list(outcome.findings("misses"))) == (
        [],
        ["key-changed"],
    )


def test_a_compiler_that_went_unseen_is_no_leak_if_its_output_was_written_again(cli):
    cli.write("a.c", "")
    # Only the first start runs a compiler, which Python reports however brief it is.
    program = (
        "import os, subprocess\n"
        "if not os.path.exists('a.o'): subprocess.run(['./cc', '-c', 'a.c', '-o', 'a.o'])\n"
        "if not os.path.exists('a.o') or os.environ['AGAIN']: open('a.o', 'w').close()"
    )
    (cli.folder / "cc").symlink_to(shutil.which("true"))
    cli.before_exec = lambda: forbid("unshare", "seccomp")  # or the leak would be covered
    for again, leaks in (("1", False), ("", True)):
        outcome = cli("exec", "--runs=1", f"--env=AGAIN={again}", "--", "python", "-c", program)
        assert ("not-cold" in outcome.findings()) == leaks, outcome
        (cli.folder / "a.o").unlink()


@pytest.mark.parametrize(("mark", "noted"), [((), True), (("--",), False)])
def test_an_option_after_the_command_is_the_commands_and_a_note_says_so(cli, mark, noted):
    outcome = cli("exec", "--runs=1", *mark, "echo", "words", "--runs=2")
    assert outcome.result["command"] == ["echo", "words", "--runs=2"]
    assert len(outcome.result["samples"]) == 1
    assert ("--runs goes to your command" in outcome.stderr) == noted


SERVER = """
import atexit, os, signal, socket, sys, time
entry = os.path.join(sys.argv[1], "plans")
def save(*_):
    if not os.path.exists(entry):
        open(entry, "w").write("plans")
if sys.argv[2] == "atexit":
    atexit.register(save)
else:
    signal.signal(signal.SIGTERM, lambda *_: (save(), os._exit(0)))
open(entry).read() if os.path.exists(entry) else time.sleep(0.3)
if len(sys.argv) > 3:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[3])))
print("now serving")
time.sleep(600)
"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize("how", ["line", "port"])
def test_a_server_is_stopped_so_that_it_can_save(cli, port, how):
    cli.write("serve.py", SERVER)
    if how == "line":
        args = (
            "--ready-when",
            "^now serv",
            "--",
            "sh",
            "-c",
            "python serve.py {cache} atexit; true",
        )
    else:
        args = ("--ready-port", port, "--", "python", "serve.py", "{cache}", "sigterm", port)
    outcome = cli("exec", "--runs", "1", *args, env={"PYTHONUNBUFFERED": None})
    result = outcome.result
    assert (outcome.code, result["verdict"], result["findings"]) == (0, "hit", []), outcome
    assert 0.3 <= result["cold"]["ready_s"] < result["cold"]["exit_s"]


def test_a_port_that_is_taken_would_fake_a_ready_server(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        outcome = cli("exec", "--ready-port", listener.getsockname()[1], "--", "sleep", "9")
    assert outcome.code == 1 and "in use before the command starts" in outcome.result["reason"]


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["--", "sh", "-c", "echo no model >&2; exit 7"], "error", "status 7: no model"),
        (["--", "python", "-c", "input()"], "error", "EOFError"),
        (["--timeout", "0.5", "--", "sleep", "600"], "timeout", "within 0.5 s"),
        (["--timeout", "0.5", "--", "yes"], "timeout", "within 0.5 s"),
        (["--ready-when", "up", "--", "true"], "error", "before it was ready"),
    ],
)
def test_a_failing_command_gets_a_clear_result(cli, args, status, words):
    outcome = cli("exec", *args)
    assert (outcome.code, outcome.result["status"], outcome.result["cold"]) == (1, status, None)
    assert words in outcome.result["reason"]


def test_a_flood_of_output_leaves_a_bounded_log(cli):
    flood = "head -c 100000000 /dev/zero; echo; echo now up; sleep 600"
    outcome = cli("exec", "--runs=1", "--keep=kept", "--ready-when=now up", "--", "sh", "-c", flood)
    assert outcome.code == 0, outcome
    (log,) = cli.folder.glob("kept/*/*-1/logs/warm.stdout")
    assert log.stat().st_size < 5 << 20 and log.read_bytes().endswith(b"now up\n")


def test_secrets_in_a_command_stay_out_of_the_result(cli):
    words = ("sh", "-c", "echo $MY_TOKEN >&2; false", "--api-key", "abc123abc", "--password=pw9876")
    outcome = cli("exec", "--", *words, env={"MY_TOKEN": "tok-4567890"})
    for secret in ("abc123abc", "pw9876", "tok-4567890"):
        assert secret not in outcome.path.read_text() + outcome.stdout + outcome.stderr
