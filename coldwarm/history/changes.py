"""What `compare` and `check` conclude. This is also their JSON output."""

from typing import Literal

from msgspec import Struct

from coldwarm.history.metrics import Metric, Unit

# A size is "slower" when it grew. "broken" and "fixed" are for what needs no statistics.
Outcome = Literal["slower", "faster", "same", "inconclusive", "broken", "fixed"]
WHOLE_RUN = "store"  # A change that concerns no single result has this id.


class Growth(Struct, kw_only=True):
    """The phase, or the kind of work, that moved the most."""

    name: str
    before_s: float
    after_s: float


class Change(Struct, kw_only=True):
    """What happened to one figure or fact of one result.

    `ratio` is after / before, and `low` and `high` are its 95% interval. The change was first seen
    in the run `since_run`, which started at `since`, and has lasted for `runs` runs.
    """

    id: str
    subject: str
    title: str
    outcome: Outcome
    regression: bool = False
    accepted: bool = False
    unit: Unit | None = None
    before: float | None = None
    after: float | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    detail: str = ""
    since: str | None = None
    since_run: str | None = None
    runs: int = 1
    phase: Growth | None = None
    part: Growth | None = None
    grew: list[str] = []  # Each reads like "import of scipy, +800 ms".
    changed_with: list[str] = []

    @classmethod
    def of(cls, result_id: str, metric: Metric, after: float | None = None) -> "Change":
        """Begin the change of a metric. It is inconclusive until it has been judged."""
        return cls(
            id=result_id,
            subject=metric.subject,
            title=metric.title,
            outcome="inconclusive",
            unit=metric.unit,
            after=after,
        )


class Judgement(Struct, kw_only=True):
    run_id: str
    started: str
    against: str
    changes: list[Change] = []
    steps: list[Change] = []  # These happened earlier in the history.
    notes: list[str] = []
    undecided: list[str] = []  # These say why a run without a regression did not pass.
    accepted: list[Change] = []  # This very check accepted them.
    not_accepted: list[Change] = []  # These slowdowns stay, since the run did not measure them.

    @property
    def regressions(self) -> list[Change]:
        return [change for change in (*self.changes, *self.steps) if change.regression]

    @property
    def gaps(self) -> list[Change]:
        """A gap is a regression which says that the run itself could not be judged."""
        return [change for change in self.changes if change.id == WHOLE_RUN]

    @property
    def inconclusive(self) -> list[Change]:
        return [change for change in self.changes if change.outcome == "inconclusive"]

    @property
    def passed(self) -> bool:
        return not (self.regressions or self.undecided)


def gap(subject: str, detail: str, title: str = "newest run") -> Change:
    """Report that a run cannot be judged. That fails the gate, as a regression does."""
    return Change(
        id=WHOLE_RUN, subject=subject, title=title, outcome="broken", regression=True, detail=detail
    )
