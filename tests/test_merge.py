import json

from made_runs import cli, fill, gate, result, run

from coldwarm.results import files, source
from coldwarm.results.model import Machine


def shards(folder, *runs):
    for number, each in enumerate(runs):
        files.write(each, folder / f"{number}.json")
    return sorted(folder.iterdir())


def test_merging_loses_nothing(tmp_path):
    machines = [Machine(hostname="pod", cpu=chip) for chip in ("A chip", "B chip")]
    paths = shards(
        tmp_path,
        run(1, result("a/torch"), shard="1/2", machine=machines[0], labels={"x": "1"}),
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
    fill(tmp_path, [run(n, result(f"s{n}/t"), shard=f"{n}/2") for n in (1, 2)])
    assert cli("merge", tmp_path, "--store", tmp_path).returncode == 0
    (night,) = gate([each for _, each in source.scan(tmp_path, print)]).history.runs
    assert list(night.observations) == ["s1/t", "s2/t"]
