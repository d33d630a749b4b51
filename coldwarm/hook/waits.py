"""Time the calls in which a thread blocks, and note who ends each. The critical path uses them."""

from __future__ import annotations

import os
from _thread import get_ident, get_native_id
from time import thread_time

from . import log, places
from .log import events, now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from coldwarm.protocol.events import SpanKind
    from coldwarm.protocol.parts import Part

    from .wrapping import Decorator, Function

    Other = tuple[int | None, float | None]  # These are a span's `other` and `other_cpu_s`.

NOBODY = (None, None)
INTERNET = (2, 10)  # These are AF_INET and AF_INET6.
WAKER = "_coldwarm_waker"  # This attribute of an object holds the thread that last signalled it.

waiting: set[int] = set()  # These threads are in a wait, whose inner waits are not recorded.
# This says since when each worker of a pool has been idle, and whether that was reported.
_idle: dict[int, tuple[float, bool]] = {}


def timer(part: Part, name: str) -> Decorator:
    """Return the decorator for a `Timer`. The part "waiting" means a wait for other ranks."""
    if part == "waiting":
        return wait("peer", name)

    def wrap(function: Function) -> Function:
        def timed(*args: Any, **kwargs: Any) -> Any:
            began = now()
            try:
                return function(*args, **kwargs)
            finally:
                if now() - began >= log.SHORTEST_NAMED_S:
                    log.named("timer", part, began, name=name)

        return timed

    return wrap


def wait(
    kind: SpanKind,
    name: str = "",
    ended_by: Callable[[Any, Any], Other] = lambda first, result: NOBODY,
    announced: bool = False,
) -> Decorator:
    """Return a decorator that records each long call as a wait.

    `ended_by` gets the call's first argument and its result, and returns who ended the wait. An
    `announced` wait is also recorded when it begins, in case the process is killed in it.
    """

    def wrap(function: Function) -> Function:
        def waited(*args: Any, **kwargs: Any) -> Any:
            thread = get_ident()
            if thread in waiting:
                return function(*args, **kwargs)
            began, first, result = now(), args[0] if args else None, None
            if announced:
                other, _ = ended_by(first, None)
                log.named(kind, "waiting", began, name=name, other=other, unfinished=True)
            waiting.add(thread)
            try:
                result = function(*args, **kwargs)
                return result
            finally:
                waiting.discard(thread)
                other, cpu_s = ended_by(first, result)
                if announced or now() - began >= log.SHORTEST_NAMED_S:
                    log.named(kind, "waiting", began, name=name, other=other, other_cpu_s=cpu_s)

        return waited

    return wrap


def _process(process: Any, result: Any) -> Other:
    popen = getattr(process, "_popen", process)  # A closed Process raises when asked for its `pid`.
    return getattr(popen, "pid", None), None


def _thread(thread: Any, result: Any) -> Other:
    return getattr(thread, "_native_id", None), None


def _reaped(asked: Any, result: Any) -> Other:
    return (result[0] or None) if result else None, None


def _waker(awaited: Any, result: Any) -> Other:
    waker: Other = getattr(awaited, "__dict__", {}).pop(WAKER, NOBODY)
    return waker


def _before(listener: Callable[[Any], object]) -> Decorator:
    def wrap(function: Function) -> Function:
        def told(*args: Any, **kwargs: Any) -> Any:
            if args:
                listener(args[0])
            return function(*args, **kwargs)

        return told

    return wrap


def _wake(awaited: Any) -> None:
    getattr(awaited, "__dict__", {})[WAKER] = get_native_id(), thread_time()


def _notifying(condition: Any) -> None:
    if getattr(condition, "_waiters", None):
        _wake(condition)


def _listening(socket: Any) -> None:
    if socket.family in INTERNET:
        log.named("listen", "program", now())


