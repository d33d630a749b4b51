"""Put together a start's evidence from its events, its files and what the supervisor saw."""

import contextlib
import dataclasses
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from coldwarm import registry
from coldwarm.evidence.model import CompilerRun, Evidence, File
from coldwarm.evidence.observed import Ending
from coldwarm.launch.builds import compilation, pool_marks
from coldwarm.launch.process import SeenCompiler
from coldwarm.launch.real_folders import unwritable
from coldwarm.launch.sandbox import Sandbox, Snapshot
from coldwarm.launch.sorting import Sorter
from coldwarm.protocol import events

AnyEvent = TypeVar("AnyEvent", bound=events.Event)


def decode_event(line: bytes) -> events.Event:
    """Decode one line of an event file. A damaged line becomes a `MissingEvidence` event."""
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        return msgspec.convert(fields, events.BY_NAME[fields["event"]])
    except (msgspec.DecodeError, KeyError) as error:
        return events.MissingEvidence(what="an event", error=str(error))


def read_events(path: Path) -> list[events.Event]:
    """Read an event file. A last line that a kill cut short is left out."""
    with path.open("rb") as file:
        return [decode_event(line) for line in file if line.endswith(b"\n")]


def gather(
    known: Evidence,
    recorded: Sequence[events.Event],
    compilers: Iterable[SeenCompiler],
    sandbox: Sandbox,
    before: Snapshot,
    is_local: bool = True,
) -> Evidence:
    """Add what the events and files show to what is `known` from outside the start.

    In `known`, `without_default_folder` and `output_stamps` only list the candidates. Unless it
    `is_local`, the start saw other files than ours outside the sandbox.
    """

    def all_of(kind: type[AnyEvent]) -> tuple[AnyEvent, ...]:
        return tuple(event for event in recorded if isinstance(event, kind))

    folders = defaultdict(set, {name: set(paths) for name, paths in known.folders.items()})
    outside = dict(known.outside)
    for each in all_of(events.Folder):
        if each.path:
            folders[each.cache].add(each.path)
            if sandbox.relative(each.path) is None:
                outside[each.cache] = each.path

    sorter = Sorter(sandbox, folders)
    written, read = (
        [_inert_if_blank(file, sandbox) for file in files]
        for files in sorter.changes(before, sandbox.snapshot())
    )
    used = {file.cache for file in (*written, *read) if file.folder == file.cache}
    used |= {name for name, paths in folders.items() if paths == {str(sandbox.root / name)}}
    used -= {each.cache for each in all_of(events.FolderGiven)}
    unchanged = before.keys() - {file.path for file in written}
    loaded = [
        sorter.file(path, before[path].size, load.t)
        for load in all_of(events.LibraryLoaded)
        if (path := sandbox.relative(load.path)) and path in unchanged
    ]
    builds = _builds(compilers, all_of(events.Child), sandbox, sorter, is_local)
    outputs = {*known.output_stamps, *(b.output for b in builds if b.outside and b.output)}
    lookups = all_of(events.Lookup)
    real_folders = unwritable(sandbox, written, recorded) if known.is_command and is_local else ()
    return dataclasses.replace(
        known,
        failure=next(reversed(all_of(events.Failure)), None),
        answers=_joined(all_of(events.Answers)),
        marks={mark.name: mark.t for mark in all_of(events.Mark)},
        calls=all_of(events.FirstCallEnded),
        processes=all_of(events.ProcessStarted),
        helpers=_helpers(all_of(events.ProcessStarted), all_of(events.Child)),
        graphs=all_of(events.Graph),
        signatures=all_of(events.Signature),
        spans=all_of(events.Span),
        accepting=all_of(events.Accepting),
        accepted=all_of(events.Accepted),
        blocks=all_of(events.Blocks),
        watchers=all_of(events.Watching),
        blind=(*all_of(events.MissingEvidence), *_undeclared(lookups)),
        unwatched=all_of(events.Unwatched),
        stacks=all_of(events.Stacks),
        lookups=lookups,
        ending=_without_harmless(known.ending, sandbox, sorter),
        notes=all_of(events.Note),
        stored_keys=frozenset(each.key for each in all_of(events.Stored)),
        folders={name: frozenset(paths) for name, paths in folders.items()},
        outside=outside,
        without_default_folder=tuple(name for name in known.without_default_folder if name in used),
        unwritable=tuple(real_folders),
        builds=builds,
        output_stamps=dict(_stamps(outputs if is_local else ())),
        written=tuple(written),
        loaded=tuple(loaded),
        read=None if known.read is None else tuple(read),
    )


