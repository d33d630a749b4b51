"""Walk two frozen outputs side by side."""

from collections.abc import Callable
from typing import Any

from coldwarm.hook.shorten import shorten

from .outputs import Object, Opaque, Symbol, Tensor, leaves

Numbers = Callable[[Any, Any], "str | None"]  # It returns what differs between two numbers.
NUMERIC = (Tensor, bool, int, float, complex)


class Comparison:
    """A comparison of outputs, whose methods return what differs, or None.

    `doubts` lists what could not be compared. Within an unknown object, a compiler may leave other
    bookkeeping than eager code does, so there another structure is only a doubt.
    """

    def __init__(self, numbers: Numbers) -> None:
        self._numbers = numbers
        self.doubts: list[str] = []

    def exactly(self, got: Any, wanted: Any, path: str = "output") -> str | None:
        return self._values(got, wanted, path, inside=False)

    def in_order(self, got: Any, wanted: Any) -> str | None:
        """Compare the leaves in order, since two implementations may pack them differently."""
        ours, theirs = (list(leaves(each, objects=False)) for each in (got, wanted))
        if [_is_plain(v) for _, v in ours] != [_is_plain(v) for _, v in theirs]:
            odd = [(path, v) for path, v in (*ours, *theirs) if not _is_plain(v)]
            self.doubts += [f"{path}, {_kind_of(v)}, has no counterpart" for path, v in odd]
            ours, theirs = ([p for p in each if _is_plain(p[1])] for each in (ours, theirs))
            if odd and len(ours) != len(theirs):
                return None
        if len(ours) != len(theirs):
            return f"it holds {len(ours)} values, not {len(theirs)}"
        for (path, one), (_, other) in zip(ours, theirs, strict=True):
            if not _is_plain(one) and _kind_of(one) != _kind_of(other):
                self.doubts.append(f"{path} is {_kind_of(one)} here, and {_kind_of(other)} there")
            elif problem := self.exactly(one, other, path):
                return problem
        return None

    def _values(self, got: Any, wanted: Any, path: str, inside: bool) -> str | None:
        for value in (got, wanted):
            if isinstance(value, Opaque):
                self.doubts.append(f"{path} is {_kind_of(value)}, which cannot be compared")
                return None
        if isinstance(got, NUMERIC) and isinstance(wanted, NUMERIC):
            problem = None if got == wanted else self._numbers(got, wanted)
            return problem and f"{path}: {problem}"
        if type(got) is not type(wanted):
            unknown = inside or isinstance(got, Object) or isinstance(wanted, Object)
            return self._unlike(f"{path} is {_kind_of(got)}, not {_kind_of(wanted)}", unknown)
        if isinstance(got, Object):
            return self._objects(got, wanted, path)
        if isinstance(got, dict):
            pairs = [(got[k], wanted[k], f"{path}[{k!r}]") for k in sorted(got) if k in wanted]
            for key in sorted(got.keys() ^ wanted.keys()):
                has = "has the extra" if key in got else "lacks the"
                if problem := self._unlike(f"{path} {has} key {key!r}", inside):
                    return problem
        elif type(got) is tuple:
            if len(got) != len(wanted):
                return self._unlike(f"{path} holds {len(got)} values, not {len(wanted)}", inside)
            pairs = [(one, wanted[i], f"{path}[{i}]") for i, one in enumerate(got)]
        else:
            return None if got == wanted else f"{path} is {_shown(got)}, not {_shown(wanted)}"
        return next(filter(None, (self._values(*pair, inside) for pair in pairs)), None)

    def _objects(self, got: Object, wanted: Object, path: str) -> str | None:
        ours, theirs = got.attributes, wanted.attributes
        if got.kind != wanted.kind:
            self.doubts.append(f"{path} is {_kind_of(got)}, not {_kind_of(wanted)}")
        for name in sorted(ours.keys() | theirs.keys()):
            private = name.startswith("_")
            if name not in ours or name not in theirs:
                self.doubts += [] if private else [f"only one side has {path}.{name}"]
            elif problem := self._values(ours[name], theirs[name], f"{path}.{name}", True):
                if not private or any(isinstance(v, Tensor) for _, v in leaves(ours[name])):
                    return problem
                self.doubts.append(problem)
        return None

    def _unlike(self, what: str, only_a_doubt: bool) -> str | None:
        if only_a_doubt:
            self.doubts.append(what)
        return None if only_a_doubt else what


def _is_plain(leaf: Any) -> bool:
    return not isinstance(leaf, Object | Opaque | Symbol)


def _shown(value: Any) -> str:
    return value.name if isinstance(value, Symbol) else shorten(repr(value), 60)


def _kind_of(value: Any) -> str:
    if isinstance(value, Object | Opaque):
        return f"an object of the class {value.kind}"
    names = {Tensor: "a tensor", dict: "a mapping", tuple: "a sequence"}
    return names.get(type(value)) or _shown(value)
