"""Build a package at each new kind of call of a compiled callable, while the program runs eager."""

from __future__ import annotations

import os
from typing import Any

import torch

from coldwarm.hook import captures

from . import eager
from .export_options import inductor_options
from .packages import Compiled, Filler, Outline

TRAINS = "the program takes its gradients, and a package has no backward pass"


def install() -> None:
    eager.replace_compile(lambda model, settings: Captured(model, settings).in_place())


class Captured(Compiled):
    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        super().__init__(model)
        self.settings, self.site = settings, captures.Site(self.name)
        self._weights: list[tuple[Any, int]] = []  # those in a package, and their versions then

    def open(self, stem: str, inputs: Outline) -> None:
        self.site.build(stem, lambda: self.uncompiled(self._build, stem, inputs))

    def run(self, served: Any, inputs: Outline, args: Any, kwargs: Any) -> Any:
        output = self.uncompiled(self.model, *args, **kwargs)
        if captures.refused():
            return output
        if any(weight._version != version for weight, version in self._weights):
            self.site.refuse("its weights or buffers change, and a package has its own copy")
        if not _same(inputs, Outline((args, kwargs), self.objects)):
            self.site.refuse("it changes an object among its arguments, which a package cannot")
        for tensor in Outline(output).tensors if torch.is_grad_enabled() else ():
            if tensor.grad_fn:
                tensor.register_hook(lambda gradient: self.site.refuse(TRAINS))
        return output

    def unserved(self, args: Any, kwargs: Any, why: str) -> Any:
        self.site.refuse(why)
        return self.uncompiled(self.model, *args, **kwargs)

    def _build(self, stem: str, inputs: Outline) -> None:
        from torch._inductor import aoti_compile_and_package

        options, outlines = inductor_options(self.settings), []
        model, objects = self.model, self.objects

        # Tensors in and tensors out, so that torch need not know the program's own classes.
        def forward(_: Any, *tensors: Any) -> Any:
            args, kwargs = Filler(inputs.data, tensors, objects).load()
            outputs = Outline(model(*args, **kwargs))
            outlines.append(outputs.data)
            return tuple(outputs.tensors)

        flat = type("Flat", (torch.nn.Module,), {"forward": forward})()
        modules = (each for each in (self.owner, *objects) if isinstance(each, torch.nn.Module))
        flat.held = torch.nn.ModuleList(modules)
        with torch.no_grad():
            exported = torch.export.export(flat, tuple(inputs.tensors), strict=False)
            held = (*exported.state_dict.values(), *exported.constants.values())
            counted = (x for x in held if isinstance(x, torch.Tensor) and not x.is_inference())
            self._weights += [(each, each._version) for each in counted]
            aoti_compile_and_package(exported, package_path=f"{stem}.pt2", inductor_configs=options)
        example = os.path.join(captures.examples(stem), f"{os.path.basename(stem)}.pt")
        torch.save([tensor.detach() for tensor in inputs.tensors], example)
        with open(f"{stem}.outputs", "wb") as file:
            file.write(outlines[-1])


def _same(one: Outline, other: Outline) -> bool:
    return one.data == other.data and list(map(id, one.tensors)) == list(map(id, other.tensors))
