"""The wheel, outside the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from coldwarm import __version__

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_a_bundled_scenario_by_name(cli):
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "-o",
        cli.folder,
        ROOT,
    ]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = cli.folder.glob("*.whl")
    site = cli.folder / "site"
    zipfile.ZipFile(wheel).extractall(site)
    assert {path.name for path in (site / "coldwarm" / "bundled").iterdir()} == {
        path.name for path in (ROOT / "scenarios").glob("*.py")
    }
    assert "COLDWARM_HOOK" in (site / "coldwarm-hook.pth").read_text()
    (site / "coldwarm" / "bundled" / "noop.py").rename(site / "coldwarm" / "bundled" / "moved.py")
    outcome = cli("run", "moved", "--only=jax", "--runs=1", "--no-steady", env={"PYTHONPATH": site})
    assert (outcome.code, outcome.result["verdict"]) == (0, "hit"), outcome


def test_an_editable_install_has_the_pth_file_too(tmp_path):
    pytest.importorskip("editables")
    code = "import sys, hatchling.build; hatchling.build.build_editable(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert b"COLDWARM_HOOK" in zipfile.ZipFile(wheel).read("coldwarm-hook.pth")


def test_help_has_examples_and_loads_nothing_heavy(cli):
    from coldwarm.cli import COMMANDS

    assert cli("--version").stdout == f"coldwarm {__version__}\n"
    for words in [[], *([name] for name in COMMANDS)]:
        outcome = cli(*words, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert outcome.code == 0 and "Example" in outcome.stdout, outcome
        imported = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
        assert "click" in imported and not imported & {"rich", "numpy", "scipy", "psutil"}
