"""Where to harm a cache: the moments to kill at, and the kinds of file to cut short."""

import os
import re
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from coldwarm.evidence.model import Evidence, File
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.sorting import Sorter
from coldwarm.launch.start import Launch
from coldwarm.registry import layer_name

POLL_S = 0.001


class Moment(NamedTuple):
    """The moment at which the `nth` of a layer's files appears."""

    layer: str
    nth: int
    of: int

    @property
    def label(self) -> str:
        which = f"file {self.nth} of {self.of}" if self.of > 1 else "file"
        return f"at the {layer_name(self.layer)} {which}"


def moments(cold: Evidence, most: int) -> list[Moment]:
    """Return the moments to kill at: each layer's first file, then its last, then those between.

    Layers that a compiler writes come first, since compilers write their output in place.
    """
    totals = Counter(file.layer for file in cold.written if file.role != "inert")
    roles = {file.layer: file.role for file in cold.written if file.role != "inert"}
    built = {build.layer for build in cold.builds}
    layers = sorted(totals, key=lambda name: (name not in built, roles[name] != "program", name))
    ordered = [Moment(name, 1, totals[name]) for name in layers]
    for share in (1, 0.5, 0.25, 0.75):
        ordered += [Moment(n, max(round(totals[n] * share), 1), totals[n]) for n in layers]
    return list(dict.fromkeys(ordered))[:most]


def kill_at(moment: Moment, sandbox: Sandbox, cold: Evidence, start: Launch) -> None:
    """Kill the start at that moment. Return early if it ends by itself."""
    sorter = Sorter(sandbox, cold.folders)
    seen: set[str] = set()
    count = 0
    while not start.is_over():
        for path in sandbox.snapshot().keys() - seen:
            seen.add(path)
            file = sorter.file(path)
            count += file.layer == moment.layer and file.role != "inert"
        if count >= moment.nth:
            start.kill()
            return
        time.sleep(POLL_S)


def half_written(killed: Evidence, cold: Evidence) -> list[File]:
    """Return the files that the kill left too short. Whole files vary a little in size."""
    sizes = {file.path: file.size for file in killed.written}
    entries = (file for file in cold.written if file.role != "inert")
    return [file for file in entries if sizes.get(file.path, file.size) < 0.9 * file.size]


def kinds(cold: Evidence, warm: Evidence) -> tuple[dict[str, list[File]], list[str]]:
    """Return the files that a warm start reads, by kind, and the kinds that it does not read."""
    read = {file.path for file in (*(warm.read or ()), *warm.loaded)}
    groups = defaultdict(list)
    for file in cold.written:
        if file.size > 1:
            groups[_kind(file)].append(file)
    used = {
        kind: files
        for kind, files in sorted(groups.items())
        if any(file.path in read for file in files)
        or (warm.read is None and files[0].role != "inert")
    }
    unread = [kind for kind in sorted(groups.keys() - used) if groups[kind][0].role != "inert"]
    return used, unread


def _kind(file: File) -> str:
    suffix = re.search(r"\.[A-Za-z_]{1,12}$", os.path.basename(file.path))
    return layer_name(file.layer) + (f" *{suffix[0]}" if suffix else " entries")
