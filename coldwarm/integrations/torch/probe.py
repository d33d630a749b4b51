"""torch.compile: Dynamo, AOTAutograd, Inductor, and C++ extensions.

Counts come from `torch._dynamo.utils.counters`. Keys and reasons come from the events that torch
reports to its own trace logger whether or not a trace is taken.
"""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING, Any

from coldwarm import hook

from . import probe_inputs, probe_keys
from .probe_names import frame_name
from .probe_runtime import package_built, report_error

if TYPE_CHECKING:
    from coldwarm.protocol.events import Outcome
    from coldwarm.protocol.parts import Part

COUNTERS: dict[tuple[str, str], tuple[str, Outcome]] = {
    ("dynamo_cache", "dynamo_cache_hit"): ("dynamo", "hit"),
    ("dynamo_cache", "dynamo_cache_miss"): ("dynamo", "miss"),
    ("aot_autograd", "autograd_cache_hit"): ("aot_autograd", "hit"),
    ("aot_autograd", "autograd_cache_miss"): ("aot_autograd", "miss"),
    ("aot_autograd", "autograd_cache_bypass"): ("aot_autograd", "bypass"),
    ("inductor", "fxgraph_cache_hit"): ("fx_graph", "hit"),
    ("inductor", "fxgraph_cache_miss"): ("fx_graph", "miss"),
    ("inductor", "fxgraph_cache_bypass"): ("fx_graph", "bypass"),
}
EVENT_LAYERS = {"autograd": "aot_autograd", "fx_graph": "fx_graph"}

# Only timers that book one kind of work are used; the others belong to the one around them.
TIMER_PARTS: dict[str, Part] = {
    "AOTAutogradCache.inductor_load": "cache_load",
    "inductor_codecache_torch_key": "cache_load",
    "fx_codegen_and_compile": "compile",
    "compile_fx.<locals>.bw_compiler": "compile",
    "CachingAutotuner.benchmark_all_configs": "autotune",
    "CachingAutotuner.coordinate_descent_tuning": "autotune",
}
BYPASS_CAUSES = (  # torch gives a bypass no code, only these words.
    ("custom pass", "torch.custom-pass"),
    ("custom_pass", "torch.custom-pass"),
    ("autograd_function_apply", "torch.autograd-function"),
    ("autograd.function.FunctionCtx", "torch.autograd-function"),
    ("Unsupported call_function", "torch.opaque-function"),
    ("pickle", "torch.unpicklable"),
    ("FX graph cache is not enabled", "torch.fx-cache-off"),
)
SOFT_ERRORS = {"Unsupported", "UserError"}  # Dynamo skips such a frame without a warning.

_counters: Any = {}
_seen: dict[tuple[str, str], int] = {}
_details: dict[tuple[str, str], list[dict[str, Any]]] = {}
_frames: list[str] = []
_timers: list[tuple[str, float | None]] = []
_guard: list[str] = []
_at_limit: list[str] = []  # This holds the current frame if it has reached the recompile limit.
_saved: set[str] = set()  # AOTAutograd has begun to store these keys.
_has_backward = False  # A graph with a backward pass was traced since the last flush.


def watch_events(utils: Any) -> None:
    global _counters
    _counters = utils.counters
    hook.flush_on_request(_flush)
    hook.watching("dynamo", "aot_autograd", "fx_graph", notes=("graph-break", "autotune"))
    logger = utils.ChromiumEventLogger
    hook.observe(logger, "log_event_start", before=_timer_started, optional=True)
    hook.observe(logger, "log_event_end", after=_timer_ended, optional=True)
    hook.observe(logger, "log_instant_event", before=_cache_event, optional=True)


def hide_probes(trace_rules: Any) -> None:
    """Keep Dynamo from tracing a wrapper of ours that compiled code happens to call."""
    if hasattr(trace_rules, "add"):
        for package in ("coldwarm.hook", "coldwarm.integrations"):
            trace_rules.add(package)


def watch_frames(convert_frame: Any) -> None:
    hook.observe(convert_frame, "_compile", part="tracing", before=_frame_began, after=_frame_ended)
    # It skips _compile.
    hook.observe(convert_frame, "fullgraph_capture", part="tracing", optional=True)
    for name, listener in (
        ("get_and_maybe_log_recompilation_reasons", _guard_failed),
        ("exceeds_recompile_limit", _limit_checked),
        ("get_and_maybe_log_recompilation_reason", _guard_failed),  # torch 2.6 has these names.
        ("exceeds_cache_size_limit", _limit_checked),
    ):
        hook.observe(convert_frame, name, after=listener, optional=True)


def watch_restarts(exceptions: Any) -> None:
    probe_inputs.watch_breaks(exceptions)

    def restarted(call: hook.Call) -> None:
        for details in _details.get(("aot_autograd", "miss"), []):
            details["cause"] = "torch.restart"

    if restart := getattr(exceptions, "RestartAnalysis", None):
        hook.observe(restart, "__init__", after=restarted, optional=True)


