"""Python processes that ran without the hook, and why it did not reach them."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.evidence.model import Evidence
from coldwarm.evidence.observed import SeenProcess, SeenPython
from coldwarm.results.findings import Finding
from coldwarm.timeline.model import union_s
from coldwarm.timeline.processes import python_name, python_options
from coldwarm.value_text import listed, seconds

LEAST_SHARE = 0.1  # Unhooked processes that ran for less of the start are only a script's tools.
LEAST_UNEXPLAINED_S = 1.0  # A shorter Python may have ended before it came to the hook.
OLDEST_PYTHON = (3, 10)
KEEP_PATH = "PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}YOUR_FOLDER"
KEEP_PATH_ADVICE = f"Drop any -I or -E, and set the variable as in: export {KEEP_PATH}."
OR_INSTALL = "Or install coldwarm for that Python ({python}), which then needs no PYTHONPATH."


class Loss(NamedTuple):
    why: str
    cure: str


PATH_REPLACED = Loss(
    "PYTHONPATH had been replaced",
    f"Add to the variable instead, as in: export {KEEP_PATH}. {OR_INSTALL}",
)
PATH_IGNORED = Loss("-I and -E make Python ignore PYTHONPATH", f"Drop that option. {OR_INSTALL}")
SHADOWED = Loss(
    "a folder had been put in front of it on PYTHONPATH, and presumably has a sitecustomize.py",
    f"Put that folder last, as in: export {KEEP_PATH}. Its sitecustomize still runs. {OR_INSTALL}",
)
CLEARED = Loss(
    "its environment had been cleared, as by env -i or sudo",
    "Let it inherit the environment, which also holds the folders that make a start cold.",
)
NO_SITE = Loss("-S makes Python skip sitecustomize", "Drop that option while you measure.")
TOO_OLD = Loss("the hook needs Python 3.10 or later", "Measure it on a newer Python.")
UNKNOWN = Loss(
    "it had the hook's variables, but reported nothing",
    "It must be able to read $COLDWARM_HOOK and write $COLDWARM_EVENTS, so start it as the same "
    "user and with the same temp folder.",
)


def findings(start: Evidence) -> Iterator[Finding]:
    """Yield a finding for each cause that kept the hook from a notable share of the start."""
    lost: dict[Loss, list[tuple[SeenProcess, SeenPython]]] = {}
    for process, python in unhooked(start):
        lost.setdefault(_loss(python), []).append((process, python))
    end = (start.served and start.served.answered) or start.ready or start.exited or start.spawned
    for loss, found in lost.items():
        ran_s = union_s(((each.began, each.ended or end) for each, _ in found), ended=end)
        least_s = max(LEAST_SHARE * (end - start.spawned), LEAST_UNEXPLAINED_S * (loss is UNKNOWN))
        if ran_s > least_s:
            pythons = [python for _, python in found]
            yield Finding(
                code="hook-lost",
                message=f"{listed(map(_described, pythons))} ran without coldwarm's hook: "
                f"{loss.why}. So {seconds(ran_s)} of the start have no counters and no timeline.",
                advice=loss.cure.replace("{python}", listed(each.argv[0] for each in pythons)),
            )


def off_the_path(start: Evidence) -> list[str]:
    """Name the Python processes that PYTHONPATH did not reach, whether they had the hook or not."""
    pythons = (each.python for each in start.tree if start.hooked and each.pid not in start.helpers)
    losses = (PATH_REPLACED, PATH_IGNORED)
    return [_described(each) for each in pythons if each and _loss(each) in losses]


def unhooked(start: Evidence) -> Iterator[tuple[SeenProcess, SeenPython]]:
    # In a PID namespace of its own, a process reports another pid than the supervisor saw.
    seen = {each.pid for each in start.tree}
    hooked = {(p.pid if p.pid in seen else None, python_name(p.argv)) for p in start.processes}
    for process in start.tree if start.hooked else ():
        python = process.python
        if not python or process.pid in start.helpers or python.env.get("COLDWARM_EVENTS") == "":
            continue  # An empty value keeps the hook out on purpose.
        is_certain = _loss(python) in (TOO_OLD, CLEARED, NO_SITE)
        pids = (process.pid,) if is_certain else (process.pid, None)
        if hooked.isdisjoint((pid, python_name(python.argv)) for pid in pids):
            yield process, python


def _loss(python: SeenPython) -> Loss:
    options, folder = python_options(python.argv), python.env.get("COLDWARM_HOOK")
    version = re.fullmatch(r"python(\d)\.(\d+)", os.path.basename(python.executable))
    path = python.env.get("PYTHONPATH", "").split(os.pathsep)
    if version and tuple(map(int, version.groups())) < OLDEST_PYTHON:
        return TOO_OLD
    if "COLDWARM_EVENTS" not in python.env:
        return CLEARED
    if "S" in options:
        return NO_SITE
    if options & {"I", "E"}:
        return PATH_IGNORED
    return PATH_REPLACED if folder not in path else SHADOWED if path[0] != folder else UNKNOWN


def _described(python: SeenPython) -> str:
    return python_name(python.argv) + (f" (started by {python.starter})" if python.starter else "")
