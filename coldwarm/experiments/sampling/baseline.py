"""`--baseline`: one more start in a sample, with the disk caches off."""

from collections.abc import Mapping

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.arm import Arm
from coldwarm.experiments.runner import CacheState
from coldwarm.experiments.starts import StartOptions
from coldwarm.launch import environment
from coldwarm.plugin import Cache
from coldwarm.registry import caches_named


def add(arm: Arm, cold: Evidence) -> None:
    """Add the start to the arm's latest sample, or note why its caches cannot be switched off."""
    draft, number = arm.builder.draft, len(arm.turns)
    with arm.runner.sandbox(f"{number}-baseline") as sandbox:
        draft.why_no_baseline = draft.why_no_baseline or _why_none(cold, sandbox.caches, False)
        if draft.why_no_baseline:
            return
        arm.runner.say(f"baseline start {number} of {arm.session.settings.runs}")
        off = StartOptions(env=environment.switched_off(sandbox.caches.values()), is_cold=True)
        start = arm.runner.start(CacheState(sandbox), "baseline", off)
        draft.why_no_baseline = _why_none(start.evidence, sandbox.caches, True)
    draft.samples[-1].baseline = None if draft.why_no_baseline else start.start
    arm.builder.note("baseline", start.evidence)


def _why_none(start: Evidence, caches: Mapping[str, Cache], switched_off: bool) -> str | None:
    """Return why there is no baseline, from a cold start or one with the caches `switched_off`."""
    entries = [file for file in start.covered_writes() if file.role == "program"]
    kept = [file.layer for file in entries if not caches[file.cache].off and file.cache != "tmp"]
    if kept:
        return f"nothing switches {caches_named(kept)} off"
    stored = [e.layer for e in start.covered_lookups() if e.outcome == "miss" and start.stored(e)]
    return f"{caches_named(stored)} stayed on" if stored and switched_off else None
