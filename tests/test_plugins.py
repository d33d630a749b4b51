"""Integrations: those of outside packages, TensorFlow, and the table of the built-in ones."""

import importlib.util
import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import numpy
import pytest
from conftest import ROOT, extra_python
from hypothesis import given
from hypothesis import strategies as st

from coldwarm import registry
from coldwarm.launch import environment
from coldwarm.plugin import Flag

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "planner"
version = "1"

[project.entry-points."coldwarm.integrations"]
planner = "planner:INTEGRATION"
"""
INTEGRATION = """
from pathlib import Path

from coldwarm.plugin import Cache, Flag, Framework, Integration

INTEGRATION = Integration(
    name="planner",
    folder=Path(__file__).parent,
    framework=Framework("numpy", "adapter.Planner"),
    caches=(Cache("plans", move={Flag("PLANNER_FLAGS", "--plans"): "{}"}),),
)
"""
ADAPTER = """
import os, pathlib
from coldwarm.worker.adapter import Adapter

class Planner(Adapter):
    name = "planner"

    def compile(self, workload, keywords):
        flags = dict(flag.split("=") for flag in os.environ["PLANNER_FLAGS"].split())
        assert flags["--level"] == "3"
        plan = pathlib.Path(flags["--plans"], "plan.bin")
        plan.read_text() if plan.exists() else plan.write_text("plan")
        return workload.fn
"""
SCENARIO = """
import coldwarm
scenario = coldwarm.Scenario()

@scenario.framework("planner")
def build(ctx):
    return abs, -1
