"""Try one cure after another against the best setup so far."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from coldwarm.errors import CommandFailed
from coldwarm.experiments import loop
from coldwarm.experiments.tuning import candidates, decision
from coldwarm.experiments.tuning.arms import DeployedArm, SetupArm
from coldwarm.experiments.tuning.candidates import CACHES, Candidate, TuningInputs
from coldwarm.experiments.tuning.decision import Decision
from coldwarm.experiments.tuning.optional import OptionalPackages
from coldwarm.experiments.tuning.setups import Setup
from coldwarm.judge import account
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.plugin import Cure, Flag
from coldwarm.results.tuning import Goal, Step
from coldwarm.value_text import listed, seconds

SHIP_CACHES = Candidate(CACHES)
NOT_CHECKED = "it may change the output, which could not be checked"
OUT_OF_TIME = "the time limit left no room for it"
ONLY_TOGETHER = "together with others it was not kept, and no time was left to try it alone"
CONTEST_STARTS = 3  # the fewest that settle a small gain


@dataclass
class TimeLimit:
    began: float
    limit_s: float
    last_starts: int  # that must still be made when the search is over

    @property
    def left_s(self) -> float:
        # Estimates of starts are rough, and the limit is a promise.
        return 0.95 * self.limit_s - (time.monotonic() - self.began)

    def allows(self, needed_s: float, best_start_s: float) -> bool:
        return needed_s + self.last_starts * best_start_s <= self.left_s


class Search:
    """A contest is a comparison of the best setup's arm with the arm of that setup plus cures."""

    def __init__(
        self, deployed: DeployedArm, limit: TimeLimit, asked: Sequence[Cure], goal: Goal
    ) -> None:
        self.deployed, self.filler, self.limit = deployed, deployed.filler, limit
        self.best: SetupArm = deployed
        self.steps: list[Step] = []
        self.checked = any(check.outcome == "same" for check in deployed.starts[0].checks)
        self._arms: list[SetupArm] = [deployed]
        self._asked = {cure.name: cure for cure in asked}
        self._tried: set[str] = set()
        self._is_for_cold = goal == "cold"
        self._may_ship_caches = not self._is_for_cold
        self._may_group = True
        self._grouped: set[str] = set()  # These cures have had a contest together.
        self._optional = OptionalPackages()

    @property
    def to_ship(self) -> Setup:
        """The best setup, without its caches if no start loaded anything from them."""
        return replace(self.best.setup, ships_caches=_loads_caches(self.best))

    def run(self) -> Iterator[object]:
        if self._may_ship_caches and self.filler.filled(self.best.setup).names:
            yield from self._ship_caches()
        while untried := self._untried():
            if why := self._why_not(untried[0]):
                self._conclude(untried[:1], Decision("not-tried", 0, why))
            else:
                yield from self._contest(self._group(untried) or untried[:1])
        for name in sorted(self._asked.keys() - self._tried):
            self._conclude(
                [Candidate(self._asked[name])],
                Decision("not-tried", 0, "the start lacks that cost, or it is too small"),
            )

    def _ship_caches(self) -> Iterator[object]:
        """Caches need no contest and no time: one start shows whether they hit."""
        arm = self._new_arm(Setup(ships_caches=True), "with the caches")
        with ExitStack() as resources:
            yield from loop.compare([arm], loop.after(1), resources)
        if fault := _fault(arm):
            self._may_ship_caches = False
            self._conclude([SHIP_CACHES], fault, arm)
            return
        saved_s = self.deployed.times[0].done_s - arm.times[0].done_s
        found = (
            Decision("kept", saved_s)
            if _loads_caches(arm)
            else Decision("no-gain", saved_s, "they miss")
        )
        self._conclude([SHIP_CACHES], found, arm)
        self.steps[-1].title += ", filled twice" * self.filler.filled(arm.setup).twice
        self.best = arm  # even if they miss, since its start shows why

    def _untried(self) -> list[Candidate]:
        """Return the cures for the best setup's costs, with the largest expected gain first."""
        seen = self._inputs()
        found = [*candidates.offers(seen), *self._optional.offers(seen.warm, seen.start_s)]
        if self._is_for_cold:  # A cure that is about what the caches hold helps only a warm start.
            found = [e for e in found if e.cure.fill == "no" or e.cure.parts == ("toolchain",)]
        offered = {each.cure.name: each for each in found}
        for name, cure in self._asked.items():
            if name in offered:
                offered[name] = replace(offered[name], asked_for=True)
            elif cure.env:
                offered[name] = Candidate(
                    cure, asked_for=True, needs=candidates.needed(cure, seen.files)
                )
        new = [each for name, each in offered.items() if name not in self._tried]
        return sorted(new, key=lambda each: -each.expected_s)

    def _inputs(self) -> TuningInputs:
        filler, best, known = self.filler, self.best, self.filler.runner.known
        good = [each for each in best.starts if not (each.evidence.error or each.wrong)]
        typical = sorted(good, key=lambda each: decision.times_of(each).done_s)[
            (len(good) - 1) // 2
        ]
        env = dict([*filler.users_env.items(), *best.setup.env.items()])
        return TuningInputs(
            warm=typical.evidence,
            start_s=decision.times_of(typical).done_s,
            cold=filler.filled(best.setup).cold.evidence,
            versions=known.versions,
            env={k: v for k, v in env.items() if isinstance(k, str) and v is not None},
            shipped=filler.shipped(best.setup),
            files=known.outside.files_used or (),
            has_bytecode=any(filler.bytecode.iterdir()),
        )

    def _why_not(self, candidate: Candidate) -> str | None:
        cure = candidate.cure
        if cure.risk and not candidate.asked_for:
            return f"only --cure {cure.name} tries it"
        if (cure.changes_code or cure.risk) and not self.checked:
            return NOT_CHECKED
        if cure.needs and not candidate.needs:
            return "the program was not seen to open the downloads that it needs"
        return None

    def _group(self, untried: Sequence[Candidate]) -> list[Candidate]:
        """Return cures to try as one, if the first one's contest would leave the rest no time."""
        start, start_s = self.best.starts[-1].evidence, self.best.turn_s
        # Only a cure that names its cost can show, among others, that it does its part.
        group = [
            each
            for each in untried
            if not (self._why_not(each) or each.asked_for) and each.cost_s(start) is not None
        ]
        if not (self._may_group and len(group) > 1 and group[0] is untried[0]):
            return []
        fills_s = self._fill_s(group[:1], start_s) + self._fill_s(group[1:], start_s)
        return [] if self.limit.allows(fills_s + 2 * CONTEST_STARTS * start_s, start_s) else group

    def _fill_s(self, new: Sequence[Candidate], start_s: float) -> float:
        """Estimate how long it would take to fill the caches for these further cures."""
        fills, filler = {each.cure.fill for each in new if self._may_ship_caches}, self.filler
        if "anew" in fills:
            again_s = start_s * filler.filled(self.best.setup).twice
            return (filler.fill_s or self.deployed.turn_s) + again_s
        return self.best.turn_s if "again" in fills else 0.0

    def _contest(self, new: Sequence[Candidate]) -> Iterator[object]:
        old, names = self.best, listed(each.cure.name for each in new)
        needs_caches = self._may_ship_caches and any(each.cure.fill != "no" for each in new)
        setup = replace(old.setup.plus(*new), ships_caches=old.setup.ships_caches or needs_caches)
        share = 1 - sum(each.expected_s for each in new) / old.times[-1].done_s
        start_s = old.turn_s * max(share, 0.2)
        if not self.limit.allows(self._fill_s(new, start_s) + start_s, start_s):
            why = ONLY_TOGETHER if new[0].cure.name in self._grouped else OUT_OF_TIME
            self._conclude(new, Decision("not-tried", 0, why))
            return
        try:
            self.filler.filled(setup)
        except CommandFailed as failure:
            self._conclude(new, Decision("failed", 0, _first_line(str(failure))))
            return
        arm, earlier = self._new_arm(setup, f"with {names}"), len(old.turns) - 1
        found: list[Decision] = []
        old.words = f"without {names}"

        def is_decided(rounds: int) -> bool:
            found.extend(filter(None, [self._decide(new, old, earlier, arm)]))
            return bool(found)

        # The best setup's latest start serves as its first of the contest.
        with ExitStack() as resources:
            yield from loop.compare(
                [old, arm], is_decided, resources, lambda a, n: a is old and n == 1
            )
        if (
            idle := _idle(new, old.starts[earlier:], arm.starts)
            if len(new) > 1 and not _fault(arm)
            else []
        ):
            for each in idle:  # the others get a contest without them
                self._conclude([each], Decision("no-gain", 0, decision.COST_STAYED))
        else:
            self._conclude(new, found[0], arm)
        self.filler.forget(setup, self.best.setup)

    def _decide(
        self, new: Sequence[Candidate], old: SetupArm, earlier: int, arm: SetupArm
    ) -> Decision | None:
        if fault := _fault(old):
            return Decision("not-tried", 0, f"a start without it failed: {fault.detail}")
        if fault := _fault(arm):
            return fault
        before, after = old.starts[earlier:], arm.starts
        if len(new) > 1 and _idle(new, before, after):
            return Decision("no-gain", 0, decision.COST_STAYED)
        return decision.decide(
            old.times[earlier:],
            arm.times,
            decision.noise(each.times for each in self._arms),
            cost_fell_s=_cost_fell_s(new, before, after),
            last=not self.limit.allows(old.turn_s + arm.turn_s, min(old.turn_s, arm.turn_s)),
        )

    def _new_arm(self, setup: Setup, words: str) -> SetupArm:
        self._arms.append(SetupArm(self.filler, setup, self.deployed, words))
        return self._arms[-1]

    def _conclude(
        self, cures: Sequence[Candidate], found: Decision, arm: SetupArm | None = None
    ) -> None:
        is_kept = found.outcome == "kept"
        if len(cures) > 1 and not is_kept:  # each is then tried alone, as far as time allows
            self._may_group = False
            self._grouped.update(each.cure.name for each in cures if arm)
            return
        self._tried.update(each.cure.name for each in cures)
        if arm and is_kept and _loads_caches(arm) and not _loads_caches(self.best):
            cures = list(dict.fromkeys([SHIP_CACHES, *cures]))
        env = Setup(cures=tuple(cures)).env
        step = Step(
            cures=[each.cure.name for each in cures],
            title=listed((each.cure.title for each in cures), len(cures)),
            outcome=found.outcome,
            detail=found.detail,
            env={f"{k.variable} {k.name}" if isinstance(k, Flag) else k: v for k, v in env.items()},
            risk="; ".join(each.cure.risk for each in cures if each.cure.risk),
            starts=len(arm.turns) if arm else 0,
            saved_s=found.saved_s if arm and not _fault(arm) else None,
        )
        if arm and is_kept:
            self.best = arm
            earlier_bytes = sum(each.ships_bytes or 0 for each in self.steps)
            step.ships_bytes = self.filler.size_bytes(self.to_ship) - earlier_bytes
            arm.runner.say(f"{step.title} takes off {seconds(found.saved_s)}")
        self.steps.append(step)


