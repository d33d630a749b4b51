"""Compute self times and flame-graph stacks from a Chrome trace."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

TraceEvent = dict[str, Any]

DEVICE_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
NO_WORK_CATEGORIES = ("trace", "overhead", "gpu_user_annotation")
WORKLOAD_CALL = re.compile(r"\bprogram\.py\W\d+\W* call$")


@dataclass
class Frame:
    event: TraceEvent
    stack: tuple[str, ...]  # The names run from the outermost frame to this one.
    end_us: float
    self_us: float


def read(path: str) -> list[TraceEvent]:
    """Return the events that have a duration."""
    with open(path, encoding="utf-8", errors="replace") as file:
        events = json.load(file, strict=False)["traceEvents"]
    return [event for event in events if event.get("ph") == "X" and "dur" in event]


def nest(events: Iterable[TraceEvent]) -> list[Frame]:
    """Give each event its stack, and the time that is not its children's."""
    threads = defaultdict(list)
    for event in events:
        threads[event.get("pid"), event.get("tid")].append(event)
    frames: list[Frame] = []
    for thread in threads.values():
        enclosing: list[Frame] = []
        for event in sorted(thread, key=lambda event: (event["ts"], -event["dur"])):
            start, end = event["ts"], event["ts"] + event["dur"]
            while enclosing and enclosing[-1].end_us <= start:
                enclosing.pop()
            stack: tuple[str, ...] = ()
            if enclosing:
                parent = enclosing[-1]
                end = min(end, parent.end_us)  # Rounding can let a child outlast its parent.
                parent.self_us -= end - start
                stack = parent.stack
            enclosing.append(Frame(event, (*stack, name_of(event)), end, end - start))
            frames.append(enclosing[-1])
    return frames


def name_of(event: TraceEvent) -> str:
    # Durations and Python's addresses would keep equal frames apart.
    return re.sub(r"\[[0-9.]+ [mun]?s\]$| at 0x[0-9a-f]+", "", str(event.get("name")))


def folded_stacks(events: list[TraceEvent]) -> tuple[str, str]:
    """Return the host's stacks and the device's, as lines of "outer;inner nanoseconds".

    A kernel stands on top of the host stack that launched it, where the trace links the two.
    """
    events = [event for event in events if _category(event) not in NO_WORK_CATEGORIES]
    host = nest(event for event in events if not _on_device(event))
    _drop_own_frames(host)
    launched_by = {_link(frame.event): frame.stack for frame in host if _link(frame.event)}
    device = [
        ((*launched_by.get(_link(event), ()), name_of(event)), event["dur"])
        for event in filter(_on_device, events)
    ]
    return _fold((frame.stack, frame.self_us) for frame in host), _fold(device)


def _drop_own_frames(frames: list[Frame]) -> None:
    """In the thread that calls the workload, keep only what lies within those calls."""
    calls = [frame for frame in frames if WORKLOAD_CALL.search(frame.stack[-1])]
    names, threads = {call.stack[-1] for call in calls}, {call.event.get("tid") for call in calls}
    for frame in frames:
        if frame.event.get("tid") in threads:
            depth = next((n for n, name in enumerate(frame.stack) if name in names), None)
            frame.stack = () if depth is None else ("call", *frame.stack[depth + 1 :])


def _fold(stacks: Iterable[tuple[tuple[str, ...], float]]) -> str:
    totals: dict[tuple[str, ...], float] = defaultdict(float)
    for stack, microseconds in stacks:
        totals[stack] += microseconds
    return "".join(
        f"{';'.join(' '.join(name.replace(';', ',').split()) for name in stack)} {nanoseconds}\n"
        for stack, microseconds in sorted(totals.items())
        if stack and (nanoseconds := round(microseconds * 1e3)) > 0
    )


def _category(event: TraceEvent) -> str:
    return str(event.get("cat", "")).lower()


def _on_device(event: TraceEvent) -> bool:
    # Some traces have no category.
    details = {"kernel_details", "memcpy_details", "memset_details"}
    return _category(event) in DEVICE_CATEGORIES or not details.isdisjoint(event.get("args", ()))


def _link(event: TraceEvent) -> str:
    args = event.get("args", {})
    keys = ("correlation", "correlation_id", "correlation id")
    return next((str(args[key]) for key in keys if key in args), "")
