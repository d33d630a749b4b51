"""The drills. Each is one function, which says what to do to a filled cache and starts on it."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from coldwarm import registry
from coldwarm.evidence import folders
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.drills import damage
from coldwarm.experiments.jobs import CommandJob
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.starter import Filled
from coldwarm.experiments.variants import Treatment, Variant
from coldwarm.judge.attempts import FAILURES, Attempt
from coldwarm.judge.drills import DrillLog, DrillStart, outcome
from coldwarm.launch import page_cache, read_only
from coldwarm.registry import layers_named
from coldwarm.results.deployment import Cure
from coldwarm.wording import counted, listed, size


class CannotRun(Exception):
    """The drill is skipped, for this reason."""


@dataclass(frozen=True)
class DrillRun:
    """What a drill is given."""

    sampler: Sampler  # its own
    filled: Filled
    plain: Attempt  # a warm start on the cache as it was filled
    ranks: int
    kills: int

    @property
    def cold(self) -> Evidence:
        assert self.filled.cold
        return self.filled.cold.evidence

    def test(self, label: str, cache: Filled) -> DrillStart:
        """Start; and unless that went as a plain warm start does, start once more."""
        sampler = self.sampler
        stem = "".join(c if c.isalnum() else "-" for c in f"{sampler.job.variant} {label}")[:80]
        sampler.say(label)
        first = sampler.warm(cache, stem)
        if outcome(first, self.plain) == "hit":
            return DrillStart(label, first)
        sampler.say("the start after that")
        return DrillStart(label, first, sampler.warm(cache, f"{stem}-next"))

    def test_treated(self, label: str, treatment: Treatment) -> DrillStart:
        with self.sampler.treated(self.filled, treatment) as cache:
            return self.test(label, cache)


def moved(run: DrillRun) -> DrillLog:
    tried, sandbox = run.test_treated("at another path", Treatment(moved=True)), run.filled.sandbox
    used = {file.cache for file in run.cold.written}
    setting = {k: v for name in sorted(used) for k, v in sandbox.caches[name].portable.items()}
    if tried.next is None or not setting:
        return DrillLog([tried])

    cured = run.sampler.vary(Variant("moved", env=setting))
    cured.say("trying the cure")
    with cured.treated(cured.save(cured.fill(sandbox, "cure")), Treatment(moved=True)) as cache:
        again = cured.warm(cache, "moved")
    works = outcome(again, run.plain) == "hit"
    return DrillLog([tried], cure=Cure(env=setting, works=works, ready_s=again.start.ready_s))


def new_container(run: DrillRun) -> DrillLog:
    kept = folders.documented(run.cold, run.filled.sandbox.caches)
    lost = [file for file in run.cold.written if file.role != "inert" and file.folder not in kept]
    label = f"with only the {layers_named(kept)} folder" if kept else "with no folder"
    return DrillLog([run.test_treated(label, Treatment(keep=kept))], lost=lost)


def frozen(run: DrillRun) -> DrillLog:
    sampler, names = run.sampler, folders.documented(run.cold, run.filled.sandbox.caches)
    if not names:
        raise CannotRun("Its only cache is in a folder that must stay writable.")
    with sampler.treated(run.filled, Treatment(read_only=names)) as cache:
        if not read_only.holds(cache.sandbox.root / names[0]):
            raise CannotRun(
                "Permissions do not stop a write here. Run coldwarm as an ordinary user."
            )
        tried = run.test("on a read-only cache", cache)
    if read_only.is_root() and tried.attempt.outcome in FAILURES:
        sampler.say("the same user on a writable cache")
        with sampler.treated(run.filled, Treatment()) as cache:
            control = sampler.warm(replace(cache, read_only=True), "read-only-control")
        if control.outcome in FAILURES:
            raise CannotRun(
                "Without root's right to ignore permissions it fails on a writable cache too "
                f"({control.evidence.error or control.outcome}). Run coldwarm as an ordinary user."
            )
    return DrillLog([tried])


def stampede(run: DrillRun) -> DrillLog:
    sampler, job, cold = run.sampler, run.sampler.job, run.cold
    if isinstance(job, CommandJob) and job.command.listens:
        raise CannotRun("Several servers cannot listen on one port.")
    # Processes that fight over the one GPU would fail, which is no fault of the cache.
    owners = registry.owners({*cold.watched, *(file.layer for file in cold.written)})
    env = {k: v for each in owners for k, v in each.sharing.items() if k not in os.environ}
    timeout = (job.timeout or sampler.session.settings.timeout_s) * run.ranks
    sampler.say(f"{run.ranks} cold starts at once")
    crowd = sampler.vary(Variant("stampede", env=env, timeout=timeout))
    racers = crowd.together(run.filled, run.ranks)
    return DrillLog([run.test("the warm start afterwards", run.filled)], racers=racers)


def killed(run: DrillRun) -> DrillLog:
    sandbox, trials, missed = run.filled.sandbox, [], []
    for number, moment in enumerate(damage.moments(run.cold, run.kills), 1):
        run.sampler.say(f"a cold start, to be killed {moment.label}")
        kill = functools.partial(damage.kill_at, moment, sandbox, run.cold)
        victim = run.sampler.fill(
            sandbox, f"victim{number}", may_discard=False, meanwhile=kill
        ).cold
        assert victim
        if victim.evidence.exit_code != -9 or victim.evidence.status == "timeout":
            missed.append(moment.label)
            continue
        cut = damage.half_written(victim.evidence, run.cold)
        tried = run.test(f"killed {moment.label}", run.filled)
        left = counted(len(cut), f"half-written {layers_named(f.layer for f in cut)} file")
        trials.append(tried._replace(note=f"The kill left {left}." if cut else ""))
    if not trials:
        raise CannotRun("Each cold start ended before the kill reached it.")
    return DrillLog(trials, note=f"A kill {listed(missed)} came too late." if missed else "")


def truncated(run: DrillRun) -> DrillLog:
    kinds, unread = damage.kinds(run.cold, run.plain.evidence)
    if not kinds:
        raise CannotRun("The plain warm start read no cache file.")
    trials = [
        run.test_treated(f"{kind} ({counted(len(files), 'file')})", Treatment(cut=files))
        for kind, files in kinds.items()
    ]
    note = f"Left whole, since a warm start does not read them: {listed(unread, 8)}."
    return DrillLog(trials, note=note if unread else "")


def new_node(run: DrillRun) -> DrillLog:
    used = run.sampler.lookout.files_used
    if used is None:
        raise CannotRun(
            "It needs a traced start, to know the program's files. See `coldwarm doctor`."
        )
    with run.sampler.treated(run.filled, Treatment()) as cache:
        root = cache.sandbox.root
        gone = page_cache.evict([*used, *(root / path for path in cache.sandbox.snapshot())])
        tried = run.test("with its files out of the page cache", cache)
    read = tried.attempt.evidence.disk_read_bytes
    usual = run.plain.evidence.disk_read_bytes
    note = (
        f"It uses {counted(gone.files, 'file')} of {size(gone.bytes)}, and read {size(read)} from "
        f"disk, against {size(usual)} in the plain warm start."
    )
    if gone.ignored_by:
        note += (
            f" The file system at {listed(gone.ignored_by)} ignores the request to evict, so "
            f"{size(gone.ignored_bytes)} stayed in memory."
        )
    if read <= usual:
        raise CannotRun(f"Nothing shows that its files left the page cache. {note}")
    return DrillLog([tried], note=note)


def changed(run: DrillRun, label: str) -> DrillLog:
    """The sampler has the changed job, and a reference of its own."""
    run.sampler.say("filling the cache")
    fresh = run.sampler.fill(run.filled.sandbox, "changed-empty")
    empty = fresh.cold
    assert empty
    if empty.evidence.status == "skipped":
        raise CannotRun(f"With {label}: {empty.evidence.error}")
    if empty.evidence.error or empty.wrong:
        return DrillLog([], empty=empty)
    old = replace(fresh, saved=run.filled.saved, keys=run.filled.keys)
    with run.sampler.treated(old, Treatment()) as old_cache:
        return DrillLog([run.test(f"with {label}", old_cache)], empty=empty)


DRILLS: dict[str, Callable[[DrillRun], DrillLog]] = {
    "moved": moved,
    "new-container": new_container,
    "read-only": frozen,
    "stampede": stampede,
    "killed": killed,
    "truncated": truncated,
    "new-node": new_node,
}
NAMES = (*DRILLS, "changed")
USUAL = tuple(name for name in NAMES if name != "new-node")  # that one slows other processes too
