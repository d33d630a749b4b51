"""Settings: the defaults, then coldwarm.toml or [tool.coldwarm], then the command line."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from coldwarm import registry
from coldwarm.errors import BadInput, read_within, suggest
from coldwarm.protocol.requests import Method, SteadyOptions

DEFAULT_TIMEOUT_S = 900.0
PATH_SETTINGS = ("json", "store", "timeline", "keep")
LIST_SETTINGS = ("only", "cache-var", "cache-dir", "budget", "fail-on", "container-arg")
MOST_MIB, MOST_LEVELS = 4, 32  # A settings file may be this large and this deeply nested.
KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
TOO_MANY_DOTS = re.compile(rf"(?:\.[ \t]*+{KEY_PART}[ \t]*+){{{MOST_LEVELS}}}")
Count = Annotated[int, Meta(ge=1)]
Duration = Annotated[float, Meta(gt=0, le=1e7)]


class SteadySettings(Struct, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    enabled: bool = True
    method: Method = "auto"
    l2: Literal["flushed", "kept"] = "flushed"
    stream: Literal["default", "own"] = "default"
    sync_each: bool = False
    calls: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    warmup: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    max_time: Annotated[float, Meta(gt=0, le=3600)] | None = None  # It is in seconds per shape.
    pool_mb: Annotated[int, Meta(ge=1)] = 2048  # It caps the copies of inputs and outputs.
    kernels: bool = False
    top: Annotated[int, Meta(ge=1)] = 14
    trace: str | None = None

    def __post_init__(self) -> None:
        if self.sync_each and self.method == "graph":
            raise ValueError("a graph cannot hold a synchronise. Drop sync-each or method=graph")

    def request(self, profile_name: str | None) -> SteadyOptions:
        options = msgspec.structs.asdict(self) | {"profile_name": profile_name}
        return msgspec.convert(options, SteadyOptions)


class Settings(Struct, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    runs: Count = 3
    warm_runs: Count = 1
    baseline: bool = False
    against: str | None = None
    max_runs: Count = 20
    threshold: Annotated[float, Meta(gt=0, le=1000)] = 10.0  # It is in percent.
    explain: bool = True
    only: list[str] = []
    device: str = "auto"
    python: dict[str, str | list[str]] = {}  # Several interpreters are measured side by side.
    env: dict[str, str] = {}
    cache_var: list[str] = []
    cache_dir: list[str] = []
    engine: str | None = None
    container_arg: list[str] = []
    prepare: str | None = None
    prepare_cold: str | None = None
    timeout: Duration | None = None
    lock: Literal["machine", "device", "none"] = "machine"
    lock_timeout: Annotated[float, Meta(ge=0)] | None = None
    when_busy: Literal["retake", "report", "ignore"] = "retake"
    json: str | None = None
    store: str | None = None
    timeline: str | None = None
    keep: str | None = None
    label: dict[str, str] = {}
    require_hit: bool = False
    budget: list[str] = []
    fail_on: list[str] = []
    steady: SteadySettings = field(default_factory=SteadySettings)

    def __post_init__(self) -> None:
        self.device = {"cuda": "cuda:0", "gpu": "cuda:0"}.get(self.device, self.device)
        self.device = self.device.replace("gpu:", "cuda:")
        if not re.fullmatch(r"auto|cpu|cuda:[0-9]{1,4}", self.device):
            raise ValueError(f"there is no device {self.device!r}. Use auto, cpu, cuda or cuda:N")
        known = registry.frameworks()
        for name in self.python.keys() - known.keys():
            raise ValueError(f"python: there is no framework {name!r}. {suggest(name, known)}")
        for name in (*self.env, *self.cache_var):
            if not re.fullmatch(r"[^=\s\0]+", name):
                raise ValueError(f"{name!r} cannot be the name of an environment variable")

    @property
    def timeout_s(self) -> float:
        return self.timeout or DEFAULT_TIMEOUT_S


def load(options: Mapping[str, Any], config: Path | None = None, **defaults: Any) -> Settings:
    """Return the settings: `options` override the settings file, which overrides `defaults`."""
    path = config or _nearest_file(Path.cwd())
    stored = _read(path) if path else {}
    if path:
        _convert(stored, f"{path}: ")
        _anchor_paths(stored, path.absolute().parent)
    if when_busy := os.environ.get("COLDWARM_WHEN_BUSY"):
        stored["when-busy"] = when_busy
    for key, value in _normalised(dict(options)).items():
        below = stored.get(key)
        both = isinstance(below, dict) and isinstance(value, dict)
        stored[key] = below | value if both else value
    return _convert(defaults | stored, "")


def _nearest_file(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "coldwarm.toml"):
            return folder / "coldwarm.toml"
        project = folder / "pyproject.toml"
        text = read_within(project, MOST_MIB, "a settings file") if os.path.isfile(project) else b""
        if b"coldwarm" in text and _read(project):
            return project
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        text = read_within(path, MOST_MIB, "a settings file").decode("utf-8-sig")
        if TOO_MANY_DOTS.search(text):  # The parser needs memory for the square of their number.
            raise RecursionError
        table = tomllib.loads(text)
        if path.name == "pyproject.toml" or "tool" in table:
            for name in ("tool", "coldwarm"):
                table = msgspec.convert(table.get(name, {}), dict[str, Any])
        return _normalised(table)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise BadInput(f"{path} nests deeper than the limit of {MOST_LEVELS} levels.") from None
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise BadInput(f"Cannot read the settings in {path}: {error}") from None


def _normalised(table: dict[str, Any]) -> dict[str, Any]:
    """Also accept snake_case keys, one string for a list, and numbers as values of variables."""
    result = {key.replace("_", "-"): value for key, value in table.items()}
    for key, value in result.items():
        if key in LIST_SETTINGS and isinstance(value, str):
            result[key] = [value]
        elif key == "budget" and isinstance(value, dict):
            result[key] = list(_limits(value))
        elif key in ("env", "label") and isinstance(value, dict):
            result[key] = {k: str(v) if type(v) in (int, float) else v for k, v in value.items()}
        elif key == "steady" and isinstance(value, dict):
            result[key] = _normalised(value)
    return result


def _limits(table: dict[str, Any], above: str = "") -> Iterator[str]:
    """Flatten a table of budgets, since TOML reads `warm.ready_s = 10` as a table in a table."""
    for name, limit in table.items():
        if isinstance(limit, dict):
            yield from _limits(limit, f"{above}{name}.")
        else:
            yield f"{above}{name}={limit}"


def _anchor_paths(table: dict[str, Any], folder: Path) -> None:
    """Make the table's paths relative to the folder of the settings file."""

    def anchored(path: str) -> str:
        return str(folder / os.path.expanduser(path))

    for key in table.keys() & set(PATH_SETTINGS):
        table[key] = anchored(table[key])
    if "cache-dir" in table:
        table["cache-dir"] = [anchored(path) for path in table["cache-dir"]]
    for name, given in table.get("python", {}).items():
        pythons = [given] if isinstance(given, str) else given
        table["python"][name] = [anchored(path) if "/" in path else path for path in pythons]


def _convert(table: dict[str, Any], where: str) -> Settings:
    try:
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`")
        if unknown := re.search(r"unknown field `(.*?)`", message):
            owner = SteadySettings if message.endswith("`steady`") else Settings
            known = [f.encode_name for f in msgspec.structs.fields(owner)]
            message = f"there is no setting {unknown[1]!r}. {suggest(unknown[1], known)}"
        raise BadInput(where + message) from None
