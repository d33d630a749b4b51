"""An arm is one side of a comparison: a way to prepare and start a job, with a result of its own.

To add one, subclass `Arm`, write `take`, and hand it to `loop.compare` with the arms that it is to
be compared with. The loop does the interleaving, the retakes and the bookkeeping.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from coldwarm.experiments.result_builder import ResultBuilder
from coldwarm.experiments.runner import Runner
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result, Sample

STEADY_ROUNDS = 3  # later rounds leave steady state out


@dataclass
class Turn:
    """What an arm measured in one round."""

    sample: Sample
    starts: Mapping[str, JudgedStart]  # by the word that a message uses for each, such as "cold"
    findings: Sequence[Finding] = ()
    may_retake: bool = True  # False if a busy machine would not change what this turn is about
    spoiled_by: str | None = None  # a reason to take it again, other than a busy machine
    is_void: bool = False  # it measured the wrong thing, so it is taken again at any cost

    @classmethod
    def of(
        cls, warm: JudgedStart, findings: Sequence[Finding] = (), size: int | None = None
    ) -> "Turn":
        """Return the turn of an arm that makes one start in each round."""
        sample = Sample(warm=warm.start, verdict=warm.verdict, cache_bytes=size)
        return cls(sample, {"warm": warm}, findings)


class Arm:
    """The base of all arms. `prepare` and `take` may raise `Skipped`, which ends this arm alone."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.job, self.session = runner, runner.job, runner.session
        self.builder = ResultBuilder(runner.job)
        self.turns: list[Turn] = []  # those that were kept
        self.turn_s = 0.0  # how long the last one took, with all of coldwarm's own work
        self.is_prepared = False

    @property
    def is_active(self) -> bool:
        """False once the arm has failed or been skipped."""
        return self.builder.status == "ok"

    def prepare(self, resources: ExitStack) -> None:
        """Do the untimed work that comes before the first turn, such as building an artifact.

        What is put on `resources`, such as a helper process, lasts until the comparison is over.
        """

    def take(self, number: int, held: ExitStack) -> Turn:
        """Make the starts of round `number`, which counts from 1.

        What is put on `held`, such as a sandbox, lasts until the turn has been recorded.
        """
        raise NotImplementedError

    def retake(self, spoiled: Turn, number: int, held: ExitStack) -> Turn:
        """Take a turn again. An arm that can reuse a part of the spoiled one overrides this."""
        return self.take(number, held)

    def record(self, turn: Turn) -> None:
        """Enter a turn that the loop has decided to keep."""
        self.turns.append(turn)
        self.builder.add(turn.sample, turn.starts, turn.findings)
        self.runner.checks_cold_outputs = False

    def result(self) -> Result:
        """Return the result so far. It may be asked for at any moment."""
        known, draft = self.runner.known, self.builder.draft
        draft.device, draft.versions = known.device, dict(known.versions)
        draft.env, draft.outside = self.runner.recorded_env, known.outside.as_stored()
        return self.builder.result()
