"""What `tune` adds to a result."""

from typing import Literal

from msgspec import Struct

Outcome = Literal[
    "kept",
    "no-gain",  # none beyond the noise
    "deferred",  # it is ready sooner, and does the work afterwards
    "exit-only",
    "slower-steady",
    "wrong-output",
    "failed",
    "not-tried",
]


class Step(Struct, kw_only=True):
    """One cure, or several that were tried as one, against the best start before it."""

    cures: list[str]
    title: str
    outcome: Outcome
    detail: str = ""
    env: dict[str, str | None] = {}  # None removes a variable
    saved_s: float | None = None  # between the medians, without the exit; negative if slower
    ships_bytes: int | None = None  # what it adds to the saved folder; negative if it takes away
    starts: int = 0  # timed ones, with the cure
    risk: str = ""


class Tuning(Struct, kw_only=True):
    """The search behind a tuned start."""

    of: str  # the id of the result as deployed
    steps: list[Step] = []
    checked: bool = False  # whether outputs could be compared
    search_s: float | None = None  # all of it, but for the ahead-of-time packages
    time_limit_s: float | None = None
    from_saved: bool = False  # the figures are of starts through the saved `run`
    size_bytes: int | None = None
    saved: str | None = None  # the folder, if one was asked for
    movable: bool | None = None
    variables: dict[str, str | None] = {}  # all that `run` sets; COPY is its copy of the caches
    notes: list[str] = []
