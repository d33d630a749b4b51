"""Which folders may be hidden from a start, and where a job's own things lie."""

import os
import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from coldwarm import registry
from coldwarm.errors import BadInput
from coldwarm.evidence.accesses import FileTrace, Place, within
from coldwarm.evidence.model import Evidence, Window
from coldwarm.experiments.outside import kinds
from coldwarm.experiments.outside.search import listed_files
from coldwarm.launch import library, versions
from coldwarm.launch.host import Host
from coldwarm.launch.workspace import bytecode_folder, temp_root
from coldwarm.protocol.parts import COMPILER_PARTS
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S

NEEDED_BY_ALL = ("/bin", "/dev", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr/bin", "/usr/lib")


def named_place(host: Host, path: str, needed: Iterable[str | Path] = ()) -> Place:
    """Return what `--cache-dir PATH` covers, or raise BadInput if it would hide too much.

    `needed` are the program, its inputs and the run's folder.
    """
    if not path:
        raise BadInput("--cache-dir needs a path.")
    real = host.resolve(path)
    holds = {
        "the working folder": [host.cwd],
        "your home folder": [host.home],
        "coldwarm itself": [str(library.PACKAGE), sys.executable, sys.prefix, sys.base_prefix],
        "system files": list(NEEDED_BY_ALL),
        **{str(file): [str(file)] for file in needed},
    }
    for what, paths in holds.items():
        if any(within(host.resolve(inner), real) for inner in paths):
            raise BadInput(
                f"--cache-dir {path} would hide {what} from the start. Name the cache's own "
                "folder, or remove its files with --prepare-cold."
            )
    if host.image:  # an engine makes whatever folder it mounts on
        return Place(real)
    nearest = next(str(p) for p in (Path(real), *Path(real).parents) if os.path.exists(p))
    if not os.path.isdir(nearest):
        raise BadInput(
            f"--cache-dir {path}: {nearest} is not a folder, and only a whole folder can be "
            "covered. To remove a file before each cold start, give --prepare-cold 'rm -f FILE'."
        )
    if nearest != real and not os.access(nearest, os.W_OK):
        raise BadInput(f"--cache-dir {path} does not exist, and {nearest} cannot be written.")
    return Place(real)


def surroundings(
    host: Host, argv: Sequence[str], env: Mapping[str, str], own: Iterable[str | Path]
) -> kinds.Surroundings:
    """`own` is never a cache: the run's folder, the caches known so far, the command's outputs."""
    home = host.resolve(env.get("HOME") or "~")
    cache_home = host.resolve(env.get("XDG_CACHE_HOME") or f"{home}/.cache")
    program = host.which(argv[0], env.get("PATH")) if argv else None
    ours = [*own, library.PACKAGE, bytecode_folder().parent, *filter(None, [program])]
    declared = (folder for each in registry.integrations() for folder in each.downloads)
    downloads = [
        *(re.sub(r"\$(\w+)", lambda name: env.get(name[1], "/dev/null"), f) for f in declared),
        *(env[name] for name in kinds.DOWNLOAD_VARIABLES if env.get(name)),
        *(f"{home}/{name}" for name in kinds.HOME_DOWNLOADS),
        *(f"{at}/{n}" for at in (cache_home, f"{home}/.cache") for n in kinds.CACHED_DOWNLOADS),
    ]
    installed = [f"{home}/{name}" for name in kinds.HOME_INSTALLED]
    # `pip install --target` puts packages on PYTHONPATH, beside the user's own things.
    for folder in filter(None, env.get("PYTHONPATH", "").split(os.pathsep)):
        records = (files for _, files in versions.installed_in(Path(host.resolve(folder))))
        tops = {name.partition("/")[0] for files in records for name in files}
        installed += [f"{folder}/{name}" for name in tops - {"", ".", ".."}]
    words = [word.partition("=")[2] if word.startswith("-") else word for word in argv[1:]]
    return kinds.Surroundings(
        home=home,
        cwd=host.cwd,
        cache_home=cache_home,
        own=tuple(host.resolve(str(path)) for path in ours),
        installed=tuple(map(host.resolve, installed)),
        # A project that lies in ~/Downloads is no download.
        downloads=tuple(f for f in map(host.resolve, downloads) if not within(host.cwd, f)),
        named=tuple(filter(os.path.exists, map(host.resolve, filter(None, words)))),
        temporary=(*kinds.TEMPORARY, str(temp_root())),
    )


def changed_at(path: str) -> float:
    """Return the monotonic time of a file's last change or rename, or -inf if it is gone."""
    try:
        return os.lstat(path).st_ctime - time.time() + time.monotonic()
    except OSError:
        return -float("inf")


def lifetime(start: Evidence) -> Window:
    return Window(start.spawned - FILE_CLOCK_LAG_S, start.exited or start.spawned)


def users_file_in(
    folder: str,
    cache: str,
    starts: Sequence[Evidence],
    around: kinds.Surroundings,
    find_inputs: Callable[[], Collection[str]],
) -> str | None:
    """Return a file of the user's in a folder that a library calls its cache, if there is one.

    That is data, an input, or a file that changed during these starts while no compiler was at
    work. `find_inputs` costs a start, so it is called only for a file that nothing else explains.
    """
    rules = [rule for each in registry.caches() if each.name == cache for rule in each.rules]
    compiling, unexplained = _compiling(starts), []
    for path in listed_files(folder):
        kind, inner, t = around.kind(path), path[len(folder) + 1 :], changed_at(path)
        if kind in ("source", "bookkeeping") or any(re.search(r.pattern, inner) for r in rules):
            continue
        if any(began <= t <= ended for began, ended in compiling):
            continue
        if kind in ("data", "secret", "download") or t >= lifetime(starts[0]).began:
            return path
        unexplained.append(path)
    return next((path for path in unexplained if path in find_inputs()), None)


def inputs(start: Evidence, trace: FileTrace) -> set[str]:
    """Return the files that a start read while no compiler was at work."""
    compiling = _compiling([start])
    reads = (each for each in trace.accesses if each.action in ("read", "update"))
    return {e.path for e in reads if not any(began <= e.t <= ended for began, ended in compiling)}


def _compiling(starts: Iterable[Evidence]) -> list[Window]:
    spans = (span for start in starts for span in start.spans if span.part in COMPILER_PARTS)
    return [Window(span.began - FILE_CLOCK_LAG_S, span.t) for span in spans]
