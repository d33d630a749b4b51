"""The folder that is shipped: `run`, the caches, the manifest and the Dockerfile's lines."""

import dataclasses
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coldwarm import __version__, registry
from coldwarm.errors import BadInput, ColdwarmError, CommandFailed
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.explaining.folders import SAVED_KEYS
from coldwarm.experiments.explaining.keys import DETAIL, of_start, served
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.saving import dockerfile, manifest, script
from coldwarm.experiments.saving.caches import COPY, FilledCaches
from coldwarm.experiments.starts import StartOptions
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch import environment, library
from coldwarm.launch.plan import Command
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import copy_tree, copy_with_hard_links, size_bytes
from coldwarm.plugin import Cure, Flag, Setting
from coldwarm.results import files
from coldwarm.value_text import listed

STARTUP = "python-startup"  # the prelude's folder, beside the caches
BYTECODE_VARIABLE = "TUNED_BYTECODE"  # the prelude reads it
FACTS_TIMEOUT_S = 120
MOVES_TEMP = (
    "`run` points TMPDIR at its copy of the temp folder. Compilers put the user's name into paths "
    "there, so start it as a user with the same name."
)


@dataclass(frozen=True, kw_only=True)
class Shipment:
    """What goes into a saved folder."""

    job: Job  # as the user gave it. Its variables become the defaults of `run`
    fill: Evidence  # the start that made what is shipped
    caches: FilledCaches | None = None
    names: Sequence[str] = ()  # of those caches that are shipped
    cures: Sequence[Cure] = ()
    needs: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each cure's downloads
    packages: Sequence[str] = ()  # whose versions matter to the cures
    prelude: str = ""  # calls of `coldwarm.hook.prelude`
    bytecode: Path | None = None
    artifact: Path | None = None  # a folder whose files lie beside `run`
    facts: Sequence[str] = ()  # lines of shell that print further facts for the manifest
    last_lines: Sequence[str] = ()  # `run` ends with these where the machine fits


