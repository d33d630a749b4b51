"""Why an image's own cache did not serve a new container, from the files that the image has."""

import posixpath
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from coldwarm.evidence.accesses import within
from coldwarm.evidence.model import Evidence, File
from coldwarm.plugin import Cache
from coldwarm.results.findings import Finding
from coldwarm.value_text import counted, listed, seconds

PACK = "`coldwarm pack --image` fills it and writes the Dockerfile."
LONG_KEY = r"(?=[^/]*\d)(?=[^/]{16})"  # a shorter name, or one without a digit, is no hash
DISTINCT_NAME = 16  # characters


@dataclass
class Survey:
    """What the image has of one cache."""

    cache: Cache
    homes: Sequence[str]  # where the program looked
    entries: Mapping[str, str]  # each file, with the cache folder that it belongs to
    wanted: Sequence[str] = ()  # the keys that missed
    # The user cannot read these files. Each has the path, mode and owner of what stops it.
    closed: Mapping[str, tuple[str, int, int]] = field(default_factory=dict)
    is_writable: bool = True

    @property
    def at_home(self) -> list[str]:
        return [path for path in self.entries if any(within(path, home) for home in self.homes)]


def pattern(cache: Cache, made: Iterable[File]) -> str:
    """Return what finds a cache's entries in any folder. The match begins within that folder.

    An entry is known by a key in its name, or else by the name of one that a start has `made`.
    """
    keyed = [
        rule.pattern.lstrip("^/").replace("(?P<key>", f"{LONG_KEY}(?:")
        for rule in cache.rules
        if rule.layer and "<key>" in rule.pattern
    ]
    inner = (f.path.partition("/")[2] for f in made if f.role == "program" and not f.key)
    names = {
        name if len(name := posixpath.basename(path)) >= DISTINCT_NAME else path for path in inner
    }
    choices = [*keyed, *(f"{re.escape(name)}$" for name in sorted(names)[:200])]
    return f"/(?:{'|'.join(choices)})" if choices else ""


def of_cache(survey: Survey, user: str) -> Finding | None:
    """Return the cause, or None if the right folder has entries, so that only their keys tell."""
    name, at_home = survey.cache.name, survey.at_home
    homes, others = listed(survey.homes, nothing=""), survey.entries.keys() - at_home
    if closed := [path for path in at_home if path in survey.closed]:
        return Finding(
            code="unreadable",
            message=f"The image has the {name} cache in {homes}, but {user} cannot read it: "
            f"{_obstacle(survey, closed)}.",
            advice="Give the folder to that user, as with COPY --chown, or add: "
            f"RUN chmod -R a+rwX {survey.closed[closed[0]][0]}"
            if within(survey.closed[closed[0]][0], survey.homes[0])
            else "Keep the cache in a folder that this user can reach, such as one under /opt.",
        )
    exact = [path for path in others if any(key in path for key in survey.wanted)]
    if elsewhere := exact or ([] if at_home else sorted(others)):
        return _wrong_path(survey, elsewhere, user)
    if at_home:
        return None
    where = f" The program keeps it in {homes}" if homes else ""
    lost = "" if survey.is_writable else f", where {user} cannot write"
    return Finding(
        code="not-in-image",
        message=f"The image holds no entry of the {name} cache.{where and f'{where}{lost}.'}",
        advice=f"Put the cache into the image: {PACK}",
    )


def _wrong_path(survey: Survey, paths: Sequence[str], user: str) -> Finding:
    folder = Counter(survey.entries[path] for path in paths).most_common(1)[0][0]
    there = [path for path in paths if survey.entries[path] == folder]
    used = f"uses {listed(survey.homes)}" if survey.homes else "is given no folder for it"
    message = f"The image has the {survey.cache.name} cache in {folder}, but the program {used}."
    variable = next(
        (k for k, v in survey.cache.move.items() if isinstance(k, str) and v == "{}"), ""
    )
    if closed := [path for path in there if path in survey.closed]:
        message += f" Nor could {user} read it there: {_obstacle(survey, closed)}."
    # Such a cache has another layout than one that is moved, so no variable leads to it.
    if is_beside_source := folder.endswith("/__pycache__"):
        message += " A cache beside its source file is used only by a user who can write there."
    if closed or not variable or is_beside_source:
        advice = f"Fill the cache as the image's user, where the program looks for it. {PACK}"
        return Finding(code="wrong-path", message=message, advice=advice)
    return Finding(
        code="wrong-path",
        message=message,
        advice=f"Add to the Dockerfile: ENV {variable}={folder}",
        env={variable: folder},
    )


def _obstacle(survey: Survey, closed: Sequence[str]) -> str:
    path, mode, owner = survey.closed[closed[0]]
    return f"{path} has mode {mode:o} and belongs to {f'user {owner}' if owner else 'root'}"


def stale_bytecode(start: Evidence, cwd: str) -> Iterator[Finding]:
    """Report the modules that were compiled again although the image has their bytecode."""
    spans = [
        span
        for span in start.spans
        if span.uncompiled and span.uncompiled[0] in ("stale", "present")
    ]
    if paths := sorted({posixpath.join(cwd, span.name) for span in spans}):
        which = counted(len(paths), "module")
        by_root = defaultdict(list)  # One folder for all of them could be the whole image.
        for span in spans:
            folder = posixpath.dirname(posixpath.join(cwd, span.name))
            by_root[span.uncompiled and span.uncompiled[1]].append(folder)
        folders = sorted(map(posixpath.commonpath, by_root.values()))
        yield Finding(
            code="stale-bytecode",
            message=f"The image's bytecode of {which} is stale, so each new container spends "
            f"{seconds(sum(span.t - span.began for span in spans))} on compiling: the sources "
            "have other times or sizes than when it was written, as after a later COPY.",
            advice="After the last step that touches them, add: RUN python -m compileall -qf "
            f"--invalidation-mode checked-hash {shlex.join(folders)}",
            lines=paths[:3],
        )
