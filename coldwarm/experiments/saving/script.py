"""The text of `DIR/run`. Every word of the user's is quoted."""

import os
import re
import shlex
import uuid
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

from coldwarm.evidence.accesses import within
from coldwarm.experiments.saving.caches import COPY, path_holders
from coldwarm.launch.environment import PLACEHOLDER
from coldwarm.launch.host import Host
from coldwarm.plugin import Flag, Setting

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)  # of a variable that a shell can export


def text(
    facts: Iterable[str],
    defaults: Mapping[str, str],
    inherited: Mapping[str, str],
    settings: Sequence[str],
) -> str:
    """Fill in run.sh. `facts` and `settings` are lines of shell.

    `defaults` are the user's own variables. `run` sets each where it is unset, or still has the
    `inherited` value that the user replaced, such as an image's.
    """
    own = {name: value for name, value in defaults.items() if PLACEHOLDER in value}
    plain = [(name, value) for name, value in defaults.items() if name not in own]
    names = " -o ".join(f"-name {shlex.quote(glob)}" for glob in path_holders())
    parts = {
        "#@facts": "\n    ".join(facts),
        ": #@own": "\n    ".join(["need_own", *map(export, own, own.values())] if own else ":"),
        ": #@paths": f'find "$1" -type f \\( {names} \\) '
        f'-exec sed -i "s|{COPY}|$tuned_copy|g" {{}} + || return',
        "#@defaults": "".join(_default(k, v, inherited.get(k, v)) for k, v in plain),
        "#@settings": "\n".join(settings),
        "@ID@": uuid.uuid4().hex[:12],
    }
    template = (files(__package__) / "run.sh").read_text(encoding="utf-8")
    # One pass replaces them all, so that nothing in the user's text is taken for a mark.
    return re.sub("|".join(map(re.escape, parts)), lambda found: parts[found[0]], template)


def _default(name: str, value: str, replaced: str) -> str:
    is_kept = f'[ -n "${{{name}+set}}" ]'
    if replaced != value:
        is_kept += f' && [ "${name}" != {shlex.quote(replaced)} ]'
    return f"{is_kept} || {export(name, value)}\n"


def pin(name: str, path: str) -> str:
    """Return the line that keeps downloads in their place. `path` is a word of shell."""
    return f'[ -n "${{{name}+set}}" ] || [ ! -e {path} ] || export {name}={path}'


def comment(words: str) -> str:
    return "# " + " ".join(words.split())


def export(setting: Setting, value: str | None) -> str:
    if not isinstance(setting, Flag):
        return f"unset {setting}" if value is None else f"export {setting}={_word(value)}"
    name = setting.variable
    if value is None:
        return comment(f"{name} must not hold {setting.name}.")
    # The last of two flags with one name holds.
    earlier = f'"${{{name}:+${name}{setting.separator}}}"'
    line = f"export {name}={earlier}{_word(f'{setting.name}={value}')}"
    if setting.may_name_file:
        return f'[ ! -f "${{{name}:-}}" ] || {name}=$(cat -- "${name}")\n{line}'
    return line


def _word(value: str) -> str:
    pieces = value.replace(PLACEHOLDER, f"{COPY}/own").split(COPY)
    return '"$tuned_copy"'.join(piece and shlex.quote(piece) for piece in pieces) or "''"


def path_word(host: Host, path: str) -> str:
    """Spell a path from the working folder or the home folder, whichever is nearer."""
    anchors = {host.home: '"$HOME"/', host.cwd: "./"}
    holding = [anchor for anchor in anchors if anchor != "/" and within(path, anchor)]
    if not holding:
        return shlex.quote(path)
    nearest = max(holding, key=len)
    return anchors[nearest] + shlex.quote(os.path.relpath(path, nearest))
