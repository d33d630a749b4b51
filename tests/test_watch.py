"""What `watch` reports, and what other commands make of its result."""

import json
import os
import shutil
import sys
from unittest import mock

import jsonschema
import pytest
from conftest import ROOT

from coldwarm import api, registry
from coldwarm.hook import table
from coldwarm.launch import library

APP = """\
import sys
import fakec

for name in sys.argv[1:]:
    fakec.build(name)
print("answer")
"""


def watch(cli, *words, options=(), env=None):
    cli.write("app.py", APP)
    (cli.folder / "cache").mkdir(exist_ok=True)
    env = {"FAKE_CACHE": cli.folder / "cache", **(env or {})}
    return cli("watch", "--json", "start.json", *options, "--", "python", "app.py", *words, env=env)


def outcomes(outcome):
    groups = outcome.result["cache_keys"]["groups"]
    return {key["name"]: key["outcome"] for group in groups for key in group["keys"]}


@pytest.fixture(scope="module")
def starts(shared_cli):
    """Three starts on one cache, each of which is also in a store and in a file of its own."""
    found = {}
    options = ["--require-hit", "--store", "store", "--name", "app"]
    for name, words in {"miss": ["f"], "hit": ["f"], "partial": ["f", "g"]}.items():
        found[name] = watch(shared_cli, *words, options=options, env={"API_TOKEN": "s3cr3t-value"})
        shutil.copy(found[name].path, shared_cli.folder / f"{name}.json")
    return found


def test_each_function_hits_or_misses_in_the_real_cache(starts, shared_cli):
    assert {name: each.result["verdict"] for name, each in starts.items()} == {n: n for n in starts}
    assert outcomes(starts["partial"]) == {"f": "hit", "g": "miss"}
    rows = [line.split()[:2] for line in starts["partial"].stderr.splitlines()]
    assert rows.index(["g", "miss"]) < rows.index(["f", "hit"])
    assert len(list((shared_cli.folder / "cache").iterdir())) == 2
    assert [each.stdout for each in starts.values()] == ["answer\n"] * 3
    assert not list(shared_cli.temp.glob("*/*"))


def test_the_gate_turns_only_a_miss_into_3(starts):
    assert [each.code for each in starts.values()] == [3, 0, 3]
    assert "--require-hit failed for exec/app@watch (partial)" in starts["partial"].stderr


def test_an_empty_folder_is_told_from_another_key(starts):
    assert "the folder was empty" in starts["miss"].findings()["cache-empty"]["message"]
    other = starts["partial"].findings()["key-changed"]
    assert other["message"].startswith("For g, ") and "coldwarm explain" in other["advice"]
    assert not starts["hit"].findings()


def test_the_result_has_the_seconds_and_nothing_of_a_cold_start(starts):
    result = starts["miss"].result
    warm = result["warm"]
    assert warm["parts"]["compile_s"] >= 0.05
    assert sum(warm["parts"].values()) == pytest.approx(warm["ready_s"], abs=0.01)
    assert [result[key] for key in ("cold", "speedup", "outside", "startup_probe")] == [None] * 4
    assert result["checks"] == []
    assert "warm start" not in starts["miss"].stderr
    assert "s3cr3t" not in json.dumps(starts["miss"].run)
    schema = json.loads((ROOT / "docs" / "result.schema.json").read_text())
    jsonschema.validate(starts["miss"].run, schema)


def test_other_commands_read_the_result(starts, shared_cli):
    assert shared_cli("show", "hit.json", env={"COLUMNS": None}).stdout == starts["hit"].stderr
    assert shared_cli("report", "store", "--html", "page.html").code == 0
    assert "It found only a part of its work" in (shared_cli.folder / "page.html").read_text()
    exported = shared_cli("export", "partial.json", "--format", "markdown")
    assert "| exec/app" in exported.stdout and "| partial |" in exported.stdout
    assert "watched, spawn to result" in exported.stdout and "cache load" not in exported.stdout
    assert [each.subject for each in api.compare(*paths(shared_cli, "hit", "partial")).regressions]
    assert not api.check(shared_cli.folder / "store", budget={"warm.ready_s": "1ms"}).passed


def paths(cli, *names):
    return [cli.folder / f"{name}.json" for name in names]


def test_explain_names_what_differs_between_two_starts(cli):
    shutil.copy(watch(cli, "f", env={"FAKE_SALT": "ci"}).path, cli.folder / "ci.json")
    watch(cli, "f", env={"FAKE_SALT": "production"})
    (finding,) = api.explain(*paths(cli, "ci", "start")).findings
    assert finding.code == "key-changed" and "salt = production" in "".join(finding.lines)


