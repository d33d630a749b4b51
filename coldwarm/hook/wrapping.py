"""The means by which a probe wraps a library's functions."""

from __future__ import annotations

from .log import blind, enter, leave

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from coldwarm.protocol.parts import Part


class Call:
    """One call of an observed function."""

    result: Any = None
    error: BaseException | None = None
    began = 0.0  # for a listener to set

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def __getitem__(self, name: str) -> Any:
        """The argument of that name, wherever this version of the library takes it."""
        if name in self.kwargs:
            return self.kwargs[name]
        function = self.function
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        return self.args[function.__code__.co_varnames.index(name)]


def observe(
    owner: Any,
    name: str,
    *,
    part: Part | None = None,
    before: Callable[[Call], object] | None = None,
    after: Callable[[Call], object] | None = None,
    optional: bool = False,
) -> None:
    """Wrap a function of a module or class: book its time to `part`, and report its calls.

    Without an `optional` function only detail is lost; without any other, the proof is.
    """
    if optional and name not in vars(owner):
        return
    original = vars(owner)[name]
    binder = type(original) if isinstance(original, staticmethod | classmethod) else None
    function = original.__func__ if binder else original

    def report(listener: Callable[[Call], object] | None, call: Call) -> None:
        try:
            if listener:
                listener(call)
        except Exception as error:
            if not optional:
                blind(f"{owner.__name__}.{name}", error)

    def observed(*args: Any, **kwargs: Any) -> Any:
        call = Call(function, args, kwargs)
        report(before, call)
        began = enter(part) if part else None
        try:
            call.result = function(*args, **kwargs)
            return call.result
        except BaseException as error:
            call.error = error
            raise
        finally:
            if part:
                leave(began)
            report(after, call)
            call.error = None  # or its traceback would keep this frame alive

    for attribute in ("__module__", "__name__", "__qualname__", "__doc__", "cache_clear"):
        if hasattr(function, attribute):
            setattr(observed, attribute, getattr(function, attribute))
    vars(observed)["__wrapped__"] = function
    setattr(owner, name, binder(observed) if binder else observed)
