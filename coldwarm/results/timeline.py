"""What a start waited for. A timeline's rows are arrays and its times whole ms, to stay small."""

from msgspec import UNSET, Struct, UnsetType


class Top(Struct, kw_only=True):
    name: str  # This names a module, function, graph or child command.
    part: str
    spent_s: float
    where: str = ""  # This is the user's line, or the chain of importers.
    # True marks an estimate, which divides unnamed time as an untimed start's stacks do.
    sampled: bool | UnsetType = UNSET


class Label(Struct, array_like=True, frozen=True):
    part: str
    name: str


class Bar(Struct, array_like=True):
    began_ms: int  # This is counted from the spawn.
    ms: int
    label: int  # This is an index into `Timeline.labels`.
    depth: int  # This many of the lane's bars hold this one.
    # 0 means exact, 1 that the stretch is mostly this cost, and 2 that stack samples named it.
    guessed: int


class Lane(Struct, array_like=True):
    """One thread, or a whole process that is not Python."""

    name: str
    began_ms: int
    ms: int
    critical: list[tuple[int, int]]  # The critical path runs on this lane between these times.
    bars: list[Bar]


class Chart(Struct, kw_only=True):
    """One timed start."""

    ready_ms: int
    end_ms: int  # For a server this is later, since its first answers are drawn too.
    lanes: list[Lane]
    left_out: int = 0  # This many lanes are not drawn.


class GraphTimes(Struct, array_like=True):
    """The times of all graphs of one function, in the process that spent longest on them."""

    count: int
    tracing_ms: int
    load_ms: int
    compile_ms: int


class GraphRow(Struct, array_like=True):
    name: str
    cold: GraphTimes | None
    warm: GraphTimes | None


class Timeline(Struct, kw_only=True):
    """One cold and one warm start, as the page draws them."""

    labels: list[Label] = []
    cold: Chart | None = None
    warm: Chart | None = None
    graphs: list[GraphRow] = []
    graphs_left_out: int = 0
