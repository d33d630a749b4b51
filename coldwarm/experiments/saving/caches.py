"""A copy of a filled sandbox that holds only what may be shipped."""

import dataclasses
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from coldwarm import registry
from coldwarm.evidence import folders
from coldwarm.evidence.model import Evidence, File
from coldwarm.experiments.outside.kinds import SECRET, is_compiler_output
from coldwarm.experiments.outside.search import UNDER_CACHE_HOME
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch.outside.contents import content_of
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.sorting import Sorter
from coldwarm.launch.workspace import copy_file, files_at
from coldwarm.value_text import counted, from_home, listed

COPY = "@CACHE_COPY@"  # in a saved file, this stands for the folder that the caches are copied to
RUNS_COPY = re.compile(r"tmp/tuned-[^/]+/cache/")  # where `run` copies the caches, in a sandbox
NOT_PRIVATE = stat.S_IRGRP | stat.S_IROTH


@dataclass(frozen=True)
class FilledCaches:
    """The caches of one fill. `folder` is laid out as a sandbox is."""

    folder: Path
    cold: JudgedStart  # the start that filled them, with the files and keys of a second one
    names: Sequence[str]  # of the folders that hold entries
    documented: Sequence[str]  # those of them that the frameworks' docs tell users to keep
    notes: Sequence[str] = ()  # on what was left out
    twice: bool = False  # one start does not fill them

    def restore(self, sandbox: Sandbox, names: Iterable[str] | None = None) -> CacheState:
        """Leave nothing in the sandbox but these caches, or only the named ones."""
        sandbox.restore(self.folder, names)
        _replace(sandbox.root, COPY, str(sandbox.root))
        return CacheState(sandbox, self.cold, keys=set(self.cold.evidence.keys_on_disk))


def keep(
    runner: Runner, sandbox: Sandbox, cold: JudgedStart, second: Evidence | None = None
) -> FilledCaches:
    """Copy the caches out of a sandbox that `cold`, and then perhaps `second`, has filled."""
    evidence = cold.evidence
    if second:
        written, keys = (
            evidence.written + second.written,
            evidence.keys_on_disk | second.keys_on_disk,
        )
        evidence = dataclasses.replace(evidence, written=written, stored_keys=keys)
    folder = runner.session.workspace.new_folder()
    sandbox.save(folder)
    sorter, cut = Sorter(sandbox, evidence.folders), len(str(folder)) + 1
    files = [sorter.file(path[cut:]) for path in files_at(str(folder))]
    notes = list(_leave_out(runner, sandbox, folder, files))
    files = [file for file in files if (folder / file.path).exists()]
    _share_entries(folder, files)
    _replace(folder, str(sandbox.root), COPY)
    names = sorted({file.folder for file in files if file.role != "inert"})
    documented = [name for name in folders.documented(evidence, sandbox.caches) if name in names]
    twice = bool(second and any(file.role in ("program", "toolchain") for file in second.written))
    return FilledCaches(folder, cold._replace(evidence=evidence), names, documented, notes, twice)


def take_back(through_run: Evidence, source: Sandbox, filled: Sandbox) -> None:
    """Add to a filled sandbox what a start through `run` has stored in another one."""
    copies = set()
    for file in through_run.written:
        found = RUNS_COPY.match(file.path)
        copies |= {str(source.root / found[0])} if found else set()
        target = filled.root / file.path[found.end() if found else 0 :]
        target.parent.mkdir(parents=True, exist_ok=True)
        copy_file(source.locate(file.path), str(target))
    for old in (*copies, str(source.root)):
        _replace(filled.root, f"{old}/", f"{filled.root}/")


def _leave_out(runner: Runner, sandbox: Sandbox, folder: Path, files: list[File]) -> Iterator[str]:
    """Delete what could be the program's own results, or is private. Yield notes for the user."""
    groups = defaultdict(list)  # each entry of the temp folder, and each other cache
    for file in files:
        groups["/".join(file.path.split("/")[: 2 if file.folder == "tmp" else 1])].append(file)
    reasons = runner.known.outside.reasons
    guessed = {p.name: p.path for p in sandbox.covered if reasons.get(p.path) == UNDER_CACHE_HOME}
    for name, group in groups.items():
        unproven = [file for file in group if file.role == "scratch" or name in guessed]
        if unproven and not is_compiler_output(str(folder / file.path) for file in group):
            for file in unproven:
                (folder / file.path).unlink()
            if name in guessed:
                yield (
                    f"{from_home(guessed[name])} is not shipped, since it may hold results that go "
                    "stale. If it is a compile cache, name it with --cache-dir."
                )
    left = [file.path for file in files if (folder / file.path).is_file()]
    entries = {file.path for file in files if _is_known_entry(file)}
    secrets = runner.session.secrets
    for what, paths in (
        ("with a secret", [p for p in left if secrets.occur_in((folder / p).read_bytes())]),
        (
            "that only you may read",
            [p for p in left if p not in entries and _is_private(folder, p)],
        ),
    ):
        for path in paths:
            (folder / path).unlink(missing_ok=True)
        if paths:
            yield f"{counted(len(paths), 'file')} {what} left out: {listed(paths, 2)}."


def _is_known_entry(file: File) -> bool:
    """Whether an integration's rule says that the file is compiled work."""
    has_rules = any(cache.name == file.cache and cache.rules for cache in registry.caches())
    return has_rules and file.role in ("program", "toolchain", "driver")


def _is_private(folder: Path, name: str) -> bool:
    """Whether a file is closed to others on purpose. A binary one is taken for a cache's entry,
    since those are often written through mkstemp.
    """
    path = folder / name
    is_closed = folder.stat().st_mode & NOT_PRIVATE and not path.stat().st_mode & NOT_PRIVATE
    return bool(is_closed and (content_of(str(path)) == "text" or SECRET.search(path.name)))


def _share_entries(folder: Path, files: Iterable[File]) -> None:
    """Give compilers' entries the modes of the user's umask, since an image may run as another
    user. The GPU driver, for one, closes its own. Every other file keeps its mode.
    """
    shared = folder.stat().st_mode & 0o055
    entries = [Path(file.path) for file in files if _is_known_entry(file)]
    for name in {*entries, *(parent for entry in entries for parent in entry.parents)}:
        mode = (folder / name).lstat().st_mode
        if not stat.S_ISLNK(mode):
            (folder / name).chmod(mode | (shared if mode & stat.S_IXUSR else shared & NOT_PRIVATE))


def path_holders() -> list[str]:
    """Return the globs of the files in which a cache writes its own path."""
    return [glob for each in registry.integrations() for glob in each.hold_paths]


def _replace(folder: Path, old: str, new: str) -> None:
    for path in (path for glob in path_holders() for path in folder.rglob(glob)):
        if path.is_file() and not path.is_symlink():
            path.write_bytes(path.read_bytes().replace(os.fsencode(old), os.fsencode(new)))
