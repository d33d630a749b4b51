"""Build a package at each new kind of call of a compiled callable, while the program runs eager."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

import torch

from coldwarm.hook import captures
from coldwarm.integrations.torch.artifacts import inductor_options
from coldwarm.scenario import Skip

from . import eager, fit
from .packages import PackagedCompile, Run

if TYPE_CHECKING:
    from .tracing import OpTrace


def install() -> None:
    eager.replace_compile(lambda model, settings: CapturingCompile(model, settings).replacement())


class CapturingCompile(PackagedCompile):
    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        super().__init__(model, settings)
        self.site = captures.Site(self.name)

    def open(self, stem: str, trace: OpTrace) -> Run | None:
        self.site.build(stem, lambda: self._build(stem, trace))
        return None if captures.refused() else trace.replay

    def mismatch(self, why: str) -> Any:
        self.site.refuse(why)
        self._compiled = self.model
        return self.model

    def _build(self, stem: str, trace: OpTrace) -> None:
        from torch._inductor import aoti_compile_and_package

        options, inputs = inductor_options(self.settings), [x.detach() for x in trace.inputs]
        flat = type("Flat", (torch.nn.Module,), {"forward": lambda _, *x: tuple(trace.replay(x))})()
        with torch.no_grad(), torch._C._DisableAutocast():  # PRIVATE API
            exported = torch.export.export(flat, tuple(inputs), strict=False)
            if any(node.meta.get("unbacked_bindings") for node in exported.graph.nodes):
                raise Skip("the size of a tensor in it depends on the values of another")
            aoti_compile_and_package(exported, package_path=f"{stem}.pt2", inductor_configs=options)
        torch.save(inputs, os.path.join(captures.examples(stem), f"{os.path.basename(stem)}.pt"))
        with open(f"{stem}.json", "w") as file:
            json.dump(fit.needs(), file)
