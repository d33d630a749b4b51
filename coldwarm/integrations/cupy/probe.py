"""CuPy's kernel cache."""

import os
import re
import threading
from typing import TYPE_CHECKING, Any

from coldwarm import hook

if TYPE_CHECKING:
    from coldwarm.protocol.events import Outcome

_kernel = threading.local()


def watch(compiler: Any) -> None:
    def began(call: hook.Call) -> None:
        _kernel.compiled, _kernel.key = False, None

    def compiling(call: hook.Call) -> None:
        if _kernel.__dict__.get("key"):  # Before the key is made, CuPy only preprocesses.
            _kernel.compiled = True

    def hashed(call: hook.Call) -> None:
        if not _kernel.__dict__.get("compiled"):
            _kernel.key = call.result

    def ended(call: hook.Call) -> None:
        source, options = call["source"], str(call["options"])
        outcome: Outcome = "miss" if _kernel.compiled else "hit"
        if _kernel.compiled and os.environ.get("CUPY_CACHE_IN_MEMORY", "0") != "0":
            outcome = "off"
        named = re.search(r"__global__\s+void\s+(\w+)", source)
        components = {"source": (source, source), "options": (options, options)}
        hook.lookup(
            "cupy",
            outcome,
            name=named[1] if named else None,
            key=_kernel.key,
            components=components,
        )
        backend = getattr(compiler, "_kernel_cache_backend", None)
        hook.folder("cupy", getattr(backend, "_cache_dir", os.environ.get("CUPY_CACHE_DIR")))

    hook.observe(
        compiler, "_compile_with_cache_cuda", part="cache_load", before=began, returned=ended
    )
    hook.observe(compiler, "_hash_hexdigest", after=hashed)
    for name in ("_compile_using_nvrtc_no_warning", "compile_using_nvcc"):
        hook.observe(compiler, name, part="compile", before=compiling)
    hook.observe(compiler, "_preprocess", part="toolchain", optional=True)
    hook.watching("cupy")
