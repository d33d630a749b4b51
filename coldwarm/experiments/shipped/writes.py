"""Where a container keeps each cache, and what the files that it wrote belong to."""

import dataclasses
import fnmatch
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from string import Template
from typing import NamedTuple

from coldwarm import registry
from coldwarm.evidence.accesses import within
from coldwarm.evidence.model import Evidence, File
from coldwarm.experiments.saving.caches import path_holders
from coldwarm.launch import environment
from coldwarm.launch.container.files import NewFile
from coldwarm.launch.container.host import ContainerHost
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.sorting import Sorter
from coldwarm.plugin import Cache
from coldwarm.results.image import Written

Homes = Mapping[str, Sequence[str]]  # the folders of each cache, as the container names them
MOST_ROWS = 12


class Sorted(NamedTuple):
    new: NewFile
    what: str  # as in `Written`
    folder: str  # its row of the summary is named after this, or after a folder above
    entry: File | None = None  # if it is compiled work that this start made


def homes(
    start: Evidence, caches: Mapping[str, Cache], env: Mapping[str, str], host: ContainerHost
) -> Homes:
    """Return the folders that the probes saw, or else those of the variables or the defaults."""
    usual = {
        "HOME": host.home,
        "XDG_CACHE_HOME": env.get("XDG_CACHE_HOME") or f"{host.home}/.cache",
        "TMPDIR": env.get("TMPDIR") or "/tmp",
        "USER": host.user,
    }

    def named(cache: Cache) -> str:
        for setting, template in cache.move.items():
            if template == "{}" and (path := environment.value_of(setting, env)):
                return path
        default = "$TMPDIR" if cache.name == "tmp" else cache.default_folder
        return "" if default == "~" else Template(default).safe_substitute(usual)

    found = {name: start.folders.get(name) or [named(cache)] for name, cache in caches.items()}
    return {
        name: sorted(host.resolve(path) for path in paths if path and "://" not in path)
        for name, paths in found.items()
    }


def sort(new: Iterable[NewFile], where: Homes, sandbox: Sandbox, began: float) -> list[Sorted]:
    """Say what each file is. `began` is the start's time on the wall clock."""
    sorter, holders = Sorter(sandbox, {}), path_holders()
    places = sorted(((p, name) for name, paths in where.items() for p in paths), reverse=True)

    def place(file: NewFile) -> Sorted:
        top = "/".join(file.path.split("/")[: min(3, file.path.count("/"))]) or file.path
        if file.modified < int(began):  # a copy keeps the time of its original
            return Sorted(file, "copy", top)
        if file.path.endswith(".pyc"):
            packages, mark, _ = file.path.partition("-packages/")
            return Sorted(file, "bytecode", packages + mark if mark else top)
        for home, cache in (each for each in places if within(file.path, each[0])):
            entry = sorter.file(cache + file.path.removeprefix(home), file.size)
            if cache != "tmp" or entry.role not in ("scratch", "inert"):
                # A copy's path is written into some files, which makes them new.
                is_moved = any(fnmatch.fnmatch(posixpath.basename(file.path), g) for g in holders)
                what, folder = (entry.layer, top) if cache == "tmp" else (cache, home)
                return Sorted(file, what, folder, None if is_moved else entry)
        return Sorted(file, "other", top)

    return list(map(place, new))


def with_entries(start: Evidence, files: Iterable[Sorted]) -> Evidence:
    """Add the entries to the evidence. Their times are too rough to say when each was written."""
    entries = [dataclasses.replace(f.entry, t=start.spawned) for f in files if f.entry]
    # A hit may unpack files, which come from the image although they are new.
    unpacked = {f.key for f in entries if f.key and registry.layer(f.layer).unpacked_by}
    hit = {each.key for each in start.lookups if each.key and each.outcome == "hit"}
    return dataclasses.replace(
        start, written=(*start.written, *entries), inherited_keys=frozenset(unpacked | hit)
    )


def summary(files: Iterable[Sorted]) -> list[Written]:
    """Return one row for each cache or other place, with the largest first."""
    groups: dict[tuple[str, str], list[NewFile]] = defaultdict(list)
    for each in files:
        groups[each.what, each.folder].append(each.new)
    rows = [
        Written(
            path=posixpath.commonpath([file.path for file in group])
            if what in ("copy", "bytecode", "other")
            else folder,
            what=what,
            files=len(group),
            size_bytes=sum(file.size for file in group),
        )
        for (what, folder), group in groups.items()
    ]
    rows.sort(key=lambda row: -row.size_bytes)
    if rest := rows[MOST_ROWS:]:
        path = posixpath.commonpath([row.path for row in rest])
        count, size = sum(row.files for row in rest), sum(row.size_bytes for row in rest)
        rows[MOST_ROWS:] = [Written(path=path, what="other", files=count, size_bytes=size)]
    return rows
