"""Note when a process begins to take connections, which it takes, and whom it calls."""

from __future__ import annotations

import os

from . import log
from .log import events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INTERNET = (2, 10)  # These are AF_INET and AF_INET6.
MOST_ACCEPTS = 10_000  # A long run must not fill the disk.

_listeners: set[int] = set()  # These descriptors listen on a port. A fork inherits them.
_hosts: dict[str, str] = {}  # Each address that was looked up maps to its name.
_accepting_pid = 0
_accept_count = 0


def accepting() -> None:
    """Report that this process takes a server's connections from now on. Repeats are dropped."""
    global _accepting_pid
    if _accepting_pid != os.getpid():
        _accepting_pid = os.getpid()
        log.emit(events.Accepting())


def accepted(peer: object) -> None:
    """Report that this process took a connection from `peer`, which is a host and a port."""
    global _accept_count
    _accept_count += 1
    if isinstance(peer, tuple) and _accept_count <= MOST_ACCEPTS:
        log.emit(events.Accepted(client_port=peer[1]))


def note_listen(args: tuple[Any, ...], result: Any) -> None:
    if args[0].family in INTERNET:
        _listeners.add(args[0].fileno())
        log.named("listen", "program", log.now())


def before_accept(args: tuple[Any, ...]) -> None:
    if args[0].family in INTERNET:
        accepting()


def note_accept(args: tuple[Any, ...], result: Any) -> None:
    accepted(result[1])


def note_watched(files: Any) -> None:
    """A process that waits for a listening socket to become readable takes its connections."""
    # An iterator must be left to the caller.
    if _listeners and _accepting_pid != os.getpid() and isinstance(files, list | tuple | set):
        numbers = (each if isinstance(each, int) else each.fileno() for each in files)
        if not _listeners.isdisjoint(numbers):
            accepting()


def note_lookup(args: tuple[Any, ...], result: Any) -> None:
    if isinstance(args[0], str):
        _hosts.update((each[4][0], args[0]) for each in result)


def peer(args: tuple[Any, ...]) -> str:
    """Return "host:port" for a call of a socket, or of a socket's file, or "" if it is unknown."""
    try:
        socket = getattr(args[0], "_sock", args[0])
        address = args[1] if args[1:] and isinstance(args[1], tuple) else socket.getpeername()
        if socket.family not in INTERNET:
            return ""
        host = str(getattr(socket, "server_hostname", None) or _hosts.get(address[0], address[0]))
        return f"[{host}]:{address[1]}" if ":" in host else f"{host}:{address[1]}"
    except (OSError, AttributeError, TypeError, IndexError):
        return ""  # The socket was closed meanwhile, or the call was a faulty one.


def looked_up(args: tuple[Any, ...]) -> str:
    return f"the look-up of {args[0]}" if args and isinstance(args[0], str) else ""
