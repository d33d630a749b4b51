"""The drills. Each is one function, which says what to do to a filled cache and starts on it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coldwarm import registry
from coldwarm.errors import Skipped
from coldwarm.evidence import folders
from coldwarm.evidence.model import Evidence, File
from coldwarm.experiments.drills import damage
from coldwarm.experiments.drills.outcomes import DrillLog, DrillStart, outcome
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.starts import StartOptions
from coldwarm.experiments.variants import Variant
from coldwarm.judge.judged_start import FAILURES, JudgedStart
from coldwarm.launch import harm, page_cache, read_only
from coldwarm.registry import layers_named
from coldwarm.results.deployment import TriedSetting
from coldwarm.value_text import counted, listed, size


@dataclass(frozen=True)
class DrillContext:
    """What a drill is given. A drill that cannot run here raises `Skipped`."""

    runner: Runner
    filled: CacheState
    saved: Path  # a copy of that cache as the cold start left it
    cold: Evidence
    plain: JudgedStart  # a warm start on the unharmed cache
    timeout: float  # a start that takes longer counts as hung
    ranks: int
    kills: int

    @contextlib.contextmanager
    def restored(
        self, *, moved: bool = False, keep: Sequence[str] | None = None, cut: Sequence[File] = ()
    ) -> Iterator[CacheState]:
        """Put the cache back: at another path, only the folders in `keep`, or with files `cut`."""
        self.filled.sandbox.clear()
        with contextlib.ExitStack() as stack:
            sandbox = (
                stack.enter_context(self.runner.sandbox("moved")) if moved else self.filled.sandbox
            )
            sandbox.restore(self.saved, keep)
            harm.cut_short(sandbox.root / file.path for file in cut)
            yield replace(self.filled, sandbox=sandbox)

    def start(self, cache: CacheState, label: str, no_root: bool = False) -> JudgedStart:
        stem = "".join(c if c.isalnum() else "-" for c in f"{self.runner.job.variant} {label}")
        options = StartOptions(timeout=self.timeout, bound_by_permissions=no_root)
        return self.runner.start(cache, stem[:80], options)

    def test(self, label: str, cache: CacheState, no_root: bool = False) -> DrillStart:
        """Make the start under test. If it is no hit, make another, to see if the cache heals."""
        self.runner.say(label)
        first = self.start(cache, label, no_root)
        if outcome(first, self.plain) == "hit":
            return DrillStart(label, first)
        self.runner.say("the start after that")
        return DrillStart(label, first, self.start(cache, f"next {label}", no_root))


def moved(run: DrillContext) -> DrillLog:
    with run.restored(moved=True) as cache:
        tried = run.test("at another path", cache)
    sandbox, used = run.filled.sandbox, {file.cache for file in run.cold.written}
    portable = (sandbox.caches[name].portable_for(run.runner.known.versions) for name in used)
    setting = dict(sorted(pair for each in portable for pair in each.items()))
    if tried.next is None or not setting:
        return DrillLog([tried])
    runner = run.runner.vary(Variant("moved", env=setting))
    runner.say("trying the cure")
    _, filled = runner.fill(sandbox, "cure")
    cured = replace(run, runner=runner, filled=filled, saved=runner.session.workspace.new_folder())
    sandbox.save(cured.saved)
    with cured.restored(moved=True) as cache:
        again = cured.start(cache, "cured")
    works = outcome(again, run.plain) == "hit"
    return DrillLog(
        [tried], cure=TriedSetting(env=setting, works=works, ready_s=again.start.ready_s)
    )


def new_container(run: DrillContext) -> DrillLog:
    kept = folders.documented(run.cold, run.filled.sandbox.caches)
    lost = [file for file in run.cold.written if file.role != "inert" and file.folder not in kept]
    label = f"with only the {layers_named(kept)} folder" if kept else "with no folder"
    with run.restored(keep=kept) as cache:
        return DrillLog([run.test(label, cache)], lost=lost)


def frozen(run: DrillContext) -> DrillLog:
    names = folders.documented(run.cold, run.filled.sandbox.caches)
    if not names:
        raise Skipped("Its only cache is in a folder that must stay writable.")
    with run.restored() as cache:
        harm.freeze(cache.sandbox.root / name for name in names)
        if not read_only.holds(cache.sandbox.root / names[0]):
            raise Skipped("Permissions do not stop a write here. Run coldwarm as an ordinary user.")
        tried = run.test("on a read-only cache", cache, no_root=True)
    if read_only.is_root() and tried.start.outcome in FAILURES:
        run.runner.say("the same user on a writable cache")
        with run.restored() as cache:
            control = run.start(cache, "control", no_root=True)
        if control.outcome in FAILURES:
            raise Skipped(
                "Without root's right to ignore permissions it fails on a writable cache too "
                f"({control.evidence.error or control.outcome}). Run coldwarm as an ordinary user."
            )
    return DrillLog([tried])


def stampede(run: DrillContext) -> DrillLog:
    runner, job, cold = run.runner, run.runner.job, run.cold
    if job.command and job.command.listens:
        raise Skipped("Several servers cannot listen on one port.")
    # Processes that fight over the one GPU would fail, which is no fault of the cache.
    owners = registry.owners({*cold.watched, *(file.layer for file in cold.written)})
    theirs = runner.session.users_env(job)
    env = {k: v for each in owners for k, v in each.sharing.items() if k not in theirs}
    runner.say(f"{run.ranks} cold starts at once")
    crowd = runner.vary(Variant("stampede", env=env, timeout=run.timeout * run.ranks))
    run.filled.sandbox.clear()
    starts = {f"rank{n}": StartOptions(slot=n, is_cold=True) for n in range(1, run.ranks + 1)}
    racers = crowd.start_together(run.filled, starts)
    return DrillLog([run.test("the warm start afterwards", run.filled)], racers=racers)


def killed(run: DrillContext) -> DrillLog:
    sandbox, trials, missed = run.filled.sandbox, [], []
    for number, moment in enumerate(damage.moments(run.cold, run.kills), 1):
        run.runner.say(f"a cold start, to be killed {moment.label}")
        kill = functools.partial(damage.kill_at, moment, sandbox, run.cold)
        victim, _ = run.runner.fill(sandbox, f"victim{number}", meanwhile=kill)
        if victim.evidence.exit_code != -9 or victim.evidence.status == "timeout":
            missed.append(moment.label)
            continue
        cut = damage.half_written(victim.evidence, run.cold)
        tried = run.test(f"killed {moment.label}", run.filled)
        left = counted(len(cut), f"half-written {layers_named(f.layer for f in cut)} file")
        trials.append(tried._replace(note=f"The kill left {left}." if cut else ""))
    if not trials:
        raise Skipped("Each cold start ended before the kill reached it.")
    return DrillLog(trials, note=f"A kill {listed(missed)} came too late." if missed else "")


def truncated(run: DrillContext) -> DrillLog:
    kinds, unread = damage.kinds(run.cold, run.plain.evidence)
    if not kinds:
        raise Skipped("The plain warm start read no cache file.")
    trials = []
    for kind, files in kinds.items():
        with run.restored(cut=files) as cache:
            trials.append(run.test(f"{kind} ({counted(len(files), 'file')})", cache))
    note = f"Left whole, since a warm start does not read them: {listed(unread, 8)}."
    return DrillLog(trials, note=note if unread else "")


def new_node(run: DrillContext) -> DrillLog:
    used = run.runner.known.outside.files_used
    if used is None:
        raise Skipped(
            "It needs a traced start, to know the program's files. See `coldwarm doctor`."
        )
    with run.restored() as cache:
        root = cache.sandbox.root
        gone = page_cache.evict([*used, *(root / path for path in cache.sandbox.snapshot())])
        tried = run.test("with its files out of the page cache", cache)
    read = tried.start.evidence.disk_read_bytes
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
        raise Skipped(f"Nothing shows that its files left the page cache. {note}")
    return DrillLog([tried], note=note)


def changed(run: DrillContext, label: str) -> DrillLog:
    """Try the old cache on the changed job, which is the runner's."""
    run.runner.say("filling the cache")
    empty, fresh = run.runner.fill(run.filled.sandbox, "changed-empty")
    if empty.evidence.status == "skipped":
        raise Skipped(f"With {label}: {empty.evidence.error}")
    if empty.evidence.error or empty.wrong:
        return DrillLog([], empty=empty)
    # The changed program may rightly take much longer than the old one.
    timeout = run.runner.session.settings.timeout_s
    run = replace(run, filled=replace(fresh, keys=run.filled.keys), timeout=timeout)
    with run.restored() as old_cache:
        return DrillLog([run.test(f"with {label}", old_cache)], empty=empty)


DRILLS: dict[str, Callable[[DrillContext], DrillLog]] = {
    "moved": moved,
    "new-container": new_container,
    "read-only": frozen,
    "stampede": stampede,
    "killed": killed,
    "truncated": truncated,
    "new-node": new_node,
}
NAMES = (*DRILLS, "changed")
USUAL = tuple(name for name in NAMES if name != "new-node")  # it slows other processes too