def watch_autograd_cache(module: Any) -> None:
    def saving(call: hook.Call) -> None:
        _saved.add(call["key"])
        hook.note("saving", name=call["key"])

    hook.observe(module.AOTAutogradCache, "try_load", part="cache_load", optional=True)
    hook.observe(module.AOTAutogradCache, "save", before=saving, optional=True)
    probe_keys.watch_autograd_keys(module)


def watch_joint_graphs(module: Any) -> None:
    """Notice a backward graph in the releases that have no timer around its tracing."""
    hook.observe(module, "aot_dispatch_autograd_graph", before=_joint_graph_traced, optional=True)


def watch_refused_saves(module: Any) -> None:
    def decided(call: hook.Call) -> None:
        if call.result is False:
            caller = sys._getframe()  # Only the caller knows the key.
            while caller.f_globals is not vars(module) and caller.f_back:
                caller = caller.f_back
            key = caller.f_locals["cache_info"].cache_key
            hook.note("not-saving", name=key, cause="torch.empty-graph")

    hook.observe(module, "_should_save_cache", after=decided, optional=True)


def watch_saves_after_backward(module: Any) -> None:
    """Notice a refused save in the releases that decide during the first backward pass."""

    def handed_over(call: hook.Call) -> None:
        if not (save := call.kwargs.get("try_save_cache_entry")):
            return
        key = call["aot_config"].cache_info.cache_key

        def watched(*args: Any, **kwargs: Any) -> Any:
            result = save(*args, **kwargs)
            if key not in _saved:
                hook.note("not-saving", name=key, cause="torch.empty-graph")
            return result

        call.kwargs["try_save_cache_entry"] = watched

    if owner := getattr(module, "AOTDispatchAutograd", None):
        hook.observe(owner, "post_compile", before=handed_over, optional=True)


def watch_code_cache(codecache: Any) -> None:
    for name in ("prepare_key", "load_with_key"):
        hook.observe(codecache.FxGraphCache, name, part="cache_load", optional=True)
    probe_keys.watch_graph_keys(codecache)
    hook.observe(codecache, "_precompile_header", part="toolchain", optional=True)
    hook.observe(codecache.CppCodeCache, "_load_library", returned=_kernel_loaded, optional=True)
    hook.observe(codecache.AotCodeCompiler, "compile", before=package_built, optional=True)


def watch_benchmarks(module: Any) -> None:
    """Count the autotuner's trials. torch's own counters repeat them on each cache hit."""
    depth = 0

    def began(call: hook.Call) -> None:
        nonlocal depth
        depth += 1

    def ended(call: hook.Call) -> None:
        nonlocal depth
        depth -= 1
        if not depth:  # One benchmarker may hand over to another.
            hook.note("autotune")

    for owner in list(vars(module).values()):
        if isinstance(owner, type) and issubclass(owner, module.Benchmarker):
            for name in ("benchmark_cpu", "benchmark_gpu"):
                hook.observe(owner, name, before=began, after=ended, optional=True)


def watch_cpu_probes(module: Any) -> None:
    hook.observe(module.VecISA, "check_build", part="toolchain", optional=True)


def watch_extensions(module: Any) -> None:
    def loaded(call: hook.Call) -> None:
        hook.folder("torch_extensions", call["path"])
        path = os.path.join(call["path"], call["module_name"] + module.LIB_EXT)
        hook.loaded(path)

    hook.observe(module, "_import_module_from_library", after=loaded, optional=True)
    hook.observe(module, "_jit_compile", part="cache_load", optional=True)
    if baton := getattr(module, "FileBaton", None):
        hook.observe(baton, "wait", before=_waiting, optional=True)


def _waiting(call: hook.Call) -> None:
    # The evidence keeps this only if the file was there before the start, and still is.
    hook.loaded(call["self"].lock_file_path)


def _kernel_loaded(call: hook.Call) -> None:
    hook.loaded(call["path"])


def _timer_part(name: str) -> Part | None:
    return "autotune" if name.endswith("_template_autotuning") else TIMER_PARTS.get(name)


def _timer_started(call: hook.Call) -> None:
    name = call["event_name"]
    if name == "aot_trace_joint_graph":
        _joint_graph_traced(call)
    if part := _timer_part(name):
        _timers.append((name, hook.enter(part)))


def _joint_graph_traced(call: hook.Call) -> None:
    global _has_backward
    _has_backward = True


def _timer_ended(call: hook.Call) -> None:
    if _timers and _timers[-1][0] == call["event_name"]:
        hook.leave(_timers.pop()[1])
    if not _frames and not _timers:
        _flush()  # A backward pass or an exported program compiles outside any frame.


