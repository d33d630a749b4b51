"""`explain` on real folders and results, which tests/record_keys.py recorded, and on bad input."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
import record_keys
from click.testing import CliRunner
from conftest import ROOT

from coldwarm import api
from coldwarm.cli import group
from coldwarm.experiments.explaining import folders
from coldwarm.integrations.torch import entries


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for path in record_keys.FOLDER.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def recorded(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)
    return unpacked


def printed(*words):
    done = CliRunner().invoke(group, ["explain", *map(str, words)], env={"COLUMNS": "100"})
    assert done.exit_code == 0, done.exception
    return done.output


TORCH_CAUSES = {
    "torch-setting": ("inductor_config[max_autotune]:", "- False", "+ True"),
    "torch-threads": ("cpp_runtime_thread_count:", "- 2", "+ 1"),
    "torch-double": ("example_inputs[0]:", "- dtype=torch.float32", "+ dtype=torch.float64"),
    "gpu-setting": ("inductor_config[coordinate_descent_tuning]:", "- False", "+ True"),
    "gpu-half": ("example_inputs[0]:", "- dtype=torch.float32", "+ dtype=torch.float16"),
}


@pytest.mark.parametrize("b", ["", ".json"])
@pytest.mark.parametrize("a", ["", ".json", "-hit.json"])
@pytest.mark.parametrize("name", TORCH_CAUSES)
def test_torchs_planted_cause_is_the_only_one_named(recorded, name, a, b):
    finding, *others = api.explain(name.partition("-")[0] + a, name + b).findings
    # B began with an empty folder, so it also built a kernel that A has.
    assert all(each.code == "not-loaded" and "Triton" in each.message for each in others)
    assert tuple(finding.lines) == TORCH_CAUSES[name] and "predict (model.py:" in finding.message


@pytest.mark.parametrize(
    ("a", "b", "cure"),
    [
        ("torch", "torch-setting", {"TORCHINDUCTOR_MAX_AUTOTUNE": None}),
        ("torch-setting", "torch.json", {"TORCHINDUCTOR_MAX_AUTOTUNE": "1"}),
        ("torch.json", "torch-threads.json", {"OMP_NUM_THREADS": "2"}),
        ("torch", "torch-threads.json", {}),  # An entry does not say if that variable was set.
        ("jax.json", "jax-flag.json", {"XLA_FLAGS": None}),
    ],
)
def test_the_variable_behind_a_cause_is_its_cure(recorded, a, b, cure):
    assert [each.env for each in api.explain(a, b).findings] == [cure]


@pytest.mark.parametrize("form", ["", ".json"])
def test_two_releases_of_torch_are_one_cause(recorded, form):
    gpu, release = api.explain(f"torch-2.11{form}", f"torch{form}").findings
    assert re.search(r"torch is 2\.11\.\S+ for A, and 2\.13\.\S+ for B", release.message)
    assert "NVIDIA" in gpu.lines[1]  # A's machine had one, and B's had none.


@pytest.mark.parametrize(
    ("name", "words", "added"),
    [
        ("jax-flag", "in XLA flags: nearly every", "+ --xla_cpu_enable_fast_math=true"),
        ("jax-constant", "is compiled into it", "dense<4.000000e+00>"),
        ("jax-weights", "an array that is compiled in", "hash differently"),
        ("jax-moved", "the path of its cache", "moved/"),
    ],
)
def test_jaxs_planted_cause_is_the_only_one_named(recorded, name, words, added):
    for a in ("jax.json", "jax-hit.json"):
        (finding,) = api.explain(a, f"{name}.json").findings
        assert words in finding.message and "jit_predict" in finding.message
        assert added in finding.lines[-1]


def test_a_result_holds_no_weight(recorded):
    text = (recorded / "jax.json").read_text()
    assert "stablehlo.tanh" in text and not re.search(r"1234\.5|1\.2345|00509A44", text)


@pytest.mark.parametrize(("form", "lines"), [("", "ab"), (".json", "a")])
@pytest.mark.parametrize(("b", "hint"), [("jax-flag", "flags"), ("jax-constant", "constants")])
def test_jaxs_entries_give_a_hint_and_the_line_that_would_tell_more(recorded, b, hint, form, lines):
    (finding,) = api.explain("jax", b + form).findings
    assert "jit_predict" in finding.message and hint in finding.message
    assert "".join(re.findall(r"coldwarm watch --json (\w)", finding.advice)) == lines


@pytest.mark.parametrize("name", ["torch", "gpu", "jax"])
@pytest.mark.parametrize(
    ("a", "b"), [("", ""), ("", "-hit.json"), (".json", "-hit.json"), ("-hit.json", "")]
)
def test_it_says_so_when_nothing_differs(recorded, name, a, b):
    assert re.search(r"Nothing differs: A holds (\d) of B's \1 key", printed(name + a, name + b))


@pytest.mark.parametrize("a", ["", "-hit.json"])
@pytest.mark.parametrize("name", ["torch", "gpu", "jax"])
def test_a_miss_on_a_key_that_a_holds_is_a_cache_that_did_not_arrive(recorded, name, a):
    (finding,) = api.explain(name + a, f"{name}.json").findings
    assert finding.code == "not-loaded" and "It looked in /tmp/" in finding.message


def test_a_cache_that_production_added_to_is_found_at_any_depth(recorded, tmp_path):
    for name in ("torch", "torch-threads", "torch-double"):
        shutil.copytree(name, tmp_path / "tmp" / "torchinductor_app", dirs_exist_ok=True)
    found = api.explain("torch", tmp_path)
    assert (found.keys_in_b, found.held_by_a) == (6, 2)
    expected = {TORCH_CAUSES[name] for name in ("torch-threads", "torch-double")}
    assert {tuple(each.lines) for each in found.findings} == expected


def test_the_pages_output_is_what_is_printed(recorded, tmp_path):
    page = (ROOT / "docs" / "production-miss.md").read_text()
    shown = re.findall(r"^```text\n(A \(-\) +(\S+)\nB \(\+\) +(\S+)\n.*?)^```", page, re.M | re.S)
    for name in ("torch", "torch-threads"):
        shutil.copytree(name, tmp_path, dirs_exist_ok=True)
    names = {"ci-cache": "torch", "production-cache": tmp_path}
    names |= {"ci.json": "jax.json", "production.json": "jax-flag.json"}
    assert len(shown) == 2
    for text, a, b in shown:
        assert text.splitlines()[2:] == printed(names[a], names[b]).splitlines()[2:]


def test_the_command_prints_json_and_imports_no_framework(recorded, cli):
    for name in ("torch", "triton"):
        cli.write(f"{name}.py", "raise SystemExit('a framework was imported')")
    done = cli("explain", recorded / "gpu", recorded / "gpu-half", "--format", "json")
    assert [each["code"] for each in json.loads(done.stdout)["findings"]] == ["key-changed"]


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture
def entry(recorded, tmp_path):
    """The FX graph entry in a copy of a folder, which is tmp_path/b."""
    shutil.copytree("torch-threads", tmp_path / "b")
    (path,) = tmp_path.glob("b/fxgraph/*/*/*")
    return path


def test_nothing_in_an_entry_is_run(entry, tmp_path):
    entry.write_bytes(pickle.dumps(["CompiledFxGraph", Touch(tmp_path / "ran")]))
    assert api.explain("torch", tmp_path / "b").findings
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[: len(data) // 2], "cut short or damaged"),
        (lambda data: data[:2] + b"\x8d" + b"\xff" * 7 + b"\x7f", "cut short or damaged"),
        (lambda data: b"<html>", "no entry of torch's"),
        (lambda data: pickle.dumps({"weights": 1}), "no entry of torch's"),
    ],
)
def test_a_damaged_or_foreign_entry_is_named(entry, tmp_path, damage, said):
    entry.write_bytes(damage(entry.read_bytes()))
    (note,) = api.explain("torch", tmp_path / "b").notes
    assert said in note and str(entry) in note


def test_a_huge_entry_and_a_pipe_are_not_read(entry, tmp_path):
    os.truncate(entry, (entries.MOST_MIB << 20) + 1)
    assert "larger than" in api.explain("torch", tmp_path / "b").notes[0]
    entry.unlink()
    os.mkfifo(entry)
    assert "no regular file" in api.explain("torch", tmp_path / "b").notes[0]


@pytest.mark.parametrize(
    ("b", "said"),
    [
        ("absent", "does not exist"),
        ("", "does not exist"),
        ("empty", "is empty"),
        ("other", "holds no cache entry"),
        ("other/notes", "is no coldwarm result"),
        ("npm", "no entry of JAX's"),
        (ROOT / "tests/data/format-1.json", "holds no cache keys"),
        (ROOT / "tests/data/release/store", "newest run of .* holds no cache keys"),
        ("many", "has over 20 files"),
    ],
)
def test_bad_input(unpacked, cli, monkeypatch, b, said):
    for name in ("other/notes", "npm/npm-cache", *(f"many/{n}" for n in range(21))):
        cli.write(name, "text")
    (cli.folder / "empty").mkdir()
    monkeypatch.chdir(cli.folder)
    monkeypatch.setattr(folders, "MOST_FILES", 20)
    with pytest.raises(api.BadInput, match=said):
        api.explain(unpacked / "jax", b)


@pytest.mark.sweep
def test_a_saved_folder_keeps_its_keys_for_explain_and_for_warm_from(cli):
    cli.write("app.py", "import fakec; fakec.build('model')")
    command, secret = ("--", "python", "app.py"), {"API_TOKEN": "s3cr3t-value"}
    made = cli("pack", "--save", "saved", *command, env={"FAKE_SALT": "ci-s3cr3t-value", **secret})
    assert made.code == 0, made
    assert "s3cr3t" not in (cli.folder / "saved/keys.json").read_text()
    lines = ["salt:", "- salt = ci-<hidden>", "+ salt = production"]

    env = {"FAKE_SALT": "production", "FAKE_CACHE": cli.folder}
    assert cli("watch", "--json", "b.json", *command, env=env).code == 0
    (finding,) = api.explain(cli.folder / "saved", cli.folder / "b.json").findings
    assert finding.lines == lines

    for options, expected in (((), lines), (("--no-explain",), [])):
        warm = cli("exec", "--warm-from", "saved/cache/fake", *options, *command, env=env)
        assert warm.findings()["key-changed"]["lines"] == expected

    (cli.folder / "saved/keys.json").write_text("{")
    assert "keys.json (it is damaged" in api.explain(*[cli.folder / "saved"] * 2).notes[0]


@pytest.mark.sweep
def test_warm_from_explains_torchs_miss_and_its_advice_cures_it(cli):
    cli.write("model.py", record_keys.TORCH)
    env = {**record_keys.ON_CPU, "TORCHINDUCTOR_CACHE_DIR": str(cli.folder / "cache")}
    subprocess.run([sys.executable, "model.py"], cwd=cli.folder, env=cli.env | env, check=True)
    words = ("exec", "--warm-from", "cache", "--", "python", "model.py")
    env["TORCHINDUCTOR_MAX_AUTOTUNE"] = "1"
    finding = cli(*words, env=env).findings()["key-changed"]
    assert tuple(finding["lines"]) == TORCH_CAUSES["torch-setting"]
    assert cli(*words, env=env | finding["env"]).result["verdict"] == "hit"


def test_the_folder_of_one_layer_is_enough(recorded, unpacked):
    layer = next(unpacked.rglob("fxgraph"))
    assert api.explain(layer, layer).findings == []
