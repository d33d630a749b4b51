"""Try one candidate after another against the best start so far."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from coldwarm.experiments.tuning.containers import Containers, FillFailed
from coldwarm.experiments.tuning.optional import OptionalPackages
from coldwarm.experiments.tuning.setups import Setup
from coldwarm.judge import candidates, tuning
from coldwarm.judge.attempts import Attempt
from coldwarm.judge.candidates import CACHES, Candidate, Seen
from coldwarm.judge.tuning import Decision
from coldwarm.plugin import Cure, Flag
from coldwarm.results.tuning import Outcome, Step
from coldwarm.wording import listed, seconds

AS_DEPLOYED = Setup()
SHIP_CACHES = Candidate(CACHES, ships="caches")
NOT_CHECKED = "it may change the output, which could not be checked"
OUT_OF_TIME = "the time limit left no room for it"
CONTEST_STARTS = 3  # the fewest that settle a small gain


@dataclass
class Clock:
    began: float
    limit_s: float
    last_starts: int  # that the end of the run needs

    @property
    def left_s(self) -> float:
        # Estimates of starts are rough, and the limit is a promise.
        return 0.95 * self.limit_s - (time.monotonic() - self.began)

    def has(self, needed_s: float, best_wall_s: float) -> bool:
        return needed_s + self.last_starts * best_wall_s <= self.left_s


class Search:
    def __init__(
        self, containers: Containers, clock: Clock, asked: Sequence[Cure], deployed: Attempt
    ) -> None:
        self.containers, self.clock = containers, clock
        self.best = AS_DEPLOYED
        self.starts: dict[Setup, list[Attempt]] = defaultdict(list, {AS_DEPLOYED: [deployed]})
        self.steps: list[Step] = []
        self.checked = any(check.outcome == "same" for check in deployed.checks)
        self._asked = list(asked)
        self._tried: set[str] = set()
        self._hopeful: list[tuple[Candidate, Step]] = []
        self._cached: Setup | None = None  # the caches alone, where they were no gain
        self._caches_harm = False
        self._may_group = True
        self._idle: set[str] = set()  # cures that did not do their part in a group
        self._optional = OptionalPackages()

    def run(self) -> Iterator[None]:
        if (stock := self.containers.stock(AS_DEPLOYED)).caches:
            step = self._contest([SHIP_CACHES], CACHES.title + ", filled twice" * stock.twice)
            self._caches_harm = step.outcome in ("wrong-output", "failed")
            if step.outcome != "kept" and not self._caches_harm and step.starts:
                self._cached = Setup((SHIP_CACHES,))
            yield
        while untried := self._untried():
            if why := self._why_not(candidate := untried[0]):
                self._dismiss(candidate, "not-tried", why)
            elif group := self._group(untried):
                self._contest_together(group)
            else:
                self._tried.add(candidate.cure.name)
                self._contest([candidate])
            yield
        if len(self._hopeful) > 1:  # gains that are each within the noise may add up
            together, steps = zip(*self._hopeful, strict=True)
            if self._contest(together).outcome == "kept":
                self.steps = [step for step in self.steps if step not in steps]
            else:
                self.steps.pop()
            yield

    def _dismiss(self, candidate: Candidate, outcome: Outcome, detail: str) -> None:
        self._tried.add(candidate.cure.name)
        self.steps.append(_step([candidate], outcome, detail))

    def _group(self, untried: Sequence[Candidate]) -> list[Candidate]:
        """Those that share one contest, where the first alone would leave no time for the rest."""
        start, wall_s = self.starts[self.best][-1].evidence, self.containers.wall_s[self.best]
        # Only a cure that names its cost can show, among others, that it does its part.
        group = [
            each
            for each in untried
            if not (self._why_not(each) or each.asked_for) and each.cost_s(start) is not None
        ]
        # What a hidden package would have imported goes with it.
        hidden = {name for each in group for names in each.hides.values() for name in names}
        group = [each for each in group if hidden.isdisjoint(each.hides)]
        if not (self._may_group and len(group) > 1 and group[0] is untried[0]):
            return []
        fills_s = sum(self._fill_s(self.best.plus(*e), e, wall_s) for e in (group[:1], group[1:]))
        return [] if self.clock.has(fills_s + 2 * CONTEST_STARTS * wall_s, wall_s) else group

    def _contest_together(self, group: Sequence[Candidate]) -> None:
        step = self._contest(group)
        if step.outcome == "kept":
            self._tried.update(step.cures)
        elif idle := [each for each in group if each.cure.name in self._idle]:
            self.steps.pop()  # the others get a contest without them
            for each in idle:
                self._dismiss(each, "no-gain", tuning.COST_STAYED)
        else:
            self._may_group = False
            if step.detail == OUT_OF_TIME:
                self.steps.pop()

    def _untried(self) -> list[Candidate]:
        """The largest expected gain first."""
        seen = self._seen(self.best)
        found = [*candidates.offers(seen), *self._optional.offers(seen.warm, seen.start_s)]
        if self._cached and not self.best.ships("caches"):  # only its start shows why not
            found = [each for each in found if not each.needs_caches]
            found += [e for e in candidates.offers(self._seen(self._cached)) if e.needs_caches]
        offered = {each.cure.name: each for each in found}
        for cure in self._asked:
            own = Candidate(cure, needs=candidates.needed(cure, seen.files))
            offered[cure.name] = replace(offered.get(cure.name, own), cure=cure, asked_for=True)
        new = [each for name, each in offered.items() if name not in self._tried]
        return sorted(new, key=lambda each: -each.expected_s)

    def _seen(self, setup: Setup) -> Seen:
        containers = self.containers
        ordered = sorted(self.starts[setup], key=lambda each: tuning.read(each).done_s)
        typical, stock = ordered[(len(ordered) - 1) // 2], containers.stock(setup)
        env = dict([*containers.theirs.items(), *setup.env.items()])
        return Seen(
            warm=typical.evidence,
            start_s=tuning.read(typical).done_s,
            cold=stock.cold.evidence,
            versions=containers.plain.ledger.draft.versions,
            env={k: v for k, v in env.items() if isinstance(k, str) and v is not None},
            shipped=setup.folders(stock),
            others=() if setup.ships("others") else stock.others,
            files=containers.plain.lookout.files_used or (),
            has_bytecode=containers.has_bytecode,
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

    def _contest(self, new: Sequence[Candidate], title: str = "") -> Step:
        containers, old = self.containers, self.best
        added = list(new)
        lacks_caches = not (old.ships("caches") or self._caches_harm)
        if lacks_caches and any(each.needs_caches for each in new):
            added.insert(0, SHIP_CACHES)
        setup = old.plus(*added)
        old_wall_s = containers.wall_s[old]
        old_s = tuning.read(self.starts[old][-1]).done_s
        share = 0.5 if SHIP_CACHES in new else 1 - sum(each.expected_s for each in new) / old_s
        wall_s = old_wall_s * max(share, 0.2)
        if not self.clock.has(self._fill_s(setup, added, wall_s) + wall_s, wall_s):
            step = _step(new, "not-tried", OUT_OF_TIME)
        else:
            name = listed(each.cure.name for each in new)
            try:
                if not containers.is_stocked(setup):
                    containers.plain.say(f"filling the cache for {name} (untimed)")
                    containers.stock(setup)
                decision = self._rounds(setup, new, name)
            except FillFailed as failure:
                decision = Decision("failed", 0, _first_line(str(failure)))
            step = self._concluded(setup, added, decision)
            if decision.hopeful and len(new) == 1 and SHIP_CACHES not in new:
                self._hopeful.append((new[0], step))
            elif decision.outcome != "kept" and setup != Setup((SHIP_CACHES,)):
                containers.forget(setup, self.best)
        step.title = title or step.title
        if step.outcome == "kept":
            self._hopeful = [pair for pair in self._hopeful if pair[0] not in new]
        self.steps.append(step)
        return step

    def _fill_s(self, setup: Setup, added: Sequence[Candidate], wall_s: float) -> float:
        containers = self.containers
        if containers.is_stocked(setup):
            return 0.0
        if any(each.cure.fill == "anew" for each in added):
            return containers.fill_s + wall_s * containers.stock(self.best).twice
        return containers.wall_s[self.best]

    def _rounds(self, setup: Setup, new: Sequence[Candidate], name: str) -> Decision:
        """The best setup's latest start opens the first round, and then the two take turns."""
        containers, old = self.containers, self.best
        before, after = self.starts[old][-1:], self.starts[setup]
        while True:
            turns = [(old, before), (setup, after)] if after else [(setup, after)]
            for side, starts in turns:
                what = f"with {name}" if side == setup else f"without {name}"
                containers.plain.say(f"start {len(starts) + 1} {what}")
                attempt = containers.start(side, "with" if side == setup else "without")
                if fault := _fault(attempt):
                    unfair = Decision("not-tried", 0, f"a start without it failed: {fault.detail}")
                    return fault if side == setup else unfair
                starts.append(attempt)
                if side == old:
                    self.starts[old].append(attempt)
            if len(new) > 1 and (idle := _idle(new, before, after)):
                self._idle.update(idle)
                return Decision("no-gain", 0, f"the cost that {listed(idle)} should remove stayed")
            walls = containers.wall_s[old], containers.wall_s[setup]
            decision = tuning.decide(
                _readings(before),
                _readings(after),
                tuning.noise(map(_readings, self.starts.values())),
                cost_fell_s=_cost_fell_s(new, before, after),
                last=not self.clock.has(sum(walls), min(walls)),
            )
            if decision:
                return decision

    def _concluded(self, setup: Setup, added: Sequence[Candidate], decision: Decision) -> Step:
        containers = self.containers
        if containers.is_stocked(setup) and not containers.stock(setup).caches:
            added = [each for each in added if each is not SHIP_CACHES]  # there are none
        step = _step(added, decision.outcome, decision.detail)
        step.starts = len(self.starts[setup])
        if decision.outcome not in ("wrong-output", "failed", "not-tried"):
            step.saved_s = decision.saved_s
        if decision.outcome == "kept":
            earlier_bytes = sum(each.ships_bytes or 0 for each in self.steps)
            step.ships_bytes = containers.size_bytes(setup) - earlier_bytes
            self.best = setup
            containers.plain.say(f"{step.title} takes off {seconds(decision.saved_s)}")
        return step


