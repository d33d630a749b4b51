"""One request and its reply, timed."""

import contextlib
import functools
import hashlib
import http.client
import json
import re
import socket
import ssl
import time
from typing import NamedTuple

from urllib3 import HTTPHeaderDict
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError, ReadTimeoutError

from coldwarm.launch.server.options import Request
from coldwarm.launch.server.ports import NewSocket, family

LARGEST_KEPT_BODY = 8 << 20
KEPT_END = 64 << 10  # A larger body's end is kept too, since a stream reports an error last.
QUOTED_CHARACTERS = 300


class NoReply(Exception):
    """No reply came. The message completes a sentence that begins with the request's name."""


class Reply(NamedTuple):
    status: int
    content_type: str
    location: str
    sent: float
    first_byte: float
    ended: float
    body: bytes  # This is only the beginning, if the body is too large to keep.
    size: int
    sha256: str
    error: bytes = b""  # This part of the body reports an error.
    client_port: int | None = None

    @property
    def is_2xx(self) -> bool:
        return 200 <= self.status < 300

    @property
    def good(self) -> bool:
        return self.is_2xx and not self.error

    def __str__(self) -> str:
        status = f"answered {self.status} {http.client.responses.get(self.status, '')}".strip()
        if self.location:
            return f"{status}, to {self.location.partition('?')[0]}, and no redirect is followed"
        if self.is_2xx and self.error:
            status += ", but with an error"
        said = " ".join((self.error or self.body)[:4096].decode(errors="replace").split())
        if len(said) > QUOTED_CHARACTERS:
            # The cut lies between words, since half of a secret would not be recognised.
            said = re.sub(r"[^\s\"',<>]*$", "...", said[:QUOTED_CHARACTERS], count=1)
        return f"{status} ({said})" if said and said.isprintable() else status


def reported_error(body: bytes) -> bytes:
    """Return the event, line or JSON document that reports an error; or else nothing.

    A stream has sent its 200 before the work begins, so it can report a failure only this way.
    """
    if b"error" not in body:
        return b""
    if event := re.search(rb"(?:^|[\r\n])(event: ?error[\r\n](?s:.*))", body):
        return event[1]
    lines = (line.removeprefix(b"data:") for line in body.splitlines() if b'"error"' in line)
    is_document = body.lstrip()[:1] in (b"{", b"[") and _json(body) is not None
    for text in [body] if is_document else lines:
        if isinstance(found := _json(text), dict):
            stated = isinstance(found.get("error"), str | dict) and found["error"]
            if stated or "error" in (found.get("type"), found.get("object")):
                return text
    return b""


def _json(text: bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


class _FinalResponse(http.client.HTTPResponse):
    """Passes over interim replies, such as 103 Early Hints. Its base class knows only 100."""

    def begin(self) -> None:
        super().begin()
        while 102 <= self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


@functools.cache
def _tls() -> ssl.SSLContext:
    """Return a context that checks no certificate, since none names a loopback address."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def exchange(
    request: Request, host: str, patience_s: float, new_socket: NewSocket = socket.socket
) -> Reply:
    """Send one request and time its reply, with no proxy, no redirect and no second try.

    Each request has a new connection, which is opened before its clock starts. On a kept one, many
    small servers stall for 40 ms on a delayed acknowledgement.
    """
    deadline = time.monotonic() + patience_s
    connection = HTTPConnection(host, request.port.number, timeout=patience_s)
    connection.response_class = _FinalResponse
    method, headers = "GET" if request.data is None else "POST", HTTPHeaderDict(request.headers)
    body, size, digest, first_byte = bytearray(), 0, hashlib.sha256(), None
    end = b""
    try:
        connection.sock = plain = new_socket(family(host))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.settimeout(patience_s)
        plain.connect((host, request.port.number))
        client_port = plain.getsockname()[1]
        if request.tls:
            connection.sock = _tls().wrap_socket(plain)
        sent = time.monotonic()
        # A server may refuse a request, and say why, before it has read all of it.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, request.target, request.data, headers, preload_content=False)
        with connection.getresponse() as response:
            while chunk := response.read1(1 << 16):
                first_byte = first_byte or time.monotonic()
                body += chunk[: LARGEST_KEPT_BODY - len(body)]
                size += len(chunk)
                if size > LARGEST_KEPT_BODY - KEPT_END:
                    end = (end + chunk)[-KEPT_END:]
                digest.update(chunk)
                if time.monotonic() > deadline:
                    raise TimeoutError
            ended = time.monotonic()
    except (TimeoutError, ReadTimeoutError):
        raise NoReply(f"was not answered in full within {patience_s:.3g} s") from None
    except (OSError, HTTPError, http.client.HTTPException) as error:
        what = "had its answer broken off" if size else "got no HTTP answer"
        raise NoReply(f"{what} ({type(error).__name__})") from None
    finally:
        connection.close()
    return Reply(
        status=response.status,
        content_type=response.headers.get("Content-Type", ""),
        location=response.get_redirect_location() or "",
        sent=sent,
        first_byte=first_byte or ended,
        ended=ended,
        body=bytes(body),
        size=size,
        sha256=digest.hexdigest(),
        error=reported_error(bytes(body)) or reported_error(end),
        client_port=client_port,
    )
