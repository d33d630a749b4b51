"""The record of one compile call's callable, which a stand-in keeps in an untimed start.

The start of the unchanged program saves its outputs, and that of each change compares with them.
"""

import functools
import hashlib
import json
import os
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from coldwarm.protocol.answers import CheckAnswer
from coldwarm.protocol.changes import ChangePlan, SiteRecord

from .compare import deep_difference
from .outputs import leaves
from .structure import Comparison

AGAINST = "unchanged"


class CallRecord:
    def __init__(self, site: str, plan: ChangePlan) -> None:
        self._name = _digest(site)
        self._folder, self._reference = Path(plan["record"] or ""), plan["reference"]
        self._found = SiteRecord(first_called=0, facts={}, times={}, why_not_repeated={}, checks=[])
        self._owner: int | None = None

    def claim(self, facts: Callable[[], dict[str, Any]]) -> bool:
        """Return whether this callable is recorded. Of several from one line, the first is."""
        if self._owner is None:
            try:
                (self._folder / self._name).mkdir()
            except FileExistsError:
                self._owner = 0
            else:
                self._owner = os.getpid()
                self._found.update({"first_called": time.monotonic(), "facts": facts()})
                self._save()
        return self._owner == os.getpid()

    def may_repeat(self, kind: str, why_harmful: Callable[[], str | None]) -> bool:
        """A change repeats exactly the calls that were harmless in the unchanged program."""
        if self._reference is None:
            why = why_harmful()
        else:
            path = Path(self._reference, self._name, "record.json")
            known = json.loads(path.read_text())["why_not_repeated"] if path.exists() else {}
            why = known.get(kind, "the unchanged program made no such call")
        self._found["why_not_repeated"][kind] = why
        self._save()
        return why is None

    def timed(self, kind: str, part: str, seconds: float) -> None:
        self._found["times"].setdefault(kind, {}).setdefault(part, []).append(seconds)
        self._save()

    def check(
        self, kind: str, inputs: Any, draws: bool, narrowest: str | None, what: str, value: Any
    ) -> None:
        """Save a frozen `value`, or compare it with the unchanged program's.

        `draws` says that the call drew random numbers, and `narrowest` names the type in which it
        computed, if that is narrower than its results.
        """
        path = Path(self._reference or self._folder, self._name, f"{_digest(kind)}-{what}.pickle")
        if self._reference is None:
            path.write_bytes(pickle.dumps((inputs, value), protocol=5))
        elif path.exists():
            expected = pickle.loads(path.read_bytes())
            self._found["checks"].append(compare((inputs, value), expected, what, draws, narrowest))
            self._save()

    def _save(self) -> None:
        """Replace the file as a whole, since a server may be stopped at any moment."""
        draft = self._folder / self._name / "draft"
        draft.write_text(json.dumps(self._found))
        draft.replace(draft.with_name("record.json"))


def compare(
    got: tuple[Any, Any], wanted: tuple[Any, Any], what: str, draws: bool, narrowest: str | None
) -> CheckAnswer:
    """Compare two calls, each given as its frozen inputs and its result."""
    numbers = functools.partial(deep_difference, through=narrowest)
    if Comparison(numbers).exactly(got[0], wanted[0]):
        doubt = "the call gets other arguments in each start"
    elif problem := (comparison := Comparison(numbers)).exactly(got[1], wanted[1], what):
        if not draws:
            return {"against": AGAINST, "outcome": "different", "detail": problem}
        doubt = "the call draws random numbers"
    elif any(leaves(got[1])) and len(comparison.doubts) < len(list(leaves(got[1]))):
        return {"against": AGAINST, "outcome": "same", "detail": ""}
    else:
        doubt = "the call returns no tensor, number or text"
    return {"against": AGAINST, "outcome": "unchecked", "detail": doubt}


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
