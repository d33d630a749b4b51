"""The untimed first processes, which come before any arm takes a turn."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext

from coldwarm.experiments import reference
from coldwarm.experiments.arm import Arm
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.reference import Reference
from coldwarm.experiments.session import Session
from coldwarm.launch.sandbox import Sandbox


def prepare(session: Session, arms: Sequence[Arm], sandbox: Sandbox | None = None) -> None:
    """Run the first processes of one scenario's jobs, or of commands. A failure ends its arm.

    A command's first process is a cold start, which fills `sandbox` if one is given.
    """
    arms = [arm for arm in arms if arm.is_active]
    # Eager jobs come first, since theirs is the best output to compare the others' with.
    jobs = [arm.job for arm in sorted(arms, key=lambda arm: not arm.job.eager)]
    references = _references(session, [job for job in jobs if isinstance(job, ScenarioJob)])
    peers = defaultdict(list)
    for each in references.values():
        if each.job.file.same_output and each.usable:
            peers[each.job.params].append(each)
    for arm in arms:
        job, known = arm.job, arm.runner.known
        if isinstance(job, ScenarioJob):
            known.reference = references[_sharing_key(job)]
            first = known.reference.evidence
            peer = next(iter(peers[job.params]), None)
            known.peer = None if peer is known.reference else peer
        else:
            arm.runner.say("first process (untimed)")
            with nullcontext(sandbox) if sandbox else arm.runner.sandbox("first") as place:
                first = known.outside.first_start(place, job)
        known.first = first
        known.learn(first)
        arm.builder.note("untimed first", first)


def _sharing_key(job: ScenarioJob) -> tuple[object, ...]:
    """Implementations that differ only in how they are compiled share one reference."""
    env = tuple(sorted(job.env.items()))
    return job.file.path, job.framework, job.interpreter.path, job.builder, job.params, env


def _references(session: Session, jobs: Sequence[ScenarioJob]) -> dict[object, Reference]:
    firsts: dict[object, ScenarioJob] = {}
    for job in jobs:
        firsts.setdefault(_sharing_key(job), job)
    needed, priming = list(firsts.values()), []
    compiling = {job.framework for job in jobs if not job.eager}
    for job in needed:
        if (
            job.framework in compiling
            and (job.interpreter.path, job.framework) not in session.primed
        ):
            session.primed.add((job.interpreter.path, job.framework))
            priming.append(job)
    # --prepare resets something for one start at a time.
    at_once = 1 if session.settings.prepare else session.host.cores
    batches = (needed[first : first + at_once] for first in range(0, len(needed), at_once))
    made = (each for batch in batches for each in reference.make(session, batch, priming))
    return {_sharing_key(each.job): each for each in made}
