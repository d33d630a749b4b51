"""`tune` on the fake compiler, with planted costs and planted cures."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import jsonschema
import pytest
from conftest import FAKE, ROOT

from coldwarm import api
from coldwarm.experiments.tuning.optional import Installed
from coldwarm.report.html.page import render

TOKEN = "hf_" + "aB3dE6gH9j" * 3 + "kLmN"
SALT = """it's "$(touch pwned)" `x` #@settings"""
PRINT_ENV = "import json, os; print(json.dumps(dict(os.environ)))"
PLUGIN = """
from coldwarm.plugin import Cure, Integration, Needs

LOAD, QUICK = ("cache_load",), {"FAKE_LOAD_S": "0"}
MODEL = Needs("$HOME", r"/(model-[^/]+)$")
INTEGRATION = Integration(name="planted", cures=(%s))
"""
CURES = """
    Cure("wrong", "wrong", QUICK | {"FAKE_FACTOR": "2"}, LOAD, fill="anew"),
    Cure("risky", "risky", QUICK, LOAD, share=0.95, risk="stale code can hit"),
    Cure("placebo", "placebo", {"PLACEBO": "1"}, LOAD, share=0.9),
    Cure("quick", "load quickly", QUICK, LOAD, share=0.8, needs=MODEL),
    Cure("needless", "needless", {"NEEDLESS": "1"}, ("autotune",)),
"""
PROGRAM = """
import os, sys
os.environ.setdefault("FAKE_CACHE", os.environ["TMPDIR"])
os.environ.setdefault("FAKE_COMPILE_S", "1.2")
os.environ.setdefault("FAKE_LOAD_S", "0.5")
import fakec

if os.path.exists(model := os.path.expanduser("~/model-small")):
    open(model).close()
print(fakec.build("kernel"), sys.argv[1:])
with open(os.path.join(os.environ["FAKE_CACHE"], "notes.txt"), "w") as file:
    file.write(os.environ.get("HF_TOKEN", ""))
"""
SERVER = """
import http.server, os, sys, time

def work():
    time.sleep(0.6)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/work":
            while late:
                late.pop()()
            time.sleep(0.04 if os.environ.get("SLOPPY") else 0)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"42")

late = [work] if os.environ.get("LAZY") else []
if not (late or os.environ.get("SLOPPY")):
    work()
socket = http.server.socketserver.TCPServer
socket.allow_reuse_address = True
socket(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def steps(outcome):
    (tuned,) = [each for each in outcome.run["results"] if each["variant"] == "tuned"]
    return {"+".join(step["cures"]): step for step in tuned["tuning"]["steps"]}


def outcomes(outcome):
    return {name: step["outcome"] for name, step in steps(outcome).items()}


def plant(cli, cures):
    cli.write("site/planted.py", PLUGIN % cures)
    cli.write("site/planted-1.dist-info/METADATA", "Name: planted\nVersion: 1\n")
    points = "[coldwarm.integrations]\nplanted = planted:INTEGRATION\n"
    cli.write("site/planted-1.dist-info/entry_points.txt", points)
    cli.env["PYTHONPATH"] += f":{cli.folder / 'site'}"


def new_container(cli, folder, run, *words, model=True, **more):
    """Another home and temp folder, and nothing of coldwarm's."""
    for name in ("home", "temp"):
        (folder / name).mkdir(exist_ok=True)
    if model:
        (folder / "home" / "model-small").touch()
    env = {"HOME": str(folder / "home"), "TMPDIR": str(folder / "temp"), "PYTHONPATH": str(FAKE)}
    env |= {"PATH": cli.env["PATH"], "FAKE_LOG": str(folder / "log"), **more}
    (folder / "log").write_text("")
    done = subprocess.run([run, *words], env=env, cwd=cli.folder, capture_output=True, text=True)
    done.work = [line.split()[1] for line in (folder / "log").read_text().splitlines()[::2]]
    return done


