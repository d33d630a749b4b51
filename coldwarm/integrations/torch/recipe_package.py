import runpy
from typing import Any

import torch._inductor


def load(folder: str) -> Any:
    """Return the compiled model with its weights. It raises on other inputs or machines."""
    return runpy.run_path(f"{folder}/fit.py")["checked"](folder, load_unchecked)


def load_unchecked(folder: str) -> Any:
    return torch._inductor.aoti_load_package(f"{folder}/model.pt2")
