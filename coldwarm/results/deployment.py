"""What `rehearse` and `routes` add to a result."""

from typing import Literal

from msgspec import Struct

# "recompiled" is a miss or a partial hit; "ran" is a start whose verdict is none or unproven.
Outcome = Literal["hit", "ran", "recompiled", "hung", "crashed", "wrong-output"]


class Trial(Struct, kw_only=True):
    """One start that a drill put to the test."""

    label: str
    outcome: Outcome
    ready_s: float | None = None
    heals: bool | None = None  # whether the next start hit; None where none was needed or made
    detail: str = ""


class TriedSetting(Struct, kw_only=True):
    """A setting that was tried: the cache was filled again under it, and the drill repeated."""

    env: dict[str, str]
    works: bool
    ready_s: float | None = None


class Drill(Struct, kw_only=True):
    """The worst of a drill's trials, and what to do about it."""

    name: str
    of: str  # the id of the plain result
    outcome: Outcome | None = None  # None where it was skipped
    cost: float | None = None  # ready_s over that of the plain warm start
    heals: bool | None = None
    summary: str = ""
    advice: str = ""
    cure: TriedSetting | None = None
    trials: list[Trial] = []


class Route(Struct, kw_only=True):
    """One way to ship compiled work."""

    name: str
    of: str  # the id of the implementation
    rank: int | None = None  # by ready_s, among the right ones; eager is the floor and has none
    against_eager: float | None = None  # ready_s over eager's
    build_s: float | None = None  # from spawning the build to its artifact
    size_bytes: int | None = None
    covers: str = ""  # the shapes that it serves without compiling
    covers_all: bool | None = None
    private_api: list[str] = []
    recipe: str | None = None  # Python source or shell lines; only the winner has one
    why_no_recipe: str | None = None  # how the winner's failed in a fresh process
    saved: str | None = None  # where the artifact is
    without_model_s: float | None = None  # spawn to result of a script that only calls the package
    why_not_without_model: str | None = None
