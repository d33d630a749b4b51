"""Put together a start's evidence from its events, its files and what the supervisor saw."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from coldwarm.evidence.model import Build, Evidence, Role
from coldwarm.launch.builds import compilation
from coldwarm.launch.files import Sorter
from coldwarm.launch.process import Report, SeenCompiler
from coldwarm.launch.sandbox import Sandbox, Snapshot
from coldwarm.protocol import events

CCACHE_OUTCOMES: dict[str, events.Outcome] = {
    "direct_cache_hit": "hit",
    "preprocessed_cache_hit": "hit",
    "cache_miss": "miss",
    "recache": "off",
    "disabled": "off",
}
TRITON_HELPERS = ("cuda_utils.c", "hip_utils.c", "__triton_launcher.c")
TRITON_ASSEMBLERS = ("/triton/backends/", "/torch/bin/ptxas")

_decoder = msgspec.json.Decoder(events.AnyEvent)


def read_events(path: Path) -> Iterator[events.Event]:
    with path.open("rb") as file:
        for line in file:
            try:
                yield _decoder.decode(line)
            except msgspec.DecodeError as error:
                if line.endswith(b"\n"):  # else a kill cut it short
                    yield events.Note(kind="blind", name="an event", text=str(error))


def gather(
    evidence: Evidence, report: Report, sandbox: Sandbox, before: Snapshot, control: Path
) -> None:
    """`control` is the start's stem: its event file and its ccache log lie at it."""
    children, loads = _take_events(evidence, sandbox, control.with_suffix(".events"))
    sorter = Sorter(sandbox, evidence.folders)
    evidence.written, evidence.read = sorter.changes(before, sandbox.snapshot())
    changed = {file.path for file in evidence.written}
    for load in loads:
        path = sandbox.relative(load.path)
        if path and path in before and path not in changed:
            evidence.loaded.append(sorter.file(path, before[path].size, load.t))

    compilers = {seen.pid: seen for seen in report.compilers}
    for child in children:
        program = child.argv and shutil.which(child.argv[0], path=child.search_path)
        if program and os.path.basename(os.path.realpath(program)) not in ("ccache", "sccache"):
            ended = compilers[child.child].ended if child.child in compilers else child.t
            compilers[child.child] = SeenCompiler(
                child.child, child.argv, child.cwd, child.t, ended
            )
    builds = {
        (tuple(seen.argv), seen.pid): _build(seen, sandbox, sorter) for seen in compilers.values()
    }
    evidence.builds = sorted(filter(None, builds.values()), key=lambda build: build.began)
    when = evidence.calls[0].ended if evidence.calls else evidence.spawned
    evidence.lookups += _ccache_lookups(control.with_suffix(".ccache"), when)


def _take_events(
    evidence: Evidence, sandbox: Sandbox, path: Path
) -> tuple[list[events.Child], list[events.Load]]:
    children, loads = [], []
    for event in read_events(path):
        match event:
            case events.Span():
                evidence.spans.append(event)
            case events.Lookup():
                evidence.lookups.append(event)
            case events.Note():
                evidence.notes.append(event)
            case events.Process():
                evidence.processes.append(event)
            case events.Call():
                evidence.calls.append(event)
            case events.Stored():
                evidence.stored_keys.add(event.key)
            case events.Mark():
                evidence.marks[event.name] = event.t
            case events.Answer():
                evidence.answers.update(event.values)
            case events.Failure():
                evidence.failure = event
            case events.Child():
                children.append(event)
            case events.Load():
                loads.append(event)
            case events.Folder() if event.path:
                evidence.folders.setdefault(event.cache, set()).add(event.path)
                if sandbox.relative(event.path) is None:
                    evidence.outside[event.cache] = event.path
    helpers = {child.child for child in children if child.helper}
    for process in evidence.processes:
        if process.ppid in helpers or any("compile_worker" in word for word in process.argv):
            helpers.add(process.pid)
    # A helper's imports run beside the program, or inside a span that is counted already.
    evidence.spans = [span for span in evidence.spans if span.pid not in helpers]
    return children, loads


def _build(seen: SeenCompiler, sandbox: Sandbox, sorter: Sorter) -> Build | None:
    found = compilation(seen.argv, seen.cwd)
    if found is None:
        return None
    layer: str = "compiler"
    role: Role = "program"
    inside = found.output and sandbox.relative(found.output)
    if os.path.basename(found.source) in TRITON_HELPERS:
        layer, role = "triton_helpers", "toolchain"
    elif any(place in seen.argv[0] for place in TRITON_ASSEMBLERS):
        layer = "triton"
    elif inside and (rule := sorter.rule(inside)[1]).role in ("program", "toolchain"):
        layer, role = rule.layer, rule.role
    program = os.path.basename(seen.argv[0])
    when = seen.began, seen.ended, _stamp(found.output)
    return Build(layer, role, program, found.source, found.output, not inside, *when)


def rewritten_outputs(evidence: Evidence) -> set[str | None]:
    """What a start's compilers wrote, and something has written again since."""
    return {b.output for b in evidence.builds if _stamp(b.output) not in (None, b.output_stamp)}


def _stamp(path: str | None) -> int | None:
    try:
        return os.stat(path or "").st_ctime_ns
    except OSError:
        return None


def _ccache_lookups(log: Path, when: float) -> Iterator[events.Lookup]:
    """ccache's statistics log: a "# source" line, then the counters that its call raised."""
    name = None
    for line in log.read_text(errors="replace").splitlines() if log.exists() else ():
        if line.startswith("#"):
            name = os.path.basename(line[1:].strip())
        elif line in CCACHE_OUTCOMES:
            yield events.Lookup(t=when, layer="ccache", outcome=CCACHE_OUTCOMES[line], name=name)
