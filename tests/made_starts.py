"""The evidence of a command's start with known times."""

from coldwarm.evidence.model import Evidence
from coldwarm.protocol import events


def made_start(import_s=2, compile_s=0, own_s=1, small_imports=0, sampled=False, name="heavy"):
    """Python's start, imports, a graph, the program's own work and the exit; a thread beside."""
    main = {"pid": 7, "tid": 7}
    spans, now = [], 100.1

    def add(part, began, seconds, **fields):
        spans.append(events.Span(**main | fields, part=part, began=began, t=began + seconds))
        return began + seconds

    add("program", now, 0, kind="start", other=8, name="prefetch", users=True)
    add("weights", now, 1.5, kind="timer", name="load", tid=8)
    add("exit", now + 1.5, 0, kind="end", tid=8)
    now = add("imports", now, import_s, kind="import", name=name, where="app.py:1")
    for number in range(small_imports):
        now = add("imports", now, 0.05 + number / 500, kind="import", name=f"small{number}")
    graph = events.Graph(**main, graph=1, t=now, name="Net.forward", where="app.py:9")
    add("cache_load", now + 0.5, 0.25, graph=1)
    if compile_s:
        add("compile", now + 0.75, compile_s, graph=1)
    now = add("tracing", now, 1 + compile_s, graph=1)
    sample = events.StackSample(7, now, now + own_s, "warm_up", "app.py:12", "")
    now = add("exit", now + own_s, 0, kind="end")
    return Evidence(
        spawned=100.0,
        ready=now + 0.5,
        exited=now + 0.5,
        processes=(events.ProcessStarted(**main, t=100.1, ppid=1, argv=("python", "app.py")),),
        graphs=(graph,),
        spans=tuple(spans),
        stacks=(events.Stacks(**main, t=now, samples=(sample,)),) if sampled else (),
    )
