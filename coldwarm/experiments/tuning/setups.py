"""A set of cures, and the filled cache that goes with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from coldwarm.judge.attempts import Attempt
from coldwarm.judge.candidates import Candidate, Ships
from coldwarm.plugin import Setting


@dataclass(frozen=True)
class Stock:
    """A copy of a sandbox that was filled."""

    folder: Path
    cold: Attempt  # with the files and keys of any later fill
    caches: Sequence[str]  # its folders that hold something, and are documented or a driver's
    others: Sequence[str]
    twice: bool = False  # one start does not fill it


@dataclass(frozen=True)
class Setup:
    """Without any cure, it is the program as deployed."""

    cures: tuple[Candidate, ...] = ()

    def plus(self, *more: Candidate) -> "Setup":
        return Setup(tuple(dict.fromkeys([*self.cures, *more])))

    def ships(self, what: Ships) -> bool:
        return any(each.ships == what for each in self.cures)

    def folders(self, stock: Stock) -> list[str]:
        caches = stock.caches if self.ships("caches") else ()
        return [*caches, *(stock.others if self.ships("others") else ())]

    @property
    def filling(self) -> tuple[Candidate, ...]:
        """The cures on which the content of the cache depends."""
        return tuple(each for each in self.cures if each.cure.fill != "no")

    @property
    def env(self) -> dict[Setting, str | None]:
        return {k: v for each in self.cures for k, v in each.cure.env.items()}

    @property
    def startup(self) -> str | None:
        """The source of a sitecustomize, for the cures that no variable can make."""
        calm_s = max((each.calm_s for each in self.cures), default=0.0)
        hidden: dict[str, list[str]] = {}
        for each in self.cures:
            for library, packages in each.hides.items():
                hidden.setdefault(library, []).extend(packages)
        if not (calm_s or hidden):
            return None
        source = (files(__package__) / "startup.py").read_text(encoding="utf-8")
        return f"{source}\n\nstart(calm_s={calm_s!r}, hidden={hidden!a})\n"
