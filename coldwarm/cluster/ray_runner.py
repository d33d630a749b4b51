"""Spread scenarios over a Ray cluster: an actor reserves each node, and takes tasks in turn."""

import contextlib
import logging
import signal
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from coldwarm import __version__
from coldwarm.cluster import payload
from coldwarm.cluster.node import NICENESS, Node, NodeReport
from coldwarm.cluster.shard import Shard
from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.results.model import Machine, Result
from coldwarm.settings import Settings

ATTEMPTS = 2
WATCH_S = 2.0  # A node is polled seldom, since each poll costs it some CPU.


@dataclass(eq=False)
class Task:
    """The jobs of one scenario file, which all run on one node."""

    path: Path
    jobs: list[ScenarioJob]
    attempts: int = 0
    results: list[Result] = field(default_factory=list)


@dataclass(eq=False)
class NodeHandle:
    """The driver's handle on one node."""

    name: str
    actor: Any
    pending: Any  # This call is in flight. The first one waits for the node to be free.
    reserved: bool = False
    task: Task | None = None


@contextlib.contextmanager
def connect(address: str, paths: Sequence[Path], settings: Settings) -> Iterator["ClusterRunner"]:
    """Join a running cluster. coldwarm never starts one."""
    try:
        import ray
    except ImportError:
        raise BadInput('--ray needs Ray. In a clone of coldwarm: pip install ".[ray]"') from None
    try:
        if address != "auto":
            _check_reachable(address)
        handler = signal.getsignal(signal.SIGTERM)
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        if signal.getsignal(signal.SIGTERM) != handler:  # Ray's handler would lose the samples.
            signal.signal(signal.SIGTERM, handler)
    except (OSError, RuntimeError, ValueError) as error:
        raise BadInput(
            f"Cannot join a Ray cluster at {address} ({_short_cause(error)}). "
            "Give the HOST:PORT that `ray start --head` printed."
        ) from None
    with contextlib.ExitStack() as stack:
        stack.callback(ray.shutdown)
        runner = ClusterRunner(ray, paths, settings)
        stack.callback(runner.release)
        yield runner


