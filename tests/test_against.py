"""--against on real repositories, with the fake compiler."""

import json
import sys
import venv

import jsonschema
import pytest
from conftest import FAKE_SCENARIO, ROOT
from repositories import APP, ONCE, Project
from test_nightly import checked_by

from coldwarm import api
from coldwarm.report.html.page import render

LOGGING = """
import os, lib
print(lib.SIDE, open("weights").read(), file=open(os.environ["SEEN"], "a"))
open("output", "w").write(lib.SIDE)
"""


@pytest.fixture
def project(cli):
    return Project(cli)


@pytest.fixture(scope="module")
def lost_hit(shared_cli):
    project = Project(shared_cli)
    project.commit({"app.py": APP})
    project.write({"app.py": "import os; os.environ['FAKE_FAULT'] = 'unstored'\n" + APP})
    project.git("add", "-A")
    before = project.state()
    outcome = project.against("--runs=1")
    assert project.state() == before  # that takes in the index, the branches and all else in .git
    assert list(shared_cli.temp.iterdir()) == []
    return outcome


def test_a_lost_hit_fails_at_once(lost_hit):
    assert lost_hit.code == 3, lost_hit
    found = [(r["id"], r["verdict"], len(r["samples"])) for r in lost_hit.run["results"]]
    assert found == [("exec/app.py", "miss", 1), ("exec/app.py@base", "hit", 1)]
    assert lost_hit.stdout.startswith("Against HEAD (commit ")
    assert "hit -> miss: kernel was never stored" in lost_hit.stdout


def test_the_stored_run_gives_the_same_judgement(lost_hit, shared_cli):
    jsonschema.validate(lost_hit.run, json.loads((ROOT / "docs/result.schema.json").read_text()))
    run = api.load(lost_hit.path)
    assert [change.subject for change in run.judgement.regressions] == ["verdict"]
    assert "1 regression in 1 result" in render(run)
    summary = shared_cli("export", lost_hit.path, "--format=markdown").stdout
    assert "### 1 regression in 1 result" in summary and "hit -> miss" in summary
    assert "| warm, spawn to result | inconclusive |" in summary


@pytest.mark.sweep
def test_a_cured_miss_passes_though_the_other_revision_would_fail_the_gates(project):
    project.commit({"app.py": "import os; os.environ['FAKE_FAULT'] = 'unstored'\n" + APP})
    project.write({"app.py": APP})
    gates = "--require-hit", "--fail-on=never-stored", "--threshold=1000"
    outcome = project.against("--runs=2", *gates)
    assert outcome.code == 0 and "no regression" in outcome.stdout, outcome
    assert "fixed   verdict: miss -> hit" in outcome.stdout


@pytest.mark.parametrize(
    "found_by",
    [
        "path file",
        "finder",
        *(pytest.param(how, marks=pytest.mark.sweep) for how in ("folder", "variable")),
    ],
)
def test_each_side_imports_its_own_code_and_finds_untracked_files(project, cli, found_by):
    lib = "lib/__init__.py" if found_by == "folder" else "src/lib/__init__.py"
    project.commit({"app.py": LOGGING, lib: "SIDE = 'old'", ".gitignore": "weights"})
    project.write({lib: "SIDE = 'new'", "weights": "42", "output": ""})
    venv.create(cli.folder / "env", symlinks=True)
    (site,), sources = (cli.folder / "env").glob("lib/*/site-packages"), project.root / "src"
    if found_by == "finder":  # setuptools installs a project without a src folder in this way
        finder = f"""
        import importlib.util, sys
        class Finder:
            def find_spec(name, path=None, target=None):
                if name == "lib":
                    return importlib.util.spec_from_file_location(name, {str(project.root / lib)!r})
        sys.meta_path.append(Finder)
        """
        cli.write(site / "finder.py", finder)
    cli.write(
        site / "lib.pth", {"finder": "import finder", "path file": str(sources)}.get(found_by, "")
    )
    env = {"PYTHONPATH": f"{cli.env['PYTHONPATH']}:{sources}"} if found_by == "variable" else {}
    command = cli.folder / "env/bin/python", project.root / "app.py"
    outcome = project.against(*ONCE, command=command, env=env)
    assert outcome.code == 3 and "undecided after 1 round" in outcome.stdout, outcome
    assert project.seen() == {"old 42", "new 42"}
    assert (project.root / "output").read_text() == "new"  # though the old revision ran last


