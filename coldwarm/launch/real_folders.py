"""Find the caches that work in the sandbox, and could not be written where they really lie."""

import getpass
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from string import Template

from coldwarm.evidence.model import File, Unwritable
from coldwarm.launch import environment
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Cache, Setting
from coldwarm.protocol import events


def unwritable(
    sandbox: Sandbox, written: Sequence[File], recorded: Sequence[events.Event]
) -> Iterator[Unwritable]:
    """Yield each cache whose `written` entries the program could not store without coldwarm."""
    given = (e for e in reversed(recorded) if isinstance(e, events.FolderGiven))
    users_env = {e.variable: e.path for e in given if e.variable and e.path} | dict(os.environ)
    reported = [e for e in recorded if isinstance(e, events.Fallbacks)]
    for cache in sandbox.caches.values():
        # The temp folder needs no check, since programs fall back to the system's.
        if cache.name == "tmp" or not cache.move:
            continue
        if own := [each for each in reported if each.cache == cache.name]:
            setting = next(iter(cache.move))
            first = [path] if (path := environment.value_of(setting, users_env)) else []
            moved = (each for each in own if each.path == str(sandbox.root / cache.name))
            choices: Iterable[tuple[Setting, list[str]]] = (
                (setting, [*first, *each.folders]) for each in moved
            )
        else:
            paths = [f.path for f in written if f.folder == cache.name and f.role != "inert"]
            choices = _real_folders(cache, paths, users_env, recorded) if paths else ()
        for setting, folders in choices:
            if not any(map(_can_write, folders)):
                names = (setting,) if isinstance(setting, str) else (setting.variable, setting.name)
                yield Unwritable(cache.name, tuple(folders), *names)
                break


def _real_folders(
    cache: Cache, paths: Iterable[str], users_env: dict[str, str], recorded: Sequence[events.Event]
) -> Iterator[tuple[Setting, list[str]]]:
    """Yield the folder of each file without coldwarm, with the setting that decides it."""
    moves = {**cache.move, **cache.move_if_set}.items()
    given = [
        (template.format(cache.name), setting, real)
        for setting, template in moves
        if template and (real := environment.value_of(setting, users_env))
    ]
    given.sort(key=lambda each: -len(each[0]))
    given.append((cache.name, next(iter(cache.move)), default_folder(cache, recorded)))
    for path in {os.path.dirname(path): path for path in sorted(paths)}.values():
        moved, setting, real = next(each for each in given if path.startswith(each[0]))
        if real and "://" not in real:
            yield setting, [os.path.dirname(os.path.expanduser(real) + path.removeprefix(moved))]


def default_folder(cache: Cache, recorded: Sequence[events.Event]) -> str:
    """Return a cache's default folder, as seen by its process, or else by the last Python."""
    users = {e.pid for e in recorded if isinstance(e, events.Folder) and e.cache == cache.name}
    pythons = [e for e in recorded if isinstance(e, events.ProcessStarted)]
    home, cache_home = os.environ.get("HOME"), os.environ.get("XDG_CACHE_HOME")
    for python in [each for each in pythons if each.pid in users][:1] or pythons[-1:]:
        home, cache_home = python.home, python.cache_home
    home = home or os.path.expanduser("~")
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    return Template(cache.default_folder.replace("~", "$HOME")).safe_substitute(
        HOME=home,
        XDG_CACHE_HOME=cache_home or f"{home}/.cache",
        TMPDIR=tempfile.gettempdir(),
        USER=user,
    )


def _can_write(folder: str) -> bool:
    """Return whether files could be made in this folder, after making it if need be."""
    folder = os.path.abspath(folder)
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)
