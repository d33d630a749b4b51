"""What a measuring command writes, and the gates that it ends with."""

import sys

import pytest

from coldwarm import api
from coldwarm.errors import ColdwarmError
from coldwarm.launch import locks
from coldwarm.listener import Listener
from coldwarm.results import files


@pytest.mark.parametrize(
    "args",
    [
        ("run", "--json", "a.py", "b.py"),
        ("run", "--json", "b.py", "b.py"),
        ("exec", "--json", "model.json", "--", "cat", "model.json"),
        ("exec", "--json=model.json", "--request=localhost:1", "--data=@model.json", "--", "true"),
    ],
)
def test_an_output_never_replaces_a_source_or_an_input(cli, args):
    paths = [cli.fake_scenario("a.py"), cli.fake_scenario("b.py"), cli.write("model.json", "{}")]
    before = [path.read_text() for path in paths]
    process = cli.spawn(*args)
    process.result_path = None
    outcome = cli.finish(process)
    assert outcome.code == 2 and "Choose another path" in outcome.stderr
    assert [path.read_text() for path in paths] == before


def test_ctrl_c_at_the_lock_keeps_an_earlier_result(cli, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    path = cli("exec", "--runs=1", "--", "true").path
    before = path.read_bytes()
    monkeypatch.setattr(locks, "timing_lock", interrupted)
    with pytest.raises(api.Interrupted):
        api.command(["true"], json=path)
    assert path.read_bytes() == before


def test_an_output_that_fails_does_not_end_the_run(tmp_path, monkeypatch):
    path, write = tmp_path / "result.json", files.write

    def full_at_one_path(run, target, *more, **options):
        if target == path:
            raise ColdwarmError(f"Cannot write {path}: No space left on device.")
        write(run, target, *more, **options)

    monkeypatch.setattr(files, "write", full_at_one_path)
    with pytest.raises(ColdwarmError, match="No space"):
        api.command(["true"], json=path, store=tmp_path / "store", runs=2, lock="none")
    run = api.load(tmp_path / "store")
    assert run.complete and len(run.results[0].samples) == 2


@pytest.mark.parametrize(
    ("budget", "code", "words"),
    [
        ("warm.ready_s=1min", 0, ""),
        ("warm.ready_s=1ms", 3, "over the limit of 1.00 ms"),
        ("warm.first_response_s=60", 3, "not measured"),
        ("warm.redy_s=1", 2, "warm.ready_s"),
    ],
)
def test_a_budget_gates_a_run(cli, budget, code, words):
    outcome = cli("exec", "--runs=1", "--budget", budget, "--", "sleep", "0.01")
    assert outcome.code == code and words in outcome.stderr, outcome


def test_a_budget_can_be_a_table_in_the_settings_file(cli):
    cli.write("coldwarm.toml", "[budget]\nwarm.ready_s = 0.001")
    assert cli("exec", "--runs=1", "--", "sleep", "0.01").code == 3


@pytest.mark.sweep
def test_compare_names_the_import_that_grew_and_the_version_that_changed(cli):
    paths = []
    for version, seconds in (("1.0", 0.05), ("2.0", 1.5)):
        cli.write("heavy.py", f"import time; time.sleep({seconds})")
        cli.write("heavy.dist-info/METADATA", f"Name: heavy\nVersion: {version}")
        paths.append(cli("exec", "--", "python", "-B", cli.write("app.py", "import heavy")).path)
    outcome = cli("compare", *paths)
    text = " ".join(outcome.stdout.split())
    assert outcome.code == 3 and "import of heavy, +1." in text and "heavy 1.0 -> 2.0" in text


def test_a_terminal_is_told_what_the_start_does_now(tmp_path):
    heard = []

    class Live(Listener):
        is_live, doing = True, heard.append

    (tmp_path / "heavy.py").write_text("import time; time.sleep(1.6)")
    (tmp_path / "app.py").write_text("import heavy")
    api.command([sys.executable, tmp_path / "app.py"], runs=1, lock="none", progress=Live())
    assert "importing heavy" in heard
