"""Triton's kernel cache, its autotuner and its helper libraries."""

import os
import threading
from typing import TYPE_CHECKING, Any

from coldwarm import hook

from .probe_inputs import watch_specialisations

if TYPE_CHECKING:
    from coldwarm.protocol.events import Outcome

_kernel = threading.local()


def watch_compiler(compiler: Any) -> None:
    def began(call: hook.Call) -> None:
        _kernel.manager, _kernel.compiled, _kernel.began = None, False, hook.now()

    def opened(call: hook.Call) -> None:
        _kernel.manager = call.result

    def lowered(call: hook.Call) -> None:
        _kernel.compiled = True

    def ended(call: hook.Call) -> None:
        manager, source = _kernel.manager, call["src"]
        if hasattr(compiler, "knobs"):  # Triton has these from 3.4.
            off = compiler.knobs.compilation.always_compile
        else:
            off = os.environ.get("TRITON_ALWAYS_COMPILE") == "1"
        outcome: Outcome = "off" if off else "miss" if _kernel.compiled else "hit"
        components = _components(source, call.result) if hook.DETAIL else {}
        name = call.result.name
        # Inductor's search takes another path each time, so its new keys do not count as changed.
        candidate = name.startswith("triton_") and "autotune" in hook.inside()
        hook.lookup(
            "triton",
            outcome,
            name=name,
            key=manager.key,
            candidate=candidate,
            components=components,
        )
        hook.span("compile" if _kernel.compiled else "cache_load", _kernel.began)
        folder = getattr(manager, "cache_dir", None)
        hook.folder("triton", os.path.dirname(folder) if folder else "remote://cache-manager")

    hook.observe(compiler, "compile", before=began, returned=ended)
    watch_specialisations(compiler)
    hook.observe(compiler, "get_cache_manager", after=opened)
    for source in (compiler.ASTSource, compiler.IRSource):
        hook.observe(source, "make_ir", before=lowered)
    hook.watching("triton", notes=("autotune",))


def _components(source: Any, kernel: Any) -> dict[str, tuple[str, str]]:
    function = getattr(source, "fn", None)
    values = {
        "source": getattr(function, "src", ""),
        "global values": {k[0]: v[0] for k, v in getattr(function, "used_global_vals", {}).items()},
        "signature": getattr(source, "signature", ""),
        "constants": getattr(source, "constants", ""),
        "specialisation": getattr(source, "attrs", ""),
        **{k: v for k, v in kernel.metadata._asdict().items() if k != "hash"},
    }
    return {name: (str(value), str(value)) for name, value in values.items()}


def watch_autotuner(module: Any) -> None:
    def benchmarked(call: hook.Call) -> None:
        hook.note("autotune")

    hook.observe(module.Autotuner, "_bench", part="autotune", after=benchmarked, optional=True)


def watch_helpers(build: Any) -> None:
    # Up to 3.3 only the first is in this module, and the last comes with 3.8.
    for name in ("_build", "compile_module_from_src", "compile_module_from_file"):
        hook.observe(build, name, part="toolchain", optional=True)
