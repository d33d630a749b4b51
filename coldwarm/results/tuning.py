"""What `tune` adds to a result."""

from typing import Literal

from msgspec import Struct

Goal = Literal["warm", "cold"]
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
    goal: Goal = "warm"  # The search was to shorten this start.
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


class Trade(Struct, kw_only=True):
    """What one change of code gains and costs. The result `@unchanged` has the other side."""

    title: str
    lines: str = ""  # These tell the user how to make the change.
    alters: str = ""  # This says what else is different afterwards.
    cold_s: float | None = None  # This runs until every first answer is in, without the exit.
    warm_s: float | None = None
    later_call_s: float | None = None  # This is the mean over the kinds of call.
    why_not_timed: str | None = None
    helps: list[Goal] = []  # The change shortens these starts beyond the noise.
    slower_by: float | None = None  # A later call takes this share longer, beyond the noise.
    pays_for_calls: dict[Goal, int] = {}  # After this many calls, that start's gain is used up.
    advised: bool = False
