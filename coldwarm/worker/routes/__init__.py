"""Task: build a route's artifact, or start from one.

A start runs the very file in `recipes` that `coldwarm routes` prints, inside the clock.
"""

from __future__ import annotations

import importlib
from typing import Any

from coldwarm.scenario import Implementation, Skip

from .. import start
from ..failure import describe
from ..probes import log
from ..program import Program


def main(request: dict[str, Any]) -> None:
    program, implementation = start.build(request)
    steps = {"save": _run_and_save, "export": _export, "load": _load, "eager": _eager}
    steps[request["step"]](program, implementation, request)


def _builder(implementation: Implementation) -> Any:
    return importlib.import_module(f"{__name__}.{implementation.framework}")


def _run_and_save(
    program: Program, implementation: Implementation, request: dict[str, Any]
) -> None:
    """A cold start like any other. Its folders are of use even if the save fails."""
    start.run(program, implementation, request)
    began = log.now()
    try:
        _builder(implementation).save(request["artifact"])
    except Exception as error:
        log.emit("answer", values={"refused": _reason(error, request)})
    log.emit("answer", values={"saving_s": log.now() - began})


def _export(program: Program, implementation: Implementation, request: dict[str, Any]) -> None:
    if program.workload.backward:
        raise Skip("an ahead-of-time package has no backward pass")
    if program.workload.call is not None:
        raise Skip("the workload's call= decides the model's inputs, so they cannot be fixed ahead")
    try:
        with program.mode():
            shapes = _builder(implementation).export(program, implementation, request["artifact"])
    except Exception as error:
        raise Skip(_reason(error, request)) from error
    log.emit("answer", values={"shapes": shapes})


def _reason(error: Exception, request: dict[str, Any]) -> str:
    return str(error) if isinstance(error, Skip) else describe(error, request["path"])


def _load(program: Program, implementation: Implementation, request: dict[str, Any]) -> None:
    recipe = importlib.import_module(f"{__name__}.recipes.{request['recipe']}")
    compile_as_usual = program.compile

    def load() -> None:
        began = log.enter("cache_load")
        model = recipe.load(request["artifact"])
        log.leave(began)
        if model is None:  # the recipe has only filled the caches
            compile_as_usual()
        else:
            program.fn = model
            log.lookup("package", "hit")

    vars(program)["compile"] = load
    program.shapes = {name: program.shapes[name] for name in request["shapes"]}
    start.run(program, implementation, request)


def _eager(program: Program, implementation: Implementation, request: dict[str, Any]) -> None:
    vars(program)["compile"] = lambda: None
    start.run(program, implementation, request)
