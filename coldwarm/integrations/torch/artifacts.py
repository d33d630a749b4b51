"""torch's artifacts: a bundle of cache entries, and an AOTInductor package."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterable
from typing import Any

import torch

from coldwarm.hook import log
from coldwarm.protocol.artifacts import EXAMPLES, IMPORTS
from coldwarm.scenario import Implementation, Skip
from coldwarm.worker.program import Inputs, Program

from . import fit
from .export_options import inductor_options


def save(folder: str) -> None:
    """Under TORCH_CACHING_PRECOMPILE this call also writes Dynamo's entries to the cache folder."""
    if not hasattr(torch.compiler, "save_cache_artifacts"):
        raise Skip("torch.compiler.save_cache_artifacts() needs torch 2.7 or later")
    saved = torch.compiler.save_cache_artifacts()
    if saved is None:
        raise Skip("torch.compiler.save_cache_artifacts() found nothing to save")
    with open(os.path.join(folder, "bundle.bin"), "wb") as file:
        file.write(saved[0])


def export(program: Program, implementation: Implementation, folder: str) -> list[str]:
    """Build one package from the first shape, and return the shapes that it serves."""
    import torch._inductor

    options = _inductor_options(implementation.compile)
    first, *others = program.shapes
    args, kwargs = program.inputs(first)
    kwargs = dict(sorted(kwargs.items()))  # The check of the inputs numbers them in this order.
    varying = _varying_sizes((args, kwargs), [_sizes(program.inputs(name)) for name in others])
    exported = torch.export.export(_as_module(program.fn), args, kwargs, dynamic_shapes=varying)
    torch._inductor.aoti_compile_and_package(
        exported, package_path=os.path.join(folder, "model.pt2"), inductor_configs=options
    )
    log.emit(log.events.Mark(name="artifact"))
    _keep_example((args, kwargs), exported, os.path.join(os.path.dirname(folder), EXAMPLES))
    checked, types = exported.module(), _types((args, kwargs))
    served = [first, *(name for name in others if _accepts(checked, types, program.inputs(name)))]
    write_check(exported, map(program.inputs, served), folder)
    return served


def write_check(exported: Any, served: Iterable[Inputs], folder: str) -> None:
    """A package does not check its inputs, so its recipe does, by the rule that export found."""
    kinds, sizes = zip(*(fit.describe(*inputs)[:2] for inputs in served), strict=True)
    names = exported.graph_signature.user_inputs
    values = (node.meta["val"] for node in exported.graph.nodes if node.name in names)
    fakes = [value for value in values if isinstance(value, torch.Tensor)]
    rule = "True"
    if fakes:
        shapes = fakes[0].fake_mode.shape_env  # PRIVATE API
        rule = shapes.produce_guards_expression(fakes, ignore_static=False) or rule
    built = {"needs": fit.needs(), "kind": kinds[0], "sizes": sizes, "rule": rule}
    with open(os.path.join(folder, "fit.json"), "w") as file:
        json.dump(built, file)
    shutil.copy(fit.__file__, folder)


def _inductor_options(compile: Any) -> dict[str, Any]:
    if callable(compile):
        raise Skip("its compile= is a function, whose work an export would leave out")
    return inductor_options({} if compile is True else compile)


def _keep_example(inputs: Inputs, exported: Any, folder: str) -> None:
    """With the modules that register its classes, without which no loader can read the package."""
    specs, modules = [exported.call_spec.in_spec, exported.call_spec.out_spec], set()
    while specs:
        spec = specs.pop()
        modules.add(getattr(spec.type, "__module__", "builtins"))
        specs += spec.children() if hasattr(spec, "children") else spec.children_specs
    with open(os.path.join(folder, IMPORTS), "w") as file:
        file.write("\n".join(sorted(modules - {"builtins", "collections"})))
    with contextlib.suppress(Exception):  # the recipe's trial then says that they are missing
        torch.save(inputs, os.path.join(folder, "inputs.pt"))


def _as_module(fn: Any) -> Any:
    if isinstance(fn, torch.nn.Module):
        return fn

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    return type("Model", (torch.nn.Module,), {"forward": forward})()


def _tensors(inputs: Inputs) -> list[Any]:
    return [x for x in torch.utils._pytree.tree_leaves(inputs) if isinstance(x, torch.Tensor)]


def _sizes(inputs: Inputs) -> list[tuple[int, ...]]:
    return [tuple(tensor.shape) for tensor in _tensors(inputs)]


def _varying_sizes(example: Inputs, others: list[list[tuple[int, ...]]]) -> Any:
    """Only sizes that differ between the scenario's shapes are left open."""
    ranks = [len(size) for size in _sizes(example)]
    alike = [sizes for sizes in others if [len(size) for size in sizes] == ranks]
    varying = torch.export.ShapesCollection()
    for index, tensor in enumerate(_tensors(example)):
        axes = {
            axis: torch.export.Dim.AUTO
            for axis, length in enumerate(tensor.shape)
            if any(sizes[index][axis] != length for sizes in alike)
        }
        if axes:
            varying[tensor] = axes
    return varying if len(varying) else None


def _types(inputs: Inputs) -> list[object]:
    kind, _, tensors = fit.describe(*inputs)
    return [kind, *(tensor.is_contiguous() for tensor in tensors)]


def _accepts(module: Any, types: list[object], inputs: Inputs) -> bool:
    if _types(inputs) != types:
        return False
    try:
        module(*inputs[0], **inputs[1])
    except Exception:
        return False
    return True
