import json
import os
import resource
import subprocess
import sys
import threading

import jsonschema
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_runs import KEPT_DEPLOYMENT, KEPT_FILE, ROOT, cli, fill, result, run, written_on

from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.results import files, outputs, source, store
from coldwarm.results.model import Result, Run, Times

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
SCHEMA = ROOT / "docs/result.schema.json"


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("path", [KEPT_FILE, KEPT_DEPLOYMENT], ids=lambda path: path.name)
def test_a_kept_format_1_file_opens_whole(path):
    opened = json.loads(files.encode(files.read(path)))
    assert holds(opened, json.loads(path.read_text()))
    assert any(r["verdict"] == "hit" and r["samples"] and r["shapes"] for r in opened["results"])


def test_the_published_schema_is_current_and_tells_good_from_bad():
    assert cli("schema").stdout == SCHEMA.read_text(), "run: coldwarm schema > " + str(SCHEMA)
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
    validator.check_schema(validator.schema)
    document = json.loads(KEPT_FILE.read_text())
    validator.validate(document)
    document["results"][0]["verdict"] = "probably"
    assert not validator.is_valid(document)


def test_a_file_with_few_keys_and_unknown_ones_reads(tmp_path):
    sample = {"cold": {"first_run_s": 6.0, "ready_s": 8.3, "phases": {}, "layers": {}}, "warm": {}}
    shape = {"name": "long", "steady": {"wall_s": 8.9e-5, "device_s": 7e-6, "later": 1}}
    entry = {"id": "a/b", "warm": {"ready_s": 6}, "samples": [sample], "shapes": [shape], "x": [1]}
    document = {"format": 1, "run_id": "r", "started": "2026-12-25T02:00:00Z", "machine": {}}
    (path := tmp_path / "r.json").write_text(json.dumps(document | {"results": [entry], "y": {}}))
    assert files.read(path).results[0].shapes[0].steady.device_s == 7e-6
    assert cli("report", path, "--html", tmp_path / "r.html").returncode == 0
    assert cli("compare", path, path).returncode == 0


seconds = st.none() | st.floats(0, 1e9)
results = st.builds(
    Result,
    id=st.text(),
    reason=st.none() | st.text(st.sampled_from('"\\[]{}é\n')),
    warm=st.builds(Times, ready_s=seconds, first_run_s=seconds),
    env=st.dictionaries(st.text(), st.none() | st.text(), max_size=2),
)


@quick
@given(st.lists(results, max_size=3))
def test_a_run_survives_its_file(tmp_path_factory, some):
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    files.write(run(0, *some), path)
    assert files.read(path) == run(0, *some)


@quick
@given(st.data())
def test_damage_gives_one_line_or_a_run(tmp_path_factory, data):
    good = files.encode(run(0, result()))
    start = data.draw(st.integers(0, len(good)))
    end = data.draw(st.integers(start, len(good)))
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(good[:start] + data.draw(st.binary(max_size=4)) + good[end:])
    try:
        assert isinstance(files.read(path), Run)
    except BadInput as error:
        assert str(path) in str(error) and "\n" not in str(error)


@quick
@given(st.integers(1, 60), st.text(st.sampled_from('"\\[]{}a'), max_size=80), st.booleans())
def test_the_nesting_limit_is_exact_and_blind_to_strings(tmp_path_factory, depth, text, lists):
    value = text
    for _ in range(depth - 1):
        value = [[], value] if lists and value != text else {text: value}
    path = tmp_path_factory.getbasetemp() / "nested.json"
    path.write_text(json.dumps({"run_id": "r", "started": "s", "extra": value}))
    if depth <= files.MAX_DEPTH:
        assert files.read(path).run_id == "r"
    else:
        with pytest.raises(BadInput, match="deeper than the limit of 32"):
            files.read(path)


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with open(path := tmp_path / "huge.json", "wb") as file:
        file.truncate(2**40)
    with pytest.raises(BadInput, match="larger than 64 MiB"):
        files.read(path)


