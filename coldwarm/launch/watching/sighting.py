"""Put together the evidence of a start that was watched."""

import dataclasses
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.evidence.accesses import within
from coldwarm.evidence.model import Evidence
from coldwarm.launch import ending, environment, versions
from coldwarm.launch.gather import decode_event, gather
from coldwarm.launch.process import Report
from coldwarm.launch.sorting import Sorter
from coldwarm.launch.start import NEARLY_FULL_BYTES
from coldwarm.launch.watching.observer import MOST_EVENT_BYTES, Observer
from coldwarm.launch.watching.own_caches import OwnCaches
from coldwarm.protocol import events
from coldwarm.redact import Secrets
from coldwarm.value_text import listed

READ_EVERY_S = 0.5
LEFT_RUNNING = "so the watch ended there, and it was left running"


class Sighting(NamedTuple):
    evidence: Evidence
    unlisted: dict[str, str]  # These caches have a folder whose files were not looked at.
    empty: set[str]  # These caches held no file when the program came to use them.
    unfinished: list[str]  # Each clause says what was still going on when a server's watch ended.


def sighting(observer: Observer, secrets: Secrets) -> Sighting:
    """Wait until the start is over, and return what was seen of it."""
    program, recorded, report = observer.program, _read_along(observer), observer.wait()
    assert program.folder
    if shutil.disk_usage(program.folder).free < NEARLY_FULL_BYTES:
        recorded.append(events.MissingEvidence(what="the temp folder", error="the disk is full"))
    caches = OwnCaches(program.folder, recorded, program.env, report.spawned)
    problem = _problem(report, observer)
    known = Evidence(
        hooked=True,
        spawned=report.spawned,
        ready=report.ready if observer.command.serves else report.exited,
        exited=report.exited,
        exit_code=report.code,
        status="ok" if not problem else "timeout" if report.timed_out else "error",
        error=problem,
        peak_tree_bytes=report.peak_tree_bytes,
        tree=tuple(report.processes),
        served=report.served,
        cache_switches=environment.cache_switches(program.env),
        compilers_off=environment.compilers_off(program.env),
        folders={name: frozenset(paths) for name, paths in caches.folders.items()},
    )
    evidence = gather(known, recorded, report.compilers, caches, caches.before)
    evidence = dataclasses.replace(evidence, inherited_keys=_old_keys(evidence, caches))
    unlisted, empty = {}, set()
    for name, paths in caches.folders.items():
        homes = filter(None, map(caches.relative, paths))
        if path := min(paths & caches.unlisted, default=None):
            unlisted[name] = path
        elif not any(within(old, home) for home in homes for old in caches.before):
            empty.add(name)
    unfinished = list(map(secrets.text, _unfinished(recorded, report, observer)))
    return Sighting(_hidden(evidence, secrets), unlisted, empty, unfinished)


def _unfinished(recorded: list[events.Event], report: Report, observer: Observer) -> Iterator[str]:
    if not (report.served and report.served.ready):
        return
    if observer.left_a_worker or report.timed_out:
        yield "a worker was still loading"
    ended = {(each.pid, each.graph) for each in recorded if isinstance(each, events.GraphEnded)}
    graphs = (each for each in recorded if isinstance(each, events.Graph))
    if names := [each.name for each in graphs if (each.pid, each.graph) not in ended]:
        yield f"it was compiling or loading {listed(names)}"


def _read_along(observer: Observer) -> list[events.Event]:
    """Read the events as they come, since the program's exit waits for what is left to do."""
    recorded: list[events.Event] = []
    rest, is_over = b"", False
    with observer.events as file:
        while not is_over:
            is_over = observer.is_over(READ_EVERY_S)
            *lines, rest = (rest + file.read()).split(b"\n")
            recorded += (new := list(map(decode_event, lines)))
            # This reads the folders of packages now, and the result finds them read.
            versions.of_command(Evidence(spans=tuple(e for e in new if isinstance(e, events.Span))))
    return recorded


def _hidden(start: Evidence, secrets: Secrets) -> Evidence:
    """Hide secrets before a message cuts them. Spans and components are hidden where stored."""
    texts = secrets.tree(dataclasses.replace(start, spans=(), lookups=()))
    lookups = (
        dataclasses.replace(each, reason=secrets.text(each.reason)) if each.reason else each
        for each in start.lookups
    )
    return dataclasses.replace(texts, spans=start.spans, lookups=tuple(lookups))


def _problem(report: Report, observer: Observer) -> str | None:
    served = report.served
    if port := observer.readiness.taken_port:
        return f"port {port} was in use before it began, and would seem ready, {LEFT_RUNNING}"
    if served and served.ready:
        return None
    waiting = f" while coldwarm waited for {served.awaited}" if served and served.awaited else ""
    if observer.is_full:
        return f"its record grew past {MOST_EVENT_BYTES >> 20} MiB{waiting}, {LEFT_RUNNING}"
    if report.timed_out and served:
        return f"it was not ready within {observer.timeout:g} s{waiting}, {LEFT_RUNNING}"
    if report.timed_out:
        return (
            f"it did not end within {observer.timeout:g} s, {LEFT_RUNNING}. Give a server a "
            "--ready-* option, and a long job a larger --timeout"
        )
    if served and served.error:
        return f"{served.error}, {LEFT_RUNNING}"
    if served:
        return f"it {ending.how_it_ended(report.code)} before it was ready,{waiting}".rstrip(",")
    return f"it {ending.how_it_ended(report.code)}" if report.code else None


def _old_keys(start: Evidence, caches: OwnCaches) -> frozenset[str]:
    """Return the keys that were missed although a file was there under that key."""
    ends = {key.rpartition("/")[2] for key in start.missed_keys}
    # Sorting every file of a large cache would take seconds.
    paths = (path for path in caches.before if any(end in path for end in ends))
    sorter = Sorter(caches, start.folders)
    return frozenset(sorter.file(path).key or "" for path in paths) & start.missed_keys
