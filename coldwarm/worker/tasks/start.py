"""One timed start. Checks and steady state are imported only after the clock has stopped."""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
from typing import TYPE_CHECKING, Any

from coldwarm import hook
from coldwarm.hook import log
from coldwarm.hook.log import emit, events
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S

from ..adapter import load_adapter
from ..loader import load_scenario
from ..program import BadScenario, Inputs, Program
from ..stack import as_deep_as_a_script

if TYPE_CHECKING:
    from coldwarm.protocol import requests

# A pause around each shape's first call, outside the clock, shows which call touched a file.
FILE_CLOCK_PAUSE_S = FILE_CLOCK_LAG_S + 0.001


def main(request: requests.StartRequest) -> None:
    program = build(request["target"])
    if request["shapes"] is not None:
        program.shapes = {name: program.shapes[name] for name in request["shapes"]}
    run(program, request)
    if request["save"]:
        _save(request["save"])
    if request["pause"]:
        run(program, _after_snapshot(request["pause"]))


def _after_snapshot(folder: str) -> requests.StartRequest:
    """Wait to be dumped. Only a restored copy sees the folder gone, and reads its own request."""
    request_file = sys.orig_argv[-1]
    os.mkdir(folder)
    while os.path.exists(folder):
        time.sleep(0.001)
    with open(request_file, encoding="utf-8") as file:
        request: requests.StartRequest = json.load(file)
    return request


@as_deep_as_a_script
def run(program: Program, request: requests.StartRequest) -> None:
    shapes, artifact = list(program.shapes), request["load"]
    recipe = importlib.import_module(artifact["module"]) if artifact else None
    inputs = prepare_call(program, shapes[0])
    with program.mode():
        emit(events.Mark(name="build"))
        began = log.now()
        replaced = artifact and _load(program, recipe, artifact["folder"])
        if request["compile"] and not replaced:
            program.compile()
        emit(events.Mark(name="compile_call"))
        output = first_call(program, shapes[0], inputs, began)
        facts = _facts(program)

        from .. import bytecode, checks

        outputs = {shapes[0]: checks.capture(program, output)}
    for shape in shapes[1:]:
        inputs = prepare_call(program, shape)
        time.sleep(FILE_CLOCK_PAUSE_S)
        with program.mode():
            output = first_call(program, shape, inputs, log.now())
        outputs[shape] = checks.capture(program, output)
    del inputs, output

    emit(facts)
    emit(events.Answers(checks=checks.run(program, outputs, request["outputs"])))
    if len(shapes) > 1:
        from ..shapes import note_repetition

        note_repetition(program, outputs)
    del outputs
    bytecode.report(request["target"]["bytecode"])
    if request["steady"]:
        from ..steady.passes import Passes

        with program.mode():
            emit(events.Answers(steady=Passes(program, request["steady"], _compile_count).run()))
    program.adapter.hurry_exit()


def build(target: requests.Target) -> Program:
    """Do everything that precedes the compile call, and mark the end of each phase."""
    emit(events.Mark(name="interpreter"))
    scenario = load_scenario(target["path"])
    implementation = next((i for i in scenario.implementations if i.name == target["name"]), None)
    if implementation is None:
        raise BadScenario(f"{target['path']} no longer has {target['name']!r}; did it change?")
    adapter = load_adapter(target["adapter"])
    emit(events.Mark(name="import"))
    adapter.select_device(target["device"])
    emit(events.Mark(name="device"))
    versions = {"python": sys.version.split()[0], **adapter.versions()}
    emit(events.Answers(device=adapter.device_name, versions=versions))
    return Program(scenario, implementation, adapter)


def prepare_call(program: Program, shape: str) -> Inputs:
    """Make a shape's inputs, and leave the device idle and the generators seeded."""
    inputs = program.inputs(shape)
    program.adapter.seed(program.seed)
    program.adapter.synchronize(inputs)
    log.flush()
    return inputs


def first_call(program: Program, shape: str, inputs: Inputs, began: float) -> Any:
    output = program.finish(program.call(inputs))
    program.adapter.synchronize(output)
    ended = log.now()
    log.flush()
    emit(events.FirstCallEnded(shape=shape, began=began, ended=ended))
    time.sleep(FILE_CLOCK_PAUSE_S)
    return output


def _load(program: Program, recipe: Any, folder: str) -> bool:
    """Run the recipe that `routes` prints. Return False if it only filled the caches."""
    began = hook.enter("cache_load")
    model = recipe.load(folder)
    hook.leave(began)
    if model is None:
        emit(events.Mark(name="unpacked"))
        return False
    program.fn = model
    hook.lookup("package", "hit")
    return True


def _save(artifact: requests.Artifact) -> None:
    """Save the route's artifact. A failure is only noted, since the caches are still of use."""
    from ..failure import describe

    began = log.now()
    try:
        importlib.import_module(artifact["module"]).save(artifact["folder"])
    except Exception as error:
        emit(events.Answers(why_not_saved=describe(error)))
    emit(events.Answers(saving_s=log.now() - began))


def _facts(program: Program) -> events.Answers:
    adapter = program.adapter
    with open("/proc/self/status") as status:
        peaks = [int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")]
    eager = program.implementation.compile is False
    return events.Answers(
        peak_host_bytes=peaks[0] if peaks else None,
        peak_device_bytes=adapter.peak_device_bytes(),
        why_not_compiled=None if eager else adapter.why_not_compiled(program.fn),
        compiled_in_builder=program.came_compiled,
        note=program.workload.note,
    )


def _compile_count() -> int:
    log.flush()
    return log.compile_count
