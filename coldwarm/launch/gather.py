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
from coldwarm.evidence.model import Build, Evidence, File
from coldwarm.evidence.observed import Ending
from coldwarm.launch.builds import compilation
from coldwarm.launch.process import SeenCompiler
from coldwarm.launch.real_folders import unwritable
from coldwarm.launch.sandbox import Sandbox, Snapshot
from coldwarm.launch.sorting import Sorter
from coldwarm.protocol import events

AnyEvent = TypeVar("AnyEvent", bound=events.Event)


def read_events(path: Path) -> Iterator[events.Event]:
    with path.open("rb") as file:
        for line in file:
            try:
                fields = msgspec.json.decode(line, type=dict[str, Any])
                yield msgspec.convert(fields, events.BY_NAME[fields["event"]])
            except (msgspec.DecodeError, KeyError) as error:
                if line.endswith(b"\n"):  # else a kill cut it short
                    yield events.MissingEvidence(what="an event", error=str(error))


def gather(
    known: Evidence,
    happened: Sequence[events.Event],
    compilers: Iterable[SeenCompiler],
    sandbox: Sandbox,
    before: Snapshot,
) -> Evidence:
    """Add to what is `known` from outside. Its `lent` and `output_stamps` are only candidates."""

    def all_of(kind: type[AnyEvent]) -> tuple[AnyEvent, ...]:
        return tuple(event for event in happened if isinstance(event, kind))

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
    builds = _builds(compilers, all_of(events.Child), sandbox, sorter)
    outputs = {*known.output_stamps, *(b.output for b in builds if b.outside and b.output)}
    lookups = all_of(events.Lookup)
    return dataclasses.replace(
        known,
        failure=next(reversed(all_of(events.Failure)), None),
        answers=_joined(all_of(events.Answers)),
        marks={mark.name: mark.t for mark in all_of(events.Mark)},
        calls=all_of(events.FirstCallEnded),
        processes=all_of(events.ProcessStarted),
        helpers=_helpers(all_of(events.ProcessStarted), all_of(events.Child)),
        graphs=all_of(events.Graph),
        spans=all_of(events.Span),
        watchers=all_of(events.Watching),
        blind=(*all_of(events.MissingEvidence), *_undeclared(lookups)),
        unwatched=all_of(events.Unwatched),
        stacks=all_of(events.Stacks),
        lookups=lookups,
        ending=_at_stake(known.ending, sandbox, sorter),
        notes=all_of(events.Note),
        stored_keys=frozenset(each.key for each in all_of(events.Stored)),
        folders={name: frozenset(paths) for name, paths in folders.items()},
        outside=outside,
        lent=tuple(name for name in known.lent if name in used),
        unwritable=tuple(unwritable(sandbox, written, happened)) if known.is_command else (),
        builds=builds,
        output_stamps=dict(_stamps(outputs)),
        written=tuple(written),
        loaded=tuple(loaded),
        read=None if known.read is None else tuple(read),
    )


def _at_stake(ending: Ending, sandbox: Sandbox, sorter: Sorter) -> Ending:
    """An open log loses no cache, and a wrapper's daemon is meant to stay."""
    files = map(sorter.file, filter(None, map(sandbox.relative, ending.writing)))
    return msgspec.structs.replace(
        ending,
        writing=tuple(file.path for file in files if file.role not in ("inert", "scratch")),
        cut_off=tuple(
            a for a in ending.cut_off if os.path.basename(a[0]) not in registry.wrappers()
        ),
    )


def _inert_if_blank(file: File, sandbox: Sandbox) -> File:
    """An empty file is a mark and no entry; in the temp folder, so is a blank line."""
    blank = file.size == 0
    if file.role == "scratch" and 0 < file.size <= 2:
        with contextlib.suppress(OSError):
            blank = (sandbox.root / file.path).read_bytes().isspace()
    return dataclasses.replace(file, role="inert", key=None) if blank else file


def _joined(answers: Iterable[events.Answers]) -> events.Answers:
    known = {k: v for each in answers for k, v in vars(each).items() if v is not None}
    return events.Answers(**known)


def _undeclared(lookups: Iterable[events.Lookup]) -> Iterator[events.MissingEvidence]:
    """A misspelt layer would keep its counters apart from its files."""
    for name in sorted({each.layer for each in lookups} - registry.layers().keys()):
        yield events.MissingEvidence(
            what=name, error="a probe reports this layer, but nothing declares it"
        )


def _helpers(
    processes: Iterable[events.ProcessStarted], children: Iterable[events.Child]
) -> frozenset[int]:
    pools = [mark for each in registry.integrations() for mark in each.pools]
    helpers = {child.child for child in children if child.helper}
    for process in processes:
        if process.ppid in helpers or any(mark in w for w in process.argv for mark in pools):
            helpers.add(process.pid)
    return frozenset(helpers)


def _builds(
    seen: Iterable[SeenCompiler], children: Iterable[events.Child], sandbox: Sandbox, sorter: Sorter
) -> tuple[Build, ...]:
    compilers = {each.pid: each for each in seen}
    for child in children:
        program = child.argv and shutil.which(child.argv[0], path=child.search_path)
        if program and os.path.basename(os.path.realpath(program)) not in registry.wrappers():
            ended = compilers[child.child].ended if child.child in compilers else child.t
            compilers[child.child] = SeenCompiler(
                child.child, list(child.argv), child.cwd, child.t, ended
            )
    builds = filter(None, (_build(each, sandbox, sorter) for each in compilers.values()))
    return tuple(sorted(builds, key=lambda build: build.began))


def _build(seen: SeenCompiler, sandbox: Sandbox, sorter: Sorter) -> Build | None:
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
    return Build(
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
