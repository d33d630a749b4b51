"""Pack one command, in three starts at most.

The first fills the caches, and the second starts from the saved folder. If that one still had to
store something, it is added, and the third proves the folder anew. If only its output differed, the
third is another cold start, which shows whether the output always does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from coldwarm.experiments.explaining.keys import DETAIL
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.packing import cures
from coldwarm.experiments.result_builder import ResultBuilder
from coldwarm.experiments.runner import CacheState
from coldwarm.experiments.saving import caches
from coldwarm.experiments.saving.folder import SavedFolder
from coldwarm.experiments.session import Session
from coldwarm.experiments.tuning import candidates
from coldwarm.experiments.tuning.filling import Filler
from coldwarm.experiments.tuning.setups import AS_DEPLOYED, Setup
from coldwarm.experiments.variants import Variant
from coldwarm.judge import key_diff, verdict
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.judge.misses import Explanation
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Cure
from coldwarm.results.model import Check, Result, Run, Sample, Start
from coldwarm.results.tuning import Step, Tuning
from coldwarm.value_text import listed

ASK_EXEC = "`coldwarm exec` on the same command looks further, with more starts."
NOT_SEARCHED = (
    "The folder holds only the caches that coldwarm knows or that you named. It did not look for "
    "others."
)
NO_START_LEFT = ", and no start was left to see whether it does between two cold starts too"
NOT_IMPORTED = "no library imports that package, or it costs too little"


class Packer:
    """The experiment of `pack`."""

    planned_starts = 2

    def __init__(self, session: Session, job: Job, asked: Sequence[Cure], target: Path) -> None:
        self.jobs: Sequence[Job] = [job]
        self._asked, self._target = asked, target
        self._filler = Filler(session, job)
        self._runner = self._filler.runner
        self._fill_setup = cures.for_fill(asked, self._filler.users_env)
        self._builder = ResultBuilder(Variant("packed").of(job))
        self._builder.draft.env = dict(job.asked_env(session.settings))
        self._tuning = Tuning(of=job.id)
        self._builder.draft.tuning = self._tuning

    def steps(self) -> Iterator[object]:
        with self._runner.sandbox("fill") as sandbox:
            cold = self._fill(sandbox, "filling the caches")
            if cold.evidence.error:
                self._builder.add(Sample(cold=_untimed(cold)), {"cold": cold})
                self._tuning.notes += self._blame_cures()
            else:
                self._pack(sandbox, cold)
        yield self

    def _fill(self, sandbox: Sandbox, doing: str) -> JudgedStart:
        self._runner.say(doing)
        options = self._filler.options(self._fill_setup, sandbox, fills=True)
        # No clock runs, so it records the parts of its keys, which may have to explain a miss.
        return self._runner.fill(sandbox, "cold", replace(options, env={**options.env, **DETAIL}))[
            0
        ]

    def _pack(self, filled: Sandbox, cold: JudgedStart) -> None:
        runner, filler = self._runner, self._filler
        shipped = cures.to_ship(self._fill_setup, self._asked, cold.evidence, runner.known.versions)
        setup = Setup(ships_caches=True, cures=tuple(shipped))
        setup = setup.plus(cures.SHIP_BYTECODE) if any(filler.bytecode.iterdir()) else setup
        filler.adopt(setup, kept := caches.keep(runner, filled, cold))
        filled.clear()  # An entry that points back to it must not hit.
        with runner.sandbox("saved") as sandbox:
            folder, proof = self._prove(setup, sandbox, cold)
            stored = any(file.role in ("program", "toolchain") for file in proof.evidence.written)
            missed = proof.verdict in ("miss", "partial") and not proof.evidence.error
            if fills_again := stored and missed:
                kept.restore(filled)
                caches.take_back(proof.evidence, sandbox, filled)
        earlier = cold
        if fills_again:
            earlier, setup = proof, setup.plus(candidates.Candidate(candidates.REFILL))
            filler.adopt(setup, caches.keep(runner, filled, cold, proof.evidence))
            filled.clear()
            with runner.sandbox("saved-again") as sandbox:
                folder, proof = self._prove(setup, sandbox, cold)
            proof = proof._replace(checks=list(map(_unconfirmed, proof.checks)))
        elif proof.wrong:
            proof = self._confirmed(proof, cold, filled)
        self._conclude(setup, folder, cold, earlier, proof)

    def _prove(
        self, setup: Setup, sandbox: Sandbox, cold: JudgedStart
    ) -> tuple[SavedFolder, JudgedStart]:
        folder = SavedFolder(self._runner, self._filler.shipment(setup), self._target)
        # With the one cold start on both sides, any difference in the output counts for now.
        expected = CacheState(sandbox, cold, same_as=[cold.evidence, cold.evidence])
        options = replace(self._filler.options(AS_DEPLOYED, sandbox), steady=False)
        return folder, folder.prove(expected, options)

    def _confirmed(self, proof: JudgedStart, cold: JudgedStart, sandbox: Sandbox) -> JudgedStart:
        """Check the output again, without what differs between two cold starts too."""
        other = self._fill(sandbox, "another cold start, to see what differs anyway")
        self._builder.note("second cold", other.evidence)
        expected = CacheState(sandbox, same_as=[cold.evidence, other.evidence])
        return proof._replace(checks=self._runner.judge(expected, proof.evidence).checks)

    def _conclude(
        self,
        setup: Setup,
        folder: SavedFolder,
        cold: JudgedStart,
        earlier: JudgedStart,
        proof: JudgedStart,
    ) -> None:
        """Enter the result, and publish the folder if its start was right and loaded from it."""
        builder, tuning, known = self._builder, self._tuning, self._runner.known
        sample = Sample(cold=_untimed(cold), warm=_untimed(proof), verdict=proof.verdict)
        sample.cache_bytes = tuning.size_bytes = folder.size_bytes
        builder.add(sample, {"cold": cold, "saved folder's": proof})
        builder.count_graphs(proof.evidence)
        builder.draft.rests_on = verdict.rests_on(cold.evidence, proof.evidence)
        if proof.verdict:
            changes = key_diff.changes(earlier.evidence, proof.evidence)
            fill, why = folder.shipment.fill, Explanation(changes, advice=ASK_EXEC)
            found = candidates.still_wrong(fill, proof.evidence, known.outside.uncovered, why)
            builder.add_findings(found)
        tuning.steps, tuning.variables = list(self._steps(setup)), folder.variables
        tuning.checked = any(check.outcome == "same" for check in proof.checks)
        tuning.from_saved, tuning.notes = True, list(folder.notes)
        if builder.status == "ok" and proof.verdict in ("hit", "partial"):
            folder.publish()
            tuning.saved, tuning.movable = str(self._target), proof.verdict == "hit" or None
            tuning.notes.append(NOT_SEARCHED)

    def _steps(self, setup: Setup) -> Iterator[Step]:
        applied = [each.cure for each in setup.cures]
        for cure in applied:
            yield Step(cures=[cure.name], title=cure.title, outcome="kept", risk=cure.risk)
        for name in sorted({cure.name for cure in self._asked} - {cure.name for cure in applied}):
            yield Step(cures=[name], title=name, outcome="not-tried", detail=NOT_IMPORTED)

    def _blame_cures(self) -> list[str]:
        """Say how the failed start differed from the user's own."""
        names = [name for name in self._fill_setup.env if isinstance(name, str)]
        if not names:
            return []
        return [
            f"The start had cures that set {listed(names, len(names))}. If it works without them, "
            "give the variable at fault a value of your own with --env."
        ]

    def results(self) -> list[Result]:
        draft, known = self._builder.draft, self._runner.known
        draft.device, draft.versions = known.device, dict(known.versions)
        draft.outside = known.outside.as_stored()
        result = self._builder.result()
        for row in result.compiled or ():
            row.cold_s = row.warm_s = None
        return [result]


def why_no_hit(run: Run) -> list[str]:
    """The gate of `pack`, which needs no asking for."""
    missed = [
        f"{result.id}: the verdict is {result.verdict}, and `pack` requires a hit."
        if result.status == "ok"
        else f"{result.id}: {result.reason}"
        for result in run.results
        if (result.status, result.verdict) != ("ok", "hit")
    ]
    return missed + [
        f"{result.id}: {check.detail}. `coldwarm tune` makes the starts that tell."
        for result in run.results
        for check in result.checks
        if check.detail.endswith(NO_START_LEFT)
    ]


def _untimed(judged: JudgedStart) -> Start:
    """Keep a start's counters alone. Its times would pass for measurements."""
    start = judged.start
    return Start(
        status=start.status,
        error=start.error,
        exit_code=start.exit_code,
        layers=start.layers,
        processes=start.processes,
        graph_breaks=start.graph_breaks,
        autotune_runs=start.autotune_runs,
    )


def _unconfirmed(check: Check) -> Check:
    if check.outcome != "different":
        return check
    return Check(against=check.against, outcome="unchecked", detail=check.detail + NO_START_LEFT)
