"""Call what a recipe has loaded, on the inputs that its build kept. No model is built."""

import os
import pickle
from typing import Any

import jax


def call_model(model: Any, examples: str) -> None:
    args, kwargs = _read(os.path.join(examples, "inputs.pickle"))
    jax.block_until_ready(model(*args, **kwargs))


def call_packages(packages: Any, examples: str) -> None:
    for name in sorted(os.listdir(examples)):
        executable = packages.open_package(os.path.join(packages.FOLDER, name))
        jax.block_until_ready(executable(*_read(os.path.join(examples, name))))


def _read(path: str) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)
