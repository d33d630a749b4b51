import json

from made_runs import cli, day, fill, gate, result, run

from coldwarm.results import files, source
from coldwarm.results.model import Machine


def shards(folder, *runs):
    for number, each in enumerate(runs):
        files.write(each, folder / f"{number}.json")
    return sorted(folder.iterdir())


def shard(night, number, **more):
    part = run(night, result(f"s{number}/t"), shard=f"{number}/2", **more)
    part.run_id += f"-{number}"
    return part


def test_merging_loses_nothing(tmp_path):
    machines = [Machine(hostname="pod", cpu=chip) for chip in ("A chip", "B chip")]
    later = run(1, result("a/torch"), shard="1/2", machine=machines[0], labels={"x": "1"})
    later.started = f"{day(0)}T05:00:00Z"
    paths = shards(
        tmp_path,
        later,
        run(0, result("b/torch"), shard="2/2", machine=machines[1], labels={"x": "2", "y": "3"}),
    )
    parts = [json.loads(path.read_text()) for path in paths]
    for number, (part, path) in enumerate(zip(parts, paths, strict=True)):
        part["unknown"] = part["results"][0]["samples"][0]["unknown"] = [number]
        path.write_text(json.dumps(part))
    done = cli("merge", *paths)
    assert done.returncode == 0 and done.stdout == cli("merge", *paths[::-1], paths[0]).stdout
    merged = json.loads(done.stdout)
    for part, header, entry in zip(parts, merged["merged_from"], merged["results"], strict=True):
        assert header | {"results": [entry | {"node": None}]} == part
        assert merged["nodes"][entry["node"]] == part["machine"]
    assert merged["labels"] == {"x": "1, 2", "y": "3"}
    assert merged["complete"] and merged["started"] == parts[1]["started"]


def test_a_missing_shard_gives_an_incomplete_run_which_a_late_one_completes(tmp_path):
    paths = shards(tmp_path, *(run(0, result(f"s{n}/t"), shard=f"{n}/3") for n in (1, 2, 3)))
    done = cli("merge", paths[0], paths[2], "--json", tmp_path / "most.json")
    assert done.returncode == 1 and "Shard 2 of 3 is missing" in done.stderr
    assert not files.read(tmp_path / "most.json").complete
    late = json.loads(cli("merge", tmp_path / "most.json", paths[1]).stdout)
    assert late["complete"] and len(late["results"]) == 3


def test_two_runs_of_one_result_are_refused(tmp_path):
    done = cli("merge", *shards(tmp_path, run(0, result()), run(1, result())))
    assert done.returncode == 2 and "layer/torch is in two of the files" in done.stderr


def test_shards_beside_their_merger_count_once(tmp_path):
    fill(tmp_path, [shard(0, n) for n in (1, 2)])
    assert cli("merge", tmp_path, "--store", tmp_path).returncode == 0
    (night,) = gate([each for _, each in source.scan(tmp_path, print)]).history.runs
    assert list(night.observations) == ["s1/t", "s2/t"]


def test_last_nights_shard_does_not_stand_in_for_tonights(tmp_path):
    paths = shards(tmp_path, shard(1, 1), shard(0, 2))
    done = cli("merge", *paths)
    assert done.returncode == 1 and "Shard 2/2 is stale" in done.stderr
    merged = json.loads(done.stdout)
    assert (merged["complete"], merged["started"][:10]) == (False, day(1))
    assert [each["id"] for each in merged["results"]] == ["s1/t"]
    assert cli("merge", *paths, "--max-spread", "30").returncode == 0


def test_a_shard_that_ran_for_long_is_not_stale(tmp_path):
    done = cli("merge", *shards(tmp_path, shard(1, 1), shard(0, 2, wall_s=20 * 3600)))
    assert done.returncode == 0


def test_a_part_goes_into_one_complete_run_of_a_store(tmp_path):
    parts, store = tmp_path / "parts", tmp_path / "store"
    shards(parts, shard(0, 1), shard(0, 2))
    assert cli("merge", parts, "--store", store).returncode == 0
    again = cli("merge", parts, "--store", store)
    assert again.returncode == 1 and "Did the shards run?" in again.stderr
    an_hour_later = shard(1, 1)
    an_hour_later.started = f"{day(0)}T03:00:00Z"
    shards(parts, an_hour_later)
    done = cli("merge", parts, "--store", store)
    assert done.returncode == 1 and "Shard 2/2 is stale" in done.stderr
    checked = cli("check", store)
    assert checked.returncode == 3 and "lacks some of its shards" in checked.stdout


def test_parts_without_results_fail_and_replace_nothing(tmp_path):
    (empty,) = shards(tmp_path / "parts", run(1))
    files.write(run(0, result()), kept := tmp_path / "kept.json")
    done = cli("merge", empty, "-o", kept)
    assert done.returncode == 1 and "No part has any result" in done.stderr
    assert files.read(kept).run_id == "night0"


def test_a_merger_that_no_reader_would_take_is_not_written(tmp_path):
    large = [shard(0, n) for n in (1, 2)]
    for part in large:
        part.results[0].note = "x" * 35_000_000
    paths = shards(tmp_path / "parts", *large)
    done = cli("merge", *paths, "--store", tmp_path / "store", "-o", tmp_path / "all.json")
    assert done.returncode == 1 and "64 MiB" in done.stderr and "Stored" not in done.stderr
    assert sorted(tmp_path.rglob("*.json")) == paths
