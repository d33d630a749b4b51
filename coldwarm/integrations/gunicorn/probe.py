"""Report what gunicorn's master and its gevent workers do in native code."""

from __future__ import annotations

from coldwarm import hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def watch_master(arbiter: Any) -> None:
    hook.waits_for_children(arbiter, "Arbiter.wait_for_signals")


def watch_workers(base: Any) -> None:
    def heartbeat(call: hook.Call) -> None:
        if call["self"].booted:
            hook.accepting()

    # Every kind of worker sends its first heartbeat as it begins to serve.
    hook.observe(base.Worker, "notify", before=heartbeat, optional=True)


def watch_async_workers(base: Any) -> None:
    hook.observe(
        base.AsyncWorker, "handle", before=lambda call: hook.accepted(call["addr"]), optional=True
    )