def _cache_event(call: hook.Call) -> None:
    owner, _, state = call["event_name"].partition("_cache_")
    if owner not in EVENT_LAYERS:
        return
    layer, info = EVENT_LAYERS[owner], call["metadata"] or {}
    if state == "disabled":
        _report_unused(layer)
        return
    reason = info.get("cache_bypass_reason")
    cause = next((cause for text, cause in BYPASS_CAUSES if text in str(reason)), None)
    details = {"key": info.get("key"), "reason": reason, **({"cause": cause} if cause else {})}
    if info.get("cache_status_detailed") == "guard_miss":
        details.update(cause="torch.guards", reason=info.get("cache_status_guard_expr"))
    details["components"] = probe_keys.of_event(info)
    _details.setdefault((layer, state), []).append(details)


def _report_unused(layer: str) -> None:
    """Report a cache that torch calls disabled, which it also does if it has no use for it."""
    inductor, autograd = (
        sys.modules[f"torch.{name}.config"] for name in ("_inductor", "_functorch")
    )
    name = _frames[-1] if _frames else None
    if layer != "fx_graph" or inductor.force_disable_caches or not inductor.fx_graph_cache:
        hook.lookup(layer, "off", name=name)
    # Otherwise the miss of the bundled cache stands for this one.
    elif not getattr(autograd, "bundled_autograd_cache", False):
        reason = "the graph is compiled for export, or its backend has no cache"
        hook.lookup(layer, "bypass", name=name, reason=reason, cause="torch.ahead-of-time")


def _frame_began(call: hook.Call) -> None:
    _flush()  # The program may have cleared the counters.
    name, place = frame_name(call["code"], call["locals"])
    _frames.append(f"{name} ({place})")
    hook.enter_graph(_frames[-1])
    probe_inputs.frame_began(name, _frames[-1])
    _guard.clear()


def _frame_ended(call: hook.Call) -> None:
    # A frame that raises runs eager, unless the error also ends the program.
    kinds = {kind.__name__ for kind in type(call.error).__mro__}
    failed = call.error is not None and kinds.isdisjoint(SOFT_ERRORS) and not _at_limit
    text = str(call.error).strip().split("\n")[0]
    if failed:  # Its lookups led to nothing.
        report_error(_frames[-1], call.error)
    elif call.error and not _at_limit:
        hook.note("fell-back", _frames[-1], text, cause="torch.skipped-frame")
    elif _guard:
        hook.note("recompile", name=_frames[-1], text=_guard[0])
    probe_inputs.frame_ended(call, _guard[0] if _guard else "")
    _at_limit.clear()
    _flush(discard=failed)
    _frames.pop()
    hook.leave_graph()


def _guard_failed(call: hook.Call) -> None:
    if call.result and not _guard:
        reason = str(call.result[0]).strip().split("\n")[0]
        _guard.append(reason.partition(": ")[2].split("  #")[0].strip() or reason)


def _limit_checked(call: hook.Call) -> None:
    if call.result and call.result[0]:
        _at_limit.append(_frames[-1])
        hook.note("recompile-limit", name=_frames[-1], text=_guard.pop() if _guard else "")


def _increase(group: str, counter: str) -> int:
    value = _counters.get(group, {}).get(counter, 0)
    before, _seen[group, counter] = _seen.get((group, counter), 0), value
    return int(value - before if value >= before else value)


def _flush(discard: bool = False) -> None:
    global _has_backward
    name = _frames[-1] if _frames else None
    if _has_backward:
        for details in _details.get(("aot_autograd", "miss"), []):
            details.setdefault("cause", "torch.backward")
    _has_backward = False
    # A hit in the outer cache loads its inner graph without an event of its own.
    outer = [{"key": hit["key"]} for hit in _details.get(("aot_autograd", "hit"), [])]
    probe_keys.add_inner_hits(_details.setdefault(("fx_graph", "hit"), []))
    for place, (layer, outcome) in COUNTERS.items():
        for _ in range(_increase(*place)):
            waiting = _details.get((layer, outcome))
            details = waiting.pop(0) if waiting else outer[0] if outer and outcome == "hit" else {}
            if layer == "dynamo" and outcome == "miss":
                details = {"cause": "torch.precompile"}
            if not discard:
                hook.lookup(layer, outcome, name=name, **details)
                _report_folder()
    _details.clear()
    for _ in range(_increase("stats", "unique_graphs")):
        hook.note("graph", name=name, cause="torch.no-kernels")
    for reason in list(_counters.get("graph_break", ())):
        for _ in range(_increase("graph_break", reason)):
            # Reaching the recompile limit has a note of its own.
            if not re.search("recompile limit|cache_size_limit", reason):
                probe_inputs.report_break(name, reason)


def _report_folder() -> None:
    config = sys.modules.get("torch._inductor.config")
    # With its caches off, Inductor takes a new folder in each start.
    if not getattr(config, "force_disable_caches", False):
        hook.folder("inductor", os.environ.get("TORCHINDUCTOR_CACHE_DIR"))
