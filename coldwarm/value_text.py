"""Lists, paths, counts, times and sizes as text, for findings and tables."""

import os
import re
from collections.abc import Iterable

# Control characters, line separators, lone surrogates and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escape whatever a terminal, an XML parser or a reader of lines would not take as text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def listed(items: Iterable[str | None], most: int = 3, nothing: str = "a function") -> str:
    """Join the items without repeats, as in "a, b and 4 more"."""
    names = [item for item in dict.fromkeys(items) if item]
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or nothing


def from_home(path: str) -> str:
    home = os.path.realpath(os.path.expanduser("~"))
    return f"~{path.removeprefix(home)}" if home != "/" and path.startswith(f"{home}/") else path


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def seconds(value: float | None) -> str:
    return _scaled(value, (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)))


def size(value: float | None) -> str:
    if value is not None and value < 1000:
        return f"{value:.0f} B"
    return _scaled(value, (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)))


def amount(value: float | None, unit: str | None) -> str:
    return size(value) if unit == "bytes" else seconds(value)


def _scaled(value: float | None, units: tuple[tuple[str, float], ...]) -> str:
    if value is None:
        return "-"
    if value == 0:
        return f"0 {units[0][0]}"
    name, scale = next((unit for unit in units if abs(value) >= 0.9995 * unit[1]), units[-1])
    scaled = value / scale
    return f"{scaled:.{0 if abs(scaled) >= 99.95 else 1 if abs(scaled) >= 9.995 else 2}f} {name}"
