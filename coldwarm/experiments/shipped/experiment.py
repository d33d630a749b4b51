"""Measure an image: as it is shipped, and with coldwarm's empty and filled caches."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from coldwarm.experiments import loop
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.runner import Runner
from coldwarm.experiments.sampling.arm import SampleArm
from coldwarm.experiments.saving.dockerfile import RUN
from coldwarm.experiments.session import Session
from coldwarm.experiments.shipped.arm import ShippedArm
from coldwarm.experiments.variants import Variant
from coldwarm.results.model import Result

WITHOUT_RUN = f"These starts leave out {RUN}, which would give them the image's caches."


class ImageSampling:
    """The experiment of `exec --image`. No container leaves anything for the next, so a command
    needs no untimed first start.
    """

    def __init__(self, session: Session, jobs: Sequence[Job]) -> None:
        self.session, self.jobs, settings = session, jobs, session.settings
        self._pairs = []
        for job in jobs:
            bare = tuple(word for word in job.argv if word != RUN)
            plain = SampleArm(Runner(session, Variant("", argv=bare).of(job)))
            plain.builder.draft.note = WITHOUT_RUN if RUN in job.argv else None
            self._pairs.append((plain, ShippedArm(job, plain)))
        self.planned_starts = settings.runs * (2 + settings.warm_runs + settings.baseline) + 1

    def steps(self) -> Iterator[object]:
        session, arms = self.session, [arm for pair in self._pairs for arm in pair]
        with ExitStack() as resources:
            for arm in loop.compare(arms, loop.after(session.settings.runs), resources):
                session.listener.sampled(arm.job.id, arm.builder.draft.samples)
                yield arm

    def results(self) -> list[Result]:
        found = []
        for plain, shipped in ((one.result(), other.result()) for one, other in self._pairs):
            if shipped.verdict == "hit":  # so its entry point gives the cache a folder
                plain.findings = [each for each in plain.findings if each.code != "cache-off"]
            found += [shipped, plain]
        return found
