"""Keep FlashInfer's downloads in their place when its cache is moved."""

import os
from pathlib import Path
from typing import Any


def keep_downloads(env: Any) -> None:
    usual = os.environ.get("COLDWARM_FLASHINFER_CUBINS")
    if usual and getattr(env, "FLASHINFER_CUBIN_DIR", None) == env.FLASHINFER_CACHE_DIR / "cubins":
        env.FLASHINFER_CUBIN_DIR = Path(usual)
