"""What `doctor` looks at."""

import fnmatch
import os
import shutil
from collections.abc import Iterator
from typing import Literal, NamedTuple

import psutil

from coldwarm.errors import ColdwarmError
from coldwarm.experiments.plan import PACKAGES, Planner, not_installed
from coldwarm.launch import locks, machine
from coldwarm.launch.caches import CACHES
from coldwarm.launch.start import Bench
from coldwarm.results.model import Machine

TRIED = {"torch": ("2.11.", "2.13."), "jax": ("0.10.", "0.11."), "paddle": ("3.3.",)}
ENOUGH_DISK_BYTES = 2 << 30
BUSY_PERCENT = 20


class Item(NamedTuple):
    state: Literal["ok", "warn", "absent"]
    what: str
    found: str


def examine(bench: Bench) -> Iterator[Item]:
    busy = psutil.cpu_percent(0.3)
    found = machine.describe()
    yield from _hardware(found, busy)
    yield from _frameworks(bench)
    yield from _disk(bench)
    yield _lock()
    yield from _variables()


def _hardware(found: Machine, busy: float) -> Iterator[Item]:
    yield Item("ok", "CPU", f"{found.cpu or found.arch}, {found.cores} cores, {found.cpu_vector}")
    if busy > BUSY_PERCENT:
        yield Item("warn", "load", f"the CPUs are {busy:.0f}% busy, which slows every compile")
    for gpu in found.gpus:
        yield Item("ok", "GPU", f"{gpu.name}, driver {found.driver}")
    if not found.gpus:
        yield Item("absent", "GPU", "NVML shows none, so scenarios run on the CPU")
    for name, version in found.compilers.items():
        yield Item("ok", name, version)
    if "c++" not in found.compilers:
        yield Item("warn", "c++", "none found; torch.compile needs g++, or CXX set to another")


def _frameworks(bench: Bench) -> Iterator[Item]:
    planner = Planner(bench)
    for framework, tried in TRIED.items():
        interpreter = planner.interpreter(framework)
        if PACKAGES[framework] not in interpreter.has_bytecode:
            yield Item("absent", framework, not_installed(framework, interpreter.path))
            continue
        evidence = planner.inspect(framework)
        if evidence.error:
            yield Item("warn", framework, f"it does not load: {evidence.error}")
            continue
        answers = evidence.answers
        version = answers["versions"][framework]
        yield Item("ok", framework, f"{version} on {answers['device']}, in {interpreter.path}")
        if not version.startswith(tried):
            yield Item("warn", framework, "this version is untried; a verdict may be unproven")
        if answers["why_not_compiled"]:
            yield Item("warn", framework, f"it will not compile: {answers['why_not_compiled']}")
        if not interpreter.has_bytecode[framework]:
            yield Item("warn", framework, "it has no bytecode: `run` supplies it, `exec` does not")


def _disk(bench: Bench) -> Iterator[Item]:
    root = bench.workspace.root.parent
    free = shutil.disk_usage(root).free
    yield Item(
        "ok" if free >= ENOUGH_DISK_BYTES else "warn",
        "sandboxes",
        f"in {root}, with {free / 1e9:.1f} GB free",
    )
    if os.statvfs(root).f_flag & os.ST_NOEXEC:
        yield Item("warn", "sandboxes", "it is mounted noexec, so no kernel loads; set TMPDIR")
    if not bench.workspace.records_reads:
        yield Item("warn", "sandboxes", "it records no reads: caches without counters are unproven")


def _lock() -> Item:
    try:
        with locks.timing_lock(None, 0, lambda text: None):
            return Item("ok", "lock", f"free, in {locks.lock_folder()}")
    except ColdwarmError as error:
        return Item("warn", "lock", str(error).removeprefix("Gave up after 0 s: "))


def _variables() -> Iterator[Item]:
    for cache in CACHES:
        for name in os.environ.keys() & set(cache.switches):
            yield Item("warn", name, "a switch: `run` drops it, `exec` leaves it")
        for pattern in cache.detach:
            for name in fnmatch.filter(os.environ, pattern):
                yield Item("ok", name, "a remote cache: it is detached in every start")
    if "PYTHONHASHSEED" in os.environ:
        yield Item("warn", "PYTHONHASHSEED", "pinned: it may hide a miss where it is not")
