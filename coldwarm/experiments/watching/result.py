"""Judge a watched start, and make its result."""

import dataclasses

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.evidence.model import Evidence, File
from coldwarm.experiments.explaining import keys
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.result_builder import ResultBuilder
from coldwarm.experiments.timelines import TimedStarts
from coldwarm.experiments.watching import findings
from coldwarm.judge import lost_hook, verdict
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.judge.record import record
from coldwarm.launch import versions
from coldwarm.launch.watching.program import Program
from coldwarm.launch.watching.sighting import Sighting
from coldwarm.redact import Secrets
from coldwarm.results.model import Machine, Result, Sample
from coldwarm.value_text import listed

VARIANT = "watch"  # so that a store keeps these apart from the warm starts of `exec`
ONE_START = "With no cold start, its output was not checked."
LATE_WORKERS = (
    "It was still loading when it was ready: those lookups are counted, but that time is not."
)
UNTIL_READY = "What it compiles from now on is not recorded."


def result_of(
    job: Job, seen: Sighting, machine: Machine, program: Program, secrets: Secrets
) -> tuple[Result, TimedStarts]:
    """Return the result. The start is stored as a warm one, since it met what others had left."""
    start = dataclasses.replace(seen.evidence, written=_own_writes(seen.evidence))
    seen, builder = seen._replace(evidence=start), ResultBuilder(job)
    judged = verdict.judge(verdict.Case(None, start))
    found = findings.of_start(seen, judged)
    if judged in ("hit", "none") and any(each.code in findings.DOUBTS for each in found):
        judged = "unproven"
    figures = record(start)
    sample = Sample(warm=figures, verdict=None if start.ready is None else judged)
    builder.add(sample, {"watched": JudgedStart(start, figures, sample.verdict, [])}, found)
    builder.timed.add(None, start, None)

    draft = builder.draft
    draft.versions, draft.env = versions.of_command(start), dict(program.changed)
    draft.cache_keys = keys.of_start(start, machine, program.env, secrets)
    draft.rests_on = verdict.rests_on(start, start)
    draft.note = f"{ONE_START} {UNTIL_READY}" if start.served and start.ready else ONE_START
    if start.ready and any(each.t > start.ready for each in start.lookups):
        draft.note += f" {LATE_WORKERS}"
    if seen.unlisted:
        folders = listed(seen.unlisted.values())
        draft.note += f" The files in {folders} could not be listed, or not in time."
    # Only a cache's files tell whether a miss left an entry.
    unknown = registry.layers_in(seen.unlisted)
    for name in unknown & figures.layers.keys():
        figures.layers[name].stored = None
    for group in (group for group in draft.cache_keys.groups if group.layer in unknown):
        group.keys = [replace(key, stored=None) for key in group.keys]
    return builder.result(), builder.timed


def _own_writes(start: Evidence) -> tuple[File, ...]:
    """Leave out new files where counters show no miss, since other programs may share the cache."""
    if any(lost_hook.unhooked(start)):  # What such a process compiles is in no counter.
        return start.written
    hit = {each.layer for each in start.lookups if each.outcome == "hit"}
    missed = {each.layer for each in start.lookups if each.outcome != "hit"}

    def is_counted(layer: str) -> bool:
        return layer in start.watched or not hit.isdisjoint(registry.layer(layer).unpacked_by)

    return tuple(f for f in start.written if f.layer in missed or not is_counted(f.layer))
