"""One job's watch for caches outside the sandbox: when to look, and what has been found."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.errors import BadInput
from coldwarm.evidence.accesses import Place, Trace, merged
from coldwarm.evidence.model import Evidence
from coldwarm.experiments import outside
from coldwarm.experiments.jobs import CommandJob, Job, ScenarioJob
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import plan_start
from coldwarm.experiments.variants import Extras
from coldwarm.judge.account import stored_uncounted
from coldwarm.judge.outside_kinds import Surroundings
from coldwarm.launch import environment
from coldwarm.launch.outside import prefixes
from coldwarm.launch.outside.abilities import why_not_covered, why_not_traced
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import cover_prefix
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S
from coldwarm.results.model import Outside
from coldwarm.wording import from_home, listed

# A start that fails for want of a file may wait for it instead.
TRIAL_PATIENCE = 4
LEAST_TRIAL_PATIENCE_S = 30.0
NOT_FILES = ("/proc/", "/sys/", "/dev/")


class Lookout:
    def __init__(self, session: Session, job: Job) -> None:
        self._session, self._job = session, job
        refused = session.why_not_covered
        self.places = [] if refused else list(session.places)
        self.uncovered = [path for place in session.places if refused for path in place.paths]
        self.sampled: Evidence | None = None  # the untimed warm start, with its stacks
        self.files_used: list[str] | None = None  # by that start, where it could be traced
        self.left_by_cold: list[str] = []  # such as downloads, which make it a first run
        self.has_looked = job.eager
        self.env: Mapping[str, str] = {}  # for its own starts
        self._why_not_covered = refused
        self._why_not_checked: str | None = None
        self._cold_trace: Trace | None = None
        self._patience: float | None = None

    def as_stored(self) -> Outside | None:
        if not (self.sampled or self.places or self.uncovered):
            return None
        return Outside(
            covered=[path for place in self.places for path in place.paths],
            uncovered=list(self.uncovered),
            why_not_covered=self._why_not_covered,
            why_not_checked=self._why_not_checked if self.sampled else "no start was traced",
        )

    def first_start(self, sandbox: Sandbox) -> Evidence:
        """A command's untimed cold start, which is traced since that costs nothing there."""
        evidence, self._cold_trace = self._traced(sandbox, "first", Extras())
        self._cover(_reported_places(evidence))
        return evidence

    def look(self, sandbox: Sandbox, cold: Evidence) -> bool:
        """Search from the filled sandbox, once. True if it covered more, so `cold` was not cold."""
        if self.has_looked:
            return False
        self.has_looked, before = True, list(self.places)
        cold_s = (cold.exited or cold.spawned) - cold.spawned
        self._patience = max(TRIAL_PATIENCE * cold_s, LEAST_TRIAL_PATIENCE_S)
        self._cover(_reported_places(cold))
        sandbox.cover(self.places)
        self._say("looking for caches outside the sandbox (untimed)")
        stacks = Extras(env={"COLDWARM_STACKS": "1"})
        self.sampled, warm = self._traced(sandbox, "traced", stacks)
        if warm is not None:
            opened = (
                each for each in warm.accesses if each.action in ("read", "execute", "update")
            )
            self.files_used = list(dict.fromkeys(each.path for each in opened))
            self._search(sandbox, warm, self._cold_trace)
            self.left_by_cold = self._left_by(cold, warm)
            untraced = cold.is_command and self._cold_trace is None
            self._look_behind(warm, self.places != before or (untraced and stored_uncounted(cold)))
        return self.places != before

    def _left_by(self, cold: Evidence, warm: Trace) -> list[str]:
        """What the cold start made outside the sandbox, and later starts only use."""
        around, to_epoch = self._around(), time.time() - time.monotonic()
        began, ended = cold.spawned - FILE_CLOCK_LAG_S, cold.exited or cold.spawned
        left = []
        for path, state in warm.files.items():
            if state.changed or state.content == "folder" or path.endswith(".pyc"):
                continue
            with contextlib.suppress(OSError):  # by ctime, since a download may keep an old mtime
                made = began <= os.stat(path).st_ctime - to_epoch <= ended
                if made and not path.startswith(NOT_FILES) and around.kind(path) != "own":
                    left.append(path)
        return left

    def _look_behind(self, warm: Trace, suspected: bool) -> None:
        """A cache that serves only while compiling is used by no warm start."""
        cold, around = self._cold_trace, self._around()
        made = cold is not None and any(
            state.changed and state.content != "folder" and os.path.exists(path)
            for path, state in cold.files.items()
            if path not in warm.files and around.kind(path) is None
        )
        with self._session.sandbox() as sandbox:
            sandbox.cover(self.places)
            if suspected or made:
                self._say("looking for caches that only a cold start uses (untimed)")
                _, cold = self._traced(sandbox, "traced-cold", Extras())
            if cold is not None:
                unseen = replace(
                    cold,
                    accesses=tuple(each for each in cold.accesses if each.path not in warm.files),
                    files={path: s for path, s in cold.files.items() if path not in warm.files},
                )
                self._search(sandbox, unseen, None, empty=True)

    def _traced(
        self, sandbox: Sandbox, label: str, extras: Extras
    ) -> tuple[Evidence, Trace | None]:
        reason = why_not_traced()
        output = None if reason else self._session.workspace.new_folder() / "trace"
        evidence = self._start(sandbox, label, dataclasses.replace(extras, trace=output))
        if evidence.error:
            reason = reason or f"the traced start failed: {evidence.error}"
        trace = prefixes.read_trace(output) if output and not reason and output.exists() else None
        self._why_not_checked = self._why_not_checked or reason or (trace.blind if trace else None)
        return evidence, trace

    def _search(
        self, sandbox: Sandbox, trace: Trace, cold: Trace | None, empty: bool = False
    ) -> None:
        def trial(prefix: list[str], hidden: Sequence[Place]) -> bool:
            paths = listed((from_home(path) for place in hidden for path in place.paths), 2)
            self._say(f"starting without {paths}, to see whether that is a cache (untimed)")
            if empty:
                sandbox.clear()
            return not self._start(sandbox, "trial", Extras(prefix=tuple(prefix))).error

        workspace = self._session.workspace
        cover = cover_prefix(workspace, sandbox)
        found = outside.search(trace, self._around(), trial, workspace.root, cold=cold, cover=cover)
        self._cover(found.caches)
        self._leave(found.untried, found.reason)

    def _start(self, sandbox: Sandbox, label: str, extras: Extras) -> Evidence:
        env = dict([("COLDWARM_UNTIMED", "1"), *self.env.items(), *extras.env.items()])
        extras = dataclasses.replace(extras, env=env)
        plan = plan_start(self._job, self._session.settings, sandbox, label, extras)
        if extras.prefix and self._patience:
            plan = dataclasses.replace(plan, timeout=min(plan.timeout, self._patience))
        return self._session.start(sandbox, plan)[0]

    def _cover(self, places: Iterable[Place]) -> None:
        for place in places:
            if reason := why_not_covered([place]):
                self._leave([place], reason)
                continue
            self.places = merged([*self.places, place])
            self._say(f"covering {listed(map(from_home, place.paths))} with a private folder")

    def _leave(self, places: Iterable[Place], reason: str | None) -> None:
        if new := [path for place in places for path in place.paths if path not in self.uncovered]:
            self.uncovered += new
            self._why_not_covered = reason

    def _around(self) -> Surroundings:
        job, session = self._job, self._session
        env = {**os.environ, **job.asked_env(session.settings)}
        own: list[str | Path] = [session.workspace.root, *filter(None, [session.keep])]
        own += [path for place in self.places for path in place.paths]
        if isinstance(job, CommandJob):
            argv = list(job.command.argv)
            own += [
                name for name in job.command.output.files if environment.PLACEHOLDER not in name
            ]
        else:
            assert isinstance(job, ScenarioJob)
            argv = [job.interpreter.path, str(job.file.path)]
        named = (folder for each in registry.integrations() for folder in each.downloads)
        downloads = [os.path.expandvars(os.path.expanduser(folder)) for folder in named]
        return outside.surroundings(argv, env, own, downloads)

    def _say(self, text: str) -> None:
        self._session.progress(f"{self._job.id}: {text}")


def _reported_places(evidence: Evidence) -> list[Place]:
    """Folders outside in which a probe saw a cache at work. They need no trial."""
    places = []
    for cache, path in evidence.outside.items():
        if path in evidence.folders.get(cache, ()) and os.path.isabs(path):
            with contextlib.suppress(BadInput):  # it holds more than a cache, so the search decides
                places.append(prefixes.named_place(path, ()))
    return places
