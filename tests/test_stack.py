"""A timed call meets the end of CPython's frame chunk where a plain script's call would."""

import subprocess
import sys

import pytest

# Where a loop's calls cross into a new chunk, each of them takes a page fault.
FINDER = """
import resource

def leaf(a=0, b=0, c=0, d=0, e=0, f=0, g=0, h=0, i=0, j=0):
    "Its frame is larger than its caller's, so at some depth it alone does not fit."

def faults(depth):
    if depth:
        return faults(depth - 1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(200):
        leaf()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

def note_boundary(path):
    for depth in range(300):
        if faults(depth) >= 200:
            with open(path, "a") as file:
                return print(depth, file=file)
"""
SCRIPT = "import finder\nwith open(__file__):\n    finder.note_boundary('script.txt')\n"
SCENARIO = """
import coldwarm, finder

scenario = coldwarm.Scenario()

@scenario.python(compile=False)
def build(ctx):
    return finder.note_boundary, "worker.txt"
"""


def test_a_timed_call_has_as_much_room_on_the_stack_as_a_scripts(cli):
    cli.write("finder.py", FINDER)
    script = cli.write("script.py", SCRIPT)
    subprocess.run([sys.executable, script], cwd=cli.folder, check=True)
    if not (cli.folder / "script.txt").exists():
        pytest.skip("this Python does not map a chunk for each call")
    expected = int((cli.folder / "script.txt").read_text())

    outcome = cli("run", cli.write("deep.py", SCENARIO), "--runs=1", "--no-steady")
    assert outcome.code == 0, outcome
    _untimed, cold, warm = map(int, (cli.folder / "worker.txt").read_text().split())
    assert cold == warm == pytest.approx(expected, abs=1)
