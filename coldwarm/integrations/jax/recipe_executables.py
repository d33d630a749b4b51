import functools
import pickle
import runpy
from pathlib import Path
from typing import Any

import jax
from jax.experimental.serialize_executable import deserialize_and_load


def sizes_of(args: Any, kwargs: Any) -> Any:
    return tuple(getattr(leaf, "shape", ()) for leaf in jax.tree.leaves((args, kwargs)))


def load(folder: str) -> Any:
    """Return the compiled function, which raises on other inputs. Load only a trusted folder."""
    needs, entries = pickle.loads(Path(folder, "executables.pickle").read_bytes())
    if why := runpy.run_path(f"{folder}/fit.py")["lacking"](needs):
        raise RuntimeError(f"This process cannot use {folder}: {why}.")

    @functools.cache
    def executable(sizes: Any) -> Any:
        parts, platform, ids = entries[sizes]
        devices = {device.id: device for device in jax.devices(platform)}
        return deserialize_and_load(*parts, platform, [devices[number] for number in ids])

    return lambda *args, **kwargs: executable(sizes_of(args, kwargs))(*args, **kwargs)