@pytest.mark.sweep
def test_a_revision_that_fails_is_no_pass(project):
    project.commit({"app.py": "raise SystemExit('no model')"})
    project.write({"app.py": APP})
    outcome = project.against()
    assert outcome.code == 1 and "nothing to be compared with" in outcome.stdout, outcome
    assert "no model" in outcome.stdout


@pytest.mark.sweep
def test_scenarios_are_paired_by_id(project, cli):
    project.commit({"tiny.py": FAKE_SCENARIO.replace('name="eager"', 'name="plain"')})
    slipped = "import os; os.environ['FAKE_FAULT'] = 'bypass'\n"
    project.write({"tiny.py": slipped + FAKE_SCENARIO})
    outcome = cli("run", "tiny.py", "--against=main", "--no-steady", *ONCE, cwd=project.root)
    assert outcome.code == 3, outcome
    assert [outcome[name]["verdict"] for name in ("fake", "fake@base")] == ["miss", "hit"]
    assert "tiny/eager is not judged: main does not have it." in outcome.stdout


@pytest.mark.sweep
def test_sides_with_no_scenario_in_common_are_no_pass(project, cli):
    project.commit({})
    project.write({"tiny.py": FAKE_SCENARIO})
    project.git("add", "-A")
    outcome = cli("run", "tiny.py", "--against=main", "--no-steady", *ONCE, cwd=project.root)
    assert outcome.code == 3 and "Nothing was measured on both sides" in outcome.stdout, outcome


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"against": "nowhere"}, "has no commit 'nowhere'"),
        ({"against": "--output=x"}, "has no commit"),
        ({"against": ""}, "has no commit"),
        ({"against": "HEAD", "warm_from": "{cache}=."}, "takes no --warm-from"),
        ({"against": "HEAD", "threshold": 0}, "threshold"),
    ],
)
def test_bad_input_is_refused(project, monkeypatch, keywords, message):
    project.commit({})
    monkeypatch.chdir(project.root)
    with pytest.raises(api.BadInput, match=message):
        api.command(["true"], **keywords)


def test_a_folder_outside_any_repository_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    with pytest.raises(api.BadInput, match="cannot find a repository"):
        api.command(["true"], against="main")


@pytest.mark.sweep
def test_git_bisect_finds_the_planted_commit_and_names_what_grew(project, cli):
    files = {"app.py": "import helper, time\ntime.sleep(0.2)\n" + APP, "helper.py": ""}
    good = project.commit(files)
    slow = {"helper.py": "import time; time.sleep(1.5)"}
    _, _, planted, _, _ = map(project.commit, [{"a": ""}, {"b": ""}, slow, {"c": ""}, {"d": ""}])
    project.git("bisect", "start", "HEAD", good)
    gate = "-m", "coldwarm", "exec", "--against", good, "--threshold=100"
    said = project.git("bisect", "run", sys.executable, *gate, "--", "python", "app.py")
    assert f"{planted} is the first bad commit" in said
    assert "import of helper, +1." in said


@pytest.mark.sweep
def test_a_new_recompile_is_named(project):
    app = """
    import jax
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    def score(x):
        return x + 1
    def rank(x):
        return x * 2
    """
    calls = "[jax.jit(%s)(jax.device_put(__import__('numpy').ones(n))) for n in %s]\n    "
    project.commit({"app.py": app + calls % ("score", "[8]")})
    project.write({"app.py": app + calls % ("score", "[8, 9, 10]") + calls % ("rank", "[8, 9]")})
    outcome = project.against("--runs=1")
    assert outcome.code == 3 and "graphs of score: 1 -> 3" in outcome.stdout, outcome
    assert "recompiles: 0 -> 3: the new rank makes 2 graphs" in outcome.stdout


def test_the_workflow_passes_actionlint():
    assert checked_by("actionlint", ROOT / "docs/scheduling/pull-request.yml") == ""
