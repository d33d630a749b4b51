"""Build torch's artifacts for a scenario: a bundle of cache entries, or an AOTInductor package."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from coldwarm.hook import log
from coldwarm.protocol.artifacts import EXAMPLES, IMPORTS
from coldwarm.scenario import Implementation, Skip
from coldwarm.worker.program import Inputs, Program

from . import fit


def save(folder: str) -> None:
    """Save the bundle. Under TORCH_CACHING_PRECOMPILE this also stores Dynamo's entries."""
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

    if callable(how := implementation.compile):
        raise Skip("its compile= is a function, whose work an export would leave out")
    options = inductor_options({} if isinstance(how, bool) else how)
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
    """Write the rule by which the recipe checks inputs, since a package does not check them."""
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


def inductor_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Translate the keywords of torch.compile into the options of AOTInductor."""
    from torch._inductor import list_mode_options

    if keywords.get("backend") not in (None, "inductor"):
        raise Skip(f"AOTInductor cannot replace the backend {keywords['backend']!r}")
    mode = list_mode_options(keywords.get("mode") or "default")
    # Without a fixed number, a machine with more cores would overrun a kernel's per-thread sums.
    options = {"cpp.threads": torch.get_num_threads(), **mode, **(keywords.get("options") or {})}
    options.pop("triton.cudagraphs", None)  # A package replays no CUDA graphs.
    return options


def _keep_example(inputs: Inputs, exported: Any, folder: str) -> None:
    """Save example inputs, and list the modules whose classes the package takes or returns."""
    specs, modules = [exported.call_spec.in_spec, exported.call_spec.out_spec], set()
    while specs:
        spec = specs.pop()
        modules.add(getattr(spec.type, "__module__", "builtins"))
        specs += spec.children() if hasattr(spec, "children") else spec.children_specs
    with open(os.path.join(folder, IMPORTS), "w") as file:
        file.write("\n".join(sorted(modules - {"builtins", "collections"})))
    with contextlib.suppress(Exception):  # If this fails, the recipe's trial reports it.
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
    """Return export's dynamic_shapes, with only the sizes that differ between the shapes."""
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
