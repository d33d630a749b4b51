"""The arm whose starts restore an image of the program, taken once it had answered."""

import dataclasses
import json
import re
import time
from contextlib import ExitStack

from msgspec.structs import replace

from coldwarm import plugin, registry
from coldwarm.errors import Skipped
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.arm import Turn
from coldwarm.experiments.routes import judging
from coldwarm.experiments.routes.arms import Build, RouteArm, Shared
from coldwarm.experiments.runner import Runner
from coldwarm.experiments.snapshot import findings, restored
from coldwarm.experiments.snapshot.inquiry import Inquiry
from coldwarm.experiments.snapshot.store import Store, why_no_snapshots, why_not_restored
from coldwarm.experiments.snapshot.tool import layout
from coldwarm.experiments.starts import StartOptions
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch import environment, page_cache
from coldwarm.launch.plan import Command
from coldwarm.launch.workspace import files_at, remove, size_bytes
from coldwarm.results.deployment import Snapshot
from coldwarm.results.model import Result

SNAPSHOT = plugin.Route("snapshot", "fill", "all")
OTHER_STARTS = 4  # These are a warm start, the dumped one, one from the disk, and the recipe's.
NO_IO_URING = {"UV_USE_IO_URING": "0"}  # CRIU cannot save one, and libuv works without.
ENDS = (
    "It runs to its end, so it has no ready state to save. Write a scenario, or give a server's "
    "--request."
)
POLL_S = 0.02
# Two restores lie this far apart, or a field that counts whole seconds would seem to repeat.
LEAST_GAP_S = 1.0


