"""The saved folder of a snapshot, whose `run` restores it where the machine fits."""

import dataclasses
import hashlib
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.routes.recipes import UNSAVED
from coldwarm.experiments.saving.folder import SavedFolder, Shipment, check_free
from coldwarm.experiments.snapshot.arm import SnapshotArm
from coldwarm.experiments.snapshot.store import why_not_restored
from coldwarm.experiments.snapshot.tool import layout
from coldwarm.launch import versions
from coldwarm.plugin import Cure
from coldwarm.value_text import seconds

FOLDER = "snapshot"
STARTED_ANEW = "Starting without the saved"  # `run` says this where the machine does not fit.
SOURCES_UNKNOWN = (
    "no Python process said which sources it had imported, since each was busy outside Python. So "
    "`run` could not tell when the code has changed."
)
OF_A_SCENARIO = (
    "the image would only repeat the scenario's calls. To save one, measure the program that you "
    "ship, as a server."
)


def hand_over(winner: SnapshotArm, job: Job, target: Path | None) -> None:
    """Restore once through the saved folder's `run`, and keep the folder only if that works."""
    route, command = winner.route, job.command
    if not command:
        route.why_no_recipe = OF_A_SCENARIO
        return
    assert winner.build
    fill, inquiry = winner.build.start.evidence, winner.inquiry
    if fill.processes and not inquiry.was_answered:
        route.why_no_recipe = SOURCES_UNKNOWN
        return
    sources = [*inquiry.sources, *_installed_by_hand(fill)]
    shipment = Shipment(
        job=job,
        fill=fill,
        packages=["*"],
        cures=[Cure("snapshot", "a snapshot of the ready program, with its secrets", {})],
        facts=list(facts(sources, bool(winner.figures.gpu_processes))),
        last_lines=restoring(command.argv),
    )
    folder = SavedFolder(winner.runner, shipment, target)
    winner.store.folder.rename(folder.stage / FOLDER)
    # The image holds secrets, so nothing may lead it into a container image or a repository.
    (folder.stage / "Dockerfile").unlink()
    (folder.stage / ".gitignore").write_text("*\n")
    winner.runner.say("starting from the saved folder")
    program = winner.restoring(command.argv, f"{re.escape(layout.RESTORED_LINE)}|{STARTED_ANEW}")
    options = dataclasses.replace(winner.options, program=program, hooked=False)
    proof = folder.start(winner.empty_state(), "saved", options)
    said = (winner.shared.sandbox.control / "saved.stderr").read_text(errors="replace")
    if problem := proof.wrong.detail if proof.wrong else proof.evidence.error:
        route.why_no_recipe = f"{why_not_restored(problem)}."
    elif layout.RESTORED_LINE not in said:
        route.why_no_recipe = "`run` found that this machine does not fit, and restored nothing."
    if route.why_no_recipe:
        return
    if target:
        check_free(target)
        target.mkdir(parents=True, exist_ok=True)
        target.chmod(0o700)
        folder.publish()
        route.saved = str(target)
    notes = [
        "`run` checks the machine and the sources, and restores the image with the criu on PATH.",
        "Where that check fails, it warns and starts the command anew.",
        f"With the check, the first answer took {seconds(proof.start.answer_s)}.",
    ]
    start = shlex.join([str((target or UNSAVED) / "run"), *command.argv])
    route.recipe = "\n".join([*(f"# {line}" for line in notes), start, ""])


def _installed_by_hand(start: Evidence) -> Iterator[str]:
    """Yield the lists of hashes of the packages that can change without a new version."""
    for folder in versions.imported(start):
        for each in folder.glob("*.dist-info/direct_url.json"):
            yield str(each.with_name("RECORD"))


def facts(sources: Iterable[str], on_gpu: bool) -> Iterator[str]:
    """Yield the lines of shell that print what an image depends on, beyond compiled code."""
    yield 'echo "criu: $(criu --version | head -n 1)"'
    yield 'echo "kernel: $(uname -r)"'
    yield 'echo "user: $(id -u)"'
    yield 'echo "cores: $(nproc)"'
    yield 'echo "working folder: $(pwd -P)"'
    if on_gpu:
        yield 'echo "driver: $(cat /sys/module/nvidia/version)"'
    if files := sorted(filter(os.path.isfile, sources)):
        yield f'echo "the program\'s sources: $(cat -- {shlex.join(files)} | cksum)"'


def restoring(argv: Sequence[str]) -> list[str]:
    """Return the last lines of `run`. They hold only a hash of the command, which may be secret."""
    digest = hashlib.sha256(b"".join(os.fsencode(word) + b"\0" for word in argv)).hexdigest()
    return [
        f"""[ "$(printf '%s\\000' "$@" | sha256sum)" = '{digest}  -' ] ||""",
        '    start_untuned "the snapshot is of another command" "$@"',
        f"tuned_python=$(command -v {shlex.quote(sys.executable)}) || tuned_python=python3",
        f'exec "$tuned_python" -I -S -B "$tuned_here/{FOLDER}/{layout.TOOL}" restore',
    ]
