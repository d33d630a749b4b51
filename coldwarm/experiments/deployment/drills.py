"""The drills. Each is one function, which arranges a sandbox and starts on it."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coldwarm.experiments.deployment import damage, read_only, stash
from coldwarm.experiments.deployment.stage import Fill, Stage
from coldwarm.judge.attempts import FAILURES, Attempt
from coldwarm.judge.drills import Account, Tried, outcome
from coldwarm.launch.jobs import CommandJob, ScenarioJob
from coldwarm.launch.sandbox import Sandbox
from coldwarm.results.deployment import Cure
from coldwarm.wording import counted, layers_named, listed


class CannotRun(Exception):
    """The drill is skipped, for this reason."""


@dataclass
class Ground:
    """A filled cache, and a plain warm start on it."""

    sandbox: Sandbox  # the original path
    saved: Path  # the cache as the cold start left it
    fill: Fill
    plain: Attempt
    ranks: int
    kills: int

    def restore(self, caches: list[str] | None = None) -> None:
        stash.restore(self.saved, self.sandbox, caches)

    def test(
        self, stage: Stage, label: str, sandbox: Sandbox | None = None, **options: Any
    ) -> Tried:
        """Start; and unless that went as a plain warm start does, start once more."""
        sandbox, fill = sandbox or self.sandbox, options.pop("fill", self.fill)
        stem = "".join(
            c if c.isalnum() else "-" for c in f"{stage.job.id.partition('@')[2]} {label}"
        )
        stage.bench.progress(f"{stage.job.id}: {label}")
        first = stage.attempt(sandbox, stem[:80], fill, **options)
        if outcome(first, self.plain) == "hit":
            return Tried(label, first)
        stage.bench.progress(f"{stage.job.id}: the start after that")
        return Tried(label, first, stage.attempt(sandbox, f"{stem[:80]}-next", fill, **options))


def moved(ground: Ground, stage: Stage) -> Account:
    bench, original = stage.bench, ground.sandbox
    stash.empty(original)
    with bench.sandbox(stage.job.id) as elsewhere:
        stash.restore(ground.saved, elsewhere)
        tried = ground.test(stage, "at another path", elsewhere)
    used = stash.used_caches(ground.fill.evidence)
    setting = {k: v for name in used for k, v in original.caches[name].portable.items()}
    if tried.next is None or not setting:
        return Account([tried])

    cured = stage.branch("moved", setting)
    fill = cured.fill(original, "cure")
    with bench.sandbox(f"{stage.job.id}-cure") as elsewhere:
        stash.restore(original.root, elsewhere)
        stash.empty(original)
        bench.progress(f"{stage.job.id}: trying the cure")
        again = cured.attempt(elsewhere, "moved", fill)
    works = outcome(again, ground.plain) == "hit"
    return Account([tried], cure=Cure(env=setting, works=works, ready_s=again.start.ready_s))


def new_container(ground: Ground, stage: Stage) -> Account:
    cold = ground.fill.evidence
    kept = stash.documented_caches(cold, ground.sandbox)
    ground.restore(kept)
    lost = [f for f in cold.written if f.role != "inert" and f.path.partition("/")[0] not in kept]
    label = f"with only the {layers_named(kept)} folder" if kept else "with no folder"
    return Account([ground.test(stage, label)], lost=lost)


def frozen(ground: Ground, stage: Stage) -> Account:
    names = stash.documented_caches(ground.fill.evidence, ground.sandbox)
    folders = [ground.sandbox.root / name for name in names]
    if not folders:
        raise CannotRun("Its only cache is in a folder that must stay writable.")
    ground.restore()
    read_only.freeze(folders)
    if not read_only.holds(folders[0]):
        raise CannotRun("Permissions do not stop a write here. Run coldwarm as an ordinary user.")
    bound: dict[str, Any] = {"spawner": read_only.bound_by_permissions}
    tried = ground.test(stage, "on a read-only cache", **bound)
    if read_only.is_root() and tried.attempt.outcome in FAILURES:
        ground.restore()
        stage.bench.progress(f"{stage.job.id}: the same user on a writable cache")
        control = stage.attempt(ground.sandbox, "read-only-control", ground.fill, **bound)
        if control.outcome in FAILURES:
            raise CannotRun(
                "Without root's right to ignore permissions it fails on a writable cache too "
                f"({control.evidence.error or control.outcome}). Run coldwarm as an ordinary user."
            )
    return Account([tried])


def stampede(ground: Ground, stage: Stage) -> Account:
    job, sandbox = stage.job, ground.sandbox
    if isinstance(job, CommandJob) and job.ready_port:
        raise CannotRun("Several servers cannot listen on the one --ready-port.")
    # JAX would have each process take most of the one GPU, which is no fault of the cache.
    shares = "XLA_PYTHON_CLIENT_PREALLOCATE"
    uses_jax = "jax" in ground.fill.evidence.watched or (
        isinstance(job, ScenarioJob) and job.framework == "jax"
    )
    env = {shares: "false"} if uses_jax and shares not in os.environ else {}
    stash.empty(sandbox)
    stage.bench.progress(f"{job.id}: {ground.ranks} cold starts at once")
    crowd = stage.branch("stampede", timeout=stage.bench.settings.timeout * ground.ranks)
    with contextlib.ExitStack() as running:
        launches = [
            running.enter_context(
                crowd.launch(sandbox, f"rank{n}", ground.fill, slot=f"slot{n}", before={}, env=env)
            )
            for n in range(1, ground.ranks + 1)
        ]
        evidence = [launch.wait() for launch in launches]
    racers = [stage.judge(each, ground.fill, {}) for each in evidence]
    return Account([ground.test(stage, "the warm start afterwards")], racers=racers)


def killed(ground: Ground, stage: Stage) -> Account:
    cold, sandbox = ground.fill.evidence, ground.sandbox
    trials, missed = [], []
    for number, moment in enumerate(damage.moments(cold, ground.kills), 1):
        stash.empty(sandbox)
        stage.bench.progress(f"{stage.job.id}: a cold start, to be killed {moment.label}")
        with stage.launch(sandbox, f"victim{number}", ground.fill) as launch:
            damage.kill_at(moment, launch, sandbox, cold)
            victim = launch.wait()
        if victim.exit_code != -9 or victim.status == "timeout":
            missed.append(moment.label)
            continue
        cut = damage.half_written(victim, cold)
        tried = ground.test(stage, f"killed {moment.label}")
        left = counted(len(cut), f"half-written {layers_named(f.layer for f in cut)} file")
        trials.append(tried._replace(note=f"The kill left {left}." if cut else ""))
    if not trials:
        raise CannotRun("Each cold start ended before the kill reached it.")
    return Account(trials, note=f"A kill {listed(missed)} came too late." if missed else "")


def truncated(ground: Ground, stage: Stage) -> Account:
    kinds, unread = damage.kinds(ground.fill.evidence, ground.plain.evidence)
    if not kinds:
        raise CannotRun("The plain warm start read no cache file.")
    trials = []
    for kind, files in kinds.items():
        ground.restore()
        trials.append(ground.test(stage, f"{kind} ({damage.cut_short(files, ground.sandbox)})"))
    note = f"Left whole, since a warm start does not read them: {listed(unread, 8)}."
    return Account(trials, note=note if unread else "")


def changed(ground: Ground, stage: Stage, label: str) -> Account:
    """`stage` has the changed job, and a reference of its own."""
    fill = stage.fill(ground.sandbox, "changed-empty")
    empty = stage.judge(fill.evidence, None, {})
    if fill.evidence.status == "skipped":
        raise CannotRun(f"With {label}: {fill.evidence.error}")
    if fill.evidence.error or empty.wrong:
        return Account([], empty=empty)
    ground.restore()
    return Account([ground.test(stage, f"with {label}", fill=fill)], empty=empty)


DRILLS: dict[str, Callable[[Ground, Stage], Account]] = {
    "moved": moved,
    "new-container": new_container,
    "read-only": frozen,
    "stampede": stampede,
    "killed": killed,
    "truncated": truncated,
}
