"""Call what a recipe has loaded, on the inputs that its build kept. No model is built."""

import os
from typing import Any

import torch


def call_model(model: Any, examples: str) -> None:
    args, kwargs = torch.load(os.path.join(examples, "inputs.pt"), weights_only=False)
    with torch.no_grad():
        model(*args, **kwargs)
    _wait()


def call_packages(packages: Any, examples: str) -> None:
    for name in sorted(os.listdir(examples)):
        package = packages.open_package(os.path.join(packages.FOLDER, f"{name}2"))
        package(torch.load(os.path.join(examples, name)))
    _wait()


def _wait() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
