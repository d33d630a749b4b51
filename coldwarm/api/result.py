"""A run that can show itself."""

import html

from msgspec import structs

from coldwarm.errors import ColdwarmError
from coldwarm.history import against
from coldwarm.history.changes import Judgement
from coldwarm.report.show import as_text
from coldwarm.results import model


class Run(model.Run, kw_only=True):
    """The result file's keys are its attributes. As text, and in a notebook, it is its table."""

    @classmethod
    def of(cls, run: model.Run) -> "Run":
        return cls(**structs.asdict(run))

    @property
    def judgement(self) -> Judgement | None:
        """Return what `against=` found, or None for a run without it."""
        return against.judge(self)

    def __repr__(self) -> str:
        return as_text(self) or f"Run {self.run_id}, which has no results"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


class GateFailed(ColdwarmError):
    """A gate that was asked for has failed. `run` holds the results, which have been saved."""

    exit_code = 3

    def __init__(self, run: Run, reasons: list[str]) -> None:
        super().__init__("\n".join(reasons))
        self.run = run


class Interrupted(KeyboardInterrupt):
    """`run` holds the samples that had finished. It has been saved."""

    def __init__(self, run: Run) -> None:
        super().__init__("Interrupted. The result holds the samples that had finished.")
        self.run = run
