"""What `tune` adds to a result."""

from typing import Literal

from msgspec import Struct

Outcome = Literal[
    "kept",
    "no-gain",  # Any gain is within the noise.
    "deferred",  # The program is ready sooner, and does the work afterwards.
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
    env: dict[str, str | None] = {}  # None removes a variable.
    saved_s: float | None = None  # This compares medians without the exit. It can be negative.
    ships_bytes: int | None = None  # The saved folder grows by this much, or shrinks.
    starts: int = 0  # This many timed starts had the cure.
    risk: str = ""


class Tuning(Struct, kw_only=True):
    """The search behind a tuned start."""

    of: str  # This is the id of the result as deployed.
    steps: list[Step] = []
    checked: bool = False  # The outputs could be compared.
    search_s: float | None = None  # This leaves out the ahead-of-time packages.
    time_limit_s: float | None = None
    from_saved: bool = False  # The figures are those of starts through the saved `run`.
    size_bytes: int | None = None
    saved: str | None = None  # This is the saved folder, if one was asked for.
    movable: bool | None = None
    variables: dict[str, str | None] = {}  # `run` sets these. COPY is its copy of the caches.
    notes: list[str] = []
