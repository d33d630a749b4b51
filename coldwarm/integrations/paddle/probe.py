"""CINN's kernel cache.

It has no counters, but only a hit maps an entry's library into the process, so the memory map is
the proof. The fused groups in memory, loaded or compiled, say how many lookups there were.
"""

import os
import re
import sys
from typing import Any

from coldwarm import hook

from .probe_inputs import watch_compiles

ON, FOLDER = "FLAGS_enable_cinn_kernel_cache", "FLAGS_cinn_kernel_cache_save_path"
MAPPED_ENTRY = re.compile(r" (/.*/cinn_cache\.so)(?: \(deleted\))?$", re.MULTILINE)

_mapped: set[str] = set()
_groups = 0


def watch(paddle: Any) -> None:
    hook.flush_on_request(_flush)
    hook.watching("cinn")


def watch_passes(module: Any) -> None:
    # The program passes hold CINN's compile, or its load. The exit is too late to look: Paddle
    # clears its groups first, and on SIGTERM it runs no exit handler.
    layer = module.PartialProgramLayer
    hook.observe(layer, "_create_program", part="compile", after=lambda call: _flush())
    watch_compiles(layer)


def _flush() -> None:
    global _groups
    paddle = sys.modules["paddle"]
    count = getattr(paddle.base.core.pir, "cinn_compilation_cache_size", lambda: None)()
    if count is None:  # This build has no CINN.
        return
    new, _groups = count - _groups if count >= _groups else count, count
    misses = new - _report_hits()
    if not new:
        return
    try:
        flags = paddle.get_flags([ON, FOLDER])
    except ValueError:  # This Paddle is too old to have these flags.
        flags = {}
    if flags.get(ON):
        hook.folder("cinn", flags[FOLDER])
    for _ in range(misses):
        cause = None if flags else "paddle.too-old"
        hook.lookup("cinn", "miss" if flags.get(ON) else "off", cause=cause)


def _report_hits() -> int:
    with open("/proc/self/maps", errors="replace") as maps:
        new = set(MAPPED_ENTRY.findall(maps.read())) - _mapped
    _mapped.update(new)
    for path in sorted(new):
        hook.lookup("cinn", "hit", key=os.path.basename(os.path.dirname(path)))
    return len(new)
