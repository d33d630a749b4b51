"""Find who put a host callback into a function, since JAX 0.10 stores no such function."""

import sys
import threading
from typing import Any

from coldwarm import hook
from coldwarm.hook import places

# What is under the user's control comes first, since each must go before the function is stored.
CAUSES = ("jax.callback", "jax.library-callback", "jax.equinox-callback")

_lowering = threading.local()


def watch(mlir: Any) -> None:
    hook.observe(mlir.ModuleContext, "add_host_callback", before=_added, optional=True)


def _added(call: hook.Call) -> None:
    # While JAX lowers an operation, the stack that traced it is the current one.
    frames = sys.modules["jax._src.source_info_util"].current().traceback.frames
    own = sys.modules["jax"].__path__[0] + "/"
    outside = (each for each in frames if not each.file_name.startswith((own, "<", places.OURS)))
    maker = next(outside)
    where = places.location(maker.file_name, maker.line_num)
    cause = "jax.callback" if places.is_users(maker.file_name) else "jax.library-callback"
    if maker.file_name.endswith("/equinox/_errors.py"):
        cause = "jax.equinox-callback"
    vars(_lowering).setdefault("makers", []).append((CAUSES.index(cause), where))


def blame() -> dict[str, str | None]:
    """Return the cause and the reason for the function that this thread lowered last."""
    if not (makers := getattr(_lowering, "makers", None)):
        return {"cause": "jax.unknown-callback", "reason": None}
    rank, where = min(makers)
    return {"cause": CAUSES[rank], "reason": f"made at {where}"}


def forget() -> None:
    _lowering.makers = []
