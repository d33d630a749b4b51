from typing import Any

import torch._inductor


def load(folder: str) -> Any:
    """The compiled model, with its weights. It does not check its inputs."""
    return torch._inductor.aoti_load_package(f"{folder}/model.pt2")
