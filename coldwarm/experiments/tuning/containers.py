"""Starts as in a new container: an empty sandbox at a new path, and only what a setup ships."""

import dataclasses
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.evidence.record import record
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.runner import prepare
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.session import Session
from coldwarm.experiments.starter import Filled
from coldwarm.experiments.tuning.setups import Setup, Stock
from coldwarm.experiments.variants import Extras, Variant
from coldwarm.judge import candidates, tuning
from coldwarm.judge.attempts import Attempt
from coldwarm.launch import environment, versions
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.sorting import Sorter
from coldwarm.launch.workspace import copy_file, remove
from coldwarm.plugin import Setting

# A new container has only the bytecode of its image, so no start may leave any for the next.
NO_NEW_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
COPY = "@CACHE_COPY@"  # in a saved file, it stands for the folder that the caches are copied to
Env = dict[Setting, str | None]


class FillFailed(Exception):
    """With the error of the start that was to fill a cache."""


class Containers:
    def __init__(self, session: Session, job: Job) -> None:
        self.session, self.job = session, job
        self.theirs = {**os.environ, **job.asked_env(session.settings)}
        rows = (pair for cache in registry.caches() for pair in cache.portable.items())
        self.portable = {name: value for name, value in rows if name not in self.theirs}
        own = {} if isinstance(job, ScenarioJob) else NO_NEW_BYTECODE
        self.plain = Sampler(session, Variant("", self.portable | own).of(job))
        self.sampler = self.plain  # from `begin` on, it has no bytecode of coldwarm's
        self.bytecode = session.workspace.new_folder()
        self.has_bytecode = False  # that folder is filled
        self.deployed: Filled | None = None  # the first timed start, to which outputs are held
        self.wall_s: dict[Setup, float] = {}  # what its last start took, with all our own work
        self.fill_s = 0.0  # and the last fill from nothing
        self._stocks: dict[tuple[object, ...], Stock] = {}
        self._lent: Sequence[str] = ()
        self._temp_caches: set[str] = set()  # entries of the temp folder that a warm start reads
        self._startups: dict[str, Path] = {}

    def begin(self) -> bool:
        """The untimed starts, which also fill the first cache. False if the program fails."""
        plain, lookout = self.plain, self.plain.lookout
        with plain.sandbox(f"{self.job.id}-first") as sandbox:
            known = list(lookout.places)
            cold = self._first(sandbox)
            if cold is None:
                return False
            if lacks_bytecode := candidates.lacks_bytecode(cold.evidence):
                # The traced start can fill that cure, and each trial after it is far shorter.
                lookout.env = self._bytecode_env(writes=True)
            lookout.look(sandbox, cold.evidence)
            second = lookout.sampled
            self.has_bytecode = lacks_bytecode and bool(second and not second.error)
            if second:
                read = second.written if second.read is None else second.read
                self._temp_caches = {_entry(f.path) for f in read if f.role == "scratch"}
            if lookout.places != known:  # what it stored in them is not in the sandbox
                plain.say("filling the cache again (untimed)")
                cold, second = self._fill(sandbox, Setup()), None
                plain.ledger.note("filling", cold.evidence)
            self._stocks[()] = self._stocked(sandbox, cold, second)
        return plain.ledger.going

    def _first(self, sandbox: Sandbox) -> Attempt | None:
        plain, job = self.plain, self.job
        if isinstance(job, ScenarioJob):
            prepare(self.session, [plain])
            bare = dataclasses.replace(job.interpreter, bytecode=None)
            self.sampler = plain.vary(Variant("", interpreter=bare))
            self._lent = environment.without_default(sandbox.caches.values(), self.theirs)
            if not plain.ledger.going:
                return None
            plain.say("filling the cache (untimed)")
            cold = self._fill(sandbox, Setup())
        else:
            plain.say("first process (untimed)")
            first = plain.first = plain.lookout.first_start(sandbox)
            plain.ledger.draft.versions = versions.of_command(first)
            cold, self._lent = Attempt(first, record(first), None, []), first.lent
        plain.ledger.note("untimed first", cold.evidence, cold.checks)
        return cold if plain.ledger.going else None

    def start(self, setup: Setup, label: str) -> Attempt:
        """One timed start, held to the output as deployed."""
        stock = self.stock(setup)
        attempt = self._start(setup, stock, label)
        while not attempt.evidence.error and self.sampler.may_retake(attempt.evidence):
            attempt = self._start(setup, stock, label)
        return attempt

    def _start(self, setup: Setup, stock: Stock, label: str) -> Attempt:
        began, folders = time.monotonic(), setup.folders(stock)
        with self.sampler.sandbox(f"{self.job.id}-{label}") as sandbox:
            _restore(stock, sandbox, folders)
            extras = Extras(env=self.env(setup, sandbox, folders), steady=True)
            if self.deployed is None:
                attempt = self._start_deployed(sandbox, extras)
            else:
                cold = stock.cold if folders else None
                keys = set(cold.evidence.keys_on_disk) if cold else set()
                filled = Filled(sandbox, cold, self.deployed.outputs, keys=keys)
                attempt = self._held(self.sampler.warm(filled, label, extras))
        self.wall_s[setup] = time.monotonic() - began
        self.fill_s = self.fill_s or self.wall_s[setup]
        return attempt

    def _start_deployed(self, sandbox: Sandbox, extras: Extras) -> Attempt:
        filled = self.sampler.fill(sandbox, "as-is", extras, may_discard=False)
        assert filled.cold and filled.outputs
        outputs = self.session.workspace.new_folder() / filled.outputs.name
        copy_file(str(filled.outputs), str(outputs))
        self.deployed = dataclasses.replace(filled, outputs=outputs)
        return self._held(filled.cold)

    def start_unwatched(self, label: str, through: Sequence[str] = ()) -> Attempt:
        """As deployed, or through a saved `run`. Only a scenario's worker needs the hook."""
        assert self.deployed
        with self.sampler.sandbox(f"{self.job.id}-{label}") as sandbox:
            extras = Extras(
                env=self.env(Setup(), sandbox, ()),
                through=tuple(through),
                hooked=isinstance(self.job, ScenarioJob),
                steady=True,
            )
            filled = Filled(sandbox, None, self.deployed.outputs)
            return self._held(self.sampler.warm(filled, label, extras))

    def _held(self, attempt: Attempt) -> Attempt:
        assert self.deployed and self.deployed.cold and self.plain.first
        return tuning.held_to(attempt, self.deployed.cold.evidence, self.plain.first)

    def env(self, setup: Setup, sandbox: Sandbox, folders: Sequence[str] | None) -> Env:
        """`folders` are those that are shipped, or None for a start that fills them all."""
        env: Env = dict(NO_NEW_BYTECODE.items())
        for cache in sandbox.caches.values():
            if isinstance(self.job, ScenarioJob):  # undo what `run` does for it
                for setting in (*cache.on, *cache.switches):
                    env[setting] = environment.value_of(setting, self.theirs)
            if folders is not None and cache.name not in folders:
                env |= dict.fromkeys(cache.portable.keys() & self.portable.keys())
                env |= dict.fromkeys(cache.move if cache.name in self._lent else ())
        env |= {k: v and environment.fill(v, sandbox) for k, v in setup.env.items()}
        env.update(self.python_env(setup, writes=folders is None).items())
        return env

    def python_env(self, setup: Setup, writes: bool) -> dict[str, str]:
        env = self._bytecode_env(writes) if setup.ships("bytecode") else {}
        if source := setup.startup:
            if source not in self._startups:
                self._startups[source] = self.session.workspace.new_folder()
                (self._startups[source] / "sitecustomize.py").write_text(source)
            places = str(self._startups[source]), self.theirs.get("PYTHONPATH")
            env["PYTHONPATH"] = os.pathsep.join(filter(None, places))
        return env

    def _bytecode_env(self, writes: bool) -> dict[str, str]:
        forbid = "" if writes else "1"
        return {"PYTHONPYCACHEPREFIX": str(self.bytecode), "PYTHONDONTWRITEBYTECODE": forbid}

    def is_stocked(self, setup: Setup) -> bool:
        return setup.filling in self._stocks

    def stock(self, setup: Setup) -> Stock:
        """It is filled when it is first needed."""
        wanted = setup.filling
        if wanted not in self._stocks:
            known = next(n for n in range(len(wanted))[::-1] if wanted[:n] in self._stocks)
            anew = any(each.cure.fill == "anew" for each in wanted[known:])
            self._stocks[wanted] = self._refilled(setup, self._stocks[wanted[:known]], anew)
        return self._stocks[wanted]

    def _refilled(self, setup: Setup, old: Stock, anew: bool) -> Stock:
        with self.sampler.sandbox(f"{self.job.id}-fill") as sandbox:
            cold, second = old.cold, None
            if anew:
                began = time.monotonic()
                cold = _good(self._fill(sandbox, setup))
                self.fill_s = time.monotonic() - began
            else:
                _restore(old, sandbox, None)
            if old.twice or not anew:
                extras = Extras(env=self.env(setup, sandbox, None))
                second = _good(self.sampler.warm(Filled(sandbox, None), "again", extras)).evidence
            return dataclasses.replace(self._stocked(sandbox, cold, second), twice=old.twice)

    def _fill(self, sandbox: Sandbox, setup: Setup) -> Attempt:
        sandbox.cover(self.plain.lookout.places)
        extras = Extras(env=self.env(setup, sandbox, None))
        cold = self.sampler.fill(sandbox, "fill", extras, may_discard=False).cold
        assert cold
        return cold

    def _stocked(self, sandbox: Sandbox, cold: Attempt, second: Evidence | None) -> Stock:
        evidence = cold.evidence
        if second:
            evidence = dataclasses.replace(
                evidence,
                written=evidence.written + second.written,
                stored_keys=evidence.keys_on_disk | second.keys_on_disk,
            )
        sorter, roles = Sorter(sandbox, evidence.folders), defaultdict(set)
        for file in map(sorter.file, sandbox.snapshot()):
            is_cache = file.role != "scratch" or _entry(file.path) in self._temp_caches
            if is_cache and file.role != "inert":
                roles[file.folder].add(file.role)
            elif not is_cache:  # it is the program's own, and may be private
                (sandbox.root / file.path).unlink()
        folder = self.session.workspace.new_folder()
        sandbox.save(folder)
        _replace(folder, str(sandbox.root), COPY)
        # A driver's work has no part in the timeline, so a contest of its own would rarely show it.
        caches = sorted(n for n in roles if sandbox.caches[n].documented or "driver" in roles[n])
        return Stock(
            folder,
            cold._replace(evidence=evidence),
            caches,
            sorted(roles.keys() - caches),
            twice=bool(second and any(f.role in ("program", "toolchain") for f in second.written)),
        )

    def forget(self, setup: Setup, kept: Setup) -> None:
        """Free the disk of a cache that nothing will use."""
        if setup.filling != kept.filling[: len(setup.filling)] and self.is_stocked(setup):
            remove(self._stocks.pop(setup.filling).folder)

    def size_bytes(self, setup: Setup) -> int:
        stock = self.stock(setup)
        folders = [stock.folder / name for name in setup.folders(stock)]
        ours = self.bytecode / self.session.workspace.root.relative_to("/")
        remove(ours)  # of generated code, at paths that will not be seen again
        folders += [self.bytecode] if setup.ships("bytecode") else []
        return sum(map(size_bytes, folders)) + len(setup.startup or "")


def size_bytes(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def path_holders() -> list[str]:
    return [glob for each in registry.integrations() for glob in each.hold_paths]


def _holders(folder: Path) -> Iterator[Path]:
    found = (path for glob in path_holders() for path in folder.rglob(glob))
    return (path for path in found if path.is_file() and not path.is_symlink())


def _replace(folder: Path, old: str, new: str) -> None:
    for path in _holders(folder):
        path.write_bytes(path.read_bytes().replace(os.fsencode(old), os.fsencode(new)))


def _restore(stock: Stock, sandbox: Sandbox, folders: Sequence[str] | None) -> None:
    sandbox.restore(stock.folder, folders)
    _replace(sandbox.root, COPY, str(sandbox.root))


def _entry(path: str) -> str:
    return "/".join(path.split("/")[:2])


def _good(attempt: Attempt) -> Attempt:
    if attempt.evidence.error:
        raise FillFailed(attempt.evidence.error)
    return attempt
