import runpy
from typing import Any

import torch
from torch.utils import _pytree as pytree  # PRIVATE API


def load(folder: str) -> Any:
    """Return the compiled model with its weights. It raises on other inputs or machines."""
    return runpy.run_path(f"{folder}/fit.py")["checked"](folder, load_unchecked)


def load_unchecked(folder: str) -> Any:
    open_package = torch._C._aoti.AOTIModelPackageLoader  # PRIVATE API
    defaults = {"2.6.": (), "2.7.": (False,)}.get(torch.__version__[:4], (False, 1, -1))
    package = open_package(f"{folder}/model.pt2", "model", *defaults)
    run = getattr(package, "boxed_run", package.run)
    takes, returns = map(pytree.treespec_loads, package.get_call_spec())
    keywords = list(pytree.tree_unflatten([None] * takes.num_leaves, takes)[1])

    def model(*args: Any, **kwargs: Any) -> Any:
        leaves = pytree.tree_leaves((args, [kwargs[name] for name in keywords]))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        return pytree.tree_unflatten(run(tensors), returns)

    return model