def test_a_bom_and_crlf_read_like_a_clean_file(tmp_path):
    text = msgspec.json.format(KEPT_FILE.read_bytes()).replace(b"\n", b"\r\n")
    (path := tmp_path / "saved.json").write_bytes(b"\xef\xbb\xbf" + text)
    assert files.read(path) == files.read(KEPT_FILE)


@pytest.mark.parametrize("rest", ['"run_id": "r", "started": "2026-01-01"', '"results": 7'])
def test_a_newer_format_is_refused_even_in_a_store(tmp_path, rest):
    fill(tmp_path, [run(0, result())])
    (tmp_path / "new.json").write_text(f'{{{rest}, "format": 2}}')
    done = cli("check", tmp_path)
    assert done.returncode == 2
    assert "new.json is in format 2" in done.stderr and "Upgrade coldwarm" in done.stderr


def test_a_store_names_and_skips_damaged_files(tmp_path):
    fill(tmp_path, [run(0, result()), run(1, result())])
    (tmp_path / "cut.json").write_bytes(files.encode(run(-1, result()))[:200])
    (tmp_path / "empty.json").touch()
    (tmp_path / "undated.json").write_text('{"run_id": "r", "started": "yesterday"}')
    os.mkfifo(tmp_path / "pipe.json")
    for name in ("empty", "undated"):
        written_on(tmp_path / f"{name}.json", -1)
    done = cli("check", tmp_path)
    assert done.returncode == 0 and "run night1" in done.stdout
    assert len(done.stderr.splitlines()) == 4
    assert all(f"{name}.json" in done.stderr for name in ("cut", "empty", "undated", "pipe"))


def test_a_name_that_is_not_utf8_does_not_lose_the_result(tmp_path):
    files.write(run(0, result(os.fsdecode(b"caf\xe9/torch"))), tmp_path / "r.json")
    assert files.read(tmp_path / "r.json").results[0].id == "caf\\udce9/torch"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # The limit would cut .pyc files short.
    (path := tmp_path / "out.csv").write_text("old")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    done = cli("export", KEPT_FILE, "--format", "csv", "-o", path, preexec_fn=small_disk)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "File too large" in done.stderr
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["out.csv"]


def test_links_pipes_and_logs_are_written_through(tmp_path):
    (link := tmp_path / "link.json").symlink_to("real.json")
    files.write(run(0), link)
    assert link.is_symlink() and files.read(tmp_path / "real.json") == run(0)

    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=files.write, args=(run(0), pipe)).start()
    assert files.read(pipe) == run(0)

    (log := tmp_path / "log").write_text("earlier\n")
    with open(log, "a") as out:
        words = ["export", KEPT_FILE, "--format", "csv", "-o", "/dev/stdout"]
        subprocess.run([sys.executable, "-m", "coldwarm", *words], stdout=out, check=True)
    assert log.read_text().startswith("earlier\nstarted,")


def test_unwritable_places_are_found_beforehand(tmp_path):
    (file := tmp_path / "file").touch()
    for check, path in (
        (files.check_writable, tmp_path),
        (files.check_writable, file / "below.json"),
        (store.check_writable, file),
    ):
        with pytest.raises(BadInput, match=str(path)):
            check(path)


WRITER = """
import sys
from pathlib import Path
from coldwarm.results import model, store
for n in range(15):
    labels = {"writer": sys.argv[2], "padding": "x" * 100_000}
    store.add(model.Run(run_id=str(n), started="2026-01-01", labels=labels), Path(sys.argv[1]))
"""


def test_writers_that_want_the_same_names_lose_nothing_and_show_no_half_file(tmp_path):
    fill(tmp_path, [run(0)])
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, w]) for w in "abcd"]
    while any(writer.poll() is None for writer in writers):
        list(source.scan(tmp_path, pytest.fail))
    found = {(r.run_id, r.labels.get("writer")) for _, r in source.scan(tmp_path, pytest.fail)}
    assert len(found) == len(os.listdir(tmp_path)) == 61


