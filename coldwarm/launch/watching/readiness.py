"""The --ready-* options of `watch`, checked before the program starts."""

from typing import TYPE_CHECKING, Any, NamedTuple

from coldwarm.errors import BadInput

if TYPE_CHECKING:
    from coldwarm.launch.server.options import Http

OPTIONS = ("ready_when", "ready_port", "ready_url", "header")


class Readiness(NamedTuple):
    line: str | None = None
    port: int | None = None
    http: "Http | None" = None
    taken_port: int | None = None  # Another process listened here before the program started.

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> "Readiness":
        """Remove these options from the keywords. Without any, nothing more is imported."""
        line, port, url, headers = (keywords.pop(name, None) for name in OPTIONS)
        if line is None and port is None and url is None and not headers:
            return cls()
        from coldwarm.launch.server import options, ports

        if line is not None:
            options.check_pattern(line)
        if port is not None and port not in range(1, 65536):
            raise BadInput(f"--ready-port takes a number from 1 to 65535, not {port!r}.")
        http = options.parse_http(url, headers=headers or ())
        awaited = [options.Port(port)] if port else []
        awaited += [http.health.port] if http and http.health else []
        taken = (each.number for each in awaited if ports.listening_host(each))
        return cls(line, port, http, next(taken, None))
