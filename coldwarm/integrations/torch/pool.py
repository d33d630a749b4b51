"""Skip Inductor's wait at exit for its idle compile workers, which the supervisor can end."""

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
    """Skip the wait only in an untimed start. In a command's timed start, it is measured."""
    if hook.UNTIMED:
        # It is registered after Inductor's handler, so it runs first.
        atexit.register(stop_waiting)