def test_codes_parts_and_layers_of_a_later_version_are_read_and_shown(tmp_path):
    document = json.loads(KEPT_FILE.read_text())
    for entry in document["results"]:
        entry["findings"].append({"code": "from-the-future", "message": "News.", "advice": ""})
        starts = [sample[state] for sample in entry["samples"] for state in ("cold", "warm")]
        for times in filter(None, [entry["cold"], entry["warm"], *starts]):
            times["parts"]["teleport_s"] = 0.1
            times.setdefault("layers", {})["holographic"] = {"hits": 1}
    (path := tmp_path / "r.json").write_text(json.dumps(document))
    assert "from-the-future" in cli("export", path, "--format", "markdown").stdout
    assert cli("report", path, "--html", page := tmp_path / "r.html").returncode == 0
    assert "teleport" in page.read_text()
    done = cli("check", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def nested(depth):
    return {"in": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (run(0, Result(id="a/b", warm=Times(ready_s=-1))), "ready_s"),
        (run(0, Result(id="a/b", warm=Times(parts={"x_s": float("nan")}))), "parts"),
        (run(0, merged_from=[nested(40)]), "deeper"),
    ],
)
def test_what_would_not_be_read_is_not_written(tmp_path, bad, why):
    for write, place in ((files.write, tmp_path / "r.json"), (store.add, tmp_path)):
        with pytest.raises(ColdwarmError, match=why):
            write(bad, place)
    assert not os.listdir(tmp_path)


A_RESULT = files.encode(run(0, result()))


@pytest.mark.parametrize(
    ("name", "content", "form", "replaced"),
    [
        ("a.py", b"import coldwarm\n", outputs.RESULT, False),
        ("serve", b"#!/bin/sh\n", outputs.RESULT, False),
        ("pyproject.toml", b"[project]\n", outputs.JSON, False),
        ("notes.py", b"# a comment\n", outputs.MARKDOWN, False),
        ("old.json", A_RESULT, outputs.JSON, False),
        ("old.html", A_RESULT, outputs.HTML, False),
        ("a.py", b"", outputs.RESULT, True),
        ("old", A_RESULT, outputs.RESULT, True),
        ("old", A_RESULT[:40], outputs.RESULT, True),
        ("old.json", b"\0" * 40, outputs.RESULT, True),
        ("page", b"<!DOCTYPE html>", outputs.HTML, True),
    ],
)
def test_an_output_replaces_only_its_own_kind(tmp_path, name, content, form, replaced):
    (path := tmp_path / name).write_bytes(content)
    if replaced:
        outputs.check(path, form)
    else:
        (link := tmp_path / f"link{form.suffixes[0]}").symlink_to(path)
        for each in (path, link):
            with pytest.raises(BadInput, match="would be replaced"):
                outputs.check(each, form)
    assert path.read_bytes() == content


@pytest.mark.parametrize("word", ["{}", "--config={}", "@{}"])
def test_an_output_never_replaces_an_input(tmp_path, word):
    (path := tmp_path / "config.json").write_text("{}")
    outputs.check(path, inputs=["python", "x" * 5000, tmp_path])
    with pytest.raises(BadInput, match="this command reads"):
        outputs.check(path, inputs=["python", word.format(path)])


def test_a_run_without_results_never_replaces_one_with_some(tmp_path):
    path, failed = tmp_path / "r.json", run(1, Result(id="a/b", status="error"))
    assert outputs.write_run(run(0), path) and outputs.write_run(run(0, result()), path)
    assert not outputs.write_run(run(1), path) and files.read(path).results
    assert outputs.write_run(failed, path) and files.read(path) == failed
    path.write_bytes(A_RESULT[:40])
    assert outputs.write_run(run(2), path) and files.read(path) == run(2)


@pytest.mark.parametrize(
    "words", [["report", "--html"], ["export", "--format", "csv", "-o"], ["merge", "--json"]]
)
def test_a_slip_on_the_command_line_keeps_a_source_file(tmp_path, words):
    (path := tmp_path / "a.py").write_text("import coldwarm")
    assert cli(*words, path, KEPT_FILE).returncode == 2
    assert path.read_text() == "import coldwarm"
