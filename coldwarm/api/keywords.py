"""Turn a function's keywords into settings."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from coldwarm import settings
from coldwarm.errors import BadInput, suggest
from coldwarm.listener import Listener
from coldwarm.report.progress import Progress
from coldwarm.settings import Settings, SteadySettings

PathLike = str | os.PathLike[str]
Texts = PathLike | Iterable[PathLike]  # one, or several
STEADY = {field.name for field in msgspec.structs.fields(SteadySettings)} - {"enabled"}


def take(keywords: Mapping[str, Any], **defaults: Any) -> tuple[Settings, Listener]:
    """Return the settings and the listener. `defaults` rank below the keywords and the file."""
    given = {name: value for name, value in keywords.items() if value is not None}
    progress, config = given.pop("progress", False), given.pop("config", None)
    given = _plain(given)
    steady = given.pop("steady", {})
    steady = steady if isinstance(steady, dict) else {"enabled": steady}
    steady |= {name: given.pop(name) for name in STEADY & given.keys()}
    if "top" in steady:
        steady.setdefault("kernels", True)
    listener = (
        progress if isinstance(progress, Listener) else Progress() if progress else Listener()
    )
    path = Path(config) if config else None
    return settings.load(given | {"steady": steady}, path, **defaults), listener


def texts(some: Texts | None) -> list[str]:
    several = [some] if isinstance(some, str | os.PathLike) else some or ()
    return [str(_plain(each)) for each in several]


def choices(what: str, given: Texts, known: Iterable[str]) -> list[str]:
    for name in set(texts(given)) - set(known):
        raise BadInput(f"There is no {what} {name!r}. {suggest(name, known)}")
    return texts(given)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
