"""Copies and traces in JAX. XLA keeps its streams and its graphs to itself."""

import gzip
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from coldwarm.worker.steady.support import Refused, SteadySupport


class JaxSupport(SteadySupport):
    def copy(self, tensor: Any, memo: dict[Any, Any]) -> Any:
        if not isinstance(tensor, jax.Array):
            return super().copy(tensor, memo)
        return jax.device_put(tensor, may_alias=False).block_until_ready()

    def differs(self, tensor: Any, earlier_copy: Any) -> bool:
        if not isinstance(tensor, jax.Array):
            return super().differs(tensor, earlier_copy)
        return bool(tensor.is_deleted())  # An array never changes, but a call may consume it.

    def write_trace(self, path: str, run: Callable[[], None], *, detailed: bool) -> None:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = int(detailed)
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                run()
            written = next(Path(folder).rglob("*.trace.json.gz"), None)
            if written is None:
                raise Refused(f"the profiler of JAX {jax.__version__} wrote no Chrome trace")
            with gzip.open(written) as packed, open(path, "wb") as plain:
                shutil.copyfileobj(packed, plain)

    def is_operator(self, event: dict[str, Any]) -> bool:
        return "hlo_op" in event.get("args", {})