@pytest.fixture(scope="module")
def tuned(shared_cli):
    cli = shared_cli
    plant(cli, CURES)
    cli.write("program.py", PROGRAM)
    cli.write("home/model-small", "weights")
    options = ["--check-stdout", "--runs", 1, "--save", "my folder", "--require-hit"]
    options += ["--env", f"FAKE_SALT={SALT}", "--env", f"HF_TOKEN={TOKEN}"]
    outcome = cli(
        "tune", *options, "--", "python", "program.py", "a b", env={"HOME": cli.folder / "home"}
    )
    assert outcome.code == 0, outcome
    return outcome


@pytest.fixture
def shipped(tuned, shared_cli, tmp_path):
    """A read-only copy at another path."""
    folder = shutil.copytree(shared_cli.folder / "my folder", tmp_path / "else: $where")
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def test_only_cures_that_help_are_kept(tuned):
    found = outcomes(tuned)
    found.pop("collector", None), found.pop("bytecode", None)  # a busy machine can add these
    assert found == {
        "caches": "kept",
        "wrong": "wrong-output",
        "risky": "not-tried",
        "placebo": "no-gain",
        "quick": "kept",
    }
    assert list(found) == ["caches", "wrong", "risky", "placebo", "quick"]
    assert steps(tuned)["caches"]["ships_bytes"] > 0
    assert steps(tuned)["quick"]["starts"] >= 2 and steps(tuned)["quick"]["saved_s"] > 0.1


def test_the_result_file_has_the_four_starts(tuned):
    jsonschema.validate(tuned.run, json.loads((ROOT / "docs/result.schema.json").read_text()))
    deployed, best, *_ = results = tuned.run["results"]
    assert [each["id"].partition("@")[2] for each in results] == ["as-is", "tuned", "eager", "aot"]
    assert (deployed["verdict"], best["verdict"]) == ("miss", "hit")
    assert deployed["cold"] is None and deployed["warm"]["ready_s"] > 1.2
    assert best["warm"]["ready_s"] < deployed["warm"]["ready_s"]
    assert best["tuning"]["from_saved"] and best["tuning"]["movable"] is not None
    assert best["samples"][0]["warm"]["processes"] == []  # no hook counted anything
    assert best["samples"][0]["later_warm"][0]["layers"]["fake"]["hits"] == 1  # the verdict's
    assert [check["outcome"] for check in best["checks"]] == ["same"]


def test_the_ladder_is_printed_and_on_the_page(tuned):
    page = render(api.load(tuned.path))
    for text in (" ".join(tuned.stdout.split()), page):
        for words in ("as deployed", "+ load quickly", "Tried in vain", "only --cure risky"):
            assert words in text
        assert "wrong: it changes the output" in text


@pytest.mark.parametrize(("error", "said"), [(0, False), (0.3, True)])
def test_gains_that_do_not_add_up_are_said_not_to(tuned, error, said):
    run = api.load(tuned.path)
    deployed, best = run.results[:2]
    first, second = (step for step in best.tuning.steps if step.cures in (["caches"], ["quick"]))
    best.tuning.steps = [first, second]
    second.saved_s = deployed.warm.ready_s * (1 + error) - best.warm.ready_s - first.saved_s
    assert ("do not add up" in render(run)) == said


def test_run_hits_in_a_new_container(shipped, shared_cli, tmp_path):
    before = sorted(shipped.rglob("*"))
    for _ in range(2):
        done = new_container(shared_cli, tmp_path, shipped / "run", "python", "program.py", "$x *")
        assert (done.stdout, done.stderr, done.work) == ("1.0 ['$x *']\n", "", ["hit"])
    assert len(list((tmp_path / "temp").iterdir())) == 1
    assert sorted(shipped.rglob("*")) == before
    assert not (shared_cli.folder / "pwned").exists()


def test_run_passes_on_the_status_and_fills_in_the_cache(shipped, shared_cli, tmp_path):
    script = 'test -d "$1" && cat; exit 7'
    done = new_container(shared_cli, tmp_path, shipped / "run", "sh", "-c", script, "-", "{cache}")
    assert (done.returncode, done.stderr) == (7, "")
    assert new_container(shared_cli, tmp_path, shipped / "run").returncode == 2


