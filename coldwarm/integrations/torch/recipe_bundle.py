from pathlib import Path

import torch


def load(folder: str) -> None:
    """Call this first, and then torch.compile as before."""
    if torch.compiler.load_cache_artifacts(Path(folder, "bundle.bin").read_bytes()) is None:
        raise RuntimeError("torch cannot read the bundle")
