"""Errors that reach the user as one line."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class ColdwarmError(Exception):
    """The work could not be done. The message gives the cause and the cure."""

    exit_code = 1


class BadInput(ColdwarmError):
    """Bad usage, or a bad file."""

    exit_code = 2


class CommandFailed(ColdwarmError):
    """A helper command failed. The message completes a sentence that begins with its name."""


class Skipped(ColdwarmError):
    """One arm of a comparison cannot be measured, for this reason. The others go on."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or all of them."""
    choices = sorted(set(known))
    near = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(choices)}."


def read_within(path: Path, most_mib: int, what: str) -> bytes:
    """Read a file of the user's, and refuse one over the limit without reading the rest of it."""
    with open(path, "rb") as file:
        data = file.read((most_mib << 20) + 1)
    if len(data) > most_mib << 20:
        raise BadInput(f"{path} is larger than {most_mib} MiB, the limit of {what}.")
    return data
