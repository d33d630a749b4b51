"""Report what each graph was made for, so that a function's second graph can be explained.

A probe describes a graph's inputs in full. Only what differs from the function's first graph is
written, so a model with a thousand weights costs no more than one with none.
"""

from __future__ import annotations

from _weakref import ref

from . import log, places
from .log import events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    Values = dict[tuple[str, str], str | int]  # Each key is a trait and an argument.

DEEPEST, LONGEST_VALUE = 3, 1000

_firsts: dict[tuple[str, ...], Inputs] = {}
_serials: dict[int, tuple[Any, int]] = {}
_first_calls: dict[int, str] = {}
_placeholders: dict[int, int] = {}
_objects = 0


class Inputs:
    """What one graph is specialised on. `coldwarm.protocol.events.Inputs` lists the traits.

    Without `is_complete`, an input that is not listed may have been given all the same.
    """

    def __init__(self, is_complete: bool = True) -> None:
        self.is_complete = is_complete
        self.values: Values = {}
        self.dynamic: set[tuple[str, str]] = set()  # The graph takes other sizes for these too.
        self.earlier: Values = {}  # The framework says that an earlier graph had these.

    def add(self, argument: str, trait: str, value: str | int) -> None:
        self.values[trait, argument] = value

    def changed(self, argument: str, trait: str, earlier: str | int, value: str | int) -> None:
        """Add a value that is known only because it has changed."""
        self.earlier[trait, argument], self.values[trait, argument] = earlier, value

    def array(
        self, argument: str, shape: Iterable[int], dtype: object, dynamic: Iterable[int] = ()
    ) -> None:
        """Add an array. `dynamic` numbers the dimensions for which the graph takes any size."""
        sizes = {(f"shape[{index}]", argument): size for index, size in enumerate(shape)}
        self.values |= {**sizes, ("ndim", argument): len(sizes), ("type", argument): str(dtype)}
        self.dynamic.update((f"shape[{index}]", argument) for index in dynamic)

    def static(self, argument: str, value: Any, depth: int = 0) -> None:
        """Add a Python value that is compiled into the graph. A record goes field by field."""
        kind = type(value)
        fields = _compared_fields(kind)
        if value is None or isinstance(value, type) or hasattr(kind, "__members__"):
            self.add(argument, "static", repr(value))
        elif kind.__eq__ is object.__eq__:  # type: ignore[comparison-overlap]
            self.add(argument, "object", f"{kind.__name__} {serial(value)}")
        elif fields and depth < DEEPEST:
            for name, is_shown in fields.items():
                path, inner = f"{argument}.{name}", getattr(value, name, None)
                if is_shown:
                    self.static(path, inner, depth + 1)
                else:
                    self.add(path, "static", _placeholder(inner))
        elif kind.__repr__ is object.__repr__ or getattr(value, "ndim", None):  # type: ignore[comparison-overlap]
            self.add(argument, "static", _placeholder(value))
        else:
            self.add(argument, "static", repr(value))

    def differences(self, later: Inputs) -> dict[tuple[str, str], str | int | None]:
        """Return this graph's value for each input in which a later graph differs from it."""
        if not self.is_complete:
            self.dynamic |= later.dynamic - self.values.keys()
            self.values = later.values | self.values
        keys = {**self.values, **later.values} if self.is_complete else later.values
        differing = (key for key in keys if self.values.get(key) != later.values.get(key))
        served = self.dynamic & later.dynamic
        return {key: self.values.get(key) for key in differing if key not in served} | later.earlier


def _compared_fields(kind: type) -> dict[str, bool]:
    """Return the fields by which records of this class differ, and whether each may be shown."""
    if fields := getattr(kind, "__dataclass_fields__", None):
        return {name: each.repr for name, each in fields.items() if each.compare}
    return dict.fromkeys(getattr(kind, "_fields", ()), True)


def _placeholder(value: object) -> str:
    """Number a value whose text is private, is an array's contents, or is only an address."""
    try:
        key = hash(value)
    except TypeError:
        key = serial(value)
    return f"<{type(value).__name__} {_placeholders.setdefault(key, len(_placeholders) + 1)}>"


def serial(thing: object) -> int:
    """Number an object. Unlike its id, the number does not pass to another object once it dies."""
    global _objects
    key = id(thing)
    if key not in _serials:
        _objects += 1
        try:
            _serials[key] = ref(thing, lambda _: _serials.pop(key, None)), _objects
        except TypeError:
            return key
    return _serials[key][1]


def signature(
    tracer: str,
    name: str,
    path: str,
    line: int,
    inputs: Inputs,
    *,
    function: object = None,
    program: str = "",
    declared: bool = False,
) -> None:
    """Describe the graph that `enter_graph` began: `name` is defined in `path`, at `line`.

    `tracer` is the integration's name. `function` is the object that holds the graphs, if a new one
    starts without any. Graphs that differ in `program`, as a forward and a backward pass do, are
    counted apart. `declared` says that the user asked for this very graph.
    """
    if function is not None:
        number = serial(getattr(function, "__self__", function))
        inputs.add("", "function", number)
        # Objects that are first called in different lines were made on purpose.
        program += " " + _first_calls.setdefault(number, places.users_line()[1])
    defined = places.location(path, line)
    before = _firsts.setdefault((tracer, name, defined, program), inputs).differences(inputs)
    log.emit(
        events.Signature(
            tracer=tracer,
            name=name,
            defined=defined,
            users=path == "<string>" or places.is_users(path),
            program=program,
            declared=declared,
            before=_by_trait(before),
            now=_by_trait({key: inputs.values.get(key) for key in before}),
            dynamic=tuple(key for key in before if key in inputs.dynamic),
        )
    )


def _by_trait(values: dict[tuple[str, str], str | int | None]) -> events.Inputs:
    traits: dict[str, dict[str, str | int | None]] = {}
    for (trait, argument), value in values.items():
        short = value[:LONGEST_VALUE] if isinstance(value, str) else value
        traits.setdefault(trait, {})[argument] = short
    return traits