def test_a_cure_is_left_out_where_its_download_is_missing(shipped, shared_cli, tmp_path):
    words = shipped / "run", "sh", "-c", "echo ${FAKE_LOAD_S-unset}"
    assert new_container(shared_cli, tmp_path, *words, model=False).stdout == "unset\n"
    assert new_container(shared_cli, tmp_path, *words).stdout == "0\n"


@pytest.mark.parametrize("fact", ["cpu features: ", "python: "])
def test_a_manifest_that_does_not_fit_gives_a_cold_start(shipped, shared_cli, tmp_path, fact):
    manifest = shipped / "manifest.txt"
    manifest.chmod(0o644)
    manifest.write_text(manifest.read_text().replace(fact, f"{fact}other "))
    words = shipped / "run", "python", "program.py"
    done = new_container(shared_cli, tmp_path, *words, FAKE_COMPILE_S="0")
    assert (done.returncode, done.stdout, done.work) == (0, "1.0 []\n", ["miss"])
    assert f"warning: manifest.txt does not fit this machine ({fact}" in done.stderr


def test_nothing_saved_holds_a_secret(tuned, shipped):
    files = [path for path in shipped.rglob("*") if path.is_file()]
    assert [path for path in [*files, tuned.path] if TOKEN.encode() in path.read_bytes()] == []
    assert "notes.txt" in tuned.stdout and "set HF_TOKEN yourself" in tuned.stdout


def test_the_dockerfile_keeps_the_images_entry_point(shipped):
    lines = (shipped / "Dockerfile").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == [
        "COPY tuned /opt/tuned",
        'CMD ["/opt/tuned/run", "python", "program.py", "a b"]',
    ]
    assert any("`command:`" in line for line in lines)


