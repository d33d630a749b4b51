"""Inductor waits seconds at the exit for its idle compile workers. The supervisor can end them."""

from __future__ import annotations

import atexit
import sys

from coldwarm import hook


def stop_waiting() -> None:
    module = sys.modules.get("torch._inductor.async_compile")
    # A warm start ends before the pool has even answered the job that asks if it is ready.
    no_work = getattr(getattr(module, "AsyncCompile", None), "_ready_future", None)
    for pool in getattr(module, "_pool_set", ()):
        jobs = getattr(pool, "pending_futures", None)
        if hasattr(pool, "process") and jobs is not None and set(jobs.values()) <= {no_work}:
            pool.process.wait = lambda timeout=None: 0


def watch(async_compile: object) -> None:
    """In a command's timed start, that wait is part of what is measured."""
    if hook.UNTIMED:
        atexit.register(stop_waiting)  # after Inductor's own handler, so that it runs before it
