"""Check whether a package fits a machine and its inputs. This file needs nothing of coldwarm's."""

import json
import math
import platform
from pathlib import Path
from typing import Any

import torch


def machine(gpu: bool) -> set[str]:
    """Describe this machine. A package may use every feature of the one that built it."""
    with open("/proc/cpuinfo") as file:
        flags = next((line for line in file if line.startswith(("flags", "Features"))), "")
    gpus = range(torch.cuda.device_count() if gpu else 0)
    return {
        f"torch {torch.__version__} on {platform.machine()}",
        *(f"the CPU flag {flag}" for flag in flags.partition(":")[2].split()),
        *(f"the GPU {torch.cuda.get_device_name(number)}" for number in gpus),
    }


def needs() -> list[str]:
    return sorted(machine(torch.cuda.is_initialized()))


def lacking(needs: list[str]) -> str:
    missing = sorted(set(needs) - machine(any("the GPU" in each for each in needs)))
    return f"the package was built with {', '.join(missing[-3:])}" if missing else ""


def storage(tensor: Any) -> int | None:
    """Identify the memory that a tensor uses. A sparse or nested one has none of its own."""
    dense = tensor.layout == torch.strided and not tensor.is_nested
    return tensor.untyped_storage()._cdata if dense else None  # PRIVATE API


def layout(tensor: Any) -> tuple[Any, ...] | None:
    if tensor.layout != torch.strided or tensor.is_nested:
        return None
    return tensor.dtype, tensor.device, tensor.shape, tensor.stride(), tensor.is_conj()


def describe(args: Any, kwargs: Any) -> tuple[str, str, list[Any]]:
    """Return a call's types as text, its tensors' sizes and strides as text, and its tensors."""
    call = args, dict(sorted(kwargs.items()))
    leaves, tree = torch.utils._pytree.tree_flatten(call)  # PRIVATE API
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
    kinds = [(x.dtype, x.device, x.dim()) if isinstance(x, torch.Tensor) else x for x in leaves]
    return f"{kinds} in {tree}", str(list(map(layout, tensors))), tensors


def checked(folder: str, load: Any) -> Any:
    """Return the model that `load` gives, made to raise for a call that it was not built for."""
    built = json.loads(Path(folder, "fit.json").read_text())
    if why := lacking(built["needs"]):
        raise RuntimeError(f"This process cannot use {folder}: {why}.")
    model, accepted = load(folder), {(built["kind"], sizes) for sizes in built["sizes"]}

    def call(*args: Any, **kwargs: Any) -> Any:
        kind, sizes, tensors = describe(args, kwargs)
        if (kind, sizes) not in accepted:
            if kind != built["kind"]:
                raise ValueError(f"The package takes {built['kind']}, and not {kind}.")
            names = {"L": {f"t{n}": x for n, x in enumerate(tensors)}, "math": math, "torch": torch}
            if not eval(built["rule"], names):
                raise ValueError(f"The package needs {built['rule']}, and got {sizes}.")
            accepted.add((kind, sizes))
        return model(*args, **kwargs)

    return call