def test_every_variable_that_run_sets_is_listed(tuned, shipped, shared_cli, tmp_path):
    plain, through = (
        json.loads(new_container(shared_cli, tmp_path, *words, "-c", PRINT_ENV).stdout)
        for words in ([sys.executable], [shipped / "run", sys.executable])
    )
    changed = {name for name in through if through[name] != plain.get(name)} - {"PWD", "SHLVL", "_"}
    assert {"FAKE_SALT", "FAKE_CACHE", "FAKE_LOAD_S"} <= changed
    assert [name for name in changed if f"  {name}=" not in tuned.stdout] == []


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_run_passes_shellcheck(shipped):
    done = subprocess.run(["shellcheck", shipped / "run"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


GROUPED = """
    Cure("quick", "quick", QUICK, LOAD),
    Cure("lean", "lean", {"LEAN": "1"}, ("imports",), named="heavy", share=0.5),
    Cure("placebo", "placebo", {"PLACEBO": "1"}, ("imports",), named="stubborn", share=0.5),
"""
NO_ROOM_FOR_TWO = """
from coldwarm.experiments.tuning import search
search.CONTEST_STARTS = 10**6
search.decision.LEAST_GAIN_S = 0.2  # a sleep can run over by a good part of the usual one
"""


def install(cli, name, source, requires=""):
    packages = cli.folder / "site-packages"
    cli.write(packages / name / "__init__.py", source)
    cli.write(packages / f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n{requires}")
    cli.write(packages / f"{name}-1.dist-info/RECORD", f"{name}/__init__.py,,\n")
    return packages


@pytest.mark.sweep
def test_cures_share_a_contest_when_time_is_short_and_none_rides_along(cli):
    plant(cli, GROUPED)
    cli.write("site/planted.py", PLUGIN % GROUPED + NO_ROOM_FOR_TWO)
    cli.write("heavy.py", "import os\nsum(range(0 if 'LEAN' in os.environ else 50_000_000))")
    cli.write("stubborn.py", "import time\ntime.sleep(0.5)")
    install(cli, "library", "try:\n    import outer\nexcept ImportError:\n    pass\n")
    install(cli, "outer", "try:\n    import inner\nexcept ImportError:\n    pass\n")
    cli.env["PYTHONPATH"] += f":{install(cli, 'inner', 'import time; time.sleep(0.5)')}"
    cli.write("program.py", "import heavy, stubborn, library" + PROGRAM.replace('"1.2"', '"2.5"'))
    found = outcomes(cli("tune", "--check-stdout", "--runs", 1, "--", "python", "program.py"))
    kept = [set(name.split("+")) for name, outcome in found.items() if outcome == "kept"]
    assert kept == [{"caches"}, {"quick", "lean"}], found
    assert found["without-outer"] == "not-tried"
    assert found["placebo"] == "no-gain"


@pytest.mark.sweep
def test_deferred_work_and_a_slower_steady_state_are_rejected(cli):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    outcome = cli(
        *("tune", "--ready-url", f"{url}/health", "--request", f"{url}/work", "--calls", 4),
        *("--cure", "lazy:LAZY=1", "--cure", "sloppy:SLOPPY=1", "--runs", 1, "--no-aot"),
        *("--", "python", cli.write("server.py", SERVER), port),
    )
    assert outcome.code == 0, outcome
    # On a busy machine the earlier "ready" may itself be lost in the noise.
    assert outcomes(outcome)["lazy"] in ("deferred", "no-gain")
    assert outcomes(outcome)["sloppy"] in ("slower-steady", "no-gain")
    assert "LAZY" not in outcome.run["results"][1]["env"]


AT_EXIT = {
    # Like Inductor's pool, it is started early and waited for at the exit.
    "kept": """
pool = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1.2)", POOL])
atexit.register(pool.wait, 300)
""",
    "deferred": "atexit.register(time.sleep, 0.8 * quick)",
}


@pytest.mark.parametrize("outcome", ["deferred", pytest.param("kept", marks=pytest.mark.sweep)])
@pytest.mark.sweep
def test_a_longer_exit_is_put_off_work_unless_it_waits_for_a_compilers_pool(cli, outcome):
    program = f"""
import atexit, os, subprocess, sys, time
POOL, quick = "torch/_inductor/compile_worker/__main__.py", "QUICK" in os.environ
{AT_EXIT[outcome]}
time.sleep(0.1 if quick else 0.9)
print(42)
"""
    options = "--check-stdout", "--cure", "quick:QUICK=1", "--runs", 1, "--no-aot"
    found = outcomes(cli("tune", *options, "--", "python", cli.write("program.py", program)))
    assert found["quick"] == outcome


SIDE_CACHE = """
from coldwarm.plugin import Cache, Integration, Layer, Rule

rules = (Rule("/", Layer("side", role="toolchain")),)
side = Cache("side", move={"SIDE_CACHE": "{}"}, rules=rules, documented=False)
INTEGRATION = Integration(name="planted", caches=(side,))
"""


@pytest.mark.sweep
def test_the_drivers_cache_and_an_undocumented_one_are_shipped_too(cli):
    plant(cli, "")
    cli.write("site/planted.py", SIDE_CACHE)
    program = """
import os, fakec
print(fakec.build("kernel"))
for variable in "CUDA_CACHE_PATH", "SIDE_CACHE":
    if not os.path.exists(folder := os.environ[variable] + "/0"):
        os.makedirs(folder)
        open(f"{folder}/3b39", "w").write("code")
"""
    options = "--env", "FAKE_COMPILE_S=0.6", "--name", "app", "--runs", 1, "--no-aot"
    outcome = cli("tune", *options, "--save", "out", "--", "python", cli.write("app.py", program))
    assert (outcomes(outcome), outcome["app@tuned"]["verdict"]) == ({"caches": "kept"}, "hit")
    assert all((cli.folder / f"out/cache/{name}/0/3b39").exists() for name in ("cuda", "side"))


@pytest.mark.sweep
def test_an_optional_package_is_hidden_and_a_hash_seed_pinned(cli):
    source = "import needed\ntry:\n    import extra\nexcept ImportError:\n    pass\n"
    install(cli, "library", source, "Requires-Dist: needed\nRequires-Dist: extra; extra == 'all'\n")
    install(cli, "extra", "import time\ntime.sleep(0.5)\n")
    packages = install(cli, "needed", "import time\ntime.sleep(0.12)\n")
    cli.write(packages / "sitecustomize.py", "import sys\nsys.theirs = True\n")
    path = f"{cli.env['PYTHONPATH']}:{packages}"
    program = "import sys, library, fakec; print(fakec.build('k'), sys.theirs)"
    outcome = cli(
        *("tune", "--check-stdout", "--runs", 1, "--no-aot", "--save", "out"),
        *("--cure", "without-extra", "--cure", "without-absent"),
        *("--env", "FAKE_SALT=hash", "--env", "FAKE_COMPILE_S=0.4", "--", "python", "-c", program),
        env={"PYTHONPATH": path, "PYTHONHASHSEED": None},
    )
    found = outcomes(outcome)
    assert (found["without-extra"], found["caches+hash-seed"]) == ("kept", "kept"), outcome
    assert found["caches"] == "no-gain" and "without-needed" not in found
    assert found["without-absent"] == "not-tried" and steps(outcome)["without-extra"]["risk"]
    program = "import sys, library; print('extra' in sys.modules, sys.theirs); import extra"
    done = new_container(cli, cli.folder, "out/run", "python", "-c", program, PYTHONPATH=path)
    assert (done.stdout, done.stderr) == ("False True\n", "")


def test_what_a_framework_requires_is_not_optional_for_a_library_beside_it(tmp_path):
    for name, requires in {"library": "", "framework": "algebra", "algebra": ""}.items():
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        needs = f"Requires-Dist: {requires}\n" * bool(requires)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n{needs}")
        (info / "RECORD").write_text(f"{name}/__init__.py,,\n")
    assert Installed(tmp_path).is_optional("algebra", "library")
    assert not Installed(tmp_path).is_optional("algebra", "library", beside=["framework"])


def test_missing_bytecode_is_shipped_without_a_start_to_fill_it(cli):
    source = "".join(f"def f{n}(x):\n    return [x + {n} for _ in x]\n" for n in range(6000))
    module = cli.write("site-packages/large.py", source)
    outcome = cli(
        *("tune", "--check-stdout", "--runs", 1, "--no-aot", "--save", "out"),
        *("--", "python", "-c", "import large; print(1)"),
        env={"PYTHONPATH": module.parent},
    )
    assert outcomes(outcome)["bytecode"] == "kept", outcome
    assert "the caches (untimed)" not in outcome.stderr
    assert "start 1 with bytecode" in outcome.stderr
    assert not (module.parent / "__pycache__").exists()

    def compiled(folder):
        """The modules that a start compiles, and the file that its code says it is from."""
        program = (
            "import sys; seen = []\n"
            "sys.addaudithook(lambda e, a: e == 'compile' and seen.append(a[1]))"
            "\nimport large, csv; print([s for s in seen if s[0] != '<'], "
            "large.f1.__code__.co_filename, large.f1([1][:0]))"
        )
        words = "out/run", "python", "-c", program
        return new_container(cli, cli.folder, *words, PYTHONPATH=str(folder)).stdout

    again = shutil.copytree(
        module.parent, cli.folder / "installed-again", copy_function=shutil.copy
    )
    assert compiled(again) == f"[] {again}/large.py []\n"
    (again / "large.py").write_text("def f1(x):\n    return 'edited'\n")
    assert compiled(again) == f"['{again}/large.py'] {again}/large.py edited\n"


def test_unchecked_output_keeps_to_safe_cures_and_ctrl_c_keeps_the_best(cli, wait_for):
    cures = """
        Cure("bold", "bold", QUICK, LOAD, changes_code=True),
        Cure("hangs", "hangs", {"FAKE_LOAD_S": "600", "FAKE_LOG": "hanging"}, LOAD, share=0.9),
    """
    plant(cli, cures)
    process = cli.spawn("tune", "--save", "out", "--", "python", cli.write("program.py", PROGRAM))
    wait_for((cli.folder / "hanging").exists)
    process.send_signal(signal.SIGINT)
    outcome = cli.finish(process)
    assert outcome.code == 130 and not outcome.run["complete"]
    assert outcomes(outcome) == {"caches": "kept", "bold": "not-tried"}
    assert "No output could be checked" in outcome.stdout and "interrupted" in outcome.stdout
    assert not outcome.run["results"][1]["tuning"]["from_saved"]
    done = new_container(cli, cli.folder, "out/run", "python", "program.py", FAKE_LOAD_S="0")
    assert done.work == ["hit"]


@pytest.mark.sweep
def test_a_scenario_is_tuned_with_eager_and_its_outputs_checked(cli):
    scenario = cli.fake_scenario()
    outcome = cli("tune", scenario, "--runs", 1, "--no-steady", "--env", "FAKE_COMPILE_S=0.5")
    assert outcome.code == 0, outcome
    assert outcomes(outcome)["caches"] == "kept"
    assert outcome["fake@tuned"]["verdict"] == "hit" and outcome["fake@tuned"]["tuning"]["checked"]
    assert outcome["fake@eager"]["status"] == "ok" and outcome["fake@aot"]["status"] == "skipped"


@pytest.mark.sweep
def test_an_eager_start_that_outlasts_the_time_limit_is_skipped(cli):
    program = "import fakec, time; time.sleep(600 * (fakec.compile(abs) is abs)); fakec.build('k')"
    options = "--time-limit", 1, "--runs", 1, "--no-aot", "--name", "app"
    outcome = cli("tune", *options, "--", "python", "-c", program)
    eager = outcome["app@eager"]
    assert (outcome.code, eager["status"]) == (0, "skipped") and "--time-limit" in eager["reason"]


@pytest.mark.sweep
def test_a_slow_eager_start_is_not_repeated_past_the_time_limit(cli):
    program = "import fakec as f, time; time.sleep(30) if f.compile(abs) is abs else f.build('k')"
    options = "--time-limit", 60, "--runs", 3, "--no-aot", "--name", "app"
    outcome = cli("tune", *options, "--", "python", "-c", program)
    assert [len(outcome[name]["samples"]) for name in ("app@eager", "app@tuned")] == [1, 3]


def test_the_fixture_tunes_within_a_time_limit(coldwarm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = coldwarm.tune(
        command=["echo", "1"],
        check_stdout=True,
        cure={"mine": {"A": "1"}},
        time_limit=0.01,
        lock="none",
        aot=False,
    )
    tuned = run.results[1]
    assert [(s.cures, s.outcome) for s in tuned.tuning.steps] == [(["mine"], "not-tried")]
    assert len(tuned.samples) == 1 and "No cure was measured to help" in str(run)


def test_the_cures_for_any_program_can_be_named(cli):
    options = "--cure=hash-seed", "--cure=collector", "--time-limit=0.01", "--no-aot"
    steps = cli("tune", *options, "--", "true").run["results"][1]["tuning"]["steps"]
    assert sorted(name for step in steps for name in step["cures"]) == ["collector", "hash-seed"]


def test_a_program_that_fails_is_a_result(cli):
    outcome = cli(
        "tune", "--save", "out", "--", sys.executable, "-c", "raise SystemExit('no luck')"
    )
    assert outcome.code == 1 and outcome.result["id"].endswith("@as-is")
    assert "no luck" in outcome.stdout and not (cli.folder / "out").exists()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"command": None}, "Give a scenario, or a command"),
        ({"save": "full"}, "exists already and is not empty"),
        ({"save": "full/mine/below"}, "Cannot make a folder"),
        ({"save": "new", "json": "new/result.json"}, "lies in the folder of --save"),
        ({"save": "new", "variant": ["a", "b"]}, "--save holds one program"),
        ({"cure": "precompil"}, "Did you mean 'precompile'"),
        ({"cure": "mine:A B=1"}, "NAME:K=V"),
        ({"cure": f"mine:HF_TOKEN={TOKEN}"}, "is a secret"),
        ({"time_limit": float("nan")}, "above 0"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, monkeypatch, keywords, cause):
    monkeypatch.chdir(tmp_path)
    os.mkdir("full")
    (tmp_path / "full" / "mine").touch()
    with pytest.raises(api.BadInput, match=cause):
        api.tune(**{"command": ["true"], "lock": "none"} | keywords)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["full", "mine"]
