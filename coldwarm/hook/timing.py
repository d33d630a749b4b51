"""Wrappers that put a function's calls on the timeline, if they are long enough to matter."""

from __future__ import annotations

from _thread import get_ident

from . import log
from .log import now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from coldwarm.protocol.events import SpanKind
    from coldwarm.protocol.parts import Part

    Function = Callable[..., Any]
    Other = tuple[int | None, float | None]  # a span's `other` and `other_cpu_s`

NOBODY = (None, None)
waiting: set[int] = set()  # threads in a wait, so that the waits it is made of are not recorded


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """As the built-in function that it replaces, it takes no `self`, and is pickled by name."""

    __qualname__: str

    def __reduce__(self) -> str:
        return self.__qualname__


def replace(module: Any, path: str, wrap: Callable[[Function], Function]) -> None:
    """Wrap "function" or "Class.method". Without it, only a name on the timeline is lost."""
    *owners, name = path.split(".")
    owner = module
    for step in owners:
        owner = vars(owner).get(step)
        if owner is None:
            return
    original = vars(owner).get(name)
    if original is None and isinstance(owner, type):
        original = getattr(owner, name, None)  # inherited, as a socket's methods are
    if original is None:
        return
    binder = type(original) if isinstance(original, staticmethod | classmethod) else None
    function = original.__func__ if binder else original
    wrapper = wrap(function)
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        if hasattr(function, attribute):
            setattr(wrapper, attribute, getattr(function, attribute))
    vars(wrapper).update(getattr(function, "__dict__", {}), __wrapped__=function)
    if isinstance(function, type(len)) and not isinstance(owner, type):
        wrapper.__module__, wrapper.__qualname__, binder = owner.__name__, name, _Builtin
    setattr(owner, name, binder(wrapper) if binder else wrapper)


def timer(part: Part, name: str) -> Callable[[Function], Function]:
    """An integration's timer. One that books to "waiting" waits for the job's other processes."""
    if part == "waiting":
        return wait("peer", name)

    def wrap(function: Function) -> Function:
        def timed(*args: Any, **kwargs: Any) -> Any:
            began = now()
            try:
                return function(*args, **kwargs)
            finally:
                if now() - began >= log.SHORTEST_NAMED_S:
                    log.named("timer", part, began, name)

        return timed

    return wrap


def wait(
    kind: SpanKind,
    name: str = "",
    ended_by: Callable[[Any, Any], Other] = lambda first, result: NOBODY,
    announced: bool = False,
) -> Callable[[Function], Function]:
    """`ended_by` is given the call's first argument and its result.

    An `announced` wait is on record even if the process is killed in it.
    """

    def wrap(function: Function) -> Function:
        def waited(*args: Any, **kwargs: Any) -> Any:
            thread = get_ident()
            if thread in waiting:
                return function(*args, **kwargs)
            began, first, result = now(), args[0] if args else None, None
            if announced:
                log.named(kind, "waiting", began, name, *ended_by(first, None), unfinished=True)
            waiting.add(thread)
            try:
                result = function(*args, **kwargs)
                return result
            finally:
                waiting.discard(thread)
                other = ended_by(first, result)
                if announced or now() - began >= log.SHORTEST_NAMED_S:
                    log.named(kind, "waiting", began, name, *other)

        return waited

    return wrap
