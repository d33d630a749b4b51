"""The CPU quota that a start runs under, in either version of cgroups."""

import os
from typing import NamedTuple

from .tree import read


class Quota(NamedTuple):
    cores: float
    folder: str
    usage_folder: str | None  # Version 1 counts usage in a controller of its own.

    def counters(self) -> tuple[float | None, float | None]:
        """Return how long the group was throttled, and how much CPU time it has used."""
        words = read(f"{self.folder}/cpu.stat").split()
        stat = dict(zip(words[::2], words[1::2], strict=False))
        if b"throttled_time" in stat:
            used = read(f"{self.usage_folder}/cpuacct.usage") if self.usage_folder else None
            return _scaled(stat[b"throttled_time"], 1e9), _scaled(used, 1e9)
        return _scaled(stat.get(b"throttled_usec"), 1e6), _scaled(stat.get(b"usage_usec"), 1e6)


def _scaled(number: bytes | None, per_second: float) -> float | None:
    return int(number) / per_second if number else None


def find_quota(proc: str = "/proc/self", member: int | None = None) -> Quota | None:
    """Return the tightest quota of this process's group, or the `member`'s, and of those above."""
    found, own = [], f"/proc/{member}" if member else proc
    usage_folders = _folders(proc, own, "cpuacct")
    for group, folder in (_folders(proc, own, "cpu") or _folders(proc, own, "")).items():
        limit = read(f"{folder}/cpu.max").split() or [
            read(f"{folder}/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
        ]
        if all(word.isdigit() for word in limit):  # Without a limit, it is "max", -1 or empty.
            found.append(Quota(int(limit[0]) / int(limit[1]), folder, usage_folders.get(group)))
    return min(found, key=lambda quota: quota.cores, default=None)


def _folders(proc: str, member: str, controller: str) -> dict[str, str]:
    """Return the folders of the member's group and those above. Version 2 has no controller."""
    groups = (line.split(":", 2) for line in os.fsdecode(read(f"{member}/cgroup")).splitlines())
    group = next((path for _, names, path in groups if controller in names.split(",")), None)
    for line in os.fsdecode(read(f"{proc}/mountinfo")).splitlines() if group else ():
        words = line.split(" ")
        root, mount, kind, options = words[3], words[4], words[-3], words[-1].split(",")
        wanted = (kind == "cgroup" and controller in options) if controller else kind == "cgroup2"
        if wanted and group and os.path.commonpath([root, group]) == root:
            folders = {root: mount}
            while group != root:
                folders[group] = os.path.join(mount, os.path.relpath(group, root))
                group = os.path.dirname(group)
            return folders
    return {}
