"""What a start waited for. A timeline's rows are arrays and its times whole ms, to stay small."""

from msgspec import UNSET, Struct, UnsetType


class Top(Struct, kw_only=True):
    name: str  # a module, function, graph or child command
    part: str
    spent_s: float
    where: str = ""  # the user's line, or the chain of importers
    # True for an estimate: a share of this start's unnamed time, by an untimed start's stacks.
    sampled: bool | UnsetType = UNSET


class Label(Struct, array_like=True, frozen=True):
    part: str
    name: str


class Bar(Struct, array_like=True):
    began_ms: int  # since the spawn
    ms: int
    label: int  # its place in `Timeline.labels`
    depth: int  # how many of the lane's bars hold it
    # 0 is one thing; 1 a stretch that is mostly the thing; 2 one that stack samples have named.
    guessed: int


class Lane(Struct, array_like=True):
    """One thread, or a whole process that is not Python."""

    name: str
    began_ms: int
    ms: int
    critical: list[tuple[int, int]]  # from and to: where the inferred critical path runs on it
    bars: list[Bar]


class Chart(Struct, kw_only=True):
    """One timed start."""

    ready_ms: int
    end_ms: int  # later for a server, whose first answers are drawn too
    lanes: list[Lane]
    left_out: int = 0  # lanes


class GraphTimes(Struct, array_like=True):
    """Of all graphs of one function, in the process that spent longest on them."""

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
