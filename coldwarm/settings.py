"""Settings: the defaults, then coldwarm.toml or [tool.coldwarm], then the command line."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from coldwarm.errors import BadInput, suggest
from coldwarm.steady_settings import SteadySettings

FRAMEWORKS = ("torch", "jax", "paddle", "python")
PATH_SETTINGS = ("json", "store", "keep")
Count = Annotated[int, Meta(ge=1)]
Duration = Annotated[float, Meta(gt=0, le=1e7)]


class Settings(Struct, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    runs: Count = 3
    warm_runs: Count = 1
    baseline: bool = False
    explain: bool = True
    only: list[str] = []
    device: str = "auto"
    python: dict[str, str] = {}
    env: dict[str, str] = {}
    cache_var: list[str] = []
    timeout: Duration = 900.0
    lock: Literal["machine", "device", "none"] = "machine"
    lock_timeout: Annotated[float, Meta(ge=0)] | None = None
    json: str | None = None
    store: str | None = None
    keep: str | None = None
    label: dict[str, str] = {}
    require_hit: bool = False
    steady: SteadySettings = field(default_factory=SteadySettings)

    def __post_init__(self) -> None:
        self.device = {"cuda": "cuda:0", "gpu": "cuda:0"}.get(self.device, self.device)
        self.device = self.device.replace("gpu:", "cuda:")
        if not re.fullmatch(r"auto|cpu|cuda:[0-9]+", self.device):
            raise ValueError(f"there is no device {self.device!r}. Use auto, cpu, cuda or cuda:N")
        for name in self.python.keys() - set(FRAMEWORKS):
            raise ValueError(f"python: there is no framework {name!r}. {suggest(name, FRAMEWORKS)}")
        for name in (*self.env, *self.cache_var):
            if not re.fullmatch(r"[^=\s\0]+", name):
                raise ValueError(f"{name!r} cannot be the name of an environment variable")


def load(options: Mapping[str, Any], config: Path | None = None, **defaults: Any) -> Settings:
    """Lay `options` (kebab-case keys, as in the file) over the nearest settings file."""
    path = config or _nearest_file(Path.cwd())
    stored = _read(path) if path else {}
    if path:
        _convert(stored, f"{path}: ")
        _anchor_paths(stored, path.absolute().parent)
    for key, value in options.items():
        stored[key] = {**stored.get(key, {}), **value} if isinstance(value, dict) else value
    return _convert(defaults | stored, "")


def _nearest_file(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "coldwarm.toml"):
            return folder / "coldwarm.toml"
        project = folder / "pyproject.toml"
        if os.path.isfile(project) and b"coldwarm" in project.read_bytes() and _read(project):
            return project
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise BadInput(f"Cannot read the settings in {path}: {error}") from None
    if path.name == "pyproject.toml" or "tool" in table:
        table = table.get("tool", {}).get("coldwarm", {})
    return _tidy(table)


def _tidy(table: dict[str, Any]) -> dict[str, Any]:
    """Accept what TOML invites: snake_case keys, one glob alone, and numbers as variables."""
    tidy = {key.replace("_", "-"): value for key, value in table.items()}
    for key, value in tidy.items():
        if key in ("only", "cache-var") and isinstance(value, str):
            tidy[key] = [value]
        elif key in ("env", "label") and isinstance(value, dict):
            tidy[key] = {k: str(v) if type(v) in (int, float) else v for k, v in value.items()}
        elif key == "steady" and isinstance(value, dict):
            tidy[key] = _tidy(value)
    return tidy


def _anchor_paths(table: dict[str, Any], folder: Path) -> None:
    def anchored(path: str) -> str:
        return str(folder / os.path.expanduser(path))

    for key in table.keys() & set(PATH_SETTINGS):
        table[key] = anchored(table[key])
    for name, python in table.get("python", {}).items():
        table["python"][name] = anchored(python) if "/" in python else python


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
