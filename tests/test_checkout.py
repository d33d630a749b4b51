"""What the other revision of --against finds, cannot change, and is refused for."""

import json
import os
import shutil
from pathlib import Path

import pytest
from repositories import APP, ONCE, Project

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.against import guard
from coldwarm.launch.outside import abilities
from coldwarm.launch.revision import checkout
from coldwarm.launch.revision.host import TreeHost


@pytest.fixture
def project(cli):
    return Project(cli)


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
