"""The tasks that are not timed: the parent's questions, the eager reference, and an export."""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING

from coldwarm.hook.log import emit, events
from coldwarm.scenario import Skip

from .. import bytecode, failure
from ..adapter import load_adapter
from ..lazy import is_async
from ..loader import load_scenario
from ..program import BadScenario
from .start import build, prepare_call

if TYPE_CHECKING:
    from coldwarm.protocol import requests
    from coldwarm.protocol.answers import ScenarioAnswer


def survey(request: requests.SurveyRequest) -> None:
    import compileall

    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    # This copy of the package is the run's own.
    for folder in ("worker", "integrations", "protocol"):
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


def reference(request: requests.ReferenceRequest) -> None:
    """Save the eager outputs, and fill the page cache on the way.

    This makes the same calls in the same order as a timed start, so that a model that keeps state,
    or changes its inputs, is compared with one that has the same past.
    """
    program = build(request["target"])

    from .. import checks  # This needs NumPy, which the parent's questions do not.

    adapter = program.adapter
    outputs, draws = {}, False
    for shape in program.shapes:
        inputs = prepare_call(program, shape)
        state = adapter.random_state()
        try:
            with program.mode():
                outputs[shape] = checks.capture(program, program.finish(program.call(inputs)))
        except (Skip, BadScenario):
            raise
        except Exception as error:
            emit(events.Answers(eager_error=failure.describe(error)))
            break
        draws = draws or adapter.random_state() != state
    else:
        found = checks.run(program, outputs, request["outputs"], draws, confirming=True)
        emit(events.Answers(checks=found))
    if request["prime"]:
        adapter.prime()
    adapter.hurry_exit()
    bytecode.report(request["target"]["bytecode"])


def export(request: requests.ExportRequest) -> None:
    program = build(request["target"])
    if program.workload.backward:
        raise Skip("an ahead-of-time package has no backward pass")
    if program.workload.call is not None:
        raise Skip("the workload's call= chooses the model's inputs, so a package cannot know them")
    if is_async(program.fn):
        raise Skip("an ahead-of-time package cannot hold an async function")
    artifact = request["artifact"]
    try:
        with program.mode():
            export = importlib.import_module(artifact["module"]).export
            shapes = export(program, program.implementation, artifact["folder"])
    except Exception as error:
        raise Skip(failure.describe(error)) from error
    emit(events.Answers(exported_shapes=shapes))
