"""The hook survives an entry script where coldwarm is installed, and is missed aloud elsewhere."""

import os
import shutil
import subprocess
import venv

import pytest
from conftest import FAKE, ROOT
from planted import Planter

from coldwarm.evidence.model import Evidence
from coldwarm.evidence.observed import SeenProcess, SeenPython
from coldwarm.judge import lost_hook
from coldwarm.launch import library
from coldwarm.protocol import events
from coldwarm.timeline.processes import python_options

APP = "import time; time.sleep(0.3)"
WAYS = {
    "replaced": "export PYTHONPATH=$PWD; exec {python} app.py",
    "shadowed": "PYTHONPATH=own:$PYTHONPATH {python} app.py; true",
    "isolated": "{python} -uI app.py",
    "no site": "{python} -S app.py",
    "cleared": "env -i {python} app.py",
}


def new_python(folder, with_pth):
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    if with_pth:
        shutil.copy(ROOT / "coldwarm" / "hook" / "coldwarm-hook.pth", site)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def planter(tmp_path_factory):
    planter = Planter(tmp_path_factory.mktemp("planted"))
    planter.bare = new_python(planter.folder / "bare", with_pth=False)
    planter.installed = new_python(planter.folder / "installed", with_pth=True)
    planter.write("own/sitecustomize.py", "import sys; sys.own_ran = True")
    return planter


def start(planter, line, python, program=APP):
    planter.write("entry.sh", line.format(python=python))
    return planter.start(program, argv=["sh", "entry.sh"])


@pytest.mark.parametrize("way", ["replaced", "shadowed", "isolated"])
def test_the_pth_file_keeps_the_hook(planter, way):
    program = APP + "; import sys; assert sys.own_ran" * (way == "shadowed")
    evidence = start(planter, WAYS[way], planter.installed, program)
    assert len(evidence.processes) == 1 and any(span.kind == "sleep" for span in evidence.spans)
    assert not list(lost_hook.findings(evidence))
    assert bool(lost_hook.off_the_path(evidence)) == (way != "shadowed")


def test_the_hook_and_a_saved_folders_sitecustomize_each_run_once(planter):
    (planter.folder / "saved").mkdir()
    library.write_prelude(planter.folder / "saved", "sys.runs = getattr(sys, 'runs', 0) + 1")
    line = "PYTHONPATH=$PWD/saved:$PYTHONPATH {python} app.py"
    evidence = start(planter, line, planter.installed, "import sys; assert sys.runs == 1")
    assert len(evidence.processes) == 1


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("replaced", "PYTHONPATH had been replaced"),
        ("shadowed", "sitecustomize.py"),
        ("isolated", "-I and -E"),
        ("no site", "-S makes"),
        ("cleared", "cleared"),
    ],
)
def test_without_it_the_cause_is_named(planter, way, cause):
    (finding,) = lost_hook.findings(start(planter, WAYS[way], planter.bare))
    assert finding.code == "hook-lost" and cause in finding.message
    assert finding.message.startswith("app.py")


def test_it_is_said_before_the_second_start_and_its_cure_works(cli):
    python = new_python(cli.folder / "bare", with_pth=False)
    cli.write("app.py", f"import fakec; fakec.build('kernel'); {APP}")
    cli.write("entry.sh", f"export PYTHONPATH={FAKE}\n{python} app.py")
    lost = cli("exec", "--runs=1", "--", "sh", "entry.sh")
    assert lost.stderr.count("[hook-lost]") == 1
    assert lost.stderr.index("[hook-lost]") < lost.stderr.index("warm start 1")
    finding = lost.findings()["hook-lost"]
    assert "app.py (started by entry.sh)" in finding["message"] and str(python) in finding["advice"]

    cure = finding["advice"].partition("as in: ")[2].partition(". ")[0]
    cli.write("entry.sh", f"{cure.replace('YOUR_FOLDER', str(FAKE))}\n{python} app.py")
    cured = cli("exec", "--runs=1", "--", "sh", "entry.sh")
    assert (cured.result["verdict"], cured.findings()) == ("hit", {})
    assert "counters" in cured.result["rests_on"]


def test_an_unmeasured_python_imports_nothing_more_and_keeps_its_path(planter):
    code = "import sys; print(sorted(sys.modules), len(sys.path))"
    stale = {"COLDWARM_HOOK": str(planter.folder / "gone")}
    said = [
        subprocess.run([python, "-c", code], env=env, capture_output=True, check=True)
        for python in (planter.bare, planter.installed)
        for env in ({}, stale)
    ]
    assert len({(each.stdout, each.stderr) for each in said}) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_an_isolated_python_takes_no_folder_of_another_user(planter, tmp_path):
    def takes_it():
        words = [planter.installed, "-I", "-c", "import sys; print(sys.path[0])"]
        env = {"COLDWARM_HOOK": str(tmp_path)}
        return tmp_path.name in subprocess.check_output(words, env=env, text=True)

    assert takes_it()
    os.chown(tmp_path, 12345, -1)
    assert not takes_it()


def made(executable="python3.12", ended=10.0, processes=(), **env):
    env = {"PYTHONPATH": "/lib", "COLDWARM_HOOK": "/lib", "COLDWARM_EVENTS": "/events"} | env
    python = SeenPython(argv=("python", "app.py"), executable=executable, env=env)
    seen = SeenProcess(pid=7, parent=None, argv=python.argv, began=0.0, ended=ended, python=python)
    start = Evidence(hooked=True, ready=10.0, tree=(seen,), processes=processes)
    return " ".join(each.message for each in lost_hook.findings(start))


def test_only_a_notable_loss_that_nobody_asked_for_is_reported():
    assert "3.10 or later" in made("/usr/bin/python3.8")
    assert "reported nothing" in made()
    assert not made(PYTHONPATH="", ended=0.5)
    assert not made(COLDWARM_EVENTS="")
    in_a_namespace = events.ProcessStarted(pid=1, ppid=0, argv=("python", "app.py"))
    assert not made(processes=(in_a_namespace,))
    before_an_exec = events.ProcessStarted(pid=7, ppid=0, argv=("python", "launch.py"))
    assert "replaced" in made(PYTHONPATH="", processes=(before_an_exec,))


@pytest.mark.parametrize(
    ("words", "letters"),
    [
        ("-uI app.py -S", "uI"),
        ("-W error -Es -m pip -I", "Es"),
        ("-Ic -S", "I"),
        ("-WIgnore -Xutf8 -S -mSome -E", "S"),
    ],
)
def test_only_the_interpreters_own_options_count(words, letters):
    assert python_options(["python", *words.split()]) == set(letters)
