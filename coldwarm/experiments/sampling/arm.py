"""The arm of `run` and `exec`: a cold start, the warm starts on its cache, and their findings."""

import dataclasses
from contextlib import ExitStack

from coldwarm.evidence.model import Evidence
from coldwarm.experiments import reference
from coldwarm.experiments.arm import STEADY_ROUNDS, Arm, Turn
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.sampling import baseline
from coldwarm.experiments.sampling.explain import explain
from coldwarm.experiments.starts import StartOptions
from coldwarm.judge import findings, first_run, key_diff, outputs, verdict
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.judge.misses import Explanation
from coldwarm.judge.steady_findings import warm_may_be_slower
from coldwarm.launch.sandbox import Sandbox
from coldwarm.results.model import Sample
from coldwarm.results.revision import BASE


class SampleArm(Arm):
    """Takes one sample in each round."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self.cache: CacheState | None = None  # as the latest cold start left it
        self._explanation: Explanation | None = None
        self._compiles_nothing = False
        self._has_started = False

    def new_sandbox(self, number: int, held: ExitStack) -> Sandbox:
        return held.enter_context(self.runner.sandbox(number))

    def after_cold_start(self, cache: CacheState) -> None:
        """A subclass can look at the cache here, before any warm start has met it."""

    def take(self, number: int, held: ExitStack) -> Turn:
        sandbox, steady = self.new_sandbox(number, held), number <= STEADY_ROUNDS
        if self._compiles_nothing:  # so one start is both the cold and the warm one
            self._say("", number)
            only = self.runner.start(
                CacheState(sandbox), "warm", StartOptions(steady=steady, is_cold=True)
            )
            turn = Turn.of(only, size=0)
            turn.sample.cold = only.start
            return turn
        self._say("cold ", number)
        # The steady state of later cold starts would only confirm that the warm one is no slower.
        steady = steady and (not self.turns or warm_may_be_slower(self.turns[0].sample))
        cold, self.cache = self.runner.fill(sandbox, "cold", StartOptions(steady=steady))
        if cold.evidence.error:
            return Turn(Sample(cold=cold.start), {"cold": cold})
        self.after_cold_start(self.cache)
        return self._warm_starts(cold, self.cache, number)

    def retake(self, spoiled: Turn, number: int, held: ExitStack) -> Turn:
        """Keep the cold start if it is sound and the warm ones left its cache unchanged."""
        cold, *warms = spoiled.starts.values()
        stored = any(file.role != "inert" for each in warms for file in each.evidence.written)
        if spoiled.spoiled_by or cold.is_spoiled or stored or not (warms and self.cache):
            return self.take(number, held)
        return self._warm_starts(cold, self.cache, number)

    def _say(self, kind: str, number: int) -> None:
        settings = self.session.settings
        total = (
            f"at most {max(settings.runs, settings.max_runs)}"
            if settings.against
            else settings.runs
        )
        self.runner.say(f"{kind}start {number} of {total}")

    def _warm_starts(self, cold: JudgedStart, cache: CacheState, number: int) -> Turn:
        warms: list[JudgedStart] = []
        options = StartOptions(steady=number <= STEADY_ROUNDS, profile=number == 1)
        while len(warms) < self.session.settings.warm_runs and not any(
            w.evidence.error for w in warms
        ):
            label = f"warm{len(warms) + 1}" if warms else "warm"
            self._say(f"{label} ", number)
            warms.append(self.runner.start(cache, label, StartOptions() if warms else options))
        is_first, self._has_started = not self._has_started, True
        if not is_first or warms[-1].evidence.error:
            return self._turn(cold, warms)
        return self._first_turn(cold, warms, cache)

    def _first_turn(self, cold: JudgedStart, warms: list[JudgedStart], cache: CacheState) -> Turn:
        """Do the untimed work that needs a first sample, and see whether that sample stands."""
        runner, known, warm = self.runner, self.runner.known, warms[0].evidence
        if known.outside.search(cache.sandbox, cold.evidence, *(each.evidence for each in warms)):
            known.first = known.first or cold.evidence
            turn = self._turn(cold, warms)
            return dataclasses.replace(
                turn, spoiled_by="the sample did not account for that cache", is_void=True
            )
        loss = first_run.largest_loss(cold.evidence, warm, known.outside.made_once)
        if isinstance(self.job, ScenarioJob) and reference.supplies_bytecode_now(
            self.session, self.job, cold.evidence
        ):
            reference.make(self.session, [self.job], priming=[self.job])
            loss = first_run.loss_to_missing_bytecode(cold.evidence, warm) or loss
        if loss and not loss.is_tolerated(cold.evidence, self.session.settings.runs):
            known.first = known.first or cold.evidence
            return dataclasses.replace(self._turn(cold, warms), spoiled_by=loss.reason)
        if not known.first and outputs.needs_second_cold(warm, cold.evidence):
            self.second_cold_start()
        turn = self._turn(cold, [runner.judge(cache, each.evidence) for each in warms])
        turn.findings = [loss.finding()] if loss else []
        return turn

    def second_cold_start(self) -> None:
        self.runner.say("another cold start, to see what differs anyway (untimed)")
        with self.runner.sandbox("first") as sandbox:
            self.runner.known.first = self.runner.fill(sandbox, "first")[0].evidence

    def _turn(self, cold: JudgedStart, warms: list[JudgedStart]) -> Turn:
        warm, *later = warms
        sample = Sample(
            cold=cold.start,
            warm=warm.start,
            verdict=warm.verdict,
            later_warm=[each.start for each in later],
            later_verdicts=[each.verdict for each in later if each.verdict],
            cache_bytes=sum(f.size for f in cold.evidence.covered_writes() if f.role != "scratch"),
        )
        names = ["cold", "warm", *(f"later warm ({n})" for n in range(2, len(warms) + 1))]
        return Turn(sample, dict(zip(names, [cold, *warms], strict=True)))

    def record(self, turn: Turn) -> None:
        super().record(turn)
        warm, settings = turn.starts.get("warm"), self.session.settings
        if not (warm and self.cache):
            return
        cold = turn.starts.get("cold", warm).evidence
        if warm.verdict and self.job.variant in ("", BASE):
            self.builder.timed.add(cold, warm.evidence, self.runner.known.outside.sampled)
            self.session.timed[self.job.id] = self.builder.timed
        for each in list(turn.starts.values())[1:]:
            if each.verdict:
                self._add_findings(self.cache, cold, each)
        self.builder.add_findings(self.runner.known.outside.findings)
        if settings.baseline and self.is_active:
            baseline.add(self, cold)
        stores = cold.written or cold.builds or cold.lookups
        wants_more = cold.is_command or settings.baseline or settings.warm_runs > 1
        self._compiles_nothing = warm.verdict == "none" and not (stores or wants_more)
        if self.cache.outputs and self.session.keep:  # they can be large, and are of no use there
            self.cache.outputs.unlink(missing_ok=True)

    def _add_findings(self, cache: CacheState, cold: Evidence, warm: JudgedStart) -> None:
        missed = warm.verdict in ("miss", "partial")
        changed = missed and key_diff.changed_pairs(cold, warm.evidence)
        if changed and self.session.settings.explain and self._explanation is None:
            self._explanation = explain(self.runner, cache.sandbox)
        case = self.runner.case(cache, warm.evidence)
        self.builder.draft.rests_on = verdict.rests_on(cold, warm.evidence)
        self.builder.add_findings(findings.for_sample(case, self._explanation))
