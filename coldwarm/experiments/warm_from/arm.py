"""The arm of `exec --warm-from`, and the experiment that runs it."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from coldwarm.evidence.model import Evidence
from coldwarm.experiments import loop
from coldwarm.experiments.arm import STEADY_ROUNDS, Arm, Turn
from coldwarm.experiments.explaining.folders import read as read_keys
from coldwarm.experiments.explaining.keys import DETAIL, of_start
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import StartOptions
from coldwarm.experiments.variants import Variant
from coldwarm.experiments.warm_from import findings
from coldwarm.experiments.warm_from.folders import GivenFolder
from coldwarm.judge import explanation, verdict
from coldwarm.launch.sorting import Sorter
from coldwarm.plugin import Values
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result
from coldwarm.value_text import from_home, listed

VARIANT = "warm-from"  # so that a store keeps these apart from the warm starts of a plain `exec`


class GivenFoldersArm(Arm):
    """Makes one warm start in each round, on new copies of the folders."""

    def __init__(self, runner: Runner, folders: Sequence[GivenFolder]) -> None:
        super().__init__(runner)
        self._folders = folders
        paths = listed((from_home(str(each.path)) for each in folders), 8)
        moved = [
            f" The copy of {from_home(str(each.path))} was at another path, which some keys hold: "
            f"{each.why_elsewhere}."
            for each in folders
            if each.why_elsewhere
        ]
        unchecked = "With no cold start, its output was not checked."
        self.builder.draft.note = f"It started on a copy of {paths}. {unchecked}{''.join(moved)}"

    def take(self, number: int, held: ExitStack) -> Turn:
        self.runner.say(f"warm start {number} of {self.session.settings.runs}")
        sandbox, folders = held.enter_context(self.runner.sandbox(number)), self._folders
        inherited = self.session.host.environ
        env = {k: v for each in folders for k, v in each.copy_into(sandbox, inherited).items()}
        paths = {each.cache.name: [str(sandbox.root / each.home)] for each in folders if each.cache}
        sorter, files = Sorter(sandbox, paths), sandbox.snapshot()
        keys = {key for path in files if (key := sorter.file(path).key)}
        cache = CacheState(sandbox, keys=keys, given=tuple(each.home for each in folders))
        warm = self.runner.start(
            cache, "warm", StartOptions(env=env, steady=number <= STEADY_ROUNDS)
        )
        size = sum(state.size for path, state in files.items() if path.split("/")[0] in cache.given)
        self.builder.draft.rests_on = verdict.rests_on(warm.evidence, warm.evidence)
        if not warm.verdict:
            return Turn.of(warm, [], size)
        of_keys = self._explain(warm.evidence, cache, env)
        return Turn.of(warm, list(findings.of_start(warm.evidence, cache.given, of_keys)), size)

    def _explain(self, warm: Evidence, cache: CacheState, env: Values) -> list[Finding]:
        """Explain a start's misses. A further, untimed start gives its keys' components."""
        if all(each.outcome == "hit" for each in warm.covered_lookups()):
            return []
        session = self.session
        held = read_keys([each.path for each in self._folders], session.secrets)

        def compared(start: Evidence) -> list[Finding]:
            start = dataclasses.replace(start, folders={})  # they are the sandbox's
            users = session.users_env(self.job)
            asked = of_start(start, session.host.describe(), users, session.secrets)
            return explanation.findings(held, asked, ("the folder", "the start"))

        found = compared(warm)
        others = [each for each in found if each.code != "key-changed"]
        is_told = any(each.code == "key-changed" for turn in self.turns for each in turn.findings)
        if others == found or is_told or not (held.has_components and session.settings.explain):
            return found
        self.runner.say("explaining the miss (untimed)")
        detailed = self.runner.start(cache, "explain", StartOptions(env={**env, **DETAIL})).evidence
        changed = [each for each in compared(detailed) if each.code == "key-changed"]
        return changed + others if changed and not detailed.error else found


class WarmFrom:
    """The experiment of `exec --warm-from`."""

    def __init__(self, session: Session, jobs: Sequence[Job], folders: Sequence[GivenFolder]):
        self.jobs: Sequence[Job] = [Variant(VARIANT).of(job) for job in jobs]
        self.planned_starts = session.settings.runs
        self._arms = [GivenFoldersArm(Runner(session, job), folders) for job in self.jobs]

    def steps(self) -> Iterator[object]:
        with ExitStack() as resources:
            yield from loop.compare(self._arms, loop.after(self.planned_starts), resources)

    def results(self) -> list[Result]:
        return [arm.result() for arm in self._arms]
