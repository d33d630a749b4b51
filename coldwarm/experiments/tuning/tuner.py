"""One job from its start as deployed to the starts from what was saved."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from coldwarm.experiments.jobs import CommandJob, Job
from coldwarm.experiments.ledger import Ledger
from coldwarm.experiments.routes import recipes, rivals
from coldwarm.experiments.routes.route_run import RouteRun
from coldwarm.experiments.runner import compiled_only, refuse_absent_device
from coldwarm.experiments.session import Session
from coldwarm.experiments.tuning import saving
from coldwarm.experiments.tuning.containers import NO_NEW_BYTECODE, Containers, size_bytes
from coldwarm.experiments.tuning.search import AS_DEPLOYED, Clock, Search
from coldwarm.experiments.tuning.setups import Setup
from coldwarm.experiments.variants import Variant
from coldwarm.judge import candidates, tuning
from coldwarm.judge.attempts import Attempt
from coldwarm.launch import harm
from coldwarm.plugin import Cure
from coldwarm.results.model import Result, Sample
from coldwarm.results.tuning import Tuning

COLD_STARTS, SHORTEST_COLD_S = 10, 20.0  # the usual time limit is their product, or more
LEAST_PATIENCE_S = 10.0  # for the eager start
NO_OUTPUT = (
    "No output could be checked, so only cures that leave the generated code alone were tried."
)
HOW_TO_CHECK = " Give --check-stdout, --check-file FILE, or a server's --request."
NO_REQUEST = "Without a --request, work that a cure puts off until after ready cannot be seen."
WATCHED = "The time limit left no room to start it as deployed without coldwarm's hook."
EAGER_TOO_SLOW = "It took longer than the time limit had left. Raise --time-limit to time it."
CUT_SHORT = "The search was interrupted. These are its best settings so far, timed with the hook."


@dataclass(frozen=True)
class TuneOptions:
    asked: Sequence[Cure] = ()
    time_limit_s: float | None = None
    save: Path | None = None
    aot: bool = True


class Tuners:
    def __init__(self, session: Session, jobs: Sequence[Job], options: TuneOptions) -> None:
        self.jobs: Sequence[Job] = compiled_only(jobs)
        self._each = [Tuner(session, job, options) for job in self.jobs]

    def steps(self) -> Iterator[None]:
        for each in self._each:
            yield from each.steps()
        refuse_absent_device([each.containers.plain for each in self._each])

    def keep_the_best(self) -> None:
        """After an interrupt."""
        for each in self._each:
            each.keep_the_best()

    def results(self) -> list[Result]:
        return [result for each in self._each for result in each.results()]


class Tuner:
    def __init__(self, session: Session, job: Job, options: TuneOptions) -> None:
        self.session, self.job, self.options = session, job, options
        self.containers = Containers(session, job)
        self.search: Search | None = None
        self.tuning = Tuning(of=Variant("as-is").of(job).id)
        self._unwatched: dict[str, list[Attempt]] = {"as-is": [], "tuned": []}
        self._rivals: list[RouteRun] = []
        self._stage: Path | None = None
        self._is_settled = False

    def steps(self) -> Iterator[None]:
        containers, began = self.containers, time.monotonic()
        if not (containers.plain.ledger.going and containers.begin()):
            return
        containers.plain.say("start as deployed")
        deployed = containers.start(AS_DEPLOYED, "as-is")
        if deployed.evidence.error or deployed.wrong:
            sample = Sample(warm=deployed.start, verdict=deployed.verdict)
            containers.plain.ledger.add(sample, {"timed": deployed})
            return
        cold_s = max(tuning.read(deployed).done_s, SHORTEST_COLD_S)
        limit_s = self.tuning.time_limit_s = self.options.time_limit_s or COLD_STARTS * cold_s
        clock = Clock(began, limit_s, last_starts=self.session.settings.runs + 1)
        self.search = search = Search(containers, clock, self.options.asked, deployed)
        yield
        yield from search.run()
        yield from self._last_starts(search)
        self.tuning.search_s = time.monotonic() - began
        self._settle()
        yield
        if self.options.aot:
            yield from self._package(search.best)

    def _staged(self, setup: Setup) -> Path:
        if self._stage is None:
            save = self.options.save
            folder = saving.Saving(self.containers, setup, save.name if save else "")
            self._stage = folder.stage()
            self.tuning.notes += folder.notes
            self.tuning.size_bytes = size_bytes(self._stage)
        return self._stage

    def _last_starts(self, search: Search) -> Iterator[None]:
        """From a read-only folder, at another path than the one that the user will have."""
        containers, clock, runs = self.containers, search.clock, self.session.settings.runs
        stage = self._staged(search.best)
        harm.freeze([stage])
        tuned, deployed = self._unwatched["tuned"], self._unwatched["as-is"]
        tuned_s, deployed_s = (containers.wall_s[each] for each in (search.best, AS_DEPLOYED))
        # Uncompiled code can be far slower than any start that the search has seen.
        patience_s = max(clock.left_s - runs * tuned_s, 2 * tuned_s, LEAST_PATIENCE_S)
        hurried = containers.sampler.vary(Variant("", timeout=patience_s))
        eager = rivals.eager(hurried, containers.deployed, self._rival_env(search.best))
        self._rivals.append(eager)
        eager_s = 0.0
        for number in range(1, runs + 1):
            if tuned and clock.left_s < tuned_s:
                break
            containers.plain.say(f"start {number} of {runs} from what was saved")
            tuned.append(containers.start_unwatched("tuned", [str(stage / "run")]))
            yield
            if tuned[-1].evidence.error or tuned[-1].wrong:
                break
            owed_s = (runs - number) * tuned_s
            if eager.sampler.ledger.going and (number == 1 or clock.left_s > owed_s + eager_s):
                began = time.monotonic()
                with eager.sampler.sandbox(eager.job.id) as sandbox:
                    eager.take_sample(sandbox, number)
                eager_s = time.monotonic() - began
            # One cold start is enough where the gain dwarfs the noise.
            is_needed = number == 1 or deployed_s < 1.5 * tuned_s
            if is_needed and clock.left_s > owed_s + deployed_s:
                containers.plain.say(f"start {number} as deployed, without the hook")
                deployed.append(containers.start_unwatched("as-is"))

    def _rival_env(self, setup: Setup) -> dict[str, str]:
        """The cures that are not about the compiler, so that the comparison is fair."""
        plain = Setup(tuple(each for each in setup.cures if not each.needs_caches))
        env = {k: v for k, v in plain.env.items() if isinstance(k, str) and v is not None}
        return NO_NEW_BYTECODE | env | self.containers.python_env(plain, writes=True)

    def _package(self, setup: Setup) -> Iterator[None]:
        containers, save = self.containers, self.options.save
        with containers.sampler.sandbox(f"{self.job.id}-aot") as sandbox:
            env = self._rival_env(setup)
            run = rivals.package(containers.sampler, containers.deployed, sandbox, env)
            self._rivals.append(run)
            for number in range(1, self.session.settings.runs + 1):
                if run.sampler.ledger.going:
                    run.take_sample(sandbox, number)
                    yield
            if run.sampler.ledger.going:
                # The recipe names the job's variables, and ours point into this run's folder.
                run.job = dataclasses.replace(run.job, variant_env=self.job.variant_env)
                recipes.hand_over(
                    run, sandbox, save / "aot" if save and self.tuning.saved else None
                )

    def keep_the_best(self) -> None:
        if self.search and not self._is_settled:
            self._settle()

    def _settle(self) -> None:
        """Hand the folder over, unless a start from it went wrong."""
        assert self.search
        self._is_settled, tuned = True, self._unwatched["tuned"]
        if any(each.evidence.error or each.wrong for each in tuned):
            self.tuning.notes.append("Nothing was saved, since a start from it went wrong.")
            return
        stage = self._staged(self.search.best)
        if tuned:
            watched = self.search.starts[self.search.best]
            self.tuning.movable, doubt = tuning.holds_when_saved(watched, tuned)
            self.tuning.notes += filter(None, [doubt])
        if save := self.options.save:
            saving.publish(stage, save)
            self.tuning.saved = str(save)

    def results(self) -> list[Result]:
        plain, search = self.containers.plain, self.search
        if search is None:
            result = plain.ledger.result()
            return [replace(result, id=self.tuning.of, variant="as-is")]
        deployed, tuned = self._result("as-is", AS_DEPLOYED), self._result("tuned", search.best)
        others = [_unless_out_of_time(run.result()) for run in self._rivals]
        notes = [*self._caveats(search), *self.tuning.notes]
        notes += [tuning.against_eager(tuned, each) for each in others if each.eager]
        tuned.tuning = replace(
            self.tuning,
            steps=list(search.steps),
            checked=search.checked,
            from_saved=bool(self._unwatched["tuned"]),
            notes=list(filter(None, notes)),
        )
        tuned.cache_bytes = self.tuning.size_bytes
        return [deployed, tuned, *others]

    def _caveats(self, search: Search) -> Iterator[str]:
        command = self.job.command if isinstance(self.job, CommandJob) else None
        asks = bool(command and command.http and command.http.requests)
        if not search.checked:
            yield NO_OUTPUT + HOW_TO_CHECK * bool(command and not (asks or command.output))
        if command and command.serves and not asks:
            yield NO_REQUEST
        if self._is_settled and not self._unwatched["tuned"]:
            yield CUT_SHORT
        elif self._is_settled and command and not self._unwatched["as-is"]:
            yield WATCHED

    def _result(self, name: str, setup: Setup) -> Result:
        assert self.search
        plain, watched = self.containers.plain, self.search.starts[setup]
        ledger = Ledger(Variant(name).of(self.job), self.session.settings)
        ledger.draft.versions = dict(plain.ledger.draft.versions)
        ledger.draft.outside = plain.lookout.as_stored()
        steps = [step for step in self.search.steps if step.outcome == "kept" and name == "tuned"]
        ledger.draft.env = {**self.job.asked_env(self.session.settings)}
        ledger.draft.env |= {k: v for step in steps for k, v in step.env.items()}
        # Counters come only with the hook, so the verdict is that of the search's last start.
        last = watched[-1]
        for attempt in self._unwatched[name] or watched:
            start = attempt.start
            if self._unwatched[name]:
                start = replace(start, layers={}, parts={} if self._is_command else start.parts)
            verdict = None if attempt.evidence.error else last.verdict
            ledger.add(Sample(warm=start, verdict=verdict), {name: attempt})
        if name == "tuned" and setup.folders(stock := self.containers.stock(setup)):
            found = candidates.still_wrong(stock.cold.evidence, last.evidence)
            left_out = () if setup.ships("others") else stock.others
            ledger.add_findings(candidates.with_left_out(found, last.evidence, left_out))
        return ledger.result()

    @property
    def _is_command(self) -> bool:
        return isinstance(self.job, CommandJob)


def _unless_out_of_time(result: Result) -> Result:
    if not (result.eager and result.status == "timeout"):
        return result
    return replace(result, status="skipped", reason=EAGER_TOO_SLOW, samples=[], findings=[])
