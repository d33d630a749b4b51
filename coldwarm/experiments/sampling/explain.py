"""Extra, untimed starts that show why a key changed.

They run on the sample's own sandbox, where the toolchain is built already, and record whole keys.
The first two share a hash seed: keys that still differ show the cause, and keys that agree leave
the seed as the suspect, which a third start under another seed confirms.
"""

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.explaining.keys import DETAIL
from coldwarm.experiments.runner import Runner
from coldwarm.experiments.starts import StartOptions, plan_start
from coldwarm.judge import key_diff
from coldwarm.judge.misses import Explanation
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Values

# A small set may fall in the same order under two seeds.
OTHER_SEEDS = ("1", "2", "3", "4")


def explain(runner: Runner, sandbox: Sandbox) -> Explanation:
    session, job = runner.session, runner.job

    def detailed(box: Sandbox, label: str, seed: str | None = None) -> Evidence:
        runner.say("explaining the miss (untimed)")
        env: Values = {**DETAIL, "PYTHONHASHSEED": seed} if seed else DETAIL
        options = StartOptions(env=env, is_cold=label == "cold")
        return session.start(box, plan_start(session, job, box, f"explain-{label}", options))

    env = session.users_env(job)
    pinned = env.get("PYTHONHASHSEED", "random") not in ("", "random")
    first = detailed(sandbox, "1", None if pinned else "0")
    second = detailed(sandbox, "2", None if pinned else "0")
    if first.error or second.error:
        return Explanation([])
    if changes := key_diff.changes(first, second):
        return Explanation(changes)
    for seed in () if pinned else OTHER_SEEDS:
        if changes := key_diff.changes(second, detailed(sandbox, f"seed-{seed}", seed)):
            return Explanation(changes, hash_seed_cures=True)
    # The key depends on whether the cache was empty, so do the sample again.
    with runner.sandbox("explain") as fresh:
        return Explanation(key_diff.changes(detailed(fresh, "cold"), detailed(fresh, "warm")))
