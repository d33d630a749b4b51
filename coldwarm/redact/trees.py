"""Hide the secrets in a whole record, such as a start's evidence or a run."""

import dataclasses
import functools
import operator
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

import msgspec

# These fields are left as they are, since code matches them. A name holds in any class, unless it
# is given as CLASS.FIELD. Numbers, Literal fields and the keys of mappings are left too. Whatever a
# finding quotes of these is hidden in that finding.
UNREDACTED = {
    *("id", "run_id", "started", "of", "against", "source_hash", "git_commit", "node", "shard"),
    *("scenario", "variant", "Result.name", "Drill.name", "Route.name"),
    *("shape", "exported_shapes", "Call.name", "Shape.name", "Answer.name"),
    *("framework", "device", "layer", "Watching.layers", "cache", "compilers_off"),
    *("code", "cause", "part", "module", "method", "l2", "rests_on"),
    *("key", "stored_keys", "inherited_keys", "digests", "without_default_folder"),
    *("path", "folders", "outside", "output_stamps", "CompilerRun.source", "CompilerRun.output"),
}
# These keys of plain dicts are left as they are too.
UNREDACTED_KEYS = {"outcome", "kind", "against", "method", "l2", "run_id", "started"}
VARIABLES = {"env", "labels", "headers", "static"}
COMMANDS = {"argv", "command"}


class Hider(Protocol):
    def text(self, text: str) -> str: ...

    def variable(self, name: str, value: str) -> str: ...

    def command(self, words: Sequence[str]) -> list[str]: ...


class Walk:
    """Hides the secrets in a record. Whatever holds no secret comes back as the same object."""

    def __init__(self, hider: Hider) -> None:
        self._hider = hider
        self._text = functools.cache(hider.text)  # Thousands of events share a few names.

    def any(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind is str:
            hidden = self._text(value)
            return value if hidden == value else hidden
        if (names := _text_fields(kind)) is not None:
            return self._record(value, names)
        if kind in (list, tuple, set, frozenset) or isinstance(value, tuple):
            items = [self.any(item) for item in value]
            same = all(map(operator.is_, items, value))
            return value if same else getattr(kind, "_make", kind)(items)
        if isinstance(value, Mapping):
            pairs = {
                key: item
                if key in UNREDACTED_KEYS and type(item) is str
                else self._field(key, item)
                for key, item in value.items()
            }
            return value if all(map(operator.is_, pairs.values(), value.values())) else pairs
        return value

    def _record(self, record: Any, names: tuple[str, ...]) -> Any:
        changes = {}
        for name in names:
            if (old := getattr(record, name)) and (new := self._field(name, old)) is not old:
                changes[name] = new
        if not changes:
            return record
        if isinstance(record, msgspec.Struct):
            return msgspec.structs.replace(record, **changes)
        return dataclasses.replace(record, **changes)

    def _field(self, name: object, value: Any) -> Any:
        hider = self._hider
        hidden: Any
        if name in VARIABLES and isinstance(value, Mapping):
            hidden = {
                self._text(key): hider.variable(key, item) if type(item) is str else self.any(item)
                for key, item in value.items()
            }
        elif name in COMMANDS and isinstance(value, list | tuple):
            hidden = type(value)(hider.command(value))
        else:
            return self.any(value)
        return value if hidden == value else hidden


@functools.cache
def _text_fields(kind: type) -> tuple[str, ...] | None:
    """Return the fields in which a secret may stand, or None if the class is not a record."""
    if issubclass(kind, msgspec.Struct):
        names = kind.__struct_fields__
    elif dataclasses.is_dataclass(kind):
        names = tuple(field.name for field in dataclasses.fields(kind))
    else:
        return None
    hints = typing.get_type_hints(kind)
    return tuple(
        name
        for name in names
        if UNREDACTED.isdisjoint([name, *(f"{base.__name__}.{name}" for base in kind.__mro__)])
        and _holds_text(hints[name])
    )


def _holds_text(hint: Any) -> bool:
    if typing.get_origin(hint) is Literal or hint in (int, float, bool, type(None), ...):
        return False
    arguments = typing.get_args(hint)
    return not arguments or any(map(_holds_text, arguments))
