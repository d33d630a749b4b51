"""Follow a command whose id changed. The id is made of its words, and so changes with them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from coldwarm.redact import HIDDEN

_LEAST_LIKENESS = 0.6  # of a command's words, before and after an edit


class Command(NamedTuple):
    """What a result stores of the command that it measured."""

    words: tuple[str, ...]
    name: str
    variant: str
    env: tuple[tuple[str, str | None], ...]


class _Life(NamedTuple):
    id: str
    first_run: int
    last_run: int
    first: Command
    last: Command


Runs = Sequence[Mapping[str, Command]]  # oldest first, each by id


def same_text(one: str, other: str) -> bool:
    """Whether both may be one text, with different parts of it hidden."""
    if one == other or (HIDDEN not in one and HIDDEN not in other):
        return one == other
    if HIDDEN not in one or HIDDEN not in other:
        return _fits(one, other) if HIDDEN in one else _fits(other, one)
    if 1 < len(one.split()) == len(other.split()):
        return all(map(same_text, one.split(), other.split()))
    first, second = one.split(HIDDEN), other.split(HIDDEN)
    heads, tails = sorted((first[0], second[0]), key=len), sorted((first[-1], second[-1]), key=len)
    return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])


def hidden_otherwise(old: Command | None, new: Command | None) -> bool:
    """Whether the words differ, and only in what is hidden."""
    return (
        old is not None
        and new is not None
        and old.words != new.words
        and len(old.words) == len(new.words)
        and all(map(same_text, old.words, new.words))
    )


def renamed(runs: Runs) -> dict[str, str]:
    """Today's id for each id that ended because secrets came to be hidden otherwise."""
    found: dict[str, str] = {}
    for old, heirs in _successions(runs, hidden_otherwise):
        alike = [heir for heir in heirs if _same_env(old.last, heir.first)] or heirs
        likeness = [_likeness(old.last.name, heir.first.name) for heir in alike]
        # What was hidden may be any of several values that show now, and a guess would mislead.
        if len({heir.first.words for heir in alike}) > 1 and not any(
            HIDDEN in word for heir in alike for word in heir.first.words
        ):
            continue
        heir_id = alike[likeness.index(max(likeness))].id
        found[old.id] = found.get(heir_id, heir_id)
    return found


def edited(runs: Runs) -> dict[str, str]:
    """For each command without a name of its own, its id before it was edited."""
    found: dict[str, str] = {}
    for old, heirs in _successions(runs, _is_edit):
        for heir in heirs:
            if _same_env(old.last, heir.first):
                found.setdefault(heir.id, old.id)
    return found


def _successions(
    runs: Runs, follows: Callable[[Command, Command], bool]
) -> Iterator[tuple[_Life, list[_Life]]]:
    """Each id that ended, the latest first, with the first ids that began later and follow it."""
    lives: dict[str, _Life] = {}
    for number, commands in enumerate(runs):
        for key, command in commands.items():
            life = lives.get(key) or _Life(key, number, number, command, command)
            lives[key] = _Life(key, life.first_run, number, life.first, command)
    for old in sorted(lives.values(), key=lambda life: -life.last_run):
        heirs: list[_Life] = []
        for new in lives.values():
            if heirs and new.first_run > heirs[0].first_run:
                break
            later = new.first_run > old.last_run and new.first.variant == old.last.variant
            if later and follows(old.last, new.first):
                heirs.append(new)
        if heirs:
            yield old, heirs


def _fits(pattern: str, text: str) -> bool:
    head, *middle, tail = pattern.split(HIDDEN)
    position = len(head)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(head) and text[position:].endswith(tail)


def _same_env(old: Command, new: Command) -> bool:
    before, after = dict(old.env), dict(new.env)
    return before.keys() == after.keys() and all(
        same_text(value or "", after[name] or "") for name, value in before.items()
    )


def _is_edit(old: Command, new: Command) -> bool:
    before, after = (" ".join(command.words).split() for command in (old, new))
    return (
        before != after
        and _named_by_its_words(old)
        and _named_by_its_words(new)
        and _scripts(before) == _scripts(after)
        and _likeness(before, after) >= _LEAST_LIKENESS
    )


def _named_by_its_words(command: Command) -> bool:
    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text))

    names = [letters(os.path.basename(word)) for word in command.words]
    return any(letters(command.name).startswith("".join(names[n:])[:12]) for n in (0, 1))


def _scripts(words: Sequence[str]) -> set[str]:
    return {
        os.path.basename(word)
        for before, word in pairwise(["", *words])
        if before == "-m" or word.endswith((".py", ".sh"))
    }


def _likeness(old: Sequence[str], new: Sequence[str]) -> float:
    return SequenceMatcher(None, old, new, autojunk=False).ratio()
