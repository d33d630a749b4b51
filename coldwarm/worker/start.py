"""Task: one timed start. Checks and steady state are imported only after the clock has stopped."""

from __future__ import annotations

import sys
import time
from typing import Any

from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S
from coldwarm.scenario import Implementation

from . import adapters
from .loader import load_implementation
from .probes import log
from .program import Inputs, Program
from .stack import as_deep_as_a_script

# A pause round each shape's first call, outside the clock, leaves no doubt which touched a file.
FILE_CLOCK_PAUSE_S = FILE_CLOCK_LAG_S + 0.001


def main(request: dict[str, Any]) -> None:
    run(*build(request), request)


@as_deep_as_a_script
def run(program: Program, implementation: Implementation, request: dict[str, Any]) -> None:
    shapes = list(program.shapes)
    inputs = prepare_call(program, shapes[0])
    with program.mode():
        log.emit("mark", name="build")
        began = log.now()
        program.compile()
        log.emit("mark", name="compile_call")
        output = first_call(program, shapes[0], inputs, began)
        facts = _facts(program, implementation)

        from . import checks

        outputs = {shapes[0]: checks.capture(program, output)}
    for shape in shapes[1:]:
        inputs = prepare_call(program, shape)
        time.sleep(FILE_CLOCK_PAUSE_S)
        with program.mode():
            output = first_call(program, shape, inputs, log.now())
        outputs[shape] = checks.capture(program, output)
    del inputs, output

    log.emit("answer", values=facts)
    log.emit("answer", values={"checks": checks.run(program, outputs, request)})
    del outputs
    if request.get("bytecode"):
        from .bytecode import cost_s

        log.emit("answer", values={"bytecode_cost_s": cost_s(request["bytecode"])})
    if request.get("steady"):
        from . import steady

        log.emit("mark", name="checks")
        with program.mode():
            figures = steady.measure(
                program,
                request["steady"],
                compile_count=_compile_count,
                profile_name=request.get("profile_name"),
            )
        log.emit("answer", values={"steady": figures})
    program.adapter.hurry_exit()


def build(request: dict[str, Any]) -> tuple[Program, Implementation]:
    """Everything before the compile call, with a mark at the end of each phase."""
    log.emit("mark", name="interpreter")
    scenario, implementation = load_implementation(request)
    adapter = adapters.load(implementation.framework)
    log.emit("mark", name="import")
    adapter.select_device(request["device"])
    log.emit("mark", name="device")
    versions = {"python": sys.version.split()[0], **adapter.versions()}
    log.emit("answer", values={"device": adapter.device_name, "versions": versions})
    return Program(scenario, implementation, adapter), implementation


def prepare_call(program: Program, shape: str) -> Inputs:
    """Make a shape's inputs, and leave the device idle and the generators seeded."""
    inputs = program.inputs(shape)
    program.adapter.seed(program.seed)
    program.adapter.synchronize(inputs)
    log.flush()
    return inputs


def first_call(program: Program, shape: str, inputs: Inputs, began: float) -> Any:
    output = program.call(inputs)
    program.adapter.synchronize(output)
    ended = log.now()
    log.flush()
    log.emit("call", shape=shape, began=began, ended=ended)
    time.sleep(FILE_CLOCK_PAUSE_S)
    return output


def _facts(program: Program, implementation: Implementation) -> dict[str, Any]:
    adapter = program.adapter
    with open("/proc/self/status") as status:
        peaks = [int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")]
    eager = implementation.compile is False
    return {
        "peak_host_bytes": peaks[0] if peaks else None,
        "peak_device_bytes": adapter.peak_device_bytes(),
        "why_not_compiled": None if eager else adapter.why_not_compiled(program.fn),
        "compiled_in_builder": program.came_compiled,
        "note": program.workload.note,
    }


def _compile_count() -> int:
    log.flush()
    return log.compile_count
