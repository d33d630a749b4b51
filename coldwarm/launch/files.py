"""Sort a sandbox's files into layers, and find those that a start wrote or read."""

import os
import time
from collections.abc import Mapping

from coldwarm.evidence.model import File
from coldwarm.launch.caches import Cache, Rule
from coldwarm.launch.sandbox import Sandbox, Snapshot

CPU_PROBES = Rule("", "cpu_probes", "toolchain")
CPU_PROBE_MARK = b"_chk_kernel"  # as in __avx_chk_kernel and __amx_chk_kernel
# A warm CINN start reads these beside an entry's library, and aborts if one is missing.
CINN_ENTRY = ("cinn_cache.meta", "cinn_cuda_kernel.meta", "cinn_cuda_kernel.fatbin")


class Sorter:
    """`folders` are where the probes saw each cache, which a program may have moved."""

    def __init__(self, sandbox: Sandbox, folders: Mapping[str, set[str]]) -> None:
        self._sandbox = sandbox
        self._homes = dict(sandbox.caches)
        for name, paths in folders.items():
            for path in filter(None, map(sandbox.relative, paths)):
                # Inductor's own rules know the Triton folder inside it.
                if name in sandbox.caches and path.partition("/")[0] not in (name, "inductor"):
                    self._homes[path] = sandbox.caches[name]
        self._clock_offset = time.time() - time.monotonic()

    def rule(self, path: str) -> tuple[Cache, Rule]:
        home = path
        while home not in self._homes:
            home = home.rpartition("/")[0]
            if not home:
                return self._sandbox.caches["tmp"], Rule("", "tmp", "inert")
        cache = self._homes[home]
        rule = cache.rule_for(path[len(home) + 1 :])
        if rule.layer == "tmp" and "/precompiled_headers/" not in path and "torchinductor_" in path:
            # With its caches off, Inductor builds in a new folder here.
            rule = self._sandbox.caches["inductor"].rule_for(path.rpartition("/")[2])
        if rule.layer == "cpp_kernel" and self._is_cpu_probe(path):
            return cache, CPU_PROBES
        if rule.layer == "cinn" and not self._is_whole_cinn_entry(path):
            return cache, Rule("", "cinn", "inert")
        return cache, rule

    def file(self, path: str, size: int, t: float) -> File:
        cache, rule = self.rule(path)
        return File(path, cache.name, rule.layer, rule.role, rule.counted, size, t)

    def changes(self, before: Snapshot, after: Snapshot) -> tuple[list[File], list[File]]:
        """The files written, and the unchanged ones that were read."""
        written: list[File] = []
        read: list[File] = []
        for path, now in after.items():
            was = before.get(path)
            if was and was[:3] == now[:3]:
                if now.read_ns > was.read_ns:
                    read.append(self.file(path, now.size, self._monotonic(now.read_ns)))
                continue
            file = self.file(path, now.size, self._monotonic(now.written_ns))
            touched = was and (was.size, was.inode) == (now.size, now.inode)
            is_hit = touched and self._sandbox.caches[file.cache].touched_on_hit
            (read if is_hit else written).append(file)
        return written, read

    def _monotonic(self, wall_ns: int) -> float:
        return wall_ns / 1e9 - self._clock_offset

    def _is_cpu_probe(self, library: str) -> bool:
        try:
            with open(self._sandbox.root / (library.removesuffix(".so") + ".cpp"), "rb") as source:
                return CPU_PROBE_MARK in source.read(8192)
        except OSError:
            return False

    def _is_whole_cinn_entry(self, library: str) -> bool:
        entry = self._sandbox.root / os.path.dirname(library)
        return all((entry / name).is_file() for name in CINN_ENTRY)