def _without_harmless(ending: Ending, sandbox: Sandbox, sorter: Sorter) -> Ending:
    """Drop what loses no cache: a log that is open, or a wrapper's daemon that is meant to stay."""
    files = map(sorter.file, filter(None, map(sandbox.relative, ending.writing)))
    return msgspec.structs.replace(
        ending,
        writing=tuple(file.path for file in files if file.role not in ("inert", "scratch")),
        cut_off=tuple(
            a for a in ending.cut_off if os.path.basename(a[0]) not in registry.wrappers()
        ),
    )


def _inert_if_blank(file: File, sandbox: Sandbox) -> File:
    """Mark an empty file as bookkeeping, and likewise a blank line in the temp folder."""
    blank = file.size == 0
    if file.role == "scratch" and 0 < file.size <= 2:
        with contextlib.suppress(OSError):
            blank = (sandbox.root / file.path).read_bytes().isspace()
    return dataclasses.replace(file, role="inert", key=None) if blank else file


def _joined(answers: Iterable[events.Answers]) -> events.Answers:
    known = {k: v for each in answers for k, v in vars(each).items() if v is not None}
    return events.Answers(**known)


def _undeclared(lookups: Iterable[events.Lookup]) -> Iterator[events.MissingEvidence]:
    """Report layers that nothing declares. A misspelt one has counters apart from its files."""
    for name in sorted({each.layer for each in lookups} - registry.layers().keys()):
        yield events.MissingEvidence(
            what=name, error="a probe reports this layer, but nothing declares it"
        )


def _helpers(
    processes: Iterable[events.ProcessStarted], children: Iterable[events.Child]
) -> frozenset[int]:
    pools = pool_marks()
    helpers = {child.child for child in children if child.helper}
    for process in processes:
        if process.ppid in helpers or any(mark in w for w in process.argv for mark in pools):
            helpers.add(process.pid)
    return frozenset(helpers)


def _builds(
    seen: Iterable[SeenCompiler],
    children: Iterable[events.Child],
    sandbox: Sandbox,
    sorter: Sorter,
    is_local: bool,
) -> tuple[CompilerRun, ...]:
    compilers = {each.pid: each for each in seen}
    for child in children:
        program = child.argv and child.argv[0]
        if program and is_local:
            program = shutil.which(program, path=child.search_path) or ""
        if program and os.path.basename(os.path.realpath(program)) not in registry.wrappers():
            ended = compilers[child.child].ended if child.child in compilers else child.t
            compilers[child.child] = SeenCompiler(
                child.child, list(child.argv), child.cwd, child.t, ended
            )
    builds = filter(None, (_build(each, sandbox, sorter) for each in compilers.values()))
    return tuple(sorted(builds, key=lambda build: build.began))


def _build(seen: SeenCompiler, sandbox: Sandbox, sorter: Sorter) -> CompilerRun | None:
    found = compilation(seen.argv, seen.cwd)
    if found is None:
        return None
    inside = found.output and sandbox.relative(found.output)
    layers = [
        rule.layer
        for each in registry.integrations()
        for rule in each.builds
        if re.search(rule.program, seen.argv[0]) and re.search(rule.source, found.source)
        if re.search(rule.output, found.output or "")
    ]
    if inside and (file := sorter.file(inside)).role in ("program", "toolchain"):
        layers.append(registry.layer(file.layer))
    layer = layers[0] if layers else registry.layer("compiler")
    if layer.role == "inert":
        return None
    return CompilerRun(
        layer=layer.name,
        role=layer.role,
        program=os.path.basename(seen.argv[0]),
        source=found.source,
        output=found.output,
        outside=not inside,
        pid=seen.pid,
        began=seen.began,
        ended=seen.ended,
    )


def _stamps(paths: Iterable[str]) -> Iterator[tuple[str, int]]:
    for path in paths:
        with contextlib.suppress(OSError):
            yield path, os.stat(path).st_ctime_ns
