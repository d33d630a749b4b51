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
    heals: bool | None = None  # This says whether the next start hit, if one was made.
    detail: str = ""


class TriedSetting(Struct, kw_only=True):
    """A setting that was tried: the cache was filled again under it, and the drill repeated."""

    env: dict[str, str]
    works: bool
    ready_s: float | None = None


class Drill(Struct, kw_only=True):
    """The worst of a drill's trials, and what to do about it."""

    name: str
    of: str  # This is the id of the plain result.
    outcome: Outcome | None = None  # A drill that was skipped has none.
    cost: float | None = None  # This is ready_s, divided by that of the plain warm start.
    heals: bool | None = None
    summary: str = ""
    advice: str = ""
    cure: TriedSetting | None = None
    trials: list[Trial] = []


class Snapshot(Struct, kw_only=True):
    """An image of the ready program: what it costs, and what its restored copies share."""

    image_bytes: int | None = None  # The route's size also counts the files that go with it.
    dump_s: float | None = None
    gpu_processes: int = 0  # This many processes were taken off a GPU.
    settings: dict[str, str] = {}  # The program was started with these variables.
    from_disk_s: float | None = None  # A start took this long with the image out of the page cache.
    why_not_from_disk: str | None = None
    call_before_s: float | None = None  # This is the steady state of a warm start.
    repeated_fields: list[str] = []  # These differ between real starts, but not between copies.
    shared_generators: list[str] | None = None  # The same holds for these modules' random numbers.
    connections: list[str] = []  # These were open, and are closed in each copy.
    secrets: list[str] = []  # Only their names are kept.


class Route(Struct, kw_only=True):
    """One way to ship compiled work."""

    name: str
    of: str  # This is the id of the implementation.
    rank: int | None = None  # Routes with a right output are ranked by ready_s. Eager is not.
    against_eager: float | None = None  # This is ready_s, divided by eager's.
    build_s: float | None = None  # The build took this long from its spawn to its artifact.
    size_bytes: int | None = None
    covers: str = ""  # This names the shapes that it serves without compiling.
    covers_all: bool | None = None
    private_api: list[str] = []
    recipe: str | None = None  # Only the winner has one. It is Python source or shell lines.
    why_no_recipe: str | None = None  # This says how the recipe failed in a fresh process.
    saved: str | None = None  # The artifact was saved here.
    without_model_s: float | None = None  # A script that only calls the package took this long.
    why_not_without_model: str | None = None
    snapshot: Snapshot | None = None
