"""Whether a loopback port accepts connections."""

import contextlib
import socket
from collections.abc import Callable

from coldwarm.launch.server.options import Port

NewSocket = Callable[[int], socket.socket]  # It makes a socket in the server's network.


def family(host: str) -> int:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def listening_host(port: Port, new_socket: NewSocket = socket.socket) -> str | None:
    for host in port.hosts:
        with contextlib.suppress(OSError), new_socket(family(host)) as probe:
            probe.settimeout(0.2)
            probe.connect((host, port.number))
            if probe.getsockname() != probe.getpeername():  # TCP can connect a socket to itself.
                return host
    return None
