"""Try each change of code that a program's cold start suggests, against the unchanged program."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from coldwarm.errors import Skipped
from coldwarm.evidence.model import Evidence
from coldwarm.experiments import loop
from coldwarm.experiments.code_changes import judging
from coldwarm.experiments.code_changes.arm import ChangeArm
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.routes.stand_ins import compilers_of
from coldwarm.experiments.tuning.arms import DeployedArm
from coldwarm.judge.compiled import blocks, table
from coldwarm.plugin import CodeChange, Edit, Integration, Survey
from coldwarm.results.model import Result
from coldwarm.results.tuning import Goal

COLD_STARTS, SHORTEST_COLD_S = 6, 50.0  # The usual time limit is their product, or more.
PATIENCE = 2  # A changed start is stopped once it has taken this many unchanged cold starts.
MOST_ROUNDS = 2
LEAST_SHARE = 0.05  # Graphs for further sizes must take this share of the cold start.
OUT_OF_TIME = "The time limit left no room for it. Raise --code-time-limit."


class Trials:
    def __init__(self, deployed: DeployedArm, goal: Goal, limit_s: float | None) -> None:
        self._deployed, self._goal = deployed, goal
        self._limit_s = limit_s or COLD_STARTS * max(deployed.turn_s, SHORTEST_COLD_S)
        self._arms: list[ChangeArm] = []
        self._ends = 0.0

    def run(self) -> Iterator[object]:
        cold, self._ends = self._deployed.starts[0].evidence, time.monotonic() + self._limit_s
        for integration in compilers_of(cold):
            assert integration.stand_ins
            changes = integration.stand_ins.changes
            if not changes:
                continue
            survey = self._survey(cold)
            if any(change.suits(survey) for change in changes):
                yield from self._try_all(integration, changes)
                return

    def _try_all(self, integration: Integration, changes: Sequence[CodeChange]) -> Iterator[object]:
        """Try each change alone, and each later one on top of an earlier one that has helped."""
        unchanged = ChangeArm(self._deployed, integration)
        self._arms.append(unchanged)
        with ExitStack() as resources:
            yield from loop.compare([unchanged], loop.after(1), resources)
        for index, change in enumerate(changes if unchanged.is_active else ()):
            arm = yield from self._try(change, unchanged)
            for further in changes[index + 1 :]:
                if arm and judging.helps(arm):
                    yield from self._try(further, arm)

    def _try(
        self, change: CodeChange, base: ChangeArm
    ) -> Generator[object, None, ChangeArm | None]:
        unchanged = self._arms[0]
        survey = self._survey(base.turns[0].starts["cold"].evidence)
        if not change.suits(survey):
            return None
        sites = [site["facts"] for site in unchanged.records.sites.values()]
        try:
            edit, why_not = change.edit(replace(survey, sites=sites)), None
        except Skipped as reason:
            edit, why_not = Edit({}, ""), str(reason)
        arm = ChangeArm(self._deployed, base.integration, [*base.edits, (change, edit)], unchanged)
        self._arms.append(arm)
        left_s = self._ends - time.monotonic()
        if why_not or left_s <= 0:
            arm.builder.skip(why_not or OUT_OF_TIME)
            return None
        arm.timeout_s = min(left_s, PATIENCE * max(self._deployed.turn_s, SHORTEST_COLD_S))

        def is_decided(rounds: int) -> bool:
            needed_s = arm.turn_s + unchanged.turn_s + self._deployed.turn_s
            if rounds == MOST_ROUNDS or time.monotonic() + needed_s > self._ends:
                return True
            if not arm.is_active or judging.why_rejected(arm):
                return True
            return judging.decide(arm, self._goal, last=False) is not None

        with ExitStack() as resources:
            yield from loop.compare(
                [unchanged, arm], is_decided, resources, lambda each, n: len(each.turns) >= n
            )
        return arm

    def _survey(self, cold: Evidence) -> Survey:
        job = self._deployed.job
        return Survey(
            blocks=[each.kind for each in blocks.costly(cold)],
            sizes=costly_sizes(cold),
            scenario=f"{job.name} in {job.file.path.name}" if isinstance(job, ScenarioJob) else "",
        )

    def results(self) -> list[Result]:
        return judging.results(self._arms, self._goal)


def costly_sizes(cold: Evidence) -> list[tuple[str, int]]:
    """Return the arguments and dimensions whose further graphs cost much of the start.

    The sizes 0 and 1 are left out, since they get graphs of their own however they are marked.
    """
    found = []
    for function in (table.functions(cold) or {}).values():
        extra_s = (function.seconds or 0) * (1 - 1 / len(function.graphs))
        found += [
            (each.argument, each.dimension)
            for each in function.variations
            if each.dimension is not None
            and sum(size > 1 for size in each.sizes) > 1
            and extra_s >= LEAST_SHARE * cold.lifetime_s
        ]
    return list(dict.fromkeys(found))
