"""`exec --warm-from`: warm starts on copies of folders that the user has filled."""

from collections.abc import Iterator, Sequence

from coldwarm.experiments.given_folders import GivenFolder
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.sampling import STEADY_SAMPLES, Sampler
from coldwarm.experiments.session import Session
from coldwarm.experiments.starter import Filled
from coldwarm.experiments.variants import Extras, Variant
from coldwarm.judge import given_cache, verdict
from coldwarm.judge.attempts import Attempt
from coldwarm.launch import versions
from coldwarm.launch.sorting import Sorter
from coldwarm.results.model import Result, Sample
from coldwarm.wording import from_home, listed

VARIANT = "warm-from"  # so that a store keeps these apart from the warm starts of a plain `exec`


class WarmFrom:
    def __init__(self, session: Session, jobs: Sequence[Job], folders: Sequence[GivenFolder]):
        self.session, self.folders = session, folders
        self.jobs: Sequence[Job] = [Variant(VARIANT).of(job) for job in jobs]
        self.samplers = [Sampler(session, job) for job in self.jobs]

    def steps(self) -> Iterator[None]:
        for number in range(1, self.session.settings.runs + 1):
            for sampler in self.samplers:
                if sampler.ledger.going:
                    self._sample(sampler, number)
                    yield

    def _sample(self, sampler: Sampler, number: int) -> None:
        sampler.say(f"warm start {number} of {self.session.settings.runs}")
        attempt, size = self._start(sampler, number)
        while sampler.may_retake(attempt.evidence):
            attempt, size = self._start(sampler, number)
        warm, draft, judged = attempt.evidence, sampler.ledger.draft, attempt.verdict
        homes = [each.home for each in self.folders]
        doubts = list(given_cache.doubts(warm, homes, judged)) if judged else []
        if doubts:
            judged = "unproven"
            for call in attempt.start.shapes:
                call.verdict = judged
        draft.versions, draft.rests_on = versions.of_command(warm), verdict.rests_on(warm, warm)
        draft.note, draft.outside = self._note(), None
        sample = Sample(warm=attempt.start, verdict=judged, cache_bytes=size)
        found = [*doubts, *given_cache.findings(warm)] if judged else []
        sampler.ledger.add(sample, {"warm": attempt}, found)

    def _start(self, sampler: Sampler, number: int) -> tuple[Attempt, int]:
        """With the size of the copies."""
        with sampler.sandbox(f"{sampler.job.id}-{number}") as sandbox:
            env = {k: v for each in self.folders for k, v in each.copy_into(sandbox).items()}
            homes = {e.cache.name: [str(sandbox.root / e.home)] for e in self.folders if e.cache}
            sorter, files = Sorter(sandbox, homes), sandbox.snapshot()
            keys = {key for path in files if (key := sorter.file(path).key)}
            filled = Filled(sandbox, None, saved=sandbox.root, keys=keys)
            attempt = sampler.warm(filled, "warm", Extras(env=env, steady=number <= STEADY_SAMPLES))
        copies = tuple(f"{each.home}/" for each in self.folders)
        return attempt, sum(state.size for path, state in files.items() if path.startswith(copies))

    def _note(self) -> str:
        paths = listed((from_home(str(each.path)) for each in self.folders), 8)
        moved = [
            f" The copy of {from_home(str(each.path))} was at another path, which some keys hold: "
            f"{each.why_elsewhere}."
            for each in self.folders
            if each.why_elsewhere
        ]
        unchecked = "With no cold start, its output was not checked."
        return f"It started on a copy of {paths}. {unchecked}{''.join(moved)}"

    def results(self) -> list[Result]:
        return [each.ledger.result() for each in self.samplers]
