"""Build a package ahead of time."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from coldwarm.hook.log import emit, events
from coldwarm.scenario import Skip

from ..failure import describe
from ..lazy import is_async
from .start import build

if TYPE_CHECKING:
    from coldwarm.protocol import requests


def main(request: requests.ExportRequest) -> None:
    program, implementation = build(request["target"])
    if program.workload.backward:
        raise Skip("an ahead-of-time package has no backward pass")
    if program.workload.call is not None:
        raise Skip("the workload's call= decides the model's inputs, so they cannot be fixed ahead")
    if is_async(program.fn):
        raise Skip("an ahead-of-time package cannot hold an async function")
    artifact = request["artifact"]
    try:
        with program.mode():
            export = importlib.import_module(artifact["module"]).export
            shapes = export(program, implementation, artifact["folder"])
    except Exception as error:
        raise Skip(describe(error)) from error
    emit(events.Answers(exported_shapes=shapes))
