"""Turn --ready-url, --request, --data and --header into the requests that are sent."""

import base64
import ipaddress
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from coldwarm.errors import BadInput, read_within
from coldwarm.redact import Secrets

LOCALHOST = ("127.0.0.1", "::1")
MOST_DATA_MIB = 64
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
FORM = re.compile(rb"[\w.%+-]+=[^\s&]*(&[\w.%+-]+=[^\s&]*)*")

Headers = tuple[tuple[str, str], ...]


class Port(Struct, frozen=True):
    number: int
    hosts: tuple[str, ...] = LOCALHOST  # Any of these loopback addresses will do.


class Request(Struct, frozen=True, kw_only=True):
    """One HTTP request. Only its name may be shown or stored, since the rest can hold secrets."""

    name: str  # Examples are "POST /predict" and "POST /predict #2".
    port: Port
    tls: bool
    target: str  # This is the path with its query.
    headers: Headers
    data: bytes | None = None


class Http(Struct, frozen=True, kw_only=True):
    health: Request | None = None
    requests: tuple[Request, ...] = ()


class Repeats(Struct, frozen=True):
    """A request is repeated until either limit is reached, but three times at least."""

    calls: int = 50
    seconds: float = 2.0
    when_idle: bool = False  # Only the use of the CPU can show that its other workers have loaded.


def parse_http(
    ready_url: str | None = None,
    requests: Sequence[str] = (),
    data: Sequence[str] = (),
    headers: Sequence[str] = (),
    order: Sequence[str] = (),
) -> Http | None:
    """Return the requests, or None if there are none. Every header goes with each of them.

    With as many `data` as `requests` they pair in order, and an empty one is no data. One request
    is sent once with each of the data. Otherwise each belongs to the request before it, which takes
    `order`: the words "request" and "data", as those options were typed.
    """
    if data and not requests:
        raise BadInput("--data needs a --request URL to be sent to.")
    if ready_url is None and not requests:
        if headers:
            raise BadInput("--header needs a --request or a --ready-url to be sent to.")
        return None
    common = tuple(map(_header, headers))
    found, seen = [], Counter[str]()
    for url, text in _pairs(requests, data, order):
        request = _request("--request", url, _data(text), common)
        seen[request.name] += 1
        repeat = seen[request.name]
        found.append(replace(request, name=f"{request.name} #{repeat}") if repeat > 1 else request)
    health = None if ready_url is None else _request("--ready-url", ready_url, None, common)
    return Http(health=health, requests=tuple(found))


def check_pattern(pattern: str) -> None:
    try:
        if re.search(pattern, ""):
            raise BadInput(f"--ready-when {pattern!r} matches any output. Give it some text.")
    except (re.error, OverflowError, RecursionError) as error:
        raise BadInput(f"--ready-when {pattern!r} is no regular expression: {error}.") from None


def _pairs(urls: Sequence[str], data: Sequence[str], order: Sequence[str]) -> list[tuple[str, str]]:
    order = [option for option in order if option in ("request", "data")]
    if len(urls) == 1 or not data:
        return [(url, text) for url in urls for text in data or [""]]
    if len(urls) == len(data):
        return list(zip(urls, data, strict=True))
    if order[:1] != ["request"]:
        raise BadInput(
            f"There are {len(urls)} of --request and {len(data)} of --data, so it is not clear "
            "which belong together. Give each request its own data, and '' where it has none."
        )
    texts = iter(data)
    groups: list[list[str]] = []
    for option in order:
        if option == "request":
            groups.append([])
        else:
            groups[-1].append(next(texts))
    return [(url, text) for url, group in zip(urls, groups, strict=True) for text in group or [""]]


def _data(text: str) -> bytes | None:
    if not text.startswith("@"):
        return text.encode(errors="surrogateescape") or None
    try:
        return read_within(Path(text[1:]).expanduser(), MOST_DATA_MIB, "--data")
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise BadInput(f"--data {text}: the file cannot be read: {cause}.") from None


def _header(text: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not colon or not HEADER_NAME.fullmatch(name):
        raise BadInput("A --header must be NAME:VALUE, as in 'Content-Type: text/plain'.")
    if not re.fullmatch(r"[\t -~]*", value):
        raise BadInput(f"The value of --header {name} must be one line of ASCII.")
    if name.lower() in ("content-length", "transfer-encoding"):
        raise BadInput(f"--header {name} is set from the data. Leave it out.")
    return name, value


def _request(option: str, url: str, data: bytes | None, headers: Headers) -> Request:
    example = "as in http://127.0.0.1:8000/path"
    try:
        parts = urlsplit(url if re.match(r"\w+://", url) else f"http://{url}")
        port = {"http": 80, "https": 443}[parts.scheme] if parts.port is None else parts.port
        path, query = (
            quote(part, safe="%/:?@!$&'()*+,;=[]", errors="surrogateescape")
            for part in (parts.path or "/", parts.query)
        )
    except (ValueError, KeyError):
        port = 0
    if not port or parts.scheme not in ("http", "https") or not parts.hostname:
        raise BadInput(f"{option} takes an http or https URL with a valid port, {example}.")
    hosts = _loopback(parts.hostname)
    if not hosts:
        raise BadInput(
            f"{option} names the host {parts.hostname!r}, but requests go only to this machine's "
            f"loopback: localhost, 127.0.0.1 or [::1], {example}."
        )
    defaults = {"Host": parts.netloc.rpartition("@")[2], "Accept": "*/*", "User-Agent": "coldwarm"}
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode(errors="replace")
        defaults["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    if data is not None:
        defaults["Content-Type"] = _content_type(data)
    secrets = Secrets(os.environ, dict(headers), texts=[url])
    given = {name.lower() for name, _ in headers}
    return Request(
        name=f"{'GET' if data is None else 'POST'} {secrets.text(path)}",
        port=Port(port, hosts),
        tls=parts.scheme == "https",
        target=f"{path}?{query}" if query else path,
        headers=(*(item for item in defaults.items() if item[0].lower() not in given), *headers),
        data=data,
    )


def _loopback(host: str) -> tuple[str, ...]:
    """Return the addresses of a loopback host. No name is ever looked up, not even localhost."""
    if host == "localhost":
        return LOCALHOST
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return ()
    return (str(address),) if address.is_loopback and "%" not in host else ()


def _content_type(data: bytes) -> str:
    try:
        json.loads(data.decode())
    except UnicodeDecodeError:
        return "application/octet-stream"
    except (ValueError, RecursionError):
        form = FORM.fullmatch(data)
        return "application/x-www-form-urlencoded" if form else "text/plain; charset=utf-8"
    return "application/json"