class SnapshotArm(RouteArm):
    """Before its first turn it makes a warm start, a dump, and a restore from the disk."""

    store: Store
    dumped: JudgedStart  # the start whose image is restored

    def __init__(self, runner: Runner, spec: plugin.Route, shared: Shared) -> None:
        super().__init__(runner, spec, shared)
        self.figures = Snapshot()
        self.inquiry = Inquiry(self.session)
        self._warm: JudgedStart | None = None
        self._copies: list[Evidence] = []

    def prepare(self, resources: ExitStack) -> None:
        if self.job.command and not self.job.command.serves:
            raise Skipped(ENDS)
        if why := why_no_snapshots(self.session):
            raise Skipped(f"No snapshot can be taken here: {why}.")
        super().prepare(resources)
        if not self.is_active:
            return
        self.runner.say("warm start, to compare the restored ones with (untimed)")
        self._warm = self._real_start("warm", dataclasses.replace(self._asked(), steady=True))
        self.builder.note("warm", self._warm.evidence)
        if self.is_active:
            self.store = Store(self.session, self.shared.sandbox)
            resources.callback(remove, self.store.folder)
            self._dump()
            self._restore_from_disk()

    def check_build(self, build: Build) -> None:
        """A program that stored nothing can still be restored."""
        if build.start.evidence.error:
            super().check_build(build)
        self.names = build.caches.names if build.caches else ()

    def _asked(self) -> StartOptions:
        """Return the options of a real start, which says what it holds once it has answered."""
        if not self.job.command:  # A scenario's generators are seeded, in real starts too.
            return self.options
        prelude, ask = self.inquiry.prelude, self.inquiry.ask_real_start
        return dataclasses.replace(self.options, prelude=prelude, when_answered=ask)

    def _real_start(self, label: str, options: StartOptions) -> JudgedStart:
        assert self.build and self.build.caches
        cache = self.build.caches.restore(self.shared.sandbox, self.names)
        return self.runner.start(cache, f"snapshot-{label}", options)

    def _dump(self) -> None:
        store, sandbox, command = self.store, self.shared.sandbox, self.job.command
        assert self.build and self._warm
        self.runner.say("taking the snapshot")
        used = registry.owners(self._warm.evidence.watched)
        env = {**NO_IO_URING, **{k: v for each in used for k, v in each.without_pool.items()}}
        asked = self.job.asked_env(self.session.settings)
        self.figures.settings = {name: value for name, value in env.items() if name not in asked}
        options = dataclasses.replace(
            self._asked(),
            env=dict([*self.options.env.items(), *self.figures.settings.items()]),
            through=store.command("take"),
            when_answered=self._have_dumped,
            pause=store.ready,
            amend=restored.without_tool,
        )
        if command:
            argv = tuple(environment.fill(word, sandbox) for word in command.argv)
            options = dataclasses.replace(options, program=dataclasses.replace(command, argv=argv))
        self.dumped = self._real_start("dump", options)
        evidence = self.dumped.evidence
        try:
            taken = store.taken()
        except Skipped as reason:
            why = str(reason) if store.has_outcome else evidence.error or str(reason)
            if evidence.status == "timeout" and store.ready.exists():
                why = "the dump did not end in time; raise --timeout if the image is only large"
            raise Skipped(f"It cannot be dumped: {why.rstrip('.')}.") from None
        sandbox.save(store.folder / layout.FILES)
        self.route.snapshot, self.route.size_bytes = self.figures, size_bytes(store.folder)
        self.route.build_s = judging.build_s(self.spec, self.build.start.evidence)
        self.route.build_s += evidence.lifetime_s
        self.figures.dump_s, self.figures.connections = taken["dump_s"], taken["connections"]
        self.figures.image_bytes = size_bytes(store.folder / layout.IMAGE)
        self.figures.gpu_processes = len(taken["on_gpu"])
        self.figures.secrets = findings.secrets_of(self.session, self.job)

    def _have_dumped(self, supervisor: int) -> None:
        self.inquiry.ask_real_start(supervisor)
        self.store.ready.mkdir()
        # The supervisor ends them all at the timeout.
        while not self.store.has_outcome and self.inquiry.processes_below(supervisor):
            time.sleep(POLL_S)

    def _restore_from_disk(self) -> None:
        self.runner.say("restoring with the image out of the page cache")
        self._lay_out_files()
        folders = self.store.folder / layout.IMAGE, self.shared.sandbox.root
        evicted = page_cache.evict(path for each in folders for path in files_at(str(each)))
        first = self._restore("snapshot-from-disk", steady=False)
        if first.evidence.error:
            raise Skipped(findings.why_no_answer(first.evidence.error, self.figures.connections))
        self.builder.note("first restored", first.evidence, first.checks)
        if evicted.ignored_by:
            self.figures.why_not_from_disk = f"{evicted.ignored_by[0]} keeps its files in memory"
        else:
            self.figures.from_disk_s = first.start.answer_s
        if first.wrong:  # No turn follows, so this start shows what was wrong.
            self.record(Turn.of(first))
        if first.evidence.served:
            time.sleep(LEAST_GAP_S)

    def start(self, label: str, steady: bool = False) -> JudgedStart:
        self._lay_out_files()
        return self._restore(label, steady)

    def _lay_out_files(self) -> None:
        self.shared.sandbox.restore(self.store.folder / layout.FILES)

    def restoring(self, argv: tuple[str, ...], ready_when: str) -> Command:
        """A restored server prints no ready line, and its port opens before it can answer."""
        command = self.job.command
        assert command
        return Command(argv, ready_when, command.ready_port, command.http)

    def _restore(self, label: str, steady: bool) -> JudgedStart:
        store, tool = self.store, self.store.command("restore-in-place")
        note = store.folder / layout.RESTORED

        def amend(known: Evidence, recorded: restored.Events) -> tuple[Evidence, restored.Events]:
            stamp = json.loads(note.read_text()) if note.exists() else None
            note.unlink(missing_ok=True)
            return restored.amend(known, recorded, self.dumped.evidence, stamp)

        options = dataclasses.replace(self.options, steady=steady, amend=amend)
        if self.job.command:
            program = self.restoring(tool, re.escape(layout.RESTORED_LINE))
            options = dataclasses.replace(
                options, program=program, when_answered=self.inquiry.ask_copy
            )
        else:  # The restored worker reads its new request, and the tool ignores its words.
            options = dataclasses.replace(options, through=tool, compile=False)
        start = self.runner.start(self.as_it_is(), label, options)
        self._copies.append(start.evidence)
        return start

    def result(self) -> Result:
        result = super().result()
        if not (self.route.snapshot and self._warm and self.build):
            return result
        if result.status == "error" and result.reason:
            result.reason = why_not_restored(result.reason)
        starts = self.build.start, self._warm, self.dumped
        real = [*filter(None, [self.runner.known.first]), *(each.evidence for each in starts)]
        self.figures.repeated_fields = findings.repeated_fields(real, self._copies)
        self.figures.shared_generators = self.inquiry.shared_generators()
        calls = self._warm.start.shapes
        self.figures.call_before_s = calls[0].steady.wall_s if calls and calls[0].steady else None
        was_busy = any(turn.starts["warm"].is_spoiled for turn in self.turns)
        result.findings = [
            *(
                replace(each, advice=findings.WARMED_UP) if each.code == "wrong-output" else each
                for each in result.findings
            ),
            *(() if was_busy else findings.slower(self._warm.start, result)),
            *findings.of_copies(self.figures),
        ]
        return result