def test_a_miss_that_leaves_no_entry_is_said(cli):
    gates = ["--budget=cold.ready_s=9", "--fail-on=not-cold", "--fail-on=bypassed"]
    outcome = watch(cli, "f", env={"FAKE_FAULT": "unstored"}, options=gates)
    assert list(outcome.findings()) == ["never-stored"]
    assert outcome.result["samples"][0]["warm"]["layers"]["fake"]["stored"] == 0
    # A gate on what only a cold start shows is not green.
    assert outcome.code == 3 and "not measured" in outcome.stderr
    assert "not-cold" in outcome.stderr and "bypassed" not in outcome.stderr


def test_a_cache_with_no_counters_is_a_miss_when_written_and_never_a_hit(cli):
    (cache := cli.folder / "kernels").mkdir()
    script = 'test -e "$WARP_CACHE_PATH/a.ptx" || echo code > "$WARP_CACHE_PATH/a.ptx"'
    words, env = ("watch", "--json=r.json", "--", "sh", "-c", script), {"WARP_CACHE_PATH": cache}
    verdicts = []
    for _ in range(2):
        cli(*words, env=env)
        verdicts.append(api.load(cli.folder / "r.json").results[0].verdict)
    assert verdicts == ["miss", "unproven"]


def test_a_hit_beside_a_process_without_the_hook_is_unproven(cli):
    watch(cli, "f")
    script = "python app.py f; python -S -c 'import time; time.sleep(1)'"
    env = {"FAKE_CACHE": cli.folder / "cache"}
    outcome = cli("watch", "--json", "r.json", "--", "sh", "-c", script, env=env)
    assert (outcome.result["verdict"], list(outcome.findings())) == ("unproven", ["hook-lost"])


@pytest.mark.sweep
def test_what_a_short_process_without_the_hook_compiles_is_no_hit(cli):
    watch(cli, "f")
    script = "python app.py f; FAKE_COMPILE_S=0.2 python -S app.py g; sleep 3"
    env = {"FAKE_CACHE": cli.folder / "cache"}
    outcome = cli("watch", "--json", "r.json", "--", "sh", "-c", script, env=env)
    assert outcome.result["verdict"] != "hit" and "rebuilt" in outcome.findings()


def test_a_compile_that_goes_on_when_a_server_is_ready_leaves_a_hit_unproven(cli):
    watch(cli, "f")
    code = "import fakec, time; from coldwarm import hook\n"
    code += "fakec.build('f'); hook.enter_graph('model'); print('up'); time.sleep(1)"
    words = "--json", "r.json", "--ready-when=up", "--", "python", "-c", code
    outcome = cli("watch", *words, env={"FAKE_CACHE": cli.folder / "cache"})
    assert outcome.result["verdict"] == "unproven", outcome
    assert "compiling or loading model" in outcome.findings()["no-evidence"]["message"]


def test_a_projects_settings_do_not_apply(cli):
    cli.write("coldwarm.toml", 'require-hit = true\nstore = "nightly"\n[env]\nWORD = "changed"')
    outcome = cli("watch", "--", "sh", "-c", "echo $WORD", env={"WORD": "mine"})
    assert (outcome.code, outcome.stdout) == (0, "mine\n")
    assert not (cli.folder / "nightly").exists()


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--budget=ready=1", "there is no figure"),
        ("--ready-when=(", "no regular expression"),
        ("--ready-url=ftp://127.0.0.1/", "takes an http or https URL"),
        ("--name=a/b", "cannot be a name"),
    ],
)
def test_bad_usage_is_refused_before_the_program_starts(cli, option, said):
    outcome = cli("watch", option, "--", "touch", "ran")
    assert outcome.code == 2 and said in outcome.stderr
    assert not (cli.folder / "ran").exists()


def test_the_hooks_stored_table_is_that_of_the_built_in_integrations():
    built_in = [each for each in registry.integrations() if each.name != "fake"]
    with mock.patch.object(registry, "integrations", return_value=built_in):
        wanted = library.table()
    for name in library.STORED_IN_TABLE:
        assert getattr(table, name) == wanted[name], "Run scripts/write_hook_table.py."


def test_the_library_returns_the_run_and_leaks_no_file(tmp_path, capfd):
    words = [sys.executable, "-c", "print('up'); raise SystemExit(4)"]
    with mock.patch.dict(os.environ, TMPDIR=str(tmp_path)):
        (failed,) = api.watch(words).results
        open_files = set(os.listdir("/proc/self/fd"))
        with pytest.raises(api.GateFailed) as gate:
            api.watch(words, ready_when="up", require_hit=True, json=tmp_path / "r.json")
        assert set(os.listdir("/proc/self/fd")) <= open_files
    assert (failed.status, failed.samples[0].warm.exit_code) == ("error", 4)
    assert gate.value.run.results[0].warm.serving
    assert not list(tmp_path.glob("*/*")) and list(tmp_path.glob("*.*")) == [tmp_path / "r.json"]
    assert capfd.readouterr() == ("up\nup\n", "")
    with pytest.raises(api.BadInput, match="no setting 'runs'"):
        api.watch(words, runs=2)
