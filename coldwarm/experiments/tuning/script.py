"""The text of `DIR/run`. Every word of the user's is quoted."""

import os
import re
import shlex
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from coldwarm.evidence.accesses import Place, within
from coldwarm.experiments.tuning.containers import COPY, path_holders
from coldwarm.experiments.tuning.setups import Setup
from coldwarm.launch.environment import PLACEHOLDER
from coldwarm.plugin import Flag, Setting, Values

STARTUP = "python-startup"  # its folder, beside the caches
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)  # that a shell can export
GPUS = (
    "nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null </dev/null |\n"
    "        sort -u | sed 's/^/gpu: /'"
)


@dataclass(frozen=True)
class Script:
    setup: Setup
    moves: Values  # point each cache at its folder in COPY
    places: Sequence[Place]
    defaults: Mapping[str, str]  # the user's variables, under which the caches were filled
    python: str | None
    packages: Sequence[str]
    has_gpu: bool

    def text(self) -> str:
        own = {k: v for k, v in self.defaults.items() if PLACEHOLDER in v}
        plain = [(k, v) for k, v in self.defaults.items() if k not in own]
        names = " -o ".join(f"-name {shlex.quote(glob)}" for glob in path_holders())
        parts = {
            "#@facts": "\n    ".join(self._facts()),
            ": #@own": "\n    ".join(
                ["need_own", *map(_export, own, own.values())] if own else ":"
            ),
            ": #@paths": f'find "$tuned_copy" -type f \\( {names} \\) '
            f'-exec sed -i "s|{COPY}|$tuned_copy|g" {{}} +',
            "#@defaults": "".join(f'[ -n "${{{k}+set}}" ] || {_export(k, v)}\n' for k, v in plain),
            "#@settings": "\n".join(self._settings()),
            "@ID@": uuid.uuid4().hex[:12],
        }
        template = (files(__package__) / "run.sh").read_text(encoding="utf-8")
        # In one pass, so that nothing in the user's text is taken for a mark.
        return re.sub("|".join(map(re.escape, parts)), lambda found: parts[found[0]], template)

    def _facts(self) -> Iterator[str]:
        if self.has_gpu:
            yield GPUS
        if self.python:
            yield f'versions "$1" {shlex.join([self.python, *self.packages])}'

    def _settings(self) -> Iterator[str]:
        yield from map(_export, self.moves, self.moves.values())
        for place in self.places:
            yield f"put {shlex.quote(place.name)} {_place(place.folder)}"
        for each in self.setup.cures:
            lines = list(map(_export, each.cure.env, each.cure.env.values()))
            if each.cure.needs:
                folder = each.cure.needs.folder
                tests = (f'[ -e "{folder}"/{shlex.quote(path)} ]' for path in each.needs)
                lines = ["if " + " &&\n    ".join(tests), "then", *lines, "fi"]
            if lines:
                yield from (comment(each.cure.title), *lines)
        if self.setup.ships("bytecode"):
            yield 'export PYTHONPYCACHEPREFIX="$tuned_here/bytecode" PYTHONDONTWRITEBYTECODE=1'
        if self.setup.startup:
            yield f'export PYTHONPATH="$tuned_copy/{STARTUP}${{PYTHONPATH:+:$PYTHONPATH}}"'


def comment(text: str) -> str:
    return "# " + " ".join(text.split())


def _export(setting: Setting, value: str | None) -> str:
    if not isinstance(setting, Flag):
        return f"unset {setting}" if value is None else f"export {setting}={_word(value)}"
    name = setting.variable
    if value is None:
        return comment(f"{name} must not hold {setting.name}.")
    # The last of two flags with one name holds.
    earlier = f'"${{{name}:+${name}{setting.separator}}}"'
    return f"export {name}={earlier}{_word(f'{setting.name}={value}')}"


def _word(text: str) -> str:
    pieces = text.replace(PLACEHOLDER, f"{COPY}/own").split(COPY)
    return '"$tuned_copy"'.join(piece and shlex.quote(piece) for piece in pieces) or "''"


def _place(folder: str) -> str:
    """Relative to the working folder or the home folder, whichever is nearer."""
    anchors = {os.path.realpath(os.path.expanduser("~")): '"$HOME"/', os.getcwd(): "./"}
    holding = [path for path in anchors if path != "/" and within(folder, path)]
    if not holding:
        return shlex.quote(folder)
    nearest = max(holding, key=len)
    return anchors[nearest] + shlex.quote(os.path.relpath(folder, nearest))
