"""The folder that is shipped: `run`, the caches, the manifest and the Dockerfile's lines."""

import json
import os
import re
import subprocess
from pathlib import Path

from coldwarm import __version__, registry
from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.experiments.jobs import CommandJob
from coldwarm.experiments.tuning.containers import COPY, Containers
from coldwarm.experiments.tuning.script import NAME, STARTUP, Script, comment
from coldwarm.experiments.tuning.setups import Setup
from coldwarm.launch import environment, machine, versions
from coldwarm.launch.workspace import copy_tree
from coldwarm.plugin import Setting
from coldwarm.wording import counted, listed

IN_THE_IMAGE = "/opt/tuned"
FACTS_TIMEOUT_S = 120


def check_free(folder: Path) -> None:
    """Before any work. Nothing that is there is ever replaced."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise BadInput(f"{folder} exists and is not empty. Remove it, or give --save another.")
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise BadInput(f"Cannot make a folder in {nearest}. Give --save another folder.")


def publish(stage: Path, folder: Path) -> None:
    """`run` goes last, so that a folder that was cut short starts nothing."""
    check_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for entry in sorted(stage.iterdir(), key=lambda path: path.name == "run"):
        if entry.is_dir():
            copy_tree(entry, folder / entry.name)
        else:
            (folder / entry.name).write_bytes(entry.read_bytes())
    for path in folder.rglob("*"):  # the image may run as another user
        if not path.is_symlink():
            runs = path.is_dir() or path == folder / "run" or path.stat().st_mode & 0o100
            path.chmod(0o755 if runs else 0o644)


class Saving:
    def __init__(self, containers: Containers, setup: Setup, name: str) -> None:
        """`name` is that of the folder which the user will have."""
        self._containers, self._setup, self._name = containers, setup, name
        self._secrets = containers.session.secrets
        self.notes: list[str] = []

    def stage(self) -> Path:
        containers, setup = self._containers, self._setup
        stage, stock = containers.session.workspace.new_folder(), containers.stock(setup)
        containers.size_bytes(setup)  # which drops the bytecode that cannot be used
        folders = setup.folders(stock)
        for name in folders:
            copy_tree(stock.folder / name, stage / "cache" / name)
        if setup.ships("bytecode"):
            copy_tree(containers.bytecode, stage / "bytecode")
        self._drop_secrets(stage)
        if source := setup.startup:
            (stage / "cache" / STARTUP).mkdir(parents=True)
            (stage / "cache" / STARTUP / "sitecustomize.py").write_text(source)
        if any(environment.PLACEHOLDER in (value or "") for value in setup.env.values()):
            (stage / "cache" / registry.OWN.name).mkdir(parents=True, exist_ok=True)
        _write(stage / "run", self._script(folders).text())
        (stage / "run").chmod(0o755)
        _write(stage / "manifest.txt", self._manifest(stage / "run"))
        _write(stage / "Dockerfile", self._dockerfile())
        if "tmp" in folders:
            self.notes.append(
                "`run` points TMPDIR at its copy of the temp folder. Compilers put the user's name "
                "into paths there, so start it as a user with the same name."
            )
        return stage

    def _drop_secrets(self, stage: Path) -> None:
        found = [path for path in stage.rglob("*") if path.is_file() and not path.is_symlink()]
        holding = [path for path in found if self._secrets.occur_in(path.read_bytes())]
        for path in holding:
            path.unlink()
        if holding:
            names = listed((str(path.relative_to(stage)) for path in holding), 2)
            self.notes.append(f"{counted(len(holding), 'file')} with a secret left out: {names}.")

    def _script(self, folders: list[str]) -> Script:
        containers, first = self._containers, self._containers.stock(Setup()).cold.evidence
        job, settings = containers.job, containers.session.settings
        moves: dict[Setting, str | None] = {}
        for cache in registry.with_variables(settings.cache_var):
            if cache.name in folders:
                moves |= dict.fromkeys(name for name in cache.move_if_set if isinstance(name, str))
                moves |= environment.moved_to(cache, Path(COPY, cache.name))
                moves.update((k, v) for k, v in containers.portable.items() if k in cache.portable)
        asked = job.asked_env(settings)
        secret = [k for k, v in asked.items() if self._secrets.variable(k, v) != v]
        if secret:
            self.notes.append(f"`run` holds no secret, so set {listed(secret)} yourself.")
        # That card's id would be wrong on any other machine.
        own = ["CUDA_VISIBLE_DEVICES"] if settings.device.startswith("cuda") else []
        pythons = [each.argv[0] for each in first.processes if each.argv]
        return Script(
            self._setup,
            moves={k: v for k, v in moves.items() if k not in asked},
            places=[each for each in containers.plain.lookout.places if each.name in folders],
            defaults={
                k: v for k, v in asked.items() if NAME.fullmatch(k) and k not in secret + own
            },
            python=next(iter(pythons), None),
            packages=[name for name in versions.of_command(first) if name != "python"],
            has_gpu=bool(machine.nvidia()[0]),
        )

    def _manifest(self, run: Path) -> str:
        """By the very lines that will check it."""
        env = self._containers.theirs
        try:
            done = subprocess.run(
                ["/bin/sh", str(run), "--facts"],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=FACTS_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise ColdwarmError("The program's Python did not tell its versions in time.") from None
        lines = [
            comment(f"Made by coldwarm {__version__} for {self._containers.job.id}."),
            *(
                comment(f"- {each.cure.title}" + (each.cure.risk and f". RISK: {each.cure.risk}"))
                for each in self._setup.cures
            ),
            comment("`run` uses this folder only where `run --facts` prints the lines below."),
        ]
        return self._secrets.text("\n".join([*lines, ""])) + os.fsdecode(done.stdout)

    def _dockerfile(self) -> str:
        job = self._containers.job
        # COPY would read other marks as a pattern or a variable.
        is_plain = re.fullmatch(r"\w[\w.-]*", self._name, re.ASCII)
        name = self._name if is_plain else "tuned"
        lines = [
            "# Add these lines to the Dockerfile of the image in which `tune` ran, and put",
            f"# this folder into the build context as {name}.",
            f"COPY {name} {IN_THE_IMAGE}",
            f'ENTRYPOINT ["{IN_THE_IMAGE}/run"]',
        ]
        if isinstance(job, CommandJob):
            words = self._secrets.command(job.command.argv)
            if words != list(job.command.argv):
                lines.append("# Give the command when the container starts: it holds a secret.")
            else:
                lines.append(f"CMD {json.dumps(words)}")
        return "\n".join([*lines, ""])


def _write(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))