def check_free(folder: Path) -> None:
    """Raise BadInput unless a folder can be saved there without replacing anything."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise BadInput(
            f"{folder} exists already and is not empty. Remove it, or give --save another."
        )
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise BadInput(f"Cannot make a folder in {nearest}. Give --save another folder.")


class SavedFolder:
    """A shipment that lies in the run's own folder, so that it can be tried before publishing."""

    def __init__(self, runner: Runner, shipment: Shipment, target: Path | None) -> None:
        self._runner, self._session = runner, runner.session
        self.shipment, self.target = shipment, target
        self.stage = self._session.workspace.new_folder()
        self.notes = list(shipment.caches.notes if shipment.caches else ())
        self.variables: dict[str, str | None] = {}  # all that `run` sets, as the user is told
        self._places = [
            each for each in runner.known.outside.covered if each.name in shipment.names
        ]
        self._copy_files()
        self._write("run", self._script(), mode=0o777)
        self._write("manifest.txt", self._manifest())
        self._write_dockerfile()
        self.size_bytes = size_bytes(self.stage)

    def publish(self) -> None:
        """Copy it to the target. `run` goes last, so that a partial copy starts nothing."""
        if self.target:
            check_free(self.target)
            self.target.mkdir(parents=True, exist_ok=True)
            for entry in sorted(self.stage.iterdir(), key=lambda path: path.name == "run"):
                (copy_with_hard_links if entry.is_dir() else shutil.copy2)(
                    entry, self.target / entry.name
                )

    def start(self, cache: CacheState, label: str, options: StartOptions) -> JudgedStart:
        """Start the job through `run`, in an empty sandbox, as a new container would."""
        self._fill_covers(cache.sandbox)
        options = dataclasses.replace(options, through=(str(self.stage / "run"),))
        return self._runner.start(cache, label, options)

    def prove(self, cache: CacheState, options: StartOptions) -> JudgedStart:
        """Make a start through `run` that can be judged: its copy of the caches is made first."""
        sandbox, caches, runner = cache.sandbox, self.shipment.caches, self._runner
        runner.say("starting from the saved folder, for its verdict (untimed)")
        copying = dataclasses.replace(options, program=Command(("true",)), hooked=False)
        self.start(CacheState(sandbox), "copy", copying)
        copies = sandbox.root.glob("tmp/tuned-*/cache/*")
        moved = {path.name: path for path in copies if path.name in sandbox.caches}
        if caches and self.shipment.names:
            cache = dataclasses.replace(
                cache, cold=caches.cold, keys=set(caches.cold.evidence.keys_on_disk)
            )
        env = {**options.env, **DETAIL}
        options = dataclasses.replace(options, moved=moved, hooked=True, env=env)
        proof = self.start(cache, "saved", options)
        self._write_keys(proof.evidence)
        return proof

    def _write_keys(self, proof: Evidence) -> None:
        """Keep the keys that the folder served, for `explain`. Most entries do not tell them."""
        session = self._session
        env = {**session.users_env(self.shipment.job), **self.variables}
        given = {name: value for name, value in env.items() if value is not None}
        found = served(of_start(proof, session.host.describe(), given, session.secrets))
        if found.groups and self.shipment.names:
            self._write(SAVED_KEYS, files.encode(found).decode())
            self.size_bytes = size_bytes(self.stage)

    def _fill_covers(self, sandbox: Sandbox) -> None:
        """`run` cannot rename its copy onto a covered folder, which is a mount point."""
        for place in self._places:
            copy_tree(self.stage / "outside" / place.name, sandbox.root / place.name)

    def _copy_files(self) -> None:
        shipment, stage = self.shipment, self.stage
        outside = {place.name for place in self._places}
        for name in shipment.names:
            assert shipment.caches
            parent = "outside" if name in outside else "cache"
            copy_tree(shipment.caches.folder / name, stage / parent / name)
        if shipment.artifact:
            copy_tree(shipment.artifact, stage)
        if shipment.bytecode:
            copy_tree(shipment.bytecode, stage / "bytecode")
            for path in list((stage / "bytecode").rglob("*.pyc")):
                if self._session.secrets.occur_in(path.read_bytes()):
                    path.unlink()
        if shipment.prelude:
            (stage / "cache" / STARTUP).mkdir(parents=True)
            library.write_prelude(stage / "cache" / STARTUP, shipment.prelude)
        values = (value or "" for cure in shipment.cures for value in cure.env.values())
        if any(environment.PLACEHOLDER in value for value in values):
            (stage / "cache" / registry.OWN.name).mkdir(parents=True, exist_ok=True)
        self.notes += [MOVES_TEMP] if "tmp" in shipment.names else []

    def _script(self) -> str:
        session, shipment = self._session, self.shipment
        asked = shipment.job.asked_env(session.settings)
        secret = [
            name for name, value in asked.items() if session.secrets.variable(name, value) != value
        ]
        if secret:
            self.notes.append(f"`run` holds no secret, so set {listed(secret)} yourself.")
        # The id of this GPU would be wrong on any other machine.
        left_out = secret + ["CUDA_VISIBLE_DEVICES"] * session.settings.device.startswith("cuda")
        defaults = {
            k: v for k, v in asked.items() if script.NAME.fullmatch(k) and k not in left_out
        }
        self.variables |= defaults
        found = [place for place in self._places if place not in session.named_places]
        facts = manifest.facts(session.host, shipment.fill, shipment.packages, found)
        settings = [*self._settings(asked), *shipment.last_lines]
        environ, hide = session.host.environ, session.secrets.variable
        inherited = {k: v for k, v in environ.items() if k in defaults and hide(k, v) == v}
        return script.text([*facts, *shipment.facts], defaults, inherited, settings)

    def _settings(self, asked: Mapping[str, str]) -> Iterator[str]:
        shipment, host = self.shipment, self._session.host
        yield from self._pins()
        for cache in registry.with_variables(self._session.settings.cache_var):
            if cache.name in shipment.names:
                moves: dict[Setting, str | None] = {
                    k: None for k in cache.move_if_set if isinstance(k, str)
                }
                moves |= environment.moved_to(cache, Path(COPY, cache.name), host.environ)
                moves.update((k, v) for k, v in cache.portable.items() if k not in host.environ)
                yield from (self._export(k, v) for k, v in moves.items() if k not in asked)
        for place in self._places:
            yield f"put {shlex.quote(place.name)} {script.path_word(host, place.path)}"
        for cure in shipment.cures:
            lines = [self._export(*pair) for pair in cure.env.items()]
            if cure.needs and shipment.needs[cure.name]:
                paths = map(shlex.quote, shipment.needs[cure.name])
                tests = " &&\n    ".join(f'[ -e "{cure.needs.folder}"/{path} ]' for path in paths)
                lines = [f"if {tests}", "then", *lines, "fi"]
            yield from (script.comment(cure.title), *lines) if lines else ()
        if shipment.bytecode:
            self.variables[BYTECODE_VARIABLE] = "DIR/bytecode"
            yield f'export {BYTECODE_VARIABLE}="$tuned_here/bytecode"'
        if shipment.prelude:
            self.variables["PYTHONPATH"] = f"COPY/{STARTUP}:$PYTHONPATH"
            yield f'export PYTHONPATH="$tuned_copy/{STARTUP}${{PYTHONPATH:+:$PYTHONPATH}}"'

    def _pins(self) -> Iterator[str]:
        """Yield the lines that keep the downloads which lie beside a moved cache in their place."""
        host, names = self._session.host, self.shipment.names
        for each in registry.integrations():
            for name, place in (
                each.pins.items() if any(c.name in names for c in each.caches) else ()
            ):
                if path := host.environ.get(name) or place():
                    yield script.pin(name, script.path_word(host, path))

    def _export(self, setting: Setting, value: str | None) -> str:
        name = f"{setting.variable} {setting.name}" if isinstance(setting, Flag) else setting
        self.variables[name] = value and value.replace(COPY, "COPY")
        return script.export(setting, value)

    def _manifest(self) -> str:
        """Ask `run --facts`, which later checks them too."""
        session, job = self._session, self.shipment.job
        argv, log = [str(self.stage / "run"), "--facts"], session.workspace.new_folder() / "facts"
        try:
            facts = session.host.run(argv, session.users_env(job), log, FACTS_TIMEOUT_S)
        except CommandFailed as failure:
            raise ColdwarmError(f"Cannot write the manifest: `run --facts` {failure}") from None
        lines = [
            f"Made by coldwarm {__version__} for {job.id}.",
            *(
                f"- {each.title}" + (each.risk and f". RISK: {each.risk}")
                for each in self.shipment.cures
            ),
            "`run` uses this folder only where `run --facts` prints the lines below. Where only a",
            'line that begins with "key" differs, it warns that the caches may miss.',
        ]
        return session.secrets.text("\n".join([*map(script.comment, lines), ""])) + facts

    def _write_dockerfile(self) -> None:
        image, secrets = self._session.host.base_image, self._session.secrets
        words = self.shipment.job.command.argv if self.shipment.job.command else ()
        if not image:
            name = self.target.name if self.target else ""
            self._write("Dockerfile", dockerfile.lines_to_add(name, words, secrets))
            return
        self._write("Dockerfile", dockerfile.on_image(image, words, secrets, self._places))
        self._write(".dockerignore", dockerfile.NOT_COPIED)
        self.notes += [dockerfile.FILL_IN] * dockerfile.hides_words(image, words, secrets)

    def _write(self, name: str, text: str, mode: int = 0o666) -> None:
        (self.stage / name).touch(mode)
        (self.stage / name).write_bytes(os.fsencode(text))