def _check_reachable(address: str) -> None:
    """Fail quickly on a dead address, which Ray would try for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("it has no port")
    socket.create_connection((parts.hostname, parts.port), timeout=10).close()


class ClusterRunner:
    def __init__(self, ray: Any, paths: Sequence[Path], settings: Settings) -> None:
        self.jobs: Sequence[Job] = []
        self.planned_starts = 0  # Only commands announce their starts, and none runs on Ray.
        self.nodes: dict[str, Machine] = {}
        self._ray, self._paths = ray, paths
        self._settings = replace(
            settings, json=None, store=None, label={}, require_hit=False, budget=[], fail_on=[]
        )
        self._payload = ray.put(payload.pack(paths))
        self._handles: list[NodeHandle] = []
        self._tasks: list[Task] = []
        self._queue: deque[Task] = deque()
        self._last_loss = "it has no node with CPUs, or with the GPU that was asked for"
        self._say: Callable[[str], None] = print

    def plan(self, shard: Shard, say: Callable[[str], None]) -> "ClusterRunner":
        self._say = say
        self._reserve_nodes()
        planned = None
        while planned is None:
            if not self._handles:
                raise ColdwarmError(f"The Ray cluster cannot run this: {self._last_loss}.")
            handle = self._next_answer()
            if self._receive(handle) is not None:
                handle.pending = handle.actor.plan.remote(self._paths, self._settings)
                planned = self._receive(handle)
        if isinstance(planned, ColdwarmError):
            raise planned
        handle.pending = handle.actor.version.remote()
        self.jobs = jobs = shard.share(self._paths, planned)
        tasks = (Task(p, [job for job in jobs if job.file.path == p]) for p in self._paths)
        self._tasks = [task for task in tasks if task.jobs]
        self._queue.extend(self._tasks)
        return self

    def steps(self) -> Iterator[None]:
        try:
            while self._handles and (self._queue or any(each.task for each in self._handles)):
                self._advance(self._next_answer())
                yield
            for task in self._queue:
                task.results = _failed(task, None, f"No node is left to run it: {self._last_loss}.")
        finally:
            self.release()

    def results(self) -> list[Result]:
        return [result for task in self._tasks for result in task.results]

    def release(self) -> None:
        """Let each node stop what it runs and clean up, and keep the samples that had finished."""
        handles, self._handles = self._handles, []
        closing = [(each, each.actor.close.remote()) for each in handles if each.reserved]
        for handle, call in closing:
            with contextlib.suppress(self._ray.exceptions.RayError):
                if (report := self._ray.get(call, timeout=30)) and handle.task:
                    self._take(handle, handle.task, report)
        for handle in handles:
            self._ray.kill(handle.actor)

    def _reserve_nodes(self) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = [n for n in self._ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
        with_gpu = [node for node in nodes if node["Resources"].get("GPU")]
        device = self._settings.device
        if device.startswith("cuda") or (device == "auto" and with_gpu):
            nodes = with_gpu
        names = [node["NodeManagerHostname"] for node in nodes]
        for node, name in zip(nodes, names, strict=True):
            # Ray does not isolate CPUs, and compiling uses them all.
            options = {
                "num_cpus": node["Resources"]["CPU"],
                "num_gpus": node["Resources"].get("GPU", 0),
                "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
                "max_restarts": 0,
                # Ray would run the actor, and so every start, at a niceness of 15.
                "runtime_env": {"env_vars": {NICENESS: "0"}},
            }
            actor = self._ray.remote(Node).options(**options).remote(self._payload)
            unique = name if names.count(name) == 1 else f"{name}-{node['NodeID'][:6]}"
            self._handles.append(NodeHandle(unique, actor, actor.version.remote()))

    def _next_answer(self) -> NodeHandle:
        began, limit = time.monotonic(), self._settings.lock_timeout
        told = False
        while True:
            # An idle node is kept for a retry, and wakes when there is one.
            waiting = [h for h in self._handles if h.task or self._queue or not self._tasks]
            ready, _ = self._ray.wait([handle.pending for handle in waiting], timeout=1)
            if ready:
                handle = next(handle for handle in waiting if handle.pending == ready[0])
                self._handles.remove(handle)
                self._handles.append(handle)
                return handle
            waited = time.monotonic() - began
            if waited > 10 and not any(handle.reserved for handle in self._handles):
                if limit is not None and waited > limit:
                    raise ColdwarmError(
                        f"No node of the cluster came free in {waited:.0f} s. Raise --lock-timeout."
                    )
                if not told:
                    self._say("Waiting for a whole node to be free")
                told = True

    def _receive(self, handle: NodeHandle) -> Any:
        """Return the answer to the call in flight, or None if the node is lost."""
        try:
            answer = self._ray.get(handle.pending)
        except self._ray.exceptions.RayError as error:
            hint = "" if handle.reserved else "; is coldwarm installed there?"
            self._lose(handle, f"{handle.name} was lost ({_short_cause(error)}{hint})")
            return None
        if not handle.reserved and answer != __version__:
            self._lose(handle, f"{handle.name} has coldwarm {answer}; install {__version__} there")
            return None
        handle.reserved = True
        return answer

    def _advance(self, handle: NodeHandle) -> None:
        answer = self._receive(handle)
        if answer is None:
            return
        if task := handle.task:
            self._take(handle, task, answer)
            if answer.exit_code is None:
                handle.pending = handle.actor.watch.remote(WATCH_S)
                return
            if not (answer.run and answer.run.complete):
                why = f"The run on {handle.name} ended with status {answer.exit_code}"
                task.results = _failed(task, handle.name, f"{why}: {answer.last_line}")
            self._say(f"{task.path.name}: done on {handle.name}")
            handle.task = None
        if self._queue:
            handle.task = task = self._queue.popleft()
            task.attempts += 1
            settings = replace(self._settings, only=[job.id for job in task.jobs])
            handle.pending = handle.actor.begin.remote(task.path, settings)
            self._say(f"{task.path.name}: started on {handle.name}")

    def _take(self, handle: NodeHandle, task: Task, report: NodeReport) -> None:
        if report.run:
            self.nodes[handle.name] = report.run.machine
            # The node was asked for each job by name, which the user may not have done.
            asked = {job.id for job in task.jobs if job.asked_for}
            task.results = [
                replace(result, node=handle.name, asked_for=result.id in asked)
                for result in report.run.results
            ]

    def _lose(self, handle: NodeHandle, why: str) -> None:
        self._handles.remove(handle)
        self._ray.kill(handle.actor)
        self._last_loss = why
        self._say(why)
        if task := handle.task:
            # Its samples are dropped too, since all that is compared must come from one node.
            task.results = _failed(task, handle.name, f"{why}.")
            if task.attempts < ATTEMPTS:
                self._queue.appendleft(task)


def _failed(task: Task, node: str | None, reason: str) -> list[Result]:
    return [
        replace(job.blank_result(), status="error", reason=reason, node=node) for job in task.jobs
    ]


def _short_cause(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if "Error: " in line]
    return (causes[-1] if causes else lines[0] if lines else type(error).__name__)[:200].rstrip(".")