def _starting(start: Function) -> Function:
    def started(thread: Any) -> None:
        began = now()
        target = getattr(thread, "_target", None) or thread.run
        code = getattr(target, "__code__", None)
        users = code is not None and places.is_users(code.co_filename)
        start(thread)
        name = thread.name  # The default name has the form "Thread-1 (function)".
        if name.startswith("Thread-"):
            name = name.partition(" (")[2][:-1] or type(thread).__name__
        log.named("start", "program", began, name=name, other=thread.native_id, users=users)

    return started


def _then_ended(function: Function) -> Function:
    def ending(*args: Any) -> Any:
        try:
            return function(*args)
        finally:
            end()

    return ending


def end() -> None:
    log.emit(events.Span(kind="end", part="exit", began=now()))


def _running_job(run: Function) -> Function:
    """Record the gaps between a pool worker's jobs as waits, since it idles in native code."""

    def ran(job: Any, *args: Any) -> Any:
        thread = get_native_id()
        began = now()
        idle_since, announced = _idle.pop(thread, (began, False))
        if announced or began - idle_since >= log.SHORTEST_NAMED_S:
            log.named("job", "waiting", idle_since, other=_waker(job, None)[0])
        try:
            return run(job, *args)
        finally:
            ended = now()
            _idle[thread] = ended, (long := ended - began >= log.SHORTEST_NAMED_S)
            if long:
                log.named("job", "waiting", ended, unfinished=True)

    return ran


def _shell(system: Function) -> Function:
    def ran(command: Any) -> Any:
        name = places.command(os.fsdecode(command).split())
        return wait("child", name, announced=True)(system)(command)

    return ran


_FOR_CHILD = wait("child", ended_by=_process, announced=True)
_SELECT = wait("network", "input", _waker)

# This table lists, for each module, its blocking functions and their decorators.
WRAPPERS: dict[str, list[tuple[str, Decorator]]] = {
    "time": [("sleep", wait("sleep"))],
    "os": [
        ("system", _shell),
        ("wait", wait("child", ended_by=_reaped)),
        ("waitpid", wait("child", ended_by=_reaped)),
    ],
    "fcntl": [("flock", wait("lock")), ("lockf", wait("lock"))],
    "filelock._api": [("BaseFileLock.acquire", wait("lock"))],
    "subprocess": [
        ("Popen.wait", _FOR_CHILD),
        ("Popen.communicate", _FOR_CHILD),
    ],
    "threading": [
        ("Condition.wait", wait("thread", ended_by=_waker)),
        ("Condition.notify", _before(_notifying)),
        ("Thread.join", wait("thread", ended_by=_thread)),
        ("Thread.start", _starting),
        ("Thread._bootstrap_inner", _then_ended),
        # The interpreter calls this when the main module is done, to wait for the other threads.
        ("_shutdown", wait("thread")),
        ("_shutdown", _then_ended),
    ],
    "concurrent.futures.thread": [
        ("_WorkItem.__init__", _before(_wake)),
        ("_WorkItem.run", _running_job),
    ],
    "multiprocessing.process": [("BaseProcess.join", _FOR_CHILD)],
    "multiprocessing.connection": [
        ("wait", wait("pipe")),
        ("Connection._recv_bytes", wait("pipe")),
    ],
    "multiprocessing.synchronize": [
        ("SemLock.__enter__", wait("pipe")),
        ("Condition.wait", wait("pipe")),
    ],
    "selectors": [("EpollSelector.select", _SELECT), ("_PollLikeSelector.select", _SELECT)],
    "asyncio.selector_events": [
        ("BaseSelectorEventLoop._write_to_self", _before(lambda loop: _wake(loop._selector)))
    ],
    "socket": [
        ("getaddrinfo", wait("network")),
        ("socket.connect", wait("network")),
        ("socket.recv", wait("network")),
        ("socket.accept", wait("network", "input")),
        ("socket.listen", _before(_listening)),
        ("SocketIO.readinto", wait("network")),
    ],
    "ssl": [("SSLSocket.do_handshake", wait("network")), ("SSLSocket.read", wait("network"))],
}
