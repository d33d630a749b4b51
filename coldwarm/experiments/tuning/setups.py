"""A set of cures, and the environment that a start under it gets."""

from dataclasses import dataclass, replace

from coldwarm.experiments.tuning.candidates import BYTECODE, Candidate
from coldwarm.plugin import Setting


@dataclass(frozen=True)
class Setup:
    """What is shipped and set. With nothing, it is the program as deployed."""

    ships_caches: bool = False
    cures: tuple[Candidate, ...] = ()

    def plus(self, *more: Candidate) -> "Setup":
        return replace(self, cures=(*self.cures, *more))

    @property
    def filling(self) -> tuple[Candidate, ...]:
        """The cures on which the content of the caches depends."""
        return tuple(each for each in self.cures if each.cure.fill != "no" and self.ships_caches)

    @property
    def env(self) -> dict[Setting, str | None]:
        return {k: v for each in self.cures for k, v in each.cure.env.items()}

    @property
    def prelude(self) -> str:
        return "\n".join(each.prelude for each in self.cures if each.prelude)

    @property
    def ships_bytecode(self) -> bool:
        return any(each.cure is BYTECODE for each in self.cures)


AS_DEPLOYED = Setup()
