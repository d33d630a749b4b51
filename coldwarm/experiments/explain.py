"""Extra, untimed starts that show why a key changed.

They run on the sample's own sandbox, where the toolchain is built already, and record whole keys.
The first two share a hash seed: keys that still differ show the cause, and keys that agree leave
the seed as the suspect, which a third start under another seed confirms.
"""

from coldwarm.evidence.model import Evidence
from coldwarm.judge import key_diff
from coldwarm.judge.misses import Explanation
from coldwarm.launch import environment
from coldwarm.launch.jobs import Job
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Bench, changes_for, start

# A small set may fall in the same order under two seeds.
OTHER_SEEDS = ("1", "2", "3", "4")


def explain(bench: Bench, job: Job, sandbox: Sandbox) -> Explanation:
    def detailed(box: Sandbox, label: str, seed: str | None = None) -> Evidence:
        bench.progress(f"{job.id}: explaining the miss (untimed)")
        env = {"COLDWARM_DETAIL": "1", **({"PYTHONHASHSEED": seed} if seed else {})}
        return start(bench, job, box, f"explain-{label}", env=env)

    def differences(first: Evidence, second: Evidence) -> list[key_diff.Change]:
        return key_diff.changes(first, _as_misses(second))

    env = environment.apply(changes_for(job, sandbox, bench.settings))
    pinned = env.get("PYTHONHASHSEED", "random") not in ("", "random")
    first = detailed(sandbox, "1", None if pinned else "0")
    second = detailed(sandbox, "2", None if pinned else "0")
    if first.error or second.error:
        return Explanation([])
    if changes := differences(first, second):
        return Explanation(changes)
    for seed in () if pinned else OTHER_SEEDS:
        if changes := differences(second, detailed(sandbox, f"seed-{seed}", seed)):
            return Explanation(changes, hash_seed_cures=True)
    # The key depends on whether the cache was empty, so do the sample again.
    with bench.sandbox(f"{job.id}-explain") as fresh:
        return Explanation(differences(detailed(fresh, "cold"), detailed(fresh, "warm")))


def _as_misses(evidence: Evidence) -> Evidence:
    """A new key is a change even where the sample happened to store it earlier."""
    for lookup in evidence.lookups:
        if lookup.outcome == "hit":
            lookup.outcome = "miss"
    return evidence
