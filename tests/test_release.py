"""What earlier releases offered and stored still works.

In tests/data/release, commit 83b2c29 made `store`, and commit ffcbb73 `results` and the interface.
"""

import json
import shutil

import click
import msgspec
import pytest
from click.testing import CliRunner
from conftest import ROOT

from coldwarm import api
from coldwarm.cli import group
from coldwarm.results import accepted
from coldwarm.settings import Settings

RELEASE = ROOT / "tests" / "data" / "release"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
FILES = sorted((RELEASE / "store").glob("*.json"))
RESULTS = sorted((RELEASE / "results").glob("*.json"))


def holds(new, old):
    """Whether all of `old` is in `new`, which may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_every_option_is_still_taken(name):
    context = click.Context(group)
    command = group.get_command(context, name)
    options = {flag: each for each in command.params for flag in each.opts + each.secondary_opts}
    removed = INTERFACE["removed"].get(name, {})
    for flag, takes in INTERFACE["commands"][name].items():
        if flag in removed:
            assert flag not in options and f"`{name} {flag}`" in (ROOT / "CHANGELOG.md").read_text()
            continue
        assert options[flag].is_flag == (takes == "flag"), flag
        for choice in takes if isinstance(takes, list) else ():
            assert options[flag].type.convert(choice, options[flag], context) == choice


def test_every_drill_and_route_is_still_known():
    from coldwarm.experiments.drills.catalogue import NAMES
    from coldwarm.experiments.routes.catalogue import known_routes

    assert set(INTERFACE["commands"]["rehearse"]["--drill"]) <= set(NAMES)
    assert set(INTERFACE["commands"]["routes"]["--route"]) <= set(known_routes())


def test_every_setting_keeps_its_default():
    now = Settings()
    assert holds(msgspec.to_builtins(now) | {"timeout": now.timeout_s}, INTERFACE["settings"])


@pytest.mark.parametrize("path", FILES + RESULTS, ids=lambda path: path.stem[-14:])
def test_a_stored_run_opens_whole(path):
    run = api.load(path)
    assert holds(json.loads(msgspec.json.encode(run)), json.loads(path.read_text()))
    for result in run.results:
        assert result.id == f"{result.scenario}/{result.name}" + (
            result.variant and f"@{result.variant}"
        )
        assert result.name in repr(run)


@pytest.mark.parametrize(
    ("name", "command"),
    [("exec-server", "exec"), ("warm-from", "exec"), ("tune", "tune"), ("routes", "routes")],
)
def test_a_stored_run_is_known_by_the_command_that_made_it(name, command, tmp_path):
    path = RELEASE / "results" / f"{name}.json"
    assert {result.made_by for result in api.load(path).results} == {command}
    page = tmp_path / "page.html"
    CliRunner().invoke(group, ["report", str(path), "--html", str(page)], catch_exceptions=False)
    assert api.load(path).results[0].name in page.read_text()


def test_the_store_has_every_kind_of_result_and_its_accepted_step_holds(tmp_path):
    results = [result for path in FILES for result in api.load(path).results]
    assert all(any(getattr(r, kind) for r in results) for kind in ("command", "drill", "route"))
    store = shutil.copytree(RELEASE / "store", tmp_path / "store")
    (acceptance,) = accepted.read_all(store, pytest.fail)
    assert acceptance.note == "plans are no longer kept"
    judgement = api.check(store)
    assert not judgement.regressions
    assert any(change.accepted and change.subject == "verdict" for change in judgement.changes)
    shutil.rmtree(store / "accepted")
    assert api.check(store).regressions


def test_unchanged_work_keeps_its_ids_and_hashes(cli):
    stored = {r.id: r.source_hash for path in FILES for r in api.load(path).results}
    (command,) = [r.command for path in FILES for r in api.load(path).results if r.command]
    scenario, quick = RELEASE / "plans.py", ("--runs=1", "--no-steady")
    outcomes = [
        cli("exec", "--runs=1", "--", *command),
        cli("run", scenario, *quick),
        cli("rehearse", scenario, "--drill=moved", "--drill=truncated"),
        cli("routes", scenario, *quick, "--route=folder"),
    ]
    assert {r["id"]: r["source_hash"] for o in outcomes for r in o.run["results"]} == stored
