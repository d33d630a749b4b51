"""Make the table `compiled` from the evidence of a result's starts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from coldwarm.evidence.model import Evidence, in_windows
from coldwarm.judge import account, lost_hook
from coldwarm.judge.compiled.variations import Variation, variations
from coldwarm.judge.statistics import median
from coldwarm.protocol.events import Graph, Signature
from coldwarm.results.compiled import NOTHING_SEEN, Compiled, VaryingSize
from coldwarm.timeline import graphs as graph_times

Key = tuple[str, ...]  # It names a function in the same way in every start.


@dataclass
class Function:
    """The graphs that one process made of one function, or inherited through a fork."""

    graphs: list[Graph] = field(default_factory=list)
    signatures: list[Signature] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)  # The tracer gave these reasons for its graphs.
    seconds: float | None = None

    @property
    def name(self) -> str:
        return (self.signatures or self.graphs)[0].name

    @property
    def is_users(self) -> bool:
        return any(each.users for each in self.signatures)

    @property
    def where(self) -> str:
        defined = self.signatures[0].defined if self.signatures else ""
        return defined if self.is_users else self.graphs[0].where or defined

    @cached_property
    def variations(self) -> list[Variation]:
        return variations(self.signatures) if len(self.graphs) > 1 else []

    @property
    def unexplained_guards(self) -> list[str]:
        """Return the guards that name none of the arguments that are known to have varied."""
        named = [each.argument for each in self.variations if each.argument]
        others = (guard for guard in self.guards if not any(_names(guard, n) for n in named))
        return list(dict.fromkeys(others))

    @property
    def varies(self) -> list[str]:
        phrases = [each.phrase for each in self.variations]
        phrases += [f"the guard {guard}" for guard in self.unexplained_guards]
        return [] if len(self.graphs) == 1 else phrases or [NOTHING_SEEN]


Functions = dict[Key, Function]


def _names(guard: str, argument: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(argument)}(?!\w)", guard))


def _can_be_counted(start: Evidence) -> bool:
    if not start.processes or start.blind or start.covered_notes("unknown-graph"):
        return False
    if account.uncounted_entries(start) or any(lost_hook.findings(start)):
        return False
    return bool(start.graphs) or not (start.unwatched or account.work(start).any)


def functions(start: Evidence) -> Functions | None:
    """Return the functions that the verdict covers, or None if they could not be counted."""
    if not _can_be_counted(start):
        return None
    signatures = {(each.pid, each.graph): each for each in start.signatures}
    guards = {(note.pid, note.graph): note.text for note in start.covered_notes("recompile")}
    refused = {(note.pid, note.graph) for note in start.covered_notes("recompile-limit")}
    seconds = graph_times.seconds(start)
    found: dict[tuple[int, Key], Function] = defaultdict(Function)
    for pid, graph in _with_inherited(start):
        number = graph.pid, graph.graph
        if graph.is_builtin or number in refused or not in_windows(start.windows, graph.t):
            continue
        known = signatures.get(number)
        key = (known.tracer, known.name, known.defined, known.program) if known else (graph.name,)
        function = found[pid, key]
        function.signatures += [known] if known else []
        function.guards += [guards[number]] if number in guards and function.graphs else []
        function.graphs.append(graph)
        if seconds is not None:
            function.seconds = (function.seconds or 0.0) + seconds.get(number, 0.0)
    return _busiest((key, function) for (_, key), function in found.items())


def _with_inherited(start: Evidence) -> Iterator[tuple[int, Graph]]:
    """Yield the graphs of each process that made any, after those from before it was forked."""
    forks = {each.pid: each for each in start.processes if each.forked_by}
    own = defaultdict(list)
    for graph in start.graphs:
        own[graph.pid].append(graph)
    for pid, graphs in own.items():
        fork, ancestors = forks.get(pid), {pid}
        while fork and fork.ppid not in ancestors:
            ancestors.add(fork.ppid)
            graphs = [each for each in own.get(fork.ppid, ()) if each.t < fork.t] + graphs
            fork = forks.get(fork.ppid)
        yield from ((pid, graph) for graph in graphs)


def _busiest(found: Iterable[tuple[Key, Function]]) -> Functions:
    """Keep, for each key, the function with the most graphs, and among those the slowest."""
    return dict(sorted(found, key=lambda pair: (len(pair[1].graphs), pair[1].seconds or 0)))


def rows(
    colds: Sequence[Functions | None], warms: Sequence[Functions | None]
) -> list[Compiled] | None:
    """Join what `functions` gave for each start. The costliest row comes first."""
    known = [[start for start in starts if start is not None] for starts in (colds, warms)]
    if not any(known):
        return None
    table = []
    every = (pair for starts in known for start in starts for pair in start.items())
    for key, function in _busiest(every).items():
        cold_s, warm_s = (
            median(start[key].seconds for start in starts if key in start) for starts in known
        )
        sizes = [
            VaryingSize(argument=each.argument, dimension=each.dimension, seen=each.sizes)
            for each in function.variations
            if each.dimension is not None
        ]
        table.append(
            Compiled(
                name=function.name,
                where=function.where,
                graphs=len(function.graphs),
                cold_s=cold_s and round(cold_s, 4),
                warm_s=warm_s and round(warm_s, 4),
                varies=function.varies,
                sizes=sizes,
            )
        )
    return sorted(table, key=lambda row: -(row.cold_s or 0) - (row.warm_s or 0))