def _readings(starts: Sequence[Attempt]) -> list[tuning.Reading]:
    return [tuning.read(each) for each in starts]


def _fault(attempt: Attempt) -> Decision | None:
    if attempt.evidence.error:
        return Decision("failed", 0, _first_line(attempt.evidence.error))
    return Decision("wrong-output", 0, attempt.wrong.detail) if attempt.wrong else None


def _first_line(error: str) -> str:
    """A server's last output follows it."""
    return error.partition("\n")[0].removesuffix(" Its last output:")


def _idle(
    new: Sequence[Candidate], before: Sequence[Attempt], after: Sequence[Attempt]
) -> list[str]:
    """The cures of a group that would only ride on the others' gain."""
    falls = {each.cure.name: _cost_fell_s([each], before, after) for each in new}
    return [name for name, s in falls.items() if s is not None and s < tuning.LEAST_GAIN_S / 2]


def _cost_fell_s(
    new: Sequence[Candidate], before: Sequence[Attempt], after: Sequence[Attempt]
) -> float | None:
    def cost_s(starts: Sequence[Attempt]) -> float | None:
        costs = [[each.cost_s(start.evidence) for each in new] for start in starts]
        if any(None in row for row in costs):
            return None
        return statistics.median(sum(filter(None, row)) for row in costs)

    old_s, new_s = cost_s(before), cost_s(after)
    return None if old_s is None or new_s is None else old_s - new_s


def _step(cures: Sequence[Candidate], outcome: Outcome, detail: str) -> Step:
    env = Setup(tuple(cures)).env
    return Step(
        cures=[each.cure.name for each in cures],
        title=listed((each.cure.title for each in cures), len(cures)),
        outcome=outcome,
        detail=detail,
        env={f"{k.variable} {k.name}" if isinstance(k, Flag) else k: v for k, v in env.items()},
        risk="; ".join(each.cure.risk for each in cures if each.cure.risk),
    )