"""


def numpy_only_python(folder):
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    for package in Path(numpy.__file__).parents[1].glob("numpy*"):
        (packages / package.name).symlink_to(package)
    return folder / "bin" / "python"


def test_an_installed_package_adds_a_cache_and_a_framework(cli):
    cli.write("source/pyproject.toml", PROJECT)
    cli.write("source/planner/__init__.py", INTEGRATION)
    cli.write("source/planner/adapter.py", ADAPTER)
    scenario, site = cli.write("plans.py", SCENARIO), cli.folder / "site"
    unknown = cli("run", scenario)
    assert unknown.code == 2 and "no plugin adds the framework 'planner'" in unknown.stderr

    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target"]
    subprocess.run([*pip, site, cli.folder / "source"], check=True, capture_output=True)
    env = {"PYTHONPATH": f"{site}:{ROOT}", "PLANNER_FLAGS": "--level=3 --plans=/theirs"}
    result = cli("run", scenario, "--runs=1", "--no-steady", env=env).result
    assert (result["id"], result["verdict"], result["findings"]) == ("plans/planner", "hit", [])
    assert result["env"]["PLANNER_FLAGS"] == "--level=3 --plans={sandbox}/plans"

    (site / "planner" / "__init__.py").write_text("raise KeyError('broken')")
    broken = cli("run", scenario, env=env)
    assert broken.code == 1 and "The plugin planner" in broken.stderr and "broken" in broken.stderr


FLAGS = st.dictionaries(
    st.sampled_from(["--a", "--b", "--dir", "--dir2"]), st.text("xy/", min_size=1)
)


@given(FLAGS, st.sampled_from(" ,"))
def test_a_flag_joins_the_users_flags_and_yields_to_one_that_they_name(theirs, separator):
    flag = Flag("SOME_FLAGS", "--dir", separator)
    asked = {"SOME_FLAGS": separator.join(f"{name}={value}" for name, value in theirs.items())}
    words = environment.changes({flag: "/ours"}, asked, os.environ)["SOME_FLAGS"].split(separator)
    assert dict(word.split("=") for word in words) == {"--dir": "/ours", **theirs}


XLA_FLAG = Flag("SOME_FLAGS", "--dir", may_name_file=True)


@pytest.mark.parametrize(
    "theirs", ['--a=\'x  y\' --b="p \\" q"', "--pass=a*,b;c --name=it's", "--path=C:\\a --on"]
)
def test_the_users_flags_stay_as_they_are_spelt_also_from_a_file(tmp_path, theirs):
    (file := tmp_path / "flags").write_text(f"{theirs}\n# a remark\n")
    for value in (theirs, str(file)):
        joined = environment.changes({XLA_FLAG: "/a b"}, {"SOME_FLAGS": value}, {})["SOME_FLAGS"]
        assert joined == f'{theirs} --dir="/a b"'


@given(st.text("a \\'\"=", min_size=1))
def test_a_flags_value_is_read_back_as_it_was_set(value):
    assert environment.value_of(XLA_FLAG, environment.changes({XLA_FLAG: value}, {}, {})) == value


def test_built_in_integrations_have_entry_points_and_declare_their_causes():
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    folders = {path.parent.name for path in registry.BUILT_IN.glob("*/integration.py")}
    assert set(points[registry.GROUP]) == folders
    for name in folders:
        sources = "".join(path.read_text() for path in registry.BUILT_IN.glob(f"{name}/probe*.py"))
        said = set(re.findall(rf'(?<!modules\[)"({name}\.[a-z][a-z-]+)"', sources))
        assert said == {key for key in registry.causes() if key.startswith(f"{name}.")}, name


def test_no_framework_is_named_outside_its_folder():
    """But for the scenario's decorators, help texts, and the export that is PyTorch's format."""
    names = re.compile(r"torch|jax|paddle|triton|numba|cupy|tensorflow|inductor|dynamo|cinn", re.I)
    package = ROOT / "coldwarm"
    naming = {
        str(path.relative_to(package))
        for path in package.rglob("*.py")
        if path.relative_to(package).parts[0] not in ("integrations", "cli")
        if names.search(path.read_text())
    }
    # The hook's table is generated from the integrations.
    assert naming == {"scenario.py", "report/exports/trackers.py", "hook/table.py"}


@pytest.mark.sweep
def test_several_interpreters_are_measured_side_by_side(cli):
    old, new = (numpy_only_python(cli.folder / name) for name in ("old", "new"))
    both = ("--python", f"python={old}", "--python", f"python={new}", "--runs=1")
    clearly_slower = ("--env=FAKE_CALL_S=0.03", "--calls=5", "--warmup=0")
    outcome = cli("run", cli.fake_scenario(), *both, *clearly_slower)
    names = [result["name"] for result in outcome.run["results"]]
    assert names == ["fake+old", "fake+new", "eager+old", "eager+new"], outcome
    for name in ("old", "new"):
        assert outcome[f"fake+{name}"]["verdict"] == "hit"
        assert outcome[f"fake+{name}"]["break_even"]["against"] == f"tiny/eager+{name}"
    listed = cli("list", "tiny.py", *both[:4], "--only=fake").stdout
    assert re.findall(r"tiny/\S+", listed) == ["tiny/fake+old", "tiny/fake+new"]


@pytest.fixture
def tensorflow_python():
    return sys.executable if importlib.util.find_spec("tensorflow") else extra_python()


@pytest.mark.sweep
def test_tensorflow_hits_and_agrees_with_eager_torch(cli, tensorflow_python):
    only = ("--only=tensorflow", "--only=eager", f"--python=tensorflow={tensorflow_python}")
    env = {"TF_XLA_FLAGS": "--tf_xla_min_cluster_size=2 --tf_xla_persistent_cache_read_only=true"}
    outcome = cli("run", "rmsnorm", "--runs=1", "--max-time=0.05", "--baseline", *only, env=env)
    result = outcome["tensorflow"]
    assert (outcome.code, result["verdict"], result["findings"]) == (0, "hit", []), outcome
    (sample,) = result["samples"]
    cold, warm = (sample[start]["layers"]["tf_xla"] for start in ("cold", "warm"))
    assert (cold["files_written"], warm["files_read"], warm["files_written"]) == (4, 4, 0)
    assert sample["baseline"]["layers"]["tf_xla"]["files_written"] == 0
    assert {each["against"]: each["outcome"] for each in result["checks"]} == dict.fromkeys(
        ("cold", "eager", "rmsnorm/eager"), "same"
    )
    assert result["env"]["TF_XLA_FLAGS"].startswith("--tf_xla_min_cluster_size=2 ")
    assert all(shape["steady"]["wall_s"] > 0 for shape in result["shapes"])


TENSORFLOW = """
import os
if "REPLACE" in os.environ:
    os.environ["TF_XLA_FLAGS"] = ""
import tensorflow as tf
salt = float(os.getpid() if "SALTED" in os.environ else 1)
if os.environ.get("SALTED") == "tensor":
    salt = tf.constant(salt)
tf.function(lambda x, salt: tf.tanh(x) + salt, jit_compile=True)(tf.ones(8), salt)
"""


@pytest.mark.sweep
def test_tensorflow_as_deployed(cli, tensorflow_python):
    variants = ("lent", "given:TF_XLA_FLAGS=--tf_xla_persistent_cache_directory={cache}")
    variants += ("replaced:REPLACE=1", "salted:SALTED=1", "as-tensor:SALTED=tensor")
    words = ("--", tensorflow_python, cli.write("app.py", TENSORFLOW))
    outcome = cli("exec", "--runs=1", *(f"--variant={each}" for each in variants), *words)
    found = {
        r["name"]: (r["verdict"], set(outcome.findings(r["name"]))) for r in outcome.run["results"]
    }
    assert found == {
        "lent": ("hit", {"cache-off"}),
        "given": ("hit", set()),
        "replaced": ("miss", {"cache-off"}),
        "salted": ("miss", {"cache-off", "rebuilt"}),
        "as-tensor": ("hit", {"cache-off"}),
    }
    assert "as a tensor" in outcome.findings("salted")["rebuilt"]["advice"]
