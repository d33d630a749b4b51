"""Sample each job in the working tree and in another revision, until the change is decided."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from coldwarm.errors import BadInput
from coldwarm.evidence.accesses import within
from coldwarm.experiments import loop
from coldwarm.experiments.against import guard
from coldwarm.experiments.experiment import refuse_absent_device
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.outside.places import named_place
from coldwarm.experiments.planning import Planner
from coldwarm.experiments.sampling.arm import SampleArm
from coldwarm.experiments.sampling.experiment import Sampling
from coldwarm.experiments.session import Session
from coldwarm.experiments.variants import Variant
from coldwarm.history import against
from coldwarm.launch.host import Host
from coldwarm.launch.revision.checkout import Checkout
from coldwarm.launch.revision.git import Repository
from coldwarm.launch.revision.host import TreeHost
from coldwarm.launch.workspace import workspace
from coldwarm.results.model import Result
from coldwarm.results.revision import BASE, Revision
from coldwarm.value_text import listed


class Other(NamedTuple):
    """The revision that --against names."""

    name: str
    repository: Repository
    commit: str

    @classmethod
    def named(cls, name: str, host: Host) -> "Other":
        if host.image:
            raise BadInput("--against measures a checkout on this machine, so it takes no --image.")
        repository = Repository.around(host.cwd)
        return cls(name, repository, repository.commit(name))


@contextmanager
def checked_out(session: Session, other: Other) -> Iterator[Checkout]:
    """The checkout gets a workspace of its own, since no cache is looked for in the run's."""
    session.progress(f"Checking out {other.name} into a private folder")
    with workspace() as space:
        yield Checkout(other.repository, other.commit, space.new_folder(), session.host.cwd)


class Against:
    """The experiment of `run` and `exec` under --against."""

    def __init__(
        self, session: Session, jobs: Sequence[Job], other: Other, checkout: Checkout
    ) -> None:
        self.jobs, self._settings, self._checkout = jobs, session.settings, checkout
        root, threshold = checkout.root, session.settings.threshold
        here, there = (
            TreeHost(root, root, Path(session.host.cwd)),
            TreeHost(root, checkout.folder, checkout.cwd, checkout.read_only),
        )
        places = [named_place(there, path) for path in session.settings.cache_dir]
        base = replace(session, host=there, named_places=places)
        self._new = Sampling(replace(session, host=here), jobs)
        self._old = Sampling(base, _base_jobs(base, there, jobs, other.name))
        self.planned_starts = 2 * self._new.planned_starts
        notes = list(_notes(checkout, jobs))
        for arm in self._old.arms:
            arm.builder.draft.revision = Revision(
                name=other.name, commit=other.commit, threshold=threshold, notes=notes
            )

    def steps(self) -> Iterator[object]:
        pairs = zip(self._new.arms, self._old.arms, strict=True)
        for _, members in itertools.groupby(pairs, key=lambda pair: pair[0].job.scenario):
            group = list(members)
            self._new.prepare([new for new, _ in group])
            self._old.prepare([old for _, old in group])
            for new, old in group:
                yield from self._take_turns(new, old)
        refuse_absent_device(self._new.arms)

    def _take_turns(self, new: SampleArm, old: SampleArm) -> Iterator[object]:
        settings = self._settings

        def stop(rounds: int) -> bool:
            if not new.is_active or old.builder.status not in ("ok", "skipped"):
                return True
            if not settings.runs <= rounds < settings.max_runs:
                return rounds >= settings.runs
            return against.is_decided(old.result(), new.result())

        with ExitStack() as resources:
            for arm in loop.compare([new, old], stop, resources, lambda *_: not new.is_active):
                if arm is old and len(old.turns) == 1:
                    self._refuse_todays_code(old)
                arm.session.listener.sampled(arm.job.id, arm.builder.draft.samples)
                yield arm

    def _refuse_todays_code(self, old: SampleArm) -> None:
        start = next(iter(old.turns[0].starts.values())).evidence
        for why in guard.objections(self._checkout, start, old.runner.known.outside.files_used):
            raise BadInput(f"{self._settings.against} cannot be measured as it was, since {why}")

    def results(self) -> list[Result]:
        pairs = zip(self._new.results(), self._old.results(), strict=True)
        return [result for pair in pairs for result in pair]


def _base_jobs(base: Session, host: TreeHost, jobs: Sequence[Job], revision: str) -> list[Job]:
    """Return each job as the other revision has it. One that it lacks is skipped."""
    paths = (Path(host.moved(str(job.file.path))) for job in jobs if isinstance(job, ScenarioJob))
    files = [path for path in dict.fromkeys(paths) if path.is_file()]
    unfiltered = replace(base, settings=msgspec.structs.replace(base.settings, only=[]))
    try:
        old = {job.id: job for job in Planner(unfiltered).jobs(files, with_opt_in=True)}
    except BadInput as error:
        raise BadInput(f"In {revision}: {error}") from None

    def twin(job: Job) -> Job:
        if not isinstance(job, ScenarioJob):
            return Variant(BASE).of(job)
        found = old.get(job.id) or replace(job, skipped=f"{revision} does not have it.")
        # With one interpreter, both sides have the bytecode that coldwarm supplies, or neither.
        return Variant(BASE, interpreter=job.interpreter).of(replace(found, asked_for=False))

    return list(map(twin, jobs))


def _notes(checkout: Checkout, jobs: Sequence[Job]) -> Iterator[str]:
    if not checkout.changed:
        yield "No tracked file differs between the two sides."
    if checkout.linked:
        yield f"Both sides use the working tree's untracked {listed(checkout.linked, 5)}."
    if checkout.read_only:
        names = (os.path.relpath(path, checkout.root) for path in checkout.read_only)
        yield f"The revision cannot write to what it shares in {listed(names, 5)}."
    if checkout.not_added:
        yield (
            f"Both sides have the new {listed(checkout.not_added, 5)}. After `git add`, only the "
            "working tree has such a file."
        )
    files = [str(job.file.path.resolve()) for job in jobs if isinstance(job, ScenarioJob)]
    if foreign := [path for path in files if not within(path, str(checkout.root))]:
        yield f"Both sides run the same {listed(foreign)}, from outside the repository."
