"""The one path from a start to its evidence."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.launch import ending, environment, library, machine, read_only
from coldwarm.launch.activity import NOTHING_NAMED, ActivityReader
from coldwarm.launch.gather import gather, read_events
from coldwarm.launch.outside import prefixes
from coldwarm.launch.plan import Command, StartPlan
from coldwarm.launch.process import Report, SupervisedProcess
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.server import late_workers
from coldwarm.launch.workspace import Workspace
from coldwarm.protocol import events
from coldwarm.timeline import workers

NEARLY_FULL_BYTES = 1 << 20


class Launch:
    """A start on this machine, which begins when this is made. `close` ends whatever is left."""

    is_local = True  # The start sees the files that coldwarm sees.

    def __init__(self, workspace: Workspace, sandbox: Sandbox, plan: StartPlan) -> None:
        self._workspace, self._sandbox, self._plan = workspace, sandbox, plan
        harness = self._harness = plan.harness
        self._control = sandbox.control / f"start{harness.slot or ''}"
        self._file("events").write_bytes(b"")
        self._logs = {cache.name: cache.log for cache in sandbox.caches.values() if cache.log}
        self._env = {**plan.env, **{v.variable: str(self._file(k)) for k, v in self._logs.items()}}
        if harness.prelude:
            self._put_on_python_path(workspace.prelude(harness.prelude))
        if harness.hooked:
            library.add_hook(self._env, workspace.library, self._file("events"))
        self._command = self._as_command()
        self._output_stamps = self._command.output.stamps(sandbox)
        self._activity = ActivityReader(self._file("events"))
        self._before = sandbox.reset_access_times() if harness.slot is None else {}
        self._process = self._begin()

    def _begin(self) -> SupervisedProcess:
        bound = self._harness.bound_by_permissions
        return read_only.bound_by_permissions(self._spawn) if bound else self._spawn()

    def _put_on_python_path(self, folder: Path) -> None:
        folders = [str(folder), self._env.get("PYTHONPATH")]
        self._env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))

    def _file(self, kind: str) -> Path:
        return self._control.with_suffix(f".{kind}")

    def _as_command(self) -> Command:
        program = self._plan.program
        if isinstance(program, Command):
            return program
        self._file("request").write_text(json.dumps(program.request))
        # With -m, a folder named coldwarm in the working folder could take the worker's place.
        script = self._workspace.library / library.WORKER
        return Command((program.python, str(script), str(self._file("request"))))

    def _filled_command(self) -> Command:
        command, through = self._command, self._harness.through
        filled = (environment.fill(word, self._sandbox) for word in command.argv)
        return dataclasses.replace(command, argv=(*through, *(command.argv if through else filled)))

    def _spawn(self) -> SupervisedProcess:
        return SupervisedProcess(
            self._filled_command(),
            self._env,
            log=self._sandbox.control / self._plan.label,
            timeout=self._plan.timeout,
            cwd=self._plan.cwd,
            when_answered=self._harness.when_answered,
            prefix=self._prefix(),
            own_network=self._harness.trial is not None,
            repeats=self._plan.repeats,
            workers_loading=lambda: late_workers.any_loading(self._file("events")),
            gpu_memory=isinstance(self._plan.program, Command) and bool(machine.nvidia()[0]),
        )

    def _prefix(self) -> list[str]:
        trial, trace = self._harness.trial, self._harness.trace
        own, sandbox = self._workspace.root, self._sandbox
        private = {place: sandbox.root / place.name for place in sandbox.covered}
        return [
            *(prefixes.on_trial(trial.hidden, own, trial.writable) if trial else ()),
            *prefixes.covered(private, self._harness.read_only),
            *(prefixes.traced(trace, [own]) if trace else ()),
        ]

    def is_over(self) -> bool:
        return self._process.reported()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.__exit__()

    def wait(self) -> Evidence:
        report, plan, sandbox = self._process.wait(self._say_activity), self._plan, self._sandbox
        known = Evidence(
            framework=None if isinstance(plan.program, Command) else plan.program.framework,
            hooked=self._harness.hooked,
            spawned=report.spawned,
            entered=report.entered,
            exited=report.exited,
            exit_code=report.code,
            forced=report.forced,
            peak_bytes=report.peak_bytes,
            peak_tree_bytes=report.peak_tree_bytes,
            peak_gpu_bytes=report.peak_gpu_bytes,
            disk_read_bytes=report.disk_read_bytes,
            tree=tuple(report.processes),
            load=report.load,
            served=report.served,
            ending=report.ending,
            digests=self._command.output.digests(report.stdout_hash, sandbox, self._output_stamps),
            outside=environment.escapes(self._env, sandbox),
            cache_switches=environment.cache_switches(self._env),
            compilers_off=environment.compilers_off(self._env),
            folders=environment.redirected(self._env, sandbox)
            | {name: frozenset([str(path)]) for name, path in self._harness.moved.items()},
            without_default_folder=plan.without_default_folder,
            output_stamps=dict.fromkeys(plan.watch, 0),
            read=() if self._workspace.records_reads else None,
        )
        recorded = read_events(self._file("events"))
        if self._harness.amend:
            known, recorded = self._harness.amend(known, recorded)
        calls = (event.ended for event in recorded if isinstance(event, events.FirstCallEnded))
        recorded += self._logged_lookups(next(calls, report.spawned))
        evidence = gather(known, recorded, report.compilers, sandbox, self._before, self.is_local)
        for kind in ("events", *self._logs):
            with contextlib.suppress(FileNotFoundError):
                self._file(kind).rename(sandbox.control / f"{plan.label}.{kind}")
        machine_fault = self._disk_is_full(report)
        # Secrets are hidden before an error message quotes single lines of the output.
        for tails in (report.tails, report.tails_before_stop):
            tails.update({name: plan.secrets.cut_text(tail) for name, tail in tails.items()})
        evidence = ending.conclude(
            evidence, report, self._command.serves, plan.timeout, machine_fault
        )
        if evidence.ready and not self._command.says_when_ready:
            # A master opens its port long before a worker is there to take the request.
            first = min((w.ready for w in workers.of_start(evidence) if w.ready), default=0.0)
            evidence = dataclasses.replace(evidence, ready=max(evidence.ready, first))
        return plan.secrets.tree(evidence)

    def _say_activity(self) -> None:
        if self._plan.doing:
            now, awaited = self._activity.now(), self._process.awaited()
            waits = awaited and now in ("", NOTHING_NAMED)
            self._plan.doing(self._plan.secrets.text(f"waiting for {awaited}" if waits else now))

    def _logged_lookups(self, when: float) -> Iterator[events.Lookup]:
        """Yield the lookups in the caches' logs. Logs have no clock, so each is dated `when`."""
        for name, log in self._logs.items():
            if self._file(name).exists():
                for lookup in log.read(self._file(name).read_text(errors="replace")):
                    yield dataclasses.replace(lookup, t=when)

    def _disk_is_full(self, report: Report) -> str | None:
        free = shutil.disk_usage(self._sandbox.root).free
        if free < NEARLY_FULL_BYTES or "No space left on device" in report.tails.get("stderr", ""):
            return (
                f"the disk is full at {self._workspace.root.parent}; free some space, "
                "or point TMPDIR at a larger disk"
            )
        return None
