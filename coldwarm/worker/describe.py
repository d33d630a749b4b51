"""Task: say what a scenario file holds."""

from __future__ import annotations

from typing import Any

from .loader import load_scenario
from .probes import log


def main(request: dict[str, Any]) -> None:
    scenario = load_scenario(request["path"])
    builders = [implementation.builder for implementation in scenario.implementations]
    log.emit(
        "answer",
        values={
            "name": scenario.name,
            "shapes": list(scenario.shapes),
            "same_output": scenario.same_output,
            "implementations": [
                {
                    "name": each.name,
                    "framework": each.framework,
                    "eager": each.compile is False,
                    "opt_in": each.opt_in,
                    "env": each.env,
                    "params": repr(sorted(each.params.items())),
                    "builder": builders.index(each.builder),
                }
                for each in scenario.implementations
            ],
        },
    )
