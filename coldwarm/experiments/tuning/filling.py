"""Fill the caches that each setup ships, and say how a start under a setup differs."""

import time
from dataclasses import replace
from pathlib import Path

from coldwarm import registry
from coldwarm.errors import CommandFailed
from coldwarm.experiments.arm import Arm
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.preparation import prepare
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.saving import caches
from coldwarm.experiments.saving.caches import FilledCaches
from coldwarm.experiments.saving.folder import BYTECODE_VARIABLE, Shipment
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import StartOptions
from coldwarm.experiments.tuning.setups import AS_DEPLOYED, Setup
from coldwarm.experiments.variants import Variant
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch import environment
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import remove, size_bytes
from coldwarm.plugin import Setting

# A new container has only the bytecode of its image, so no start may leave any for the next.
NO_NEW_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


class Filler:
    """Makes one job's untimed starts, and keeps the caches that they fill."""

    def __init__(self, session: Session, job: Job) -> None:
        self.session, self.job, self.users_env = session, job, session.users_env(job)
        rows = (pair for cache in registry.caches() for pair in cache.portable.items())
        self._portable = {name: value for name, value in rows if name not in self.users_env}
        own = NO_NEW_BYTECODE if job.command else {}
        self.plain = Arm(Runner(session, Variant("", self._portable | own).of(job)))
        self.runner = self.plain.runner
        self.bytecode = session.workspace.new_folder()
        self.fill_s = 0.0  # how long the last fill from nothing took
        self._filled: dict[tuple[object, ...], FilledCaches] = {}

    def begin(self) -> bool:
        """Fill the caches, and search for outside ones. Return False if the program fails."""
        plain, job, outside = self.plain, self.job, self.runner.known.outside
        with self.runner.sandbox("first") as sandbox:
            prepare(self.session, [plain], sandbox)
            if not plain.is_active:
                return False
            if isinstance(job, ScenarioJob):  # as deployed, it has no bytecode of coldwarm's
                bare = replace(job.interpreter, bytecode=None)
                self.runner = self.runner.vary(Variant("", interpreter=bare))
                cold = self._fill(sandbox, AS_DEPLOYED)
            else:
                assert self.runner.known.first
                cold = self.runner.judge(CacheState(sandbox), self.runner.known.first, False)
            # The warm start of the search stores the bytecode, which saves a start.
            storing = StartOptions(env=self._bytecode_env(), prelude="use_bytecode(stores=True)")
            is_stale = not cold.evidence.error and outside.search(
                sandbox, cold.evidence, options=storing
            )
            cold = self._fill(sandbox, AS_DEPLOYED) if is_stale else cold
            plain.builder.note("untimed first", cold.evidence, cold.checks)
            self._filled[()] = caches.keep(
                self.runner, sandbox, cold, None if is_stale else outside.sampled
            )
        return plain.is_active

    def options(self, setup: Setup, sandbox: Sandbox, fills: bool = False) -> StartOptions:
        """Return how a start under this setup differs from the job's plain ones."""
        shipped = list(sandbox.caches) if fills else self.shipped(setup)
        without_folder = environment.without_default(sandbox.caches.values(), self.users_env)
        env: dict[Setting, str | None] = dict(NO_NEW_BYTECODE.items())
        for cache in sandbox.caches.values():
            if not self.job.command:  # this undoes what `run` does for a scenario
                env |= {
                    k: environment.value_of(k, self.users_env) for k in (*cache.on, *cache.switches)
                }
            if cache.name not in shipped:
                env |= dict.fromkeys(cache.portable.keys() & self._portable.keys())
                env |= dict.fromkeys(cache.move if cache.name in without_folder else ())
        env |= {k: v and environment.fill(v, sandbox) for k, v in setup.env.items()}
        env |= self._bytecode_env() if setup.ships_bytecode else {}
        return StartOptions(
            env=env, prelude=setup.prelude, steady=not fills, is_cold=bool(sandbox.watched)
        )

    def _bytecode_env(self) -> dict[Setting, str | None]:
        return {BYTECODE_VARIABLE: str(self.bytecode)}

    def is_filled(self, setup: Setup) -> bool:
        return setup.filling in self._filled

    def filled(self, setup: Setup) -> FilledCaches:
        """Return the setup's caches. The first call fills them, or raises CommandFailed."""
        wanted = setup.filling
        if wanted not in self._filled:
            known = next(n for n in range(len(wanted))[::-1] if wanted[:n] in self._filled)
            anew = any(each.cure.fill == "anew" for each in wanted[known:])
            self._filled[wanted] = self._refill(setup, self._filled[wanted[:known]], anew)
        return self._filled[wanted]

    def adopt(self, setup: Setup, filled: FilledCaches) -> None:
        """Take these for the setup's caches, which the caller has filled."""
        self._filled[setup.filling] = filled

    def shipped(self, setup: Setup) -> list[str]:
        return list(self.filled(setup).names) if setup.ships_caches else []

    def _refill(self, setup: Setup, old: FilledCaches, anew: bool) -> FilledCaches:
        with self.runner.sandbox("fill") as sandbox:
            cold, second = old.cold, None
            if anew:
                cold = _unless_failed(self._fill(sandbox, setup))
            else:
                old.restore(sandbox)
            if old.twice or not anew:
                self.runner.say("adding to the caches (untimed)")
                options = self.options(setup, sandbox, fills=True)
                second = _unless_failed(
                    self.runner.start(CacheState(sandbox), "again", options)
                ).evidence
            return replace(caches.keep(self.runner, sandbox, cold, second), twice=old.twice)

    def _fill(self, sandbox: Sandbox, setup: Setup) -> JudgedStart:
        self.runner.say("filling the caches (untimed)")
        self.runner.known.outside.apply_to(sandbox)
        began = time.monotonic()
        cold, _ = self.runner.fill(sandbox, "fill", self.options(setup, sandbox, fills=True))
        self.fill_s = time.monotonic() - began
        return cold

    def forget(self, rejected: Setup, kept: Setup) -> None:
        """Free the disk of caches that only a rejected setup would use."""
        if rejected.filling != kept.filling[: len(rejected.filling)] and self.is_filled(rejected):
            remove(self._filled.pop(rejected.filling).folder)

    def shipment(self, setup: Setup) -> Shipment:
        filled = self.filled(setup)
        return Shipment(
            job=self.job,
            fill=filled.cold.evidence,
            caches=filled,
            names=self.shipped(setup),
            cures=[each.cure for each in setup.cures],
            needs={each.cure.name: each.needs for each in setup.cures},
            packages=[name for each in setup.cures for name in each.packages],
            prelude=setup.prelude,
            bytecode=self.bytecode if setup.ships_bytecode else None,
        )

    def size_bytes(self, setup: Setup) -> int:
        folders: list[Path] = [self.filled(setup).folder / name for name in self.shipped(setup)]
        return size_bytes(*folders, *[self.bytecode] * setup.ships_bytecode)


def _unless_failed(start: JudgedStart) -> JudgedStart:
    if start.evidence.error:
        raise CommandFailed(start.evidence.error)
    return start
