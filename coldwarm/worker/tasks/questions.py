"""Questions about an interpreter, a scenario file and a framework."""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING

from coldwarm.hook.log import emit, events

from ..adapter import load_adapter
from ..loader import load_scenario

if TYPE_CHECKING:
    from coldwarm.protocol import requests
    from coldwarm.protocol.answers import ScenarioAnswer


def survey(request: requests.SurveyRequest) -> None:
    import compileall

    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    for folder in ("worker", "integrations", "protocol"):  # this copy is the run's own
        compileall.compile_dir(os.path.join(package, folder), quiet=2)
    specs = {name: importlib.util.find_spec(name) for name in request["packages"]}
    found = {k: os.path.exists(s.cached or "") for k, s in specs.items() if s and s.origin}
    emit(events.Answers(has_bytecode=found))


def describe(request: requests.DescribeRequest) -> None:
    scenario = load_scenario(request["path"])
    builders = [implementation.builder for implementation in scenario.implementations]
    found: ScenarioAnswer = {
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
    }
    emit(events.Answers(scenario=found))


def inspect(request: requests.InspectRequest) -> None:
    adapter = load_adapter(request["adapter"])
    adapter.select_device(request["device"])
    emit(events.Answers(device=adapter.device_name, versions=adapter.versions()))
    emit(events.Answers(why_not_compiled=adapter.why_not_compiled(None)))
