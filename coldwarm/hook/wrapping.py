"""Replace a function with a wrapper. Probes use `observe`, and the timeline uses `wrap_path`."""

from __future__ import annotations

import sys

from . import log
from .log import enter, leave, probe_failed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from coldwarm.protocol.parts import Part

    Function = Callable[..., Any]
    Decorator = Callable[[Function], Function]


class Call:
    """One call of an observed function. The listeners of that call all get the same object.

    `call["name"]` is an argument, whether it was passed by position or by keyword. An argument that
    was left to its default cannot be read so. `args` and `kwargs` hold what was passed.
    """

    result: Any = None  # Once the function has returned, this is its result.
    error: BaseException | None = None  # Once the function has raised, this is its exception.
    began = 0.0  # A `before` listener may keep `now()` here, for the later one to read.

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def __getitem__(self, name: str) -> Any:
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
    returned: Callable[[Call], object] | None = None,
    optional: bool = False,
) -> None:
    """Wrap the function `name`, which the module or class `owner` must itself define.

    The time of each call counts as `part`. The listeners run in the calling thread: `before` ahead
    of each call, `returned` after each that did not raise, and `after` at the end of every one.
    Their results are ignored, and their exceptions never reach the program.

    If the function is missing or a listener raises, the verdict is `unproven`. With `optional`,
    which is for functions that only add detail, both are passed over in silence.
    """

    def tell(listener: Callable[[Call], object], call: Call) -> None:
        try:
            listener(call)
        except Exception as error:
            if not optional:
                probe_failed(f"{owner.__name__}.{name}", error)

    def decorate(function: Function) -> Function:
        def observed(*args: Any, **kwargs: Any) -> Any:
            if log.stopped:
                return function(*args, **kwargs)
            call = Call(function, args, kwargs)
            if before:
                tell(before, call)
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
                if returned and call.error is None:
                    tell(returned, call)
                if after:
                    tell(after, call)
                call.error = None  # Otherwise its traceback would keep this frame alive.

        return observed

    if not optional or name in vars(owner):
        _replace(owner, name, vars(owner)[name], decorate)


def wrap_path(module: Any, path: str, decorate: Decorator) -> None:
    """Decorate a module's "function" or "Class.method", if the module has it."""
    *owners, name = path.split(".")
    owner = module
    for step in owners:
        owner = vars(owner).get(step)
        if owner is None:
            return
    original = vars(owner).get(name)
    if original is None and isinstance(owner, type):
        original = getattr(owner, name, None)  # The method is inherited, as a socket's are.
    if original is not None:
        _replace(owner, name, original, decorate)


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """A wrapper that, like a built-in function, takes no `self` and is pickled by name."""

    __qualname__: str

    def __reduce__(self) -> str:
        return self.__qualname__


def _replace(owner: Any, name: str, original: Any, decorate: Decorator) -> None:
    binder = type(original) if isinstance(original, staticmethod | classmethod) else None
    function = original.__func__ if binder else original
    wrapper = decorate(function)
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__", "cache_clear"):
        if hasattr(function, attribute):
            setattr(wrapper, attribute, getattr(function, attribute))
    vars(wrapper).update(getattr(function, "__dict__", {}), __wrapped__=function)
    if (binder is _Builtin or isinstance(function, type(len))) and isinstance(owner, type(sys)):
        wrapper.__module__, wrapper.__qualname__, binder = owner.__name__, name, _Builtin
    setattr(owner, name, binder(wrapper) if binder else wrapper)
