"""Report uvicorn's connections, which uvloop takes in native code."""

from __future__ import annotations

from coldwarm import hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def watch_server(server: Any) -> None:
    hook.observe(server.Server, "main_loop", before=lambda call: hook.accepting(), optional=True)


def watch_connections(utils: Any) -> None:
    # Every protocol asks for the client's address as soon as it has a connection.
    hook.observe(
        utils, "get_remote_addr", returned=lambda call: hook.accepted(call.result), optional=True
    )
