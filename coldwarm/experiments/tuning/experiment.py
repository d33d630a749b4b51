"""Tune one job: from its start as deployed, through the search, to starts from what was saved."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from coldwarm.experiments import loop
from coldwarm.experiments.arm import Arm
from coldwarm.experiments.code_changes.trials import Trials
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.result_builder import ResultBuilder
from coldwarm.experiments.routes import recipes
from coldwarm.experiments.routes.arms import RouteArm, Shared
from coldwarm.experiments.routes.catalogue import EAGER, arm_of, known_routes
from coldwarm.experiments.saving.folder import BYTECODE_VARIABLE, SavedFolder
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import StartOptions
from coldwarm.experiments.tuning import candidates, decision
from coldwarm.experiments.tuning.arms import DeployedArm, SetupArm, UnhookedArm
from coldwarm.experiments.tuning.filling import NO_NEW_BYTECODE, Filler
from coldwarm.experiments.tuning.search import Search, TimeLimit
from coldwarm.experiments.tuning.setups import AS_DEPLOYED, Setup
from coldwarm.experiments.variants import Variant
from coldwarm.judge import lost_hook
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.plugin import Cure
from coldwarm.results.model import Result
from coldwarm.results.tuning import Goal, Tuning
from coldwarm.value_text import listed

COLD_STARTS, SHORTEST_COLD_S = 10, 20.0  # the usual time limit is their product, or more
LEAST_PATIENCE_S = 10.0  # for the eager start
NO_OUTPUT = (
    "No output could be checked, so only cures that leave the generated code alone were tried."
)
HOW_TO_CHECK = " Give --check-stdout, --check-file FILE, or a server's --request."
NO_REQUEST = "Without a --request, work that a cure puts off until after ready cannot be seen."
WITH_HOOK = "The time limit left no room to start it as deployed without coldwarm's hook."
EAGER_TOO_SLOW = "It took longer than the time limit had left. Raise --time-limit to time it."
CUT_SHORT = "The search was interrupted. These are its best settings so far, timed with the hook."
COMPILED_MORE = "From the saved folder, at another path, it compiled more than in the search."
OFF_THE_PATH = (
    "The cures for bytecode, the collector and optional packages travel on PYTHONPATH, which does "
    "not reach {}. {}"
)
NOT_SAVED = "Nothing was saved, since a start from the folder went wrong."


@dataclass(frozen=True)
class TuneOptions:
    asked: Sequence[Cure] = ()
    time_limit_s: float | None = None
    save: Path | None = None
    aot: bool = True
    goal: Goal = "warm"
    code_changes: bool = True
    code_time_limit_s: float | None = None


class Tuner:
    """The experiment of `tune`, for one job."""

    planned_starts = 30

    def __init__(self, session: Session, job: Job, options: TuneOptions) -> None:
        self.session, self.job, self.options = session, job, options
        self.filler = Filler(session, job)
        self.plain = self.filler.plain
        self.tuning = Tuning(of=Variant("as-is").of(job).id, goal=options.goal)
        self._search: Search | None = None
        self._folder: SavedFolder | None = None
        self._proof: JudgedStart | None = None  # the start from that folder that has the verdict
        self._unhooked: dict[str, UnhookedArm] = {}
        self._others: list[RouteArm] = []  # eager and the package
        self._trials: Trials | None = None
        self._needs_proof, self._is_finished = True, False

    def steps(self) -> Iterator[object]:
        began, runs, options = time.monotonic(), self.session.settings.runs, self.options
        if not self.filler.begin():
            return
        deployed = DeployedArm(self.filler)
        with ExitStack() as resources:
            yield from loop.compare([deployed], loop.after(1), resources)
            if not deployed.is_active:
                self.plain.record(deployed.turns[0])
                return
            cold_s = max(deployed.times[0].done_s, SHORTEST_COLD_S)
            self.tuning.time_limit_s = self.options.time_limit_s or COLD_STARTS * cold_s
            limit = TimeLimit(began, self.tuning.time_limit_s, last_starts=runs + 2)
            self._search = search = Search(deployed, limit, options.asked, options.goal)
            self._trials = trials = Trials(deployed, options.goal, options.code_time_limit_s)
            if options.code_changes and options.goal == "cold":  # They gain most, so they go first.
                paused = time.monotonic()
                yield from trials.run()
                limit.began += time.monotonic() - paused  # They have a time limit of their own.
            yield from search.run()
            shared = self._shared(search, resources)
            # With nothing to ship, these would only be more cold starts as deployed.
            self._needs_proof = bool(
                options.goal == "warm" or options.save or search.best.setup.cures
            )
            if self._needs_proof:
                yield from self._last_starts(search, shared, resources)
            self.tuning.search_s = time.monotonic() - limit.began
            self.finish()
            yield self
            if options.code_changes and options.goal == "warm":
                yield from trials.run()
            if options.aot and options.goal == "warm":
                yield from self._package(shared, resources)

    def _shared(self, search: Search, resources: ExitStack) -> Shared:
        """Eager and the package get the cures that are not about the compiler, to be fair."""
        plain = Setup(cures=tuple(e for e in search.best.setup.cures if e.cure.fill == "no"))
        env = plain.env | {BYTECODE_VARIABLE: str(self.filler.bytecode)}
        env.update(NO_NEW_BYTECODE.items())
        sandbox = resources.enter_context(self.filler.runner.sandbox("others"))
        options = StartOptions(env=env, prelude=plain.prelude)
        return Shared(sandbox, search.deployed.starts[0], options)

    def _last_starts(
        self, search: Search, shared: Shared, resources: ExitStack
    ) -> Iterator[object]:
        """Time the saved folder, eager and the start as deployed in turn, as far as time allows."""
        filler, limit, runs = self.filler, search.limit, self.session.settings.runs
        self._folder = folder = SavedFolder(
            filler.runner, filler.shipment(search.to_ship), self.options.save
        )
        with filler.runner.sandbox("saved") as sandbox:
            options = dataclasses.replace(filler.options(AS_DEPLOYED, sandbox), steady=False)
            self._proof = folder.prove(search.deployed.expecting(sandbox), options)
        if self._proof.evidence.error or self._proof.wrong:
            return
        tuned, deployed = UnhookedArm(search.deployed, folder), UnhookedArm(search.deployed, None)
        tuned.turn_s, deployed.turn_s = search.best.turn_s, search.deployed.turn_s
        self._unhooked = {"tuned": tuned, "as-is": deployed}
        # Uncompiled code can be far slower than any start that the search has seen.
        patience_s = max(limit.left_s - runs * tuned.turn_s, 2 * tuned.turn_s, LEAST_PATIENCE_S)
        eager = arm_of(filler.runner.vary(Variant("", timeout=patience_s)), EAGER.name, shared, {})
        self._others.append(eager)

        def sits_out(arm: Arm, number: int) -> bool:
            has_time = limit.left_s > (runs - number) * tuned.turn_s + arm.turn_s
            if arm is deployed:  # one cold start is enough where the gain dwarfs the noise
                return not (has_time and (number == 1 or arm.turn_s < 1.5 * tuned.turn_s))
            return not (arm is tuned or number == 1 or has_time)

        def stop(rounds: int) -> bool:
            return rounds == runs or not tuned.is_active or limit.left_s < tuned.turn_s

        yield from loop.compare([tuned, eager, deployed], stop, resources, sits_out)

    def _package(self, shared: Shared, resources: ExitStack) -> Iterator[object]:
        """Time a package, with the first loader that works. The quickest loaders come first."""
        names = [name for name, route in known_routes().items() if route.build == "export"]
        for name in names:
            arm = arm_of(self.filler.runner, name, shared, {}, called="aot")
            self._others[1:] = [arm]
            yield from loop.compare([arm], loop.after(self.session.settings.runs), resources)
            if arm.is_active:
                save = self.options.save if self.tuning.saved else None
                recipes.hand_over(arm, self.job, save and save / "aot")
            if arm.builder.status in ("ok", "wrong-output"):
                return

    def finish(self) -> None:
        """Publish the best setup's folder, unless a start from it failed. Ctrl-C calls this."""
        if self._is_finished or not self._search:
            return
        self._is_finished, search, tuned = True, self._search, self._unhooked.get("tuned")
        if any(
            e.evidence.error or e.wrong
            for e in (*filter(None, [self._proof]), *(tuned.starts if tuned else ()))
        ):
            self.tuning.notes.append(NOT_SAVED)
            return
        folder = self._folder or SavedFolder(
            self.filler.runner, self.filler.shipment(search.to_ship), self.options.save
        )
        self.tuning.notes += folder.notes
        self.tuning.size_bytes, self.tuning.variables = folder.size_bytes, folder.variables
        if self._proof:
            usual = search.best.starts[0].compiles
            self.tuning.movable = all(
                n <= usual.get(layer, 0) for layer, n in self._proof.compiles.items()
            )
            self.tuning.notes += [] if self.tuning.movable else [COMPILED_MORE]
        folder.publish()
        self.tuning.saved = str(folder.target) if folder.target else None

    def results(self) -> list[Result]:
        search = self._search
        if search is None:
            return [replace(self.plain.result(), id=self.tuning.of, variant="as-is")]
        deployed = self._result("as-is", search.deployed, search.deployed.starts[0])
        tuned = self._result("tuned", search.best, self._proof)
        tuned.env |= {
            k: v for step in search.steps if step.outcome == "kept" for k, v in step.env.items()
        }
        others = [_unless_out_of_time(arm.result()) for arm in self._others]
        notes = [*self._caveats(search), *self.tuning.notes]
        notes += [decision.against_eager(tuned, each) for each in others if each.eager]
        tuned.tuning = replace(
            self.tuning,
            steps=list(search.steps),
            checked=search.checked,
            from_saved=bool(self._proof),
            notes=list(filter(None, notes)),
        )
        tuned.cache_bytes = self.tuning.size_bytes
        return [deployed, tuned, *others, *(self._trials.results() if self._trials else ())]

    def _caveats(self, search: Search) -> Iterator[str]:
        command = self.job.command
        asks = bool(command and command.http and command.http.requests)
        if not search.checked:
            yield NO_OUTPUT + HOW_TO_CHECK * bool(command and not (asks or command.output))
        if command and command.serves and not asks:
            yield NO_REQUEST
        if missed := lost_hook.off_the_path(search.deployed.starts[0].evidence):
            yield OFF_THE_PATH.format(listed(missed), lost_hook.KEEP_PATH_ADVICE)
        if self._is_finished and self._needs_proof and not self._proof:
            yield CUT_SHORT
        elif self._is_finished and command and self._unhooked and not self._unhooked["as-is"].turns:
            yield WITH_HOOK

    def _result(self, name: str, hooked: SetupArm, judged: JudgedStart | None) -> Result:
        """The times are those of the starts without the hook, if there are any.

        Those have no verdict, so `judged` is stored as a later start of the first sample.
        """
        known, unhooked = self.filler.runner.known, self._unhooked.get(name)
        builder = ResultBuilder(Variant(name).of(self.job))
        builder.draft.device, builder.draft.versions = known.device, dict(known.versions)
        builder.draft.outside = known.outside.as_stored()
        builder.draft.env = dict(self.job.asked_env(self.session.settings))
        timed = unhooked if unhooked and unhooked.turns else hooked
        for turn in timed.turns:
            builder.add(replace(turn.sample), {name: turn.starts["warm"]})
        if judged and judged is not timed.starts[0]:
            first = builder.draft.samples[0]
            first.later_warm, first.later_verdicts = (
                [judged.start],
                list(filter(None, [judged.verdict])),
            )
            builder.note(name, judged.evidence, judged.checks)
            builder.count_graphs(judged.evidence)
        if (
            judged
            and judged.verdict
            and self._folder
            and name == "tuned"
            and self._folder.shipment.names
        ):
            builder.add_findings(
                candidates.still_wrong(self._folder.shipment.fill, judged.evidence)
            )
        return builder.result()


def _unless_out_of_time(result: Result) -> Result:
    if not (result.eager and result.status == "timeout"):
        return result
    return replace(result, status="skipped", reason=EAGER_TOO_SLOW, samples=[], findings=[])
