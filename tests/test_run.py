"""`coldwarm run` on the fake compiler: real processes, real files, and quick."""

import json
import os
import re
import venv
from pathlib import Path

import numpy
import pytest

QUICK = ("--runs", "1", "--no-steady")
FAKE_ONLY = (*QUICK, "--only", "fake")


@pytest.fixture(scope="module")
def full(shared_cli):
    log = shared_cli.folder / "order.log"
    scenario = shared_cli.fake_scenario()
    outcome = shared_cli(
        *("run", scenario, "--runs", "2", "--baseline", "--warm-runs", "2", "--keep", "kept"),
        *("--env", f"FAKE_LOG={log}", "--label", "team=kernels", "--max-time", "0.02"),
    )
    assert outcome.code == 0, outcome
    return outcome


def test_a_hit_is_proven_by_counters_and_files(full):
    result = full["fake"]
    assert (result["id"], result["status"], result["verdict"]) == ("tiny/fake", "ok", "hit")
    assert result["findings"] == []
    for sample in result["samples"]:
        cold, warm = sample["cold"]["layers"], sample["warm"]["layers"]
        assert (cold["fake"]["misses"], cold["fake"]["stored"], cold["fake"]["hits"]) == (2, 2, 0)
        assert (warm["fake"]["misses"], warm["fake"]["hits"]) == (0, 2)
        assert (cold["fake"]["files_written"], warm["fake"]["files_written"]) == (2, 0)
        assert sample["cache_bytes"] == cold["fake"]["bytes_written"] > 0


def test_eager_code_has_no_verdict_to_earn(full):
    assert (full["eager"]["verdict"], full["eager"]["findings"]) == ("none", [])


def test_the_clock_holds_the_compile_and_adds_up(full):
    for sample in full["fake"]["samples"]:
        assert sample["cold"]["first_run_s"] >= 0.05  # what the fake compiler sleeps
        assert sample["cold"]["parts"]["compile_s"] >= 0.05
        assert "compile_s" not in sample["warm"]["parts"]
        for start in (sample["cold"], sample["warm"]):
            phases = start["phases"]
            assert phases["compile_call_s"] + phases["first_call_s"] == pytest.approx(
                start["first_run_s"]
            )
    for times in (full["fake"]["cold"], full["fake"]["warm"], full["fake"]["samples"][0]["cold"]):
        assert sum(times["phases"].values()) == pytest.approx(times["ready_s"])
        assert sum(times["parts"].values()) == pytest.approx(times["ready_s"])
        assert times["peak_host_bytes"] > 10**6
        assert times["peak_device_bytes"] is None


def test_each_shape_says_whether_it_recompiled_and_hit(full):
    shapes = full["fake"]["shapes"]
    assert [(s["name"], s["recompiled"], s["verdict"]) for s in shapes] == [
        ("long", False, "hit"),
        ("short", True, "hit"),
    ]
    assert all(s["cold"]["first_call_s"] >= 0.05 and s["steady"]["wall_s"] > 0 for s in shapes)


def test_baseline_and_later_warm_starts_are_recorded(full):
    for sample in full["fake"]["samples"]:
        assert sample["later_verdicts"] == ["hit"]
        assert sample["baseline"]["layers"]["fake"]["bypasses"] == 2
    assert full["fake"]["baseline"]["first_run_s"] >= 0.05


def test_samples_are_interleaved(full):
    steps = re.findall(r"\] (.*cold start \d of \d)", full.stderr)
    assert list(dict.fromkeys(steps)) == [
        f"tiny/{name}: cold start {number} of 2" for number in (1, 2) for name in ("fake", "eager")
    ]


def test_the_output_fits_and_the_file_has_the_fixed_keys(full):
    assert max(map(len, full.stdout.splitlines())) <= 100
    assert "compile +" in full.stdout and "cache load" in full.stdout
    assert (full.run["format"], full.run["complete"]) == (1, True)
    assert full.run["labels"] == {"team": "kernels"}
    assert full.run["machine"]["cores"] == len(os.sched_getaffinity(0))


