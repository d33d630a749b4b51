"""Task: load a framework, and say what it would run on."""

from __future__ import annotations

from typing import Any

from . import adapters
from .probes import log


def main(request: dict[str, Any]) -> None:
    adapter = adapters.load(request["framework"])
    adapter.select_device(request["device"])
    log.emit(
        "answer",
        values={
            "device": adapter.device_name,
            "versions": adapter.versions(),
            "why_not_compiled": adapter.why_not_compiled(None),
        },
    )
