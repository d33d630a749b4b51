"""Evidence from inside a Python process.

A probe wraps a few functions of a library once the program itself has imported it. Nothing is
imported early, and every event is written when it happens, so `os._exit` and signals lose none.
The modules loaded at start-up import only what the interpreter has loaded already.
"""

from __future__ import annotations

import atexit
import os
import sys

from . import log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A library's module -> the probe and the function in it that is given that module.
WATCHED = {
    "subprocess": "children.watch",
    "torch._dynamo.utils": "torch.watch_events",
    "torch._dynamo.convert_frame": "torch.watch_frames",
    "torch._dynamo.exc": "torch.watch_restarts",
    "torch._dynamo.trace_rules": "torch.hide_probes",
    "torch._functorch._aot_autograd.autograd_cache": "torch.watch_autograd_cache",
    "torch._inductor.codecache": "torch.watch_code_cache",
    "torch._inductor.cpu_vec_isa": "torch.watch_cpu_probes",
    "torch.utils.cpp_extension": "torch.watch_extensions",
    "triton.compiler.compiler": "triton.watch_compiler",
    "triton.runtime.autotuner": "triton.watch_autotuner",
    "triton.runtime.build": "triton.watch_helpers",
    "jax._src.compiler": "jax.watch",
    "jax._src.xla_bridge": "jax.watch_backends",
    "numba.core.dispatcher": "numba.watch_dispatcher",
    "numba.np.ufunc.ufuncbuilder": "numba.watch_ufuncs",
    "numba.core.ccallback": "numba.watch_callbacks",
    "numba.core.caching": "numba.watch_cache",
    "cupy.cuda.compiler": "cupy.watch",
    "paddle": "paddle.watch",
    "paddle.jit.dy2static.program_translator": "paddle.watch_tracer",
    "paddle.jit.dy2static.pir_partial_program": "paddle.watch_passes",
}
# Importing these, or anything while compiling, is a cost that eager code does not have.
COMPILERS = ("torch._dynamo", "torch._inductor")
PLAIN_WORK = {"imports", "device"}


def install() -> None:
    _announce()
    os.register_at_fork(after_in_child=_announce)
    _watch_imports()
    log.observe(type(os.environ), "setdefault", before=_default_given, optional=True)
    atexit.register(log.flush)
    for name in WATCHED.keys() & sys.modules.keys():
        _attach(name)


def _announce() -> None:
    log.open_parts.clear()
    log.emit("process", ppid=os.getppid(), argv=sys.orig_argv, rank=os.environ.get("RANK"))


def _default_given(call: log.Call) -> None:
    """The sandbox's value hides this default, which would give JAX a cache in deployment."""
    if call["key"] == "JAX_COMPILATION_CACHE_DIR":
        log.note("folder-given", name="jax")


def _attach(module: str) -> None:
    probe, function = WATCHED.pop(module).split(".")
    saved = sys.dont_write_bytecode, sys.pycache_prefix
    sys.dont_write_bytecode, sys.pycache_prefix = False, None
    try:
        loaded = __import__(probe, globals(), level=1)
    except Exception as error:
        log.blind(module, error)
        return
    finally:
        sys.dont_write_bytecode, sys.pycache_prefix = saved
    log.guarded(module, getattr(loaded, function), sys.modules[module])


def _watch_imports() -> None:
    """Time imports, and attach a probe as soon as its library is there.

    CPython sends every first import through `_find_and_load`, which it looks up by name.
    """
    machinery: Any = sys.modules["_frozen_importlib"]
    loader: Any = sys.modules["_frozen_importlib_external"].SourceLoader
    find_and_load, source_to_code = machinery._find_and_load, loader.source_to_code

    def _find_and_load(name: str, *args: Any) -> Any:
        if name in sys.modules:
            return find_and_load(name, *args)
        for_compiler = name.startswith(COMPILERS) or not PLAIN_WORK.issuperset(log.inside())
        began = log.enter("compiler_imports" if for_compiler else "imports")
        try:
            module = find_and_load(name, *args)
            if name in WATCHED and name in sys.modules:
                _attach(name)
            return module
        finally:
            log.leave(began)

    def timed_source_to_code(self: Any, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        began = log.now()
        code = source_to_code(self, data, path, *args, **kwargs)
        log.compiled_sources[str(path)] = log.now() - began
        log.emit("span", part="bytecode", began=began)
        return code

    # Under importlib's file name, warnings, tracebacks and Dynamo skip this frame as they do its.
    _find_and_load.__code__ = _find_and_load.__code__.replace(
        co_filename=find_and_load.__code__.co_filename
    )
    machinery._find_and_load = _find_and_load
    loader.source_to_code = timed_source_to_code