def test_keep_holds_sandboxes_and_logs_and_nothing_else_stays(full, shared_cli):
    kept = shared_cli.folder / "kept" / full.run["run_id"] / "tiny-fake-2"
    assert len(list(kept.glob("c/fake/*.kernel"))) == 2
    assert (kept / "logs" / "warm.stderr").exists()
    assert list(shared_cli.temp.iterdir()) == []


def test_cold_and_warm_see_the_same_world_and_the_users_things_stay(cli):
    theirs = cli.write("their cache/entry", "mine").parent
    scenario = cli.write(
        "world.py",
        """
        import json, os, sys, coldwarm
        seen = {"env": dict(os.environ), "argv": sys.argv, "cwd": os.getcwd(),
                "numpy": "numpy" in sys.modules}
        scenario = coldwarm.Scenario()

        @scenario.python(compile=False, env={"A": "scenario", "B": "scenario"})
        def build(ctx):
            with open("seen.jsonl", "a") as file:
                print(json.dumps(seen), file=file)
            return abs, -1
        """,
    )
    inherited = {
        "TORCHINDUCTOR_CACHE_DIR": theirs,
        "TRITON_CACHE_DIR": theirs,
        "TORCHINDUCTOR_REDIS_URL": "redis://me:hunter2222@cache",
        "TORCHDYNAMO_DISABLE": "1",
        "HF_HOME": "/downloads",
        "UNRELATED": "not-recorded",
        "PYTHONHASHSEED": None,
    }
    asked = ("--env", "B=flag", "--env", "HF_TOKEN=s3cret-value", "--env", "U=ftp://a:pw12345@b")
    outcome = cli("run", scenario, *QUICK, *asked, env=inherited)
    *_, cold, warm = map(json.loads, (cli.folder / "seen.jsonl").read_text().splitlines())
    assert cold == warm and not cold["numpy"]
    env = cold["env"]
    assert (env["A"], env["B"], env["HF_HOME"]) == ("scenario", "flag", "/downloads")
    assert env["HOME"] == os.environ["HOME"]
    assert not {"TORCHINDUCTOR_REDIS_URL", "TORCHDYNAMO_DISABLE", "PYTHONHASHSEED"} & set(env)
    for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TMPDIR", "CUDA_CACHE_PATH"):
        assert env[name].startswith(f"{cli.temp}/coldwarm-run-")
    assert [path.read_text() for path in theirs.iterdir()] == ["mine"]

    recorded = outcome.result["env"]
    assert (recorded["TORCHDYNAMO_DISABLE"], recorded["B"]) == (None, "flag")
    assert recorded["TMPDIR"] == "{sandbox}/tmp"
    for secret in ("hunter2222", "s3cret-value", "pw12345", "not-recorded"):
        assert secret not in outcome.path.read_text() + outcome.stdout


@pytest.mark.parametrize(
    ("env", "verdict", "code", "words"),
    [
        ("FAKE_SALT=pid", "miss", "key-changed", "in salt"),
        ("FAKE_FAULT=unstored", "miss", "never-stored", "double"),
        ("FAKE_FAULT=bypass", "miss", "bypassed", "it was told to"),
    ],
)
def test_a_miss_is_explained_and_fails_the_gate(cli, env, verdict, code, words):
    outcome = cli("run", cli.fake_scenario(), *FAKE_ONLY, "--env", env, "--require-hit")
    assert (outcome.code, outcome.result["verdict"]) == (3, verdict)
    assert list(outcome.findings()) == [code]
    assert words in outcome.findings()[code]["message"]
    assert outcome.stderr.count("explaining") == (2 if code == "key-changed" else 0)


def test_a_key_that_follows_the_hash_seed_says_so(cli):
    scenario = cli.fake_scenario()
    args = ("run", scenario, *FAKE_ONLY, "--env", "FAKE_SALT=hash")
    finding = cli(*args, env={"PYTHONHASHSEED": None}).findings()["key-changed"]
    assert "PYTHONHASHSEED cures it" in finding["advice"]
    assert [line[:8] for line in finding["lines"]] == ["salt:", "- salt =", "+ salt ="]
    assert cli(*args, env={"PYTHONHASHSEED": "7"}).result["verdict"] == "hit"