def _loads_caches(arm: SetupArm) -> bool:
    """Whether the arm's starts loaded anything from the caches that its setup ships."""
    start, cold = arm.starts[0].evidence, arm.filler.filled(arm.setup).cold.evidence
    promoted = account.promoted_layers(cold, start)
    return bool(arm.filler.shipped(arm.setup) and account.work(start, promoted).loaded)


def _fault(arm: SetupArm) -> Decision | None:
    last = arm.starts[-1]
    if last.evidence.error:
        return Decision("failed", 0, _first_line(last.evidence.error))
    return Decision("wrong-output", 0, last.wrong.detail) if last.wrong else None


def _first_line(error: str) -> str:
    """Leave out a server's last output, which follows the first line of its error."""
    return error.partition("\n")[0].removesuffix(" Its last output:")


def _idle(
    new: Sequence[Candidate], before: Sequence[JudgedStart], after: Sequence[JudgedStart]
) -> list[Candidate]:
    """Return the cures of a group whose own cost did not fall: the gain is the others'."""
    falls = {each: _cost_fell_s([each], before, after) for each in new}
    return [each for each, s in falls.items() if s is not None and s < decision.LEAST_GAIN_S / 2]


def _cost_fell_s(
    new: Sequence[Candidate], before: Sequence[JudgedStart], after: Sequence[JudgedStart]
) -> float | None:
    def cost_s(starts: Sequence[JudgedStart]) -> float | None:
        costs = [[each.cost_s(start.evidence) for each in new] for start in starts]
        if any(None in row for row in costs):
            return None
        return statistics.median(sum(filter(None, row)) for row in costs)

    old_s, new_s = cost_s(before), cost_s(after)
    return None if old_s is None or new_s is None else old_s - new_s
