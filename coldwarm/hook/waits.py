"""Time the calls in which a thread blocks, and note who ends each. The critical path uses them."""

from __future__ import annotations

import os
import sys
from _thread import _local, get_ident, get_native_id
from time import thread_time

from . import connections, log, places
from .log import events, now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from coldwarm.protocol.events import SpanKind
    from coldwarm.protocol.parts import Part

    from .wrapping import Decorator, Function

    Arguments = tuple[Any, ...]
    Other = tuple[int | None, float | None]  # These are a span's `other` and `other_cpu_s`.

NOBODY = (None, None)
LONG_SLEEP_S = 1.0
WAKER = "_coldwarm_waker"  # This attribute of an object holds the thread that last signalled it.

waiting: set[int] = set()  # These threads are in a wait, whose inner waits are not recorded.
_worker = _local()  # Its `idle` says since when a pool's worker is idle, and if that was reported.
_has_relatives = False  # This process has forked or used multiprocessing, or is such a fork.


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
    announced: Callable[[Arguments], bool] | None = None,
    address: Callable[[Arguments], str] = lambda args: "",
) -> Decorator:
    """Return a decorator that records each long call as a wait.

    `ended_by` gets the call's first argument and its result, and returns who ended the wait. The
    other two get its arguments. An `announced` wait is also recorded when it begins, in case the
    process is killed in it.
    """

    def wrap(function: Function) -> Function:
        def waited(*args: Any, **kwargs: Any) -> Any:
            thread = get_ident()
            if thread in waiting or log.stopped:
                return function(*args, **kwargs)
            began, first, result = now(), args[0] if args else None, None
            if is_announced := announced and announced(args):
                other, _ = ended_by(first, None)
                log.named(kind, "waiting", began, name=name, other=other, unfinished=True)
            waiting.add(thread)
            try:
                result = function(*args, **kwargs)
                return result
            finally:
                waiting.discard(thread)
                other, cpu_s = ended_by(first, result)
                if is_announced or now() - began >= log.SHORTEST_NAMED_S:
                    more = {"other": other, "other_cpu_s": cpu_s, "address": address(args)}
                    log.named(kind, "waiting", began, name=name, **more)

        return waited

    return wrap


def _always(args: Arguments) -> bool:
    return True


def _among_relatives(args: Arguments) -> bool:
    return _has_relatives


def _blocks_for_child(args: Arguments) -> bool:
    return _has_relatives and args[1:] in ((), (0,))


def _sleeps_long(args: Arguments) -> bool:
    return _has_relatives and any(isinstance(s, int | float) and s >= LONG_SLEEP_S for s in args)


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


def _telling(
    before: Callable[[Arguments], object] | None = None,
    after: Callable[[Arguments, Any], object] | None = None,
) -> Decorator:
    """Return a decorator that passes on each call's arguments, and afterwards its result too."""

    def wrap(function: Function) -> Function:
        def told(*args: Any, **kwargs: Any) -> Any:
            if log.stopped:
                return function(*args, **kwargs)
            if before:
                _tell(before, args)
            result = function(*args, **kwargs)
            if after:
                _tell(after, args, result)
            return result

        return told

    return wrap


def _tell(listener: Callable[..., object], *args: Any) -> None:
    try:  # noqa: SIM105, since contextlib is not loaded
        listener(*args)
    except Exception:
        pass  # The call is an unusual one. The timeline only loses a detail.


def _before(listener: Callable[[Any], object]) -> Decorator:
    return _telling(lambda args: listener(args[0]))


def _wake(awaited: Any) -> None:
    getattr(awaited, "__dict__", {})[WAKER] = get_native_id(), thread_time()


def _notifying(condition: Any) -> None:
    if getattr(condition, "_waiters", None):
        _wake(condition)


def _forking(fork: Function) -> Function:
    def forked() -> Any:
        global _has_relatives
        _has_relatives, began, caller = True, now(), sys._getframe(1)
        if pid := fork():
            starter = f"{caller.f_globals.get('__name__')}.{caller.f_code.co_name}"
            log.named("spawn", "program", began, other=pid, starter=starter)
        return pid

    return forked


def _starting_process(start: Function) -> Function:
    def started(process: Any) -> None:
        global _has_relatives
        _has_relatives, began = True, now()
        target = getattr(process, "_target", None) or process.run
        start(process)
        starter = ".".join(str(getattr(target, key, "")) for key in ("__module__", "__name__"))
        log.named("spawn", "program", began, other=_process(process, None)[0], starter=starter)

    return started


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
        began = now()
        idle_since, announced = getattr(_worker, "idle", (began, False))
        if announced or began - idle_since >= log.SHORTEST_NAMED_S:
            log.named("job", "waiting", idle_since, other=_waker(job, None)[0])
        try:
            return run(job, *args)
        finally:
            ended = now()
            _worker.idle = ended, (long := ended - began >= log.SHORTEST_NAMED_S)
            if long:
                log.named("job", "waiting", ended, unfinished=True)

    return ran


def _shell(system: Function) -> Function:
    def ran(command: Any) -> Any:
        name = places.command(os.fsdecode(command).split())
        return wait("child", name, announced=_always)(system)(command)

    return ran


_FOR_CHILD = wait("child", ended_by=_process, announced=_always)
_SELECT = wait("network", "input", _waker)
_FOR_ANY_CHILD = wait("child", ended_by=_reaped, announced=_blocks_for_child)
_FOR_SIGNAL = wait("pipe", "a signal", announced=_among_relatives)
_FOR_PEER = wait("network", address=connections.peer)

# This table lists, for each module, its blocking functions and their decorators.
WRAPPERS: dict[str, list[tuple[str, Decorator]]] = {
    "time": [("sleep", wait("sleep", announced=_sleeps_long))],
    "signal": [("pause", _FOR_SIGNAL), ("sigwait", _FOR_SIGNAL)],
    "os": [
        ("system", _shell),
        ("fork", _forking),
        ("wait", _FOR_ANY_CHILD),
        ("waitpid", _FOR_ANY_CHILD),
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
    "multiprocessing.process": [
        ("BaseProcess.start", _starting_process),
        ("BaseProcess.join", _FOR_CHILD),
    ],
    "multiprocessing.connection": [
        ("wait", wait("pipe")),
        ("Connection._recv_bytes", wait("pipe")),
    ],
    "multiprocessing.synchronize": [
        ("SemLock.__enter__", wait("pipe")),
        ("Condition.wait", wait("pipe")),
    ],
    "select": [
        ("select", wait("network", "input")),
        ("select", _telling(lambda args: connections.note_watched(args[0]))),
    ],
    "selectors": [
        ("EpollSelector.select", _SELECT),
        ("_PollLikeSelector.select", _SELECT),
        ("_BaseSelectorImpl.register", _telling(lambda args: connections.note_watched(args[1:2]))),
    ],
    "asyncio.selector_events": [
        ("BaseSelectorEventLoop._write_to_self", _before(lambda loop: _wake(loop._selector)))
    ],
    "socket": [
        ("getaddrinfo", wait("network", address=connections.looked_up)),
        ("getaddrinfo", _telling(after=connections.note_lookup)),
        ("socket.connect", _FOR_PEER),
        ("socket.recv", _FOR_PEER),
        ("socket.accept", wait("network", "input")),
        ("socket.accept", _telling(connections.before_accept, connections.note_accept)),
        ("socket.listen", _telling(after=connections.note_listen)),
        ("SocketIO.readinto", _FOR_PEER),
    ],
    "ssl": [("SSLSocket.do_handshake", _FOR_PEER), ("SSLSocket.read", _FOR_PEER)],
}
