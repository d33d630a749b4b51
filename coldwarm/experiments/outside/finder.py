"""One job's outside caches: when to search for them, and what is known of them."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec.structs import replace

from coldwarm.errors import BadInput
from coldwarm.evidence.accesses import FileTrace, Place, within
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.outside import places
from coldwarm.experiments.outside.kinds import Surroundings
from coldwarm.experiments.outside.search import Search, listed_files, outermost
from coldwarm.experiments.outside.traces import TraceIndex
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import StartOptions, plan_start
from coldwarm.judge import temp_caches
from coldwarm.judge.account import stored_uncounted
from coldwarm.judge.first_run import LONG_START_S
from coldwarm.launch.outside import prefixes
from coldwarm.launch.plan import TrialPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.results.findings import Finding
from coldwarm.results.model import Outside
from coldwarm.value_text import from_home, listed

# A start that lacks a file may wait for it, so a trial may take only this many cold starts.
TRIAL_PATIENCE, LEAST_TRIAL_PATIENCE_S = 4, 30.0
NAMED_BY_USER = "you named it with --cache-dir"
REMOVED_BY_USER = "--prepare-cold removes it"
MAY_HOLD_DATA = "it may hold your own data"
TOO_LONG = "with --runs 1, no second cold start is made to find caches that only it would use"


class OutsideCaches:
    """Finds one job's outside caches, and applies what it has found to each new sandbox."""

    def __init__(self, session: Session, job: Job) -> None:
        self._session, self._job, self._host = session, job, session.host
        self.covered: list[Place] = []  # starts find a private folder there
        self.removed: list[Place] = []  # by --prepare-cold
        self.uncovered: list[Place] = []  # a cold start finds these filled
        self.reasons: dict[str, str] = {}  # why each was taken for a cache
        self.sampled: Evidence | None = None  # the untimed warm start, with its stacks
        self.files_used: list[str] | None = None  # by that start, if it could be traced
        self.made_once: list[str] = []  # by the first cold start, such as downloads
        self.findings: list[Finding] = []  # of the traced warm start
        self._has_searched = job.eager
        self._why_not_covered: str | None = None
        self._why_not_checked: str | None = None
        self._cold_trace: FileTrace | None = None
        self._options = StartOptions()
        self._cover(dict.fromkeys(session.named_places, NAMED_BY_USER))

    def apply_to(self, sandbox: Sandbox) -> None:
        sandbox.cover(self.covered)
        sandbox.watch(self.removed)

    def as_stored(self) -> Outside | None:
        if not (self.sampled or self.reasons):
            return None
        around = self._surroundings()
        return Outside(
            covered=[place.path for place in self.covered],
            removed=[place.path for place in self.removed],
            uncovered=[place.path for place in self.uncovered],
            reasons=dict(self.reasons),
            made_once=[path for path in self.made_once if not around.kind(path)][:8],
            why_not_covered=self._why_not_covered if self.uncovered else None,
            why_not_checked=self._why_not_checked if self.sampled else "no start was traced",
        )

    def first_start(self, sandbox: Sandbox, job: Job) -> Evidence:
        """Make a command's untimed cold start, and keep its trace if a search is still to come.

        `job` is the one that is searched, or a variant of it.
        """
        session, options = self._session, StartOptions(is_cold=True)
        if self._has_searched:
            return session.start(sandbox, plan_start(session, job, sandbox, "first", options))
        evidence, self._cold_trace = self._traced(sandbox, "first", options)
        return evidence

    def search(
        self, sandbox: Sandbox, *starts: Evidence, options: StartOptions | None = None
    ) -> bool:
        """Search once, from the sandbox that these starts have filled. The first was a cold one.

        Return True if a cache was found that later cold starts will find empty, as this one may
        not have. `options` are for the starts of the search.
        """
        if self._has_searched:
            return False
        self._has_searched, self._options = True, options or StartOptions()
        cold, known = starts[0], len(self.covered + self.removed)
        self._cover_reported(sandbox, starts)
        self.apply_to(sandbox)
        self._say("looking for caches outside the sandbox (untimed)")
        self.sampled, warm = self._traced(
            sandbox, "traced", StartOptions(env={"COLDWARM_STACKS": "1"})
        )
        patience_s = max(TRIAL_PATIENCE * cold.lifetime_s, LEAST_TRIAL_PATIENCE_S)
        if warm:
            opened = (a.path for a in warm.accesses if a.action in ("read", "execute", "update"))
            self.files_used = list(dict.fromkeys(opened))
            self.made_once = self._made_by(cold, warm)
            temp = os.path.realpath(sandbox.root / "tmp")
            self.findings = list(temp_caches.findings(self.sampled, warm, temp))
        self._watch_removed(sandbox, cold, warm)
        if warm:
            self._try_suspects(sandbox, warm, patience_s, is_cold=False)
            found = len(self.covered + self.removed) > known
            if found or (cold.is_command and stored_uncounted(cold)) or self._cold_trace:
                self._search_cold_start(cold, warm, patience_s, again=found)
        self.made_once = [p for p in self.made_once if not any(within(p, c) for c in self.reasons)]
        return len(self.covered + self.removed) > known

    def _cover_reported(self, sandbox: Sandbox, starts: tuple[Evidence, ...]) -> None:
        """Cover the folders that libraries say are their caches, unless they hold more."""

        @functools.cache
        def find_inputs() -> set[str]:
            if self._host.why_not_traced():
                return set()
            self._say("looking for inputs in a cache's folder (untimed)")
            start, trace = self._traced(sandbox, "traced-uncovered", StartOptions())
            return places.inputs(start, trace or FileTrace())

        for cache, path in starts[0].outside.items():
            if path in starts[0].folders.get(cache, ()) and os.path.isabs(path):
                with contextlib.suppress(BadInput):
                    place = places.named_place(self._host, path, [self._session.workspace.root])
                    around = self._surroundings()
                    if not places.users_file_in(path, cache, starts, around, find_inputs):
                        self._cover({place: f"the {cache} cache says that it lies there"})

    def _made_by(self, cold: Evidence, warm: FileTrace) -> list[str]:
        """Return the files that the cold start made outside the sandbox and later ones reuse."""
        around, (began, ended) = self._surroundings(), places.lifetime(cold)
        return [
            path
            for path, state in warm.files.items()
            if not (state.changed or state.content == "folder")
            if around.kind(path) not in ("own", "installed", "bookkeeping")
            if began <= places.changed_at(path) <= ended
        ]

    def _watch_removed(self, sandbox: Sandbox, cold: Evidence, warm: FileTrace | None) -> None:
        """Run --prepare-cold, and take the files of the program's that it removes for a cache."""
        if not self._session.settings.prepare_cold:
            return
        around = self._surroundings()
        index = TraceIndex(warm or FileTrace(), around)
        files = {path for path in index.files if index.used(path) or index.missed(path)}
        files.update(cold.output_stamps)
        files.update(file for path in cold.outside.values() for file in listed_files(path))
        files = {f for f in files if os.path.isfile(f) and around.kind(f) != "own"}
        self._session.run_prepare(sandbox, "--prepare-cold")
        gone = [_topmost_gone(path, around) for path in files if not os.path.lexists(path)]
        for path in outermost(gone):
            self.removed.append(Place(path, False))
            self.reasons[path] = REMOVED_BY_USER
        self.uncovered = [p for p in self.uncovered if not any(within(p.path, g) for g in gone)]
        self.apply_to(sandbox)

    def _search_cold_start(
        self, cold: Evidence, warm: FileTrace, patience_s: float, again: bool
    ) -> None:
        """Search among the files that only a cold start uses, such as a compiler's own cache.

        With `again`, an earlier trace of a cold start is out of date, since more is covered now.
        """
        trace = None if again else self._cold_trace
        if not trace and cold.lifetime_s >= LONG_START_S and self._session.settings.runs == 1:
            self._why_not_checked = self._why_not_checked or TOO_LONG
            return
        with self._session.sandbox() as sandbox:
            self.apply_to(sandbox)
            if not trace:
                self._say("looking for caches that only a cold start uses (untimed)")
                _, trace = self._traced(sandbox, "traced-cold", StartOptions(is_cold=True))
            if trace:
                files = {path: s for path, s in trace.files.items() if path not in warm.files}
                outputs = {path for path, state in warm.files.items() if state.changed}
                self._try_suspects(sandbox, replace(trace, files=files), patience_s, True, outputs)

    def _try_suspects(
        self,
        sandbox: Sandbox,
        trace: FileTrace,
        patience_s: float,
        is_cold: bool,
        outputs: Collection[str] = (),
    ) -> None:
        pythons = {
            path.partition("/lib/python3")[0] for path in trace.files if "/lib/python3" in path
        }
        parts = ("bin", "lib", "lib64", "include", "share", "ssl")
        around = self._surroundings()
        installed = (*around.installed, *(f"{root}/{part}" for root in pythons for part in parts))
        around = dataclasses.replace(around, installed=installed)
        written = {os.path.dirname(path) for path, state in trace.files.items() if state.changed}

        def run_trial(hidden: list[Place]) -> tuple[TraceIndex | None, str | None]:
            if reason := self._host.why_no_trials():
                return None, reason
            paths = listed((from_home(place.path) for place in hidden), 2)
            self._say(f"starting without {paths}, to see whether that is a cache (untimed)")
            if is_cold:
                sandbox.clear()
            options = StartOptions(
                trial=TrialPlan(tuple(hidden), tuple(written)), timeout=patience_s
            )
            evidence, trial = self._start(sandbox, "trial", options)
            error = (
                evidence.error
                and f"a start without it, and without a network, failed: {evidence.error}"
            )
            if not trial or evidence.status == "timeout":  # It may have been building a cache.
                return None, error
            return TraceIndex(trial, around), error

        found = Search(TraceIndex(trace, around), outputs).run(run_trial)
        self._cover(found.to_cover)
        self._leave(found.to_name, found.why_unsettled or MAY_HOLD_DATA)

    def _traced(
        self, sandbox: Sandbox, label: str, options: StartOptions
    ) -> tuple[Evidence, FileTrace | None]:
        """Make an untimed start on the real files. Its trace counts only if it ended well."""
        evidence, trace = self._start(sandbox, label, options)
        reason = self._host.why_not_traced() or (
            evidence.error and f"the traced start failed: {evidence.error}"
        )
        self._why_not_checked = self._why_not_checked or reason or (trace.blind if trace else None)
        return evidence, None if reason else trace

    def _start(
        self, sandbox: Sandbox, label: str, options: StartOptions
    ) -> tuple[Evidence, FileTrace | None]:
        session = self._session
        output = None if self._host.why_not_traced() else session.workspace.new_folder() / "trace"
        env = {"COLDWARM_UNTIMED": "1", **self._options.env, **options.env}
        options = dataclasses.replace(options, env=env, prelude=self._options.prelude, trace=output)
        evidence = session.start(sandbox, plan_start(session, self._job, sandbox, label, options))
        return evidence, prefixes.read_trace(output) if output and output.exists() else None

    def _cover(self, found: Mapping[Place, str]) -> None:
        for place, why in found.items():
            if refusal := self._host.why_not_covered([place]):
                self._leave({place: why}, refusal)
            elif not any(within(place.path, other.path) for other in self.covered):
                self.covered.append(place)
                self.reasons[place.path] = why
                self._say(f"covering {from_home(place.path)} with a private folder")

    def _leave(self, found: Mapping[Place, str], why_not_covered: str) -> None:
        can_cover = bool(found) and not self._host.why_not_covered()
        for place, why in found.items():
            if place.path not in self.reasons:
                self.uncovered.append(Place(place.path, place.stays_as_folder and can_cover))
                self.reasons[place.path], self._why_not_covered = why, why_not_covered

    def _surroundings(self) -> Surroundings:
        session, job = self._session, self._job
        own: list[str | Path] = [session.workspace.root, *filter(None, [session.keep])]
        own += [*(place.path for place in self.covered + self.removed), *job.output_files]
        return places.surroundings(self._host, job.argv, session.users_env(job), own)

    def _say(self, text: str) -> None:
        self._session.progress(f"{self._job.id}: {text}")


def _topmost_gone(path: str, around: Surroundings) -> str:
    """Return the outermost folder above a removed file that is now gone or empty too."""
    while not (around.is_shared(parent := os.path.dirname(path)) or listed_files(parent)):
        path = parent
    return path