def test_no_explain_makes_no_extra_start(cli):
    outcome = cli("run", cli.fake_scenario(), *FAKE_ONLY, "--env", "FAKE_SALT=pid", "--no-explain")
    assert "explaining" not in outcome.stderr
    assert "--no-explain" in outcome.findings()["key-changed"]["advice"]


def test_a_cache_pointed_out_of_the_sandbox_is_not_cold(cli):
    outcome = cli(
        "run", cli.fake_scenario(), *FAKE_ONLY, "--env", "TORCHINDUCTOR_CACHE_DIR=/elsewhere"
    )
    assert outcome.result["verdict"] == "unproven"
    assert "/elsewhere" in outcome.findings()["not-cold"]["message"]


def test_a_compiler_that_does_nothing_is_compiler_off(cli):
    scenario = cli.write(
        "idle.py",
        """
        import coldwarm
        scenario = coldwarm.Scenario()

        @scenario.python(compile=lambda function: function)
        def build(ctx):
            return abs, ctx.randn("x", 4)
        """,
    )
    outcome = cli("run", scenario, *QUICK, "--require-hit")
    assert (outcome.code, outcome.result["verdict"]) == (3, "none")
    assert list(outcome.findings()) == ["compiler-off"]


def test_settings_come_from_a_file_and_flags_win(cli):
    scenario = cli.fake_scenario()
    text = 'runs = 2\nonly = "fake"\n[env]\nA = 1\nB = "file"\n[steady]\nenabled = false\n'
    (cli.folder / "coldwarm.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    result = cli("run", scenario, "--env", "B=flag").result
    assert len(result["samples"]) == 2 and result["shapes"][0]["steady"] is None
    assert (result["env"]["A"], result["env"]["B"]) == ("1", "flag")


def test_scenarios_work_as_people_save_them(cli):
    folder = cli.folder / "mes modèles [b]"
    cli.write(f"{folder.name}/sibling.py", "SIZE = 64")
    text = cli.fake_scenario().read_text().replace('"n": 64', '"n": sibling.SIZE')
    text = f"import sibling  # é\n{text}".replace("\n", "\r\n")
    (folder / "café [red]x.py").write_bytes(text.encode("utf-8-sig"))
    spaced = cli.folder / "temp folder"
    spaced.mkdir()
    outcome = cli("run", folder, *FAKE_ONLY, env={"TMPDIR": spaced}, cwd="/")
    assert (outcome.result["id"], outcome.result["verdict"]) == ("café [red]x/fake", "hit")
    assert "café [red]x on" in outcome.stdout


@pytest.fixture
def bare_python(tmp_path):
    """An interpreter without coldwarm or a framework, to which a test adds what it needs."""
    venv.create(tmp_path / "bare")
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    return tmp_path / "bare" / "bin" / "python", packages


def test_another_interpreter_needs_nothing_of_ours(cli, bare_python):
    python, packages = bare_python
    for folder in Path(numpy.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    fake = Path(__file__).parent / "fake"
    (packages / "fakec.py").symlink_to(fake / "fakec.py")
    outcome = cli(
        *("run", cli.fake_scenario(), "--runs", "1", "--only", "fake"),
        *("--python", f"python={python}", "--env", "PYTHONPATH="),  # nor the plugin's package
    )
    assert outcome.result["verdict"] == "hit", outcome
    assert "counters" in outcome.result["rests_on"]


@pytest.mark.sweep
def test_a_missing_framework_is_a_skipped_row_with_its_cure(cli, bare_python):
    python, _ = bare_python
    text = cli.fake_scenario().read_text().replace("@scenario", "@scenario.jax\n@scenario", 1)
    scenario = cli.write("both.py", text)
    args = ("run", scenario, *QUICK, "--python", f"jax={python}")
    outcome = cli(*args)
    assert (outcome.code, outcome["jax"]["status"], outcome["fake"]["verdict"]) == (
        0,
        "skipped",
        "hit",
    )
    assert re.search(f"{python} -m pip install '?jax", outcome["jax"]["reason"])
    assert cli(*args, "--require-hit").code == 3  # --python asked for it
    alone = cli(*args, "--only", "jax")
    assert alone.code == 1 and "Nothing could be measured" in alone.stderr


def heavy_scenario(cli):
    body = "".join(f"def f{i}(x):\n    return [x + {i} for _ in range(x)]\n" for i in range(15000))
    cli.write("heavy.py", body)
    source = cli.fake_scenario().read_text()
    return cli.write("user.py", source.replace("import fakec", "import fakec, heavy"))


@pytest.mark.sweep
def test_missing_bytecode_is_supplied_kept_and_priced(cli):
    scenario = heavy_scenario(cli)
    env = {"PYTHONDONTWRITEBYTECODE": "1", "XDG_CACHE_HOME": cli.folder / "home"}
    env["PYTHONPYCACHEPREFIX"] = None
    for _ in range(2):
        outcome = cli("run", scenario, *FAKE_ONLY, env=env)
        assert "coldwarm supplied the bytecode" in outcome.findings()["no-bytecode"]["message"]
        assert outcome.result["warm"]["parts"].get("bytecode_s") is None
    assert list((cli.folder / "home" / "coldwarm").rglob("heavy.*.pyc"))
    assert not list(cli.folder.glob("__pycache__"))


@pytest.mark.sweep
def test_bytecode_that_python_stores_is_neither_supplied_nor_called_missing(cli):
    env = {"PYTHONDONTWRITEBYTECODE": None, "XDG_CACHE_HOME": cli.folder / "home"}
    env["PYTHONPYCACHEPREFIX"] = cli.folder / "own"
    outcome = cli("run", heavy_scenario(cli), *FAKE_ONLY, env=env)
    assert (
        "no-bytecode" not in outcome.findings()
        and "PYTHONPYCACHEPREFIX" not in outcome.result["env"]
    )
    assert outcome.stderr.count("first process") == 1
    assert outcome.result["cold"]["parts"].get("bytecode_s", 0) < 0.05

    # What the user's own folder holds is no part of the price of what it lacks.
    cli.write("added.py", (cli.folder / "heavy.py").read_text())
    cli.write("user.py", "import added\n" + (cli.folder / "user.py").read_text())
    outcome = cli("run", "user.py", *FAKE_ONLY, env=env | {"PYTHONDONTWRITEBYTECODE": "1"})
    (ledger,) = (cli.folder / "home").rglob("costs.*")
    costs = {
        k: v for line in ledger.read_text().splitlines()[1:] for k, v in json.loads(line).items()
    }
    message = outcome.findings()["no-bytecode"]["message"]
    said_s = float(re.search(r"each start ([\d.]+) s", message)[1])
    assert said_s == pytest.approx(costs[str(cli.folder / "added.py")], abs=0.1)


def test_list_shows_what_would_run(cli):
    outcome = cli("list", cli.fake_scenario())
    rows = [line.split() for line in outcome.stdout.splitlines()[2:]]
    assert rows == [
        ["tiny/fake", "python", "long,", "short", "compiled"],
        ["tiny/eager", "python", "long,", "short", "eager"],
    ]


def test_a_file_counts_only_for_the_shape_that_touched_it(cli):
    """Files are stamped by a coarse clock, and these calls follow each other within its tick."""
    scenario = """
        import os, pathlib, coldwarm
        sizes = [1, 2, 1, 3, 2, 4, 3, 5, 4, 6, 5]
        scenario = coldwarm.Scenario(shapes={f"s{i}": {"n": n} for i, n in enumerate(sizes)})

        @scenario.python(compile=lambda f: f, env={"OWN": "{cache}"})
        def build(ctx):
            loaded = set()

            def call(x):
                if x.size not in loaded:
                    entry = pathlib.Path(os.environ["OWN"], str(x.size))
                    entry.read_text() if entry.exists() else entry.write_text("kernel")
                    loaded.add(x.size)
                return x

            return call, lambda n: ctx.randn("x", (n,))
    """
    outcome = cli("run", cli.write("own.py", scenario), "--runs=1", "--no-steady")
    (sample,) = outcome.result["samples"]
    for start in ("cold", "warm"):
        assert [call["recompiled"] for call in sample[start]["shapes"]] == [False, True] * 5 + [
            False
        ]
    assert [shape["verdict"] for shape in outcome.result["shapes"]][1:] == ["hit", "none"] * 5
