"""--against on real repositories, with the fake compiler."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import jsonschema
import pytest
from conftest import FAKE_SCENARIO, ROOT
from test_nightly import checked_by

from coldwarm import api
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.against import guard
from coldwarm.launch.outside import abilities
from coldwarm.launch.revision import checkout
from coldwarm.launch.revision.git import Repository
from coldwarm.launch.revision.host import TreeHost
from coldwarm.report.html.page import render

# One round decides no time, so these tests rest on facts, and none on the machine's speed.
ONCE = "--runs=1", "--max-runs=1"
APP = "import fakec\nfakec.build('kernel')\n"
LOGGING = """
import os, lib
print(lib.SIDE, open("weights").read(), file=open(os.environ["SEEN"], "a"))
open("output", "w").write(lib.SIDE)
"""


class Project:
    def __init__(self, cli, name="my project"):
        self.cli, self.name, self.root = cli, name, cli.folder / name
        self.root.mkdir(parents=True, exist_ok=True)
        cli.env |= {"SEEN": str(cli.folder / "seen"), "GIT_CONFIG_GLOBAL": os.devnull}
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        who = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        argv = ["git", *who, *words]
        done = subprocess.run(argv, cwd=self.root, env=self.cli.env, capture_output=True, text=True)
        assert done.returncode == 0, done
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            self.cli.write(f"{self.name}/{name}", text)

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "change", "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def against(self, *options, command=("python", "app.py"), **more):
        return self.cli("exec", "--against=HEAD", *options, "--", *command, cwd=self.root, **more)

    def state(self):
        files = (p for p in self.root.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    def seen(self):
        return set((self.cli.folder / "seen").read_text().splitlines())

    def check_out(self, cwd="."):
        parent = self.cli.folder / "private" / "1"
        parent.mkdir(parents=True)
        repository = Repository.around(str(self.root))
        return checkout.Checkout(repository, repository.commit("HEAD"), parent, self.root / cwd)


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


def test_an_installed_copy_of_todays_code_is_refused(project, cli):
    project.commit({"app.py": "import lib", "src/lib/__init__.py": "", "src/lib/a.py": "old = 1"})
    project.write({"src/lib/a.py": "new = 1"})
    site = shutil.copytree(project.root / "src", cli.folder / "site")
    outcome = project.against(f"--env=PYTHONPATH={site}")
    assert outcome.code == 2 and "pip install -e" in outcome.stderr, outcome


@pytest.mark.sweep
@pytest.mark.skipif(bool(abilities.why_not_traced()), reason="needs tracing")
def test_reading_todays_file_by_its_absolute_path_is_refused(project):
    project.commit({"app.py": f"open({str(project.root / 'size.txt')!r})", "size.txt": "1"})
    project.write({"size.txt": "2"})
    outcome = project.against()
    assert outcome.code == 2 and "reads today's size.txt" in outcome.stderr, outcome


@pytest.mark.sweep
def test_an_extension_that_was_built_from_todays_sources_is_refused(project):
    project.commit({"app.py": "open('out/fast.so')", "fast.c": "old"})
    project.write({"fast.c": "new", "out/fast.so": "new"})
    outcome = project.against()
    assert outcome.code == 2 and "untracked out/fast.so" in outcome.stderr, outcome
    assert project.against(*ONCE, "--prepare=cp fast.c out/fast.so").code == 3
    assert (project.root / "out/fast.so").read_text() == "new"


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


def test_the_checkout_copies_what_is_small_and_links_what_is_large(project, cli, monkeypatch):
    monkeypatch.setattr(abilities, "why_not_read_only", lambda: None)
    monkeypatch.setattr(checkout, "MOST_BYTES", 10)
    project.commit({"same.py": "", "edited.py": "1", "gone/a": "old", "was-tracked": "old"})
    project.git("rm", "-rq", "gone", "was-tracked")
    project.write(
        {"edited.py": "2", "gone/b": "", "was-tracked": "new", "build/x": "", "big/w": "w" * 11}
    )
    project.write({f"__pycache__/{name}.cpython-312.pyc": "" for name in ("same", "edited")})
    cli.write("outside/data", "data")
    made = project.check_out(cwd="build")
    assert (made.linked, sorted(made.copied)) == (["big/w"], ["build/x", "gone/b"])
    assert made.read_only == [str(made.root / "big")]
    assert sorted(made.changed) == ["edited.py", "gone/a", "was-tracked"]
    assert (made.cwd / "../was-tracked").read_text() == "old"
    assert (made.folder / "../outside/data").read_text() == "data"
    assert os.listdir(made.folder / "__pycache__") == ["same.cpython-312.pyc"]
    assert len({(tree / "same.py").stat().st_mtime_ns for tree in (made.folder, made.root)}) == 1
    host = TreeHost(made.root, made.folder, made.cwd)
    assert host.moved(f"{made.root}/edited.py") == f"{made.folder}/edited.py"
    for shared in (f"{made.root}/big/w", f"{made.root}-2/a.py"):
        assert host.moved(shared) == shared


@pytest.mark.skipif(bool(abilities.why_not_read_only()), reason="needs a mount namespace")
@pytest.mark.parametrize("through", ["--prepare=python harm.py", "--env=HARM=1"])
def test_the_old_program_cannot_change_an_untracked_file(project, through):
    harm = """
    import contextlib
    for name in ("data/rows.db", "data/weights"):
        with contextlib.suppress(OSError):
            open(name, "w").close()
    """
    project.commit({"app.py": "import os\nif 'HARM' in os.environ: import harm", "harm.py": harm})
    project.write({"harm.py": "", "data/rows.db": "rows"})
    with open(project.root / "data/weights", "wb") as file:
        file.truncate(checkout.MOST_BYTES + 1)
    before = project.state()
    outcome = project.against(*ONCE, through)
    assert outcome.code == 3 and "cannot write to what it shares in data" in outcome.stdout, outcome
    assert project.state() == before


def test_a_data_set_beside_a_tracked_file_gets_one_mount_and_comes_last(project, monkeypatch):
    monkeypatch.setattr(abilities, "why_not_read_only", lambda: None)
    monkeypatch.setattr(checkout, "MOST_BYTES_IN_ALL", 25)
    project.commit({"data/.gitkeep": "", "data.py": "old"})
    project.write({f"data/{n}": "x" * 10 for n in range(9)} | {"logs/a": "x" * 10, "data.py": ""})
    made = project.check_out()
    assert made.read_only == [str(made.root / "data")] and "logs/a" in made.copied
    assert len(os.listdir(made.folder / "data")) == 10


def test_an_installed_extension_is_not_taken_for_the_projects_own(project):
    project.commit({"fast.c": "old"})
    project.write({"fast.c": "", "deps/lib/a.so": "1", "deps/lib-1.dist-info/RECORD": ""})
    assert list(guard.objections(project.check_out(), Evidence(), None)) == []


def test_all_but_an_environment_is_copied_where_nothing_can_be_mounted(project, monkeypatch):
    monkeypatch.setattr(abilities, "why_not_read_only", lambda: "it is forbidden")
    monkeypatch.setattr(checkout, "MOST_BYTES", 1)
    project.commit({})
    project.write({"data/weights": "large", "env/pyvenv.cfg": ""})
    made = project.check_out()
    assert (made.copied, made.linked, made.read_only) == (["data/weights"], ["env"], [])


def test_a_new_package_does_not_hide_the_revisions_module_and_new_sources_are_named(project):
    project.commit({"model.py": "", ".gitignore": "generated.py"})
    (project.root / "model.py").unlink()
    project.write({"model/__init__.py": "", "generated.py": ""})
    made = project.check_out()
    assert not (made.folder / "model").exists() and made.not_added == []
    assert made.copied == ["generated.py"]


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("-I/app/include -C/app", "-I/old/include -C/old"),
        ("sqlite:////app/db", "sqlite:////old/db"),
        ("file:///app/a /app/b:/usr/app", "file:///old/a /old/b:/usr/app"),
        ("http://app:8000/app", "http://app:8000/app"),
        ("my-x/app ./app ${X}/app", "my-x/app ./app ${X}/app"),
    ],
)
def test_only_paths_into_the_working_tree_are_moved(text, moved):
    assert TreeHost(Path("/app"), Path("/old"), Path("/old"))._in_text(text) == moved


def test_a_package_that_pip_built_from_the_repository_is_refused_whatever_it_holds(project, cli):
    project.commit({"app.py": "import lib", "src/lib/__init__.py": "old = 1"})
    project.write({"src/lib/__init__.py": "new = 1"})
    site = cli.write("site/lib/__init__.py", "in_between = 1").parents[1]
    source = {"url": project.root.as_uri(), "dir_info": {}}
    cli.write("site/lib-1.dist-info/direct_url.json", json.dumps(source))
    cli.write("site/lib-1.dist-info/RECORD", "lib/__init__.py,,")
    outcome = project.against(f"--env=PYTHONPATH={site}")
    assert outcome.code == 2 and "pip install -e" in outcome.stderr, outcome


@pytest.mark.sweep
def test_a_new_source_that_both_sides_have_is_named(project):
    project.commit({"app.py": APP})
    project.write({"plugin.py": ""})
    assert "Both sides have the new plugin.py" in project.against(*ONCE).stdout


@pytest.mark.sweep
def test_sides_with_no_scenario_in_common_are_no_pass(project, cli):
    project.commit({})
    project.write({"tiny.py": FAKE_SCENARIO})
    project.git("add", "-A")
    outcome = cli("run", "tiny.py", "--against=main", "--no-steady", *ONCE, cwd=project.root)
    assert outcome.code == 3 and "Nothing was measured on both sides" in outcome.stdout, outcome


def test_nothing_is_written_through_a_link_of_the_revision(project, cli):
    mine = cli.write("mine/file", "").parent
    (project.root / "data").symlink_to(mine)
    project.commit({})
    project.git("rm", "-q", "data")
    project.write({"data/tracked": ""})
    project.git("add", "-A")
    project.write({"data/untracked": ""})
    project.check_out()
    assert os.listdir(mine) == ["file"]


def test_a_submodule_is_checked_out_at_its_old_commit(project, cli):
    inner = Project(cli, "my project/vendor")
    inner.commit({"a.py": "old"})
    project.commit({})
    inner.commit({"a.py": "new"})
    made = project.check_out()
    assert ((made.folder / "vendor/a.py").read_text(), made.changed) == ("old", ["vendor/a.py"])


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
