"""`exec --warm-from`: one warm start on a copy of a folder that the user has filled."""

import os
import subprocess
import sys

import pytest

from coldwarm import api
from coldwarm.launch.outside.abilities import why_not_covered

BUILD = "import fakec; fakec.build('model')"


@pytest.fixture
def folder(cli):
    """Filled without coldwarm."""
    made = cli.folder / "image"
    made.mkdir()
    subprocess.run([sys.executable, "-c", BUILD], env={**cli.env, "FAKE_CACHE": made}, check=True)
    return made


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def gate(cli, folder, program=BUILD, *options, env=None):
    words = ("--warm-from", folder, "--require-hit", *options, "--", "python", "-c", program)
    return cli("exec", *words, env=env)


def test_a_filled_folder_passes_the_gate_in_one_start(cli, folder):
    outcome = gate(cli, folder, BUILD, "--budget=warm.ready_s=600", env={"FAKE_LOG": "log"})
    result = outcome.result
    assert (outcome.code, result["verdict"], result["cold"]) == (0, "hit", None), outcome
    assert result["cache_bytes"] == sum(path.stat().st_size for path in folder.iterdir())
    assert (cli.folder / "log").read_text().count("begin") == 1
    page = cli("report", outcome.path, "--html", "-").stdout
    for said in (outcome.stdout, cli("show", outcome.path, "-v").stdout, page):
        assert "The warm start hit its cache" in " ".join(said.split())
        assert "was not measured" not in " ".join(said.split())


def test_a_missing_entry_fails_the_gate_each_time_and_the_folder_stays_as_it_was(cli, folder):
    before = contents(folder)
    program = f"{BUILD}; fakec.build('other')"
    outcome = gate(cli, folder, program, "--runs=2", "--env", f"FAKE_CACHE={folder}")
    assert (outcome.code, contents(folder)) == (3, before)
    assert [sample["verdict"] for sample in outcome.result["samples"]] == ["partial"] * 2
    assert "For other, the folder has no entry" in outcome.findings()["key-changed"]["message"]


def test_a_hit_from_another_folder_proves_nothing(cli, folder):
    (empty := cli.folder / "empty").mkdir()
    program = f"import os; os.environ['FAKE_CACHE'] = {str(folder)!r}; {BUILD}"
    outcome = gate(cli, f"FAKE_CACHE={empty}", program)
    assert (outcome.code, outcome.result["verdict"]) == (3, "unproven")
    assert "is not the copy" in outcome.findings()["no-evidence"]["message"]


def test_no_write_goes_through_a_link(cli, folder):
    (folder / "notes").symlink_to(kept := cli.write("kept", "mine"))
    write = "import os; open(os.environ['FAKE_CACHE'] + '/notes', 'w').write('changed')"
    assert gate(cli, folder, f"{BUILD}; {write}").result["status"] == "ok"
    assert kept.read_text() == "mine"


def test_a_key_that_holds_the_folders_path_still_hits(cli, folder):
    if reason := why_not_covered():
        pytest.skip(reason)
    program = "import os, fakec; fakec.build(os.environ['FAKE_CACHE'])"
    subprocess.run([sys.executable, "-c", program], env={**cli.env, "FAKE_CACHE": folder})
    assert gate(cli, folder, program).result["verdict"] == "hit"


@pytest.mark.parametrize(("name", "verdict"), [("plan", "hit"), ("other", "miss")])
def test_a_cache_without_counters_is_judged_by_its_files(cli, name, verdict):
    plans = cli.write("plans/plan", "compiled").parent
    script = f'cat "$PLANS/{name}" || echo compiled > "$PLANS/{name}"'
    outcome = cli("exec", "--cache-var=PLANS", "--warm-from", plans, "--", "sh", "-c", script)
    assert (outcome.result["verdict"], os.listdir(plans)) == (verdict, ["plan"])


@pytest.mark.parametrize(
    ("given", "more", "said"),
    [
        ("absent", {}, "needs a folder"),
        ("unknown", {}, "is no known cache"),
        ("inducter=unknown", {}, "no cache 'inducter'"),
        (["jax=unknown", "JAX_COMPILATION_CACHE_DIR=unknown"], {}, "two folders"),
        ("jax=unknown", {"baseline": True}, "need a cold start"),
    ],
)
def test_bad_input(cli, monkeypatch, given, more, said):
    cli.write("unknown/file", "text")
    monkeypatch.chdir(cli.folder)
    with pytest.raises(api.BadInput, match=said):
        api.command(["true"], warm_from=given, **more)


@pytest.mark.sweep
def test_jaxs_folder_hits_at_its_own_path(cli):
    folder = cli.folder / "jax"
    cli.write("jax/x", "")
    if reason := why_not_covered():
        pytest.skip(reason)
    program, env = "import jax; jax.jit(jax.numpy.tanh)(1.0)", {"JAX_PLATFORMS": "cpu"}
    env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    filling = {**cli.env, **env, "JAX_COMPILATION_CACHE_DIR": folder}
    subprocess.run([sys.executable, "-c", program], env=filling, check=True)
    outcome = gate(cli, folder, program, env=env)
    assert (outcome.code, outcome.result["verdict"]) == (0, "hit"), outcome
