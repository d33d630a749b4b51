"""The folders of --warm-from: which cache each is, and a copy of it in a sandbox."""

import contextlib
import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from coldwarm import registry
from coldwarm.errors import BadInput, suggest
from coldwarm.evidence.accesses import Place
from coldwarm.experiments.outside.places import named_place
from coldwarm.launch import environment
from coldwarm.launch.host import Host
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import copy_file, temp_root
from coldwarm.plugin import Cache, Values
from coldwarm.settings import Settings
from coldwarm.value_text import listed

TEMP = "tmp"


@dataclass(frozen=True)
class GivenFolder:
    path: Path
    cache: Cache | None  # None for one of --cache-dir, which no variable moves
    place: Place | None  # where the copy can be shown at the original's path
    why_elsewhere: str | None = None

    @property
    def home(self) -> str:
        """The sandbox's folder for the copy."""
        owner = self.place or self.cache
        assert owner
        return owner.name

    def copy_into(self, sandbox: Sandbox, inherited: Mapping[str, str]) -> Values:
        """Return the variables that lead to the copy."""
        sandbox.cover(filter(None, [self.place]))
        _copy(self.path, sandbox.root / self.home)
        if self.home != TEMP and _belongs_in_temp(self.path):
            _copy(self.path, sandbox.root / TEMP / self.path.name)
        seen_at = self.path if self.place else sandbox.root / self.home
        return environment.moved_to(self.cache, seen_at, inherited) if self.cache else {}


def parse(
    host: Host, texts: Sequence[str], settings: Settings, uses_placeholder: bool
) -> list[GivenFolder]:
    """Parse --warm-from, which is DIR or NAME=DIR. NAME is a cache, or a variable that moves it."""
    caches = registry.with_variables(settings.cache_var)
    named = {k: each for each in caches for k in (each.name, *each.move) if isinstance(k, str)}
    named[environment.PLACEHOLDER] = registry.OWN
    found: list[GivenFolder] = []
    for text in texts:
        name, equals, folder = text.partition("=")
        if not equals or os.path.isdir(text) or "/" in name:
            name, folder = "", text
        if name and name not in named:
            raise BadInput(f"--warm-from: there is no cache {name!r}. {suggest(name, named)}")
        path = Path(host.resolve(folder))
        if not (folder and path.is_dir()):
            raise BadInput(f"--warm-from needs a folder, and {folder!r} is none.")
        if temp_root().is_relative_to(path):
            raise BadInput(f"--warm-from {folder} holds coldwarm's temp folder. Name a part of it.")
        cache = named[name] if name else _whose(host, path, caches, settings, uses_placeholder)
        if cache and any(each.cache is cache for each in found):
            raise BadInput(f"--warm-from names two folders for the {cache.name} cache. Give one.")
        found.append(_placed(host, path, cache))
    return found


def _whose(
    host: Host, path: Path, caches: Sequence[Cache], settings: Settings, uses_placeholder: bool
) -> Cache | None:
    def is_it(other: str | None) -> bool:
        return bool(other and host.resolve(other) == str(path))

    env, files = {**host.environ, **settings.env}, list(_files(path))
    pointing = [c for c in caches if any(is_it(environment.value_of(k, env)) for k in c.move)]
    # Only entries whose names hold keys are distinct enough to tell a cache by.
    keyed = [(c, rule.pattern) for c in caches for rule in c.rules if "<key>" in rule.pattern]
    fits = Counter(c.name for c, pattern in keyed for name in files if re.search(pattern, name))
    fitting = [c for c in caches if fits[c.name] == max(fits.values(), default=-1)]
    if any(map(is_it, settings.cache_dir)) and not (pointing or fitting):
        return None
    own = [c for c in caches if c.move.keys() & set(settings.cache_var)]
    own += [registry.OWN] if uses_placeholder else []
    candidates = {cache.name: cache for cache in pointing or fitting or own}
    if len(candidates) == 1:
        return next(iter(candidates.values()))
    problem = f"may be the cache of {listed(candidates)}" if candidates else "is no known cache"
    raise BadInput(
        f"{path} {problem if files else 'is empty'}. Write --warm-from VARIABLE={path}, with the "
        "variable that moves it; name one of your own with --cache-var too."
    )


def _placed(host: Host, path: Path, cache: Cache | None) -> GivenFolder:
    """Plan to show the copy at the original's path, since some caches have that in their keys."""
    if cache and cache.name in (TEMP, registry.OWN.name):
        return GivenFolder(path, cache, None)
    try:
        place = named_place(host, str(path))
        reason = host.why_not_covered([place])
    except BadInput:
        reason = "it holds more than a cache"
    if reason and not cache:
        raise BadInput(f"No variable moves {path}, and a copy cannot take its place: {reason}.")
    return GivenFolder(path, cache, None if reason else place, reason)


def _files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in names)


def _belongs_in_temp(folder: Path) -> bool:
    """Whether the folder also holds files that its framework looks for in the temp folder."""
    rules = [rule for each in registry.integrations() for rule in each.temp_rules if rule.layer]
    paths = (f"{folder.name}/{name}" for name in _files(folder))
    return any(re.search(rule.pattern, path) for path in paths for rule in rules)


def _copy(source: Path, target: Path) -> None:
    """Make a writable copy. Links are followed, so that no write reaches the user's files."""
    try:
        shutil.copytree(source, target, copy_function=copy_file, dirs_exist_ok=True)
    except shutil.Error as error:
        raise BadInput(f"Cannot copy {source}: {error.args[0][0][2]}") from None
    for parent, _, names in os.walk(target):
        for path in (parent, *(os.path.join(parent, name) for name in names)):
            with contextlib.suppress(OSError):
                os.chmod(path, os.stat(path).st_mode | stat.S_IWUSR)
