"""What differed between the graphs of one function."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from coldwarm.protocol.events import Signature
from coldwarm.value_text import listed

Value = str | int | None  # None means that a graph did not have the argument.
DIMENSION = re.compile(r"shape\[(\d+)\]")
FEWEST_IN_A_RANGE = 4
WHOLE = ("type", "static", "object")  # Each argument has one of these traits.


class Variation(NamedTuple):
    argument: str
    trait: str  # `coldwarm.protocol.events.Inputs` lists the traits. This module adds "presence".
    values: tuple[Value, ...]
    became_dynamic: bool = False  # A later graph takes any size, so other sizes went unseen.

    @property
    def name(self) -> str:
        """Return the argument as its caller knows it, since a wrapper gets it among its kwargs."""
        return re.sub(r"^kwargs\['(\w+)'\]", r"\1", self.argument)

    @property
    def dimension(self) -> int | None:
        return int(found[1]) if (found := DIMENSION.fullmatch(self.trait)) else None

    @property
    def sizes(self) -> list[int]:
        return sorted(value for value in self.values if isinstance(value, int))

    @property
    def subject(self) -> str:
        is_attribute = self.dimension is not None or self.trait == "ndim"
        return f"{self.name}.{self.trait}" if is_attribute else self.name

    @property
    def phrase(self) -> str:
        values = [str(value) for value in self.values]
        if self.trait == "function":
            return f"the function object: a new one was made {len(values)} times"
        if self.trait == "object":
            kinds = listed(value.rpartition(" ")[0] for value in values)
            return f"{self.name}: {len(values)} different {kinds} objects"
        if self.trait == "presence":
            return f"{self.name}: given in only some calls"
        if all(re.fullmatch(r"-?\d{1,18}", value) for value in values):
            values = _ranges(map(int, values))
        values += ["then dynamic"] * self.became_dynamic
        title = {"static": "the static value ", "ndim": ""}.get(self.trait, f"the {self.trait} of ")
        return f"{title if self.dimension is None else ''}{self.subject}: {', '.join(values)}"


def variations(signatures: Sequence[Signature]) -> list[Variation]:
    """Join what each graph says it had that an earlier graph had not."""
    seen: dict[tuple[str, str], dict[Value, None]] = {}
    for each in signatures:
        for inputs in (each.before, each.now):
            for trait, arguments in inputs.items():
                for argument, value in arguments.items():
                    seen.setdefault((argument, trait), {})[value] = None
    dynamic = {key for each in signatures for key in each.dynamic}
    found = [
        Variation(
            argument,
            trait,
            tuple(value for value in values if value is not None),
            (trait, argument) in dynamic,
        )
        for (argument, trait), values in seen.items()
        if None not in values or len(values) > 2  # Two values look alike once they are hidden.
    ]
    # A dimension that comes and goes follows from the argument's rank, or from its absence.
    trees = tuple(
        f"{each.argument}{c}" for each in found if each.trait == "structure" for c in ".["
    )
    partly = (
        argument
        for (argument, trait), values in seen.items()
        if None in values and trait in WHOLE and not f"{argument}.".startswith(trees)
    )
    return found + [Variation(argument, "presence", ()) for argument in dict.fromkeys(partly)]


def _ranges(numbers: Iterable[int]) -> list[str]:
    """Write numbers in order, with those that follow one another as in "3 to 22"."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return [
        text
        for run in runs
        for text in ([f"{run[0]} to {run[-1]}"] if len(run) >= FEWEST_IN_A_RANGE else map(str, run))
    ]
