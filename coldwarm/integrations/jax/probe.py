"""JAX's persistent compilation cache.

Counts come from the public `jax.monitoring` events. Its `cache_misses` means "tried to write",
so a miss is a request that was no hit.
"""

import hashlib
import threading
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from coldwarm import hook

from . import probe_callbacks, probe_inputs

if TYPE_CHECKING:
    from coldwarm.protocol.events import Outcome

TRACING_EVENTS = ("jaxpr_trace_duration", "jaxpr_to_mlir_module_duration")
LONGEST_MODULE = 2_000_000
# JAX hashes these components as plain text.
TEXTS = ("jax_lib version", "backend version", "XLA flags", "compression", "custom_hook")

# Each setting that can keep an entry out has two causes. The second is for the program's own value.
CAUSES = {
    "jax_persistent_cache_min_compile_time_secs": ("jax.threshold", "jax.threshold-in-program"),
    "jax_persistent_cache_min_entry_size_bytes": ("jax.size", "jax.size-in-program"),
    "jax_compilation_cache_max_size": ("jax.cap", "jax.cap-in-program"),
}

_request = threading.local()
_set_in_program: set[str] = set()


def watch(compiler: Any) -> None:
    config = compiler.config.config
    # Only versions whose writer is told of host callbacks refuse to store them.
    writer = getattr(compiler, "_cache_write", None)
    write_arguments = writer.__code__.co_varnames if writer else ()

    def began(call: hook.Call) -> None:
        _request.events, _request.details = set(), {}
        _request.name = str(call["computation"].operation.attributes["sym_name"]).strip('"')
        probe_inputs.enter_graph(_request.name)

    def ended(call: hook.Call) -> None:
        if call.error is None:
            report(call)
        else:
            hook.compile_error(_request.name, call.error)
        probe_callbacks.forget()
        hook.leave_graph()

    def report(call: hook.Call) -> None:
        events, details = _request.events, _request.details
        # JAX keeps to the folder that it had at its first compile, whatever is set later.
        opened = compiler.compilation_cache._cache
        folder = config.jax_compilation_cache_dir if opened is None else opened._path
        outcome: Outcome = "hit" if "cache_hits" in events else "miss"
        if "compile_requests_use_cache" not in events or not folder:
            on = config.jax_enable_compilation_cache and folder
            outcome = "bypass" if on else "off"
            details["reason"] = "JAX could make no key for it, or this backend has no cache"
            details.pop("cause", None)  # No threshold matters to a cache that is not used.
            if config.jax_enable_compilation_cache and not folder:
                details["cause"] = "jax.no-folder"
        if outcome == "miss" and "cache_misses" not in events:
            size = "jax_persistent_cache_min_entry_size_bytes"
            small = getattr(config, size) > 0
            details.setdefault("cause", _cause(size) if small else "jax.not-written")
            if call["host_callbacks"] and "host_callbacks" in write_arguments:
                details.update(probe_callbacks.blame())
        elif outcome == "miss" and config.jax_compilation_cache_max_size >= 0:
            details["cause"] = _cause("jax_compilation_cache_max_size")
        hook.lookup("xla", outcome, name=_request.name, **details)
        hook.folder("jax", folder or None)

    def reading(call: hook.Call) -> None:
        _request.details["key"] = call["cache_key"]

    def writing(call: hook.Call) -> None:
        took, least = call["compile_time_secs"], config.jax_persistent_cache_min_compile_time_secs
        if took < least:
            reason = f"{took:.2f} s, under the threshold of {least:g} s"
            cause = _cause("jax_persistent_cache_min_compile_time_secs")
            _request.details.update(cause=cause, reason=reason)

    compiler.monitoring.register_event_listener(_event)
    compiler.monitoring.register_event_duration_secs_listener(_duration)
    hook.observe(compiler, "compile_or_get_cached", part="cache_load", before=began, after=ended)
    hook.observe(compiler, "backend_compile_and_load", part="compile", optional=True)
    hook.observe(compiler, "_cache_read", before=reading, optional=True)
    hook.observe(compiler, "_cache_write", before=writing, optional=True)
    hook.observe(type(config), "update", after=_configured, optional=True)
    if hook.DETAIL:
        keys = compiler.compilation_cache.cache_key
        hook.observe(keys, "get", before=_keying, optional=True)
        hook.observe(keys, "_log_cache_key_hash", before=_component_hashed, optional=True)
    hook.watching("xla")
    hook.variables_read("jax")


def watch_backends(bridge: Any) -> None:
    hook.observe(bridge, "_init_backend", part="device", optional=True)


def watch_executables(module: Any) -> None:
    built_here = False

    def built(call: hook.Call) -> None:
        nonlocal built_here
        built_here = True

    def loaded(call: hook.Call) -> None:
        if not built_here:
            hook.lookup("package", "hit")

    hook.observe(module, "serialize", after=built)
    hook.observe(module, "deserialize_and_load", part="cache_load", returned=loaded)


def _cause(setting: str) -> str:
    return CAUSES[setting][setting in _set_in_program]


def _event(name: str, **_: Any) -> None:
    if hasattr(_request, "events"):
        _request.events.add(name.rpartition("/")[2])


def _duration(name: str, seconds: float, **_: Any) -> None:
    if name.endswith(TRACING_EVENTS):
        hook.span("tracing", hook.now() - seconds)


def _configured(call: hook.Call) -> None:
    _set_in_program.add(call["name"])
    if call["name"] == "jax_compilation_cache_dir" and call["val"]:
        hook.folder_given("jax")


def _keying(call: hook.Call) -> None:
    """Keep readable values for the components that JAX only hashes."""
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
    devices = [device.device_kind for device in call["devices"].flat]
    # An array that is compiled in may be a weight, so only single numbers are printed.
    module = call["module"].operation.get_asm(enable_debug_info=False, large_elements_limit=1)
    _request.values = {
        "computation": module[:LONGEST_MODULE],
        "compile_options": "\n".join(settings),
        "accelerator_config": f"{len(devices)} x {', '.join(sorted(set(devices)))}",
    }


def _component_hashed(call: hook.Call) -> None:
    pieces: list[bytes] = []
    call["hashfn"](SimpleNamespace(update=pieces.append))
    name, digest = call["last_serialized"], hashlib.sha256(b"".join(pieces)).hexdigest()
    value = _request.values.get(name)
    if value is None:
        text = b"\n".join(pieces).decode(errors="replace") or "(none)"
        value = text if name in TEXTS else digest[:16]
    _request.details.setdefault("components", {})[name] = (digest, value)
