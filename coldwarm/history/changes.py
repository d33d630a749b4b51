"""What `compare` and `check` conclude. This is also their JSON output."""

from typing import Literal

from msgspec import Struct

# A size is "slower" when it grew. "broken" and "fixed" are for what needs no statistics.
Outcome = Literal["slower", "faster", "same", "inconclusive", "broken", "fixed"]
WHOLE_RUN = "store"  # the id of a change that concerns no single result


class Growth(Struct, kw_only=True):
    """The phase, or the kind of work, that moved the most."""

    name: str
    before_s: float
    after_s: float


class Change(Struct, kw_only=True):
    id: str
    subject: str
    title: str
    outcome: Outcome
    regression: bool = False
    accepted: bool = False
    unit: Literal["s", "bytes"] | None = None
    before: float | None = None
    after: float | None = None
    ratio: float | None = None  # after / before
    low: float | None = None  # the ratio's 95% interval
    high: float | None = None
    detail: str = ""
    since: str | None = None  # when the first run that showed it started
    since_run: str | None = None
    runs: int = 1  # how many runs have shown it
    phase: Growth | None = None
    part: Growth | None = None
    grew: list[str] = []  # as in "import of scipy, +800 ms"
    changed_with: list[str] = []


class Judgement(Struct, kw_only=True):
    run_id: str
    started: str
    against: str
    changes: list[Change] = []
    steps: list[Change] = []  # earlier in the history
    notes: list[str] = []
    undecided: list[str] = []  # why a job that shows no regression has not passed either
    accepted: list[Change] = []  # by this very check
    not_accepted: list[Change] = []  # slowdowns that it left, since the run did not measure them

    @property
    def regressions(self) -> list[Change]:
        return [change for change in (*self.changes, *self.steps) if change.regression]

    @property
    def gaps(self) -> list[Change]:
        """The regressions which say that the run itself could not be judged."""
        return [change for change in self.changes if change.id == WHOLE_RUN]

    @property
    def inconclusive(self) -> list[Change]:
        return [change for change in self.changes if change.outcome == "inconclusive"]

    @property
    def passed(self) -> bool:
        return not (self.regressions or self.undecided)


def gap(subject: str, detail: str, title: str = "newest run") -> Change:
    """What could not be judged fails the gate as a regression does."""
    return Change(
        id=WHOLE_RUN, subject=subject, title=title, outcome="broken", regression=True, detail=detail
    )
