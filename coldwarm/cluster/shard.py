"""Split a suite between jobs that know nothing of each other."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from coldwarm.errors import BadInput
from coldwarm.experiments.jobs import ScenarioJob


class Shard(NamedTuple):
    number: int  # The first shard has the number 1.
    total: int

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def share(self, files: Sequence[Path], jobs: Sequence[ScenarioJob]) -> list[ScenarioJob]:
        """Return this shard's jobs. Whole files are dealt out by name, so all machines agree."""
        own = sorted(files, key=lambda path: (path.name, path))[self.number - 1 :: self.total]
        return [job for job in jobs if job.file.path in own]


def parse(text: str | None) -> Shard:
    if text is None:
        return Shard(1, 1)
    found = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(f"--shard {text!r} is not I/N with I from 1 to N. Write it as in 1/4.")
    return Shard(int(found[1]), int(found[2]))
