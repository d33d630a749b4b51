"""JAX's persistent compilation cache.

Counts come from the public `jax.monitoring` events. Its `cache_misses` means "tried to write",
so a miss is a request that was no hit.
"""

from __future__ import annotations

import hashlib
import os
import threading
from typing import Any

from . import log

TRACING_EVENTS = ("jaxpr_trace_duration", "jaxpr_to_mlir_module_duration")
LONGEST_MODULE = 2_000_000

_request = threading.local()


def watch(compiler: Any) -> None:
    config = compiler.config.config
    # Only versions whose writer is told of host callbacks refuse to store them.
    writer = getattr(compiler, "_cache_write", None)
    write_arguments = writer.__code__.co_varnames if writer else ()

    def began(call: log.Call) -> None:
        _request.events, _request.details = set(), {}

    def ended(call: log.Call) -> None:
        events, details = _request.events, _request.details
        if call.error is not None:
            return
        folder = config.jax_compilation_cache_dir
        outcome = "hit" if "cache_hits" in events else "miss"
        if "compile_requests_use_cache" not in events or not folder:
            on = config.jax_enable_compilation_cache and folder
            outcome = "bypass" if on else "off"
            details["reason"] = "JAX could make no key for it, or this backend has no cache"
        if outcome == "miss" and "cache_misses" not in events:
            details.setdefault("unstored", "size")
            if call["host_callbacks"] and "host_callbacks" in write_arguments:
                details.update(unstored="callback", reason=None)
        module = call["computation"].operation
        name = str(module.attributes["sym_name"]).strip('"')
        log.lookup("xla", outcome, name=name, **details)
        log.folder("jax", folder or None)

    def reading(call: log.Call) -> None:
        _request.details["key"] = call["cache_key"]

    def writing(call: log.Call) -> None:
        took, least = call["compile_time_secs"], config.jax_persistent_cache_min_compile_time_secs
        if took < least:
            reason = f"{took:.2f} s, under the threshold of {least:g} s"
            _request.details.update(unstored="threshold", reason=reason)

    compiler.monitoring.register_event_listener(_event)
    compiler.monitoring.register_event_duration_secs_listener(_duration)
    log.observe(compiler, "compile_or_get_cached", part="cache_load", before=began, after=ended)
    log.observe(compiler, "backend_compile_and_load", part="compile", optional=True)
    log.observe(compiler, "_cache_read", before=reading, optional=True)
    log.observe(compiler, "_cache_write", before=writing, optional=True)
    log.observe(type(config), "update", after=_configured, optional=True)
    if log.DETAIL:
        keys = compiler.compilation_cache.cache_key
        log.observe(keys, "get", before=_keying, optional=True)
        log.observe(keys, "_log_cache_key_hash", before=_component_hashed, optional=True)
    log.note("watching", name="jax")


def watch_backends(bridge: Any) -> None:
    log.observe(bridge, "_init_backend", part="device", optional=True)


def _event(name: str, **_: Any) -> None:
    if hasattr(_request, "events"):
        _request.events.add(name.rpartition("/")[2])


def _duration(name: str, seconds: float, **_: Any) -> None:
    if name.endswith(TRACING_EVENTS) and seconds >= log.SHORTEST_SPAN_S:
        log.emit("span", part="tracing", began=log.now() - seconds)


def _configured(call: log.Call) -> None:
    if call["name"] == "jax_compilation_cache_dir" and call["val"]:
        log.note("folder-given", name="jax")


def _keying(call: log.Call) -> None:
    """Readable values for the components that JAX only hashes."""
    options = call["compile_options"]
    build = options.executable_build_options
    settings = [f"{name} = {value}" for name, value in options.env_option_overrides]
    for owner in (options, build, build.debug_options):
        for name in dir(owner):
            try:
                value = getattr(owner, name)
            except Exception:
                continue
            if not name.startswith("_") and isinstance(value, str | int | float):
                settings.append(f"{name} = {value}")
    _request.values = {
        "computation": call["module"].operation.get_asm(enable_debug_info=False)[:LONGEST_MODULE],
        "compile_options": "\n".join(settings),
        "XLA flags": os.environ.get("XLA_FLAGS", ""),
    }


def _component_hashed(call: log.Call) -> None:
    alone = hashlib.sha256()
    call["hashfn"](alone)
    name, digest = call["last_serialized"], alone.hexdigest()
    value = _request.values.get(name, digest[:16])
    _request.details.setdefault("components", {})[name] = (digest, value)
