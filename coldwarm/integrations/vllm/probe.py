"""vLLM's compile cache: one artifact for a whole model, or one graph for each piece of it."""

import os
import sys
from typing import Any

from coldwarm import hook


def watch_artifacts(decorators: Any) -> None:
    errors: list[BaseException] = []

    def logged(record: Any) -> bool:
        """Keep the error of a load, which vLLM swallows but warns about while it handles it."""
        errors.extend(filter(None, [sys.exc_info()[1]]))
        return True

    def began(call: hook.Call) -> None:
        errors.clear()
        hook.enter_graph(type(call["model"]).__name__)

    def ended(call: hook.Call) -> None:
        path, reason = call["aot_compilation_path"], None
        rejected = call.result is None and os.path.exists(path)
        if rejected and errors:
            reason = f"{type(errors[-1]).__name__}: {errors[-1]}".strip().split("\n")[0][:300]
        hook.lookup(
            "vllm",
            "miss" if call.result is None else "hit",
            name=type(call["model"]).__name__,
            key="/".join(path.split("/")[-3:-1]),
            reason=reason,
            cause="vllm.rejected" if rejected else None,
        )
        errors.clear()
        hook.leave_graph()
        _report_folders()

    # Releases without this function have their artifact judged by its file.
    if hasattr(decorators, load := "_try_load_aot_compiled_fn"):
        decorators.logger.addFilter(logged)
        hook.observe(decorators, load, part="cache_load", before=began, after=ended)
        hook.watching("vllm")


def watch_graphs(backends: Any) -> None:
    loaded = False

    def looked_up(call: hook.Call) -> None:
        nonlocal loaded
        loaded = call.result is not None

    def compiled(call: hook.Call) -> None:
        manager, index = call["self"], call["graph_index"]
        name, key = f"vLLM's graph {index}", f"{manager.cache_dir} {index} {call['compile_range']}"
        stored = (call["compile_range"], index, manager.compiler.name) in manager.cache
        if manager.disable_cache:
            hook.lookup("vllm", "off", name=name)
        elif stored:  # Other pieces are repeats, or go only into the model's artifact.
            hook.lookup("vllm", "hit" if loaded else "miss", name=name, key=key)
            if not loaded:
                hook.stored(key)

    manager = backends.CompilerManager
    hook.observe(manager, "initialize_cache", after=lambda call: _report_folders())
    hook.observe(manager, "load", part="cache_load", after=looked_up)
    hook.observe(manager, "compile", part="compile", returned=compiled)


def _report_folders() -> None:
    """Report vLLM's folder, and those of Inductor and Triton, which vLLM moves into it."""
    hook.folder("vllm", sys.modules["vllm.envs"].VLLM_CACHE_ROOT)
    for cache, variable in (
        ("inductor", "TORCHINDUCTOR_CACHE_DIR"),
        ("triton", "TRITON_CACHE_DIR"),
    ):
        if variable in os.environ:
            hook.folder(cache, os.environ[variable])
