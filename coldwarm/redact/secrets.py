"""The one place where secrets are hidden."""

import base64
import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar
from urllib.parse import quote, quote_plus, unquote

from coldwarm.redact import spotting, trees
from coldwarm.redact.names import is_secret
from coldwarm.redact.spotting import HIDDEN, Span

T = TypeVar("T")

SHORTEST_SECRET = 6  # A shorter value would recur by chance, so only its name hides it.
SHORTEST_PIECE = 4  # What a cut leaves of a secret is hidden from this length on.
SHORTEST_PART = 16  # One line or field of a longer secret is hidden from this length on.
CUT = "..."
MOST_ROUNDS = 4


class Secrets:
    """Hides secrets by name, by form, and by value wherever one that it has learnt recurs.

    Teach it all of a run's inputs before the first id is made. Hiding twice changes nothing more.
    """

    def __init__(
        self,
        *variables: Mapping[str, str | None],
        commands: Iterable[Sequence[str]] = (),
        texts: Iterable[str] = (),
    ) -> None:
        self._values: frozenset[str] = frozenset()
        self.learn(*variables, commands=commands, texts=texts)

    def learn(
        self,
        *variables: Mapping[str, str | None],
        commands: Iterable[Sequence[str]] = (),
        texts: Iterable[str] = (),
    ) -> None:
        """Learn the secrets in variables, labels or headers, in commands, and in other texts."""
        found, texts = [], list(texts)
        for name, value in (pair for each in variables for pair in each.items()):
            if value and not name.startswith("BASH_FUNC_"):
                found += [value] if is_secret(name, value) else []
                texts += [value, f"{name}: {value}"] if "-" in name else [value]
        for words in commands:
            for word, spans in zip(words, spotting.in_words(words), strict=True):
                found += [word[start:end] for start, end in spans]
        found += [text[start:end] for text in texts for start, end in spotting.in_text(text)]
        self._values |= {
            spelling
            for secret in found
            for part in _parts(secret)
            if len(part) >= SHORTEST_SECRET and HIDDEN not in part and not _is_file(part)
            for spelling in _spellings(part)
        }

    def text(self, text: str) -> str:
        """Hide the secrets in a text, and what is left of one where "..." marks a cut."""
        # What is hidden may have stood in the way of a pattern, which then matches.
        for _ in range(MOST_ROUNDS):
            spans = [*spotting.in_text(text), *self._known(text)]
            hidden = _hide(text, [*spans, *self._pieces(text)] if CUT in text else spans)
            if hidden == text:
                break
            text = hidden
        return text

    def cut_text(self, text: str) -> str:
        """Hide the secrets in a text that may have lost its beginning or its end."""
        marked = f"{CUT}{text}{CUT}"
        inside = [
            (max(start - len(CUT), 0), min(end - len(CUT), len(text)))
            for start, end in self._pieces(marked)
        ]
        return self.text(_hide(text, [*inside, *spotting.in_text(text), *self._known(text)]))

    def variable(self, name: str, value: str) -> str:
        """Hide the secrets in the value of a variable, a label or a header."""
        return HIDDEN if is_secret(name, value) else self.text(value)

    def command(self, words: Sequence[str]) -> list[str]:
        """Hide the secrets in a command. One that has none keeps its words exactly."""
        spotted = zip(words, spotting.in_words(words), strict=True)
        return [_hide(word, [*spans, *self._known(word)]) for word, spans in spotted]

    def tree(self, value: T) -> T:
        """Return a copy of a record or container with its secrets hidden. See `trees`."""
        hidden: T = trees.Walk(self).any(value)
        return hidden

    def occur_in(self, data: bytes) -> bool:
        """Return whether a file's content holds a secret that has been learnt."""
        return any(value.encode(errors="backslashreplace") in data for value in self._values)

    def _known(self, text: str) -> Iterator[Span]:
        for value in self._values:
            if value in text:
                yield from ((start, start + len(value)) for start in _places(value, text))

    def _pieces(self, text: str) -> Iterator[Span]:
        yield from _heads(self._values, text)
        for start, end in _heads((value[::-1] for value in self._values), text[::-1]):
            yield len(text) - end, len(text) - start


def _places(value: str, text: str) -> Iterator[int]:
    start = text.find(value)
    while start >= 0:
        yield start
        start = text.find(value, start + 1)


def _heads(values: Iterable[str], text: str) -> Iterator[Span]:
    """Yield the beginnings of these values that run up to a cut."""
    for value in values:
        for start in _places(value[:SHORTEST_PIECE], text):
            end = text.find(CUT, start + SHORTEST_PIECE, start + len(value) + len(CUT))
            if end >= 0 and value.startswith(text[start:end]):
                yield start, end


def _hide(text: str, spans: list[Span]) -> str:
    if not spans:
        return text
    # An earlier "<hidden>" stays one piece, even if a secret happens to be spelt within it.
    spans += [(start, start + len(HIDDEN)) for start in _places(HIDDEN, text)]
    pieces, done = [], 0
    for start, end in sorted(spans):
        if done <= start < end:
            pieces += [text[done:start], HIDDEN]
        done = max(done, end) if start < end else done
    return "".join(pieces) + text[done:]


def _parts(secret: str) -> Iterator[str]:
    """Yield the secret, and those pieces of it that a program may repeat alone."""
    secret = secret.strip()
    yield secret
    yield unquote(secret)
    yield " ".join(secret.split())
    if scheme := re.fullmatch(r"(?i:basic|bearer|token) +(\S+)", secret):
        yield from _parts(scheme[1])
    with contextlib.suppress(ValueError):  # A Basic header holds a user and a password.
        user, colon, password = base64.b64decode(secret, validate=True).decode().partition(":")
        yield from (f"{user}:{password}", password) if colon else ()
    if "://" not in secret:
        password = secret.partition(":")[2]
        yield from (password, unquote(password))
    fields = re.split(r"[\s,;]+", secret)
    yield from (field for field in fields if len(field) >= SHORTEST_PART)
    cookies = (field.partition("=")[2] for field in fields)
    yield from (value for value in cookies if len(value) >= 2 * SHORTEST_SECRET)


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="backslashreplace")
    return {
        secret,
        raw.decode(),  # Evidence and results spell bytes that are not UTF-8 in this way.
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
        secret.replace("'", "'\"'\"'"),
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        base64.b64encode(raw).decode().rstrip("="),
    }


def _is_file(value: str) -> bool:
    """Return whether a value is an existing path, which only says where a secret lies."""
    return value.startswith("/") and os.path.exists(value)
