"""Find caches that can never hit, since each start keeps them in a new temp folder."""

import os
from collections import defaultdict
from collections.abc import Iterator

from coldwarm.evidence.accesses import Access, FileTrace, within
from coldwarm.evidence.model import Evidence
from coldwarm.results.findings import Finding
from coldwarm.timeline.model import union_s
from coldwarm.value_text import listed, seconds

LEAST_COST_S, LEAST_SHARE = 0.1, 0.02
WRITES = ("write", "update", "rename")
KEEP_FOLDER = "one fixed folder that the program can write, and keep that folder between starts."


def findings(warm: Evidence, trace: FileTrace, temp: str) -> Iterator[Finding]:
    """Report the files that a traced warm start sought in a new folder of `temp`, and then made."""
    made = [a.path for a in trace.accesses if a.action == "mkdir" and not a.existed]
    known = [path for paths in warm.folders.values() for path in paths]
    known += [build.output for build in warm.builds if build.output]
    by_path: dict[str, list[Access]] = defaultdict(list)
    for access in sorted(trace.accesses, key=lambda access: access.t):
        if within(access.path, temp):
            by_path[access.path].append(access)
    for folder in dict.fromkeys(path for path in made if os.path.dirname(path) == temp):
        if any(within(path, folder) for path in known):
            continue  # A compiler's miss has a finding of its own.
        inside = (own for path, own in by_path.items() if within(path, folder))
        making = {own[0].path: times for own in inside if (times := _making_time(own, trace))}
        cost_s = union_s(making.values())
        if cost_s >= max(LEAST_COST_S, LEAST_SHARE * warm.lifetime_s):
            names = sorted(making, key=lambda path: making[path][0] - making[path][1])
            yield _finding(warm, folder, [os.path.relpath(n, folder) for n in names], cost_s)


def _making_time(accesses: list[Access], trace: FileTrace) -> tuple[float, float] | None:
    """Return when a file was sought in vain and when it was written, if both happened."""
    first = accesses[0]
    write = next((each for each in accesses if each.action in WRITES), None)
    if first.existed or first.action not in ("look", "read") or not write:
        return None
    state = trace.files.get(first.path)  # The program may have deleted it.
    return None if state and state.content == "blank" else (first.t, write.t)


def _finding(warm: Evidence, folder: str, names: list[str], cost_s: float) -> Finding:
    message = (
        f"Each start looks for {listed(names, 2)} in a new temp folder, and so has to make it "
        f"again. That took {seconds(cost_s)} in an untimed warm start."
    )
    advice = f"Use {KEEP_FOLDER}"
    for note in warm.notes:
        if note.kind == "temp-variable" and within(note.text, folder):
            message += f" {note.where} puts that folder into {note.name}."
            advice = f"Have {note.name} name {KEEP_FOLDER}"
    return Finding(code="temp-cache", message=message, advice=advice, cost_s=cost_s)
