"""CINN's kernel cache.

It has no counters, but only a hit maps an entry's library into the process, so the memory map is
the proof. The fused groups in memory, loaded or compiled, say how many lookups there were.
"""

from __future__ import annotations

from typing import Any

from coldwarm import hook

ENTRY = "/cinn_cache.so"

_mapped: set[str] = set()
_groups = 0


def watch(paddle: Any) -> None:
    def flush() -> None:
        global _groups
        hits = report_mapped_entries()
        count = getattr(paddle.base.core.pir, "cinn_compilation_cache_size", lambda: None)()
        if count is None:  # a build without CINN
            return
        new, _groups = count - _groups, count
        if not new:
            return
        on, folder = "FLAGS_enable_cinn_kernel_cache", "FLAGS_cinn_kernel_cache_save_path"
        flags = paddle.get_flags([on, folder])
        if flags[on]:
            hook.folder("cinn", flags[folder])
        for _ in range(new - hits):
            hook.lookup("cinn", "miss" if flags[on] else "off")

    hook.flush_on_request(flush)
    hook.watching("cinn")


def watch_tracer(module: Any) -> None:
    hook.observe(module.ProgramCache, "_build_once", part="tracing", optional=True)


def watch_passes(module: Any) -> None:
    # The program passes hold CINN's compile, or its load.
    hook.observe(module.PartialProgramLayer, "_create_program", part="compile", optional=True)


def report_mapped_entries() -> int:
    with open("/proc/self/maps", errors="replace") as maps:
        lines = [line.rstrip("\n") for line in maps]
    new = {line.split(None, 5)[5] for line in lines if line.endswith(ENTRY)} - _mapped
    _mapped.update(new)
    for path in sorted(new):
        hook.lookup("cinn", "hit", key=os.path.basename(os.path.dirname(path)))
    return len(new)
