"""Evidence as JSON, so that a start can be judged again. Its form may change with any release."""

from pathlib import Path

import msgspec

from coldwarm.evidence.model import Evidence
from coldwarm.results import files


def save(evidence: Evidence, path: Path) -> None:
    path.write_bytes(files.encode(evidence))


def load(path: Path) -> Evidence:
    return msgspec.json.decode(path.read_bytes(), type=Evidence)
