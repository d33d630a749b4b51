"""The checks that `doctor` makes."""

import fnmatch
import os
import shutil
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import psutil

from coldwarm import registry
from coldwarm.errors import ColdwarmError
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import Interpreter
from coldwarm.experiments.planning import Planner, not_installed
from coldwarm.experiments.session import Session
from coldwarm.experiments.snapshot.store import NO_CRIU, why_no_snapshots
from coldwarm.launch import locks
from coldwarm.launch.container.engine import ENGINES, Engine
from coldwarm.launch.container.image import LocalImage
from coldwarm.launch.host import Host
from coldwarm.results.model import Machine
from coldwarm.settings import Settings

ENOUGH_DISK_BYTES = 2 << 30
BUSY_PERCENT = 20


class Item(NamedTuple):
    state: Literal["ok", "warn", "absent"]
    what: str
    found: str


def examine(session: Session, image: str | None = None) -> Iterator[Item]:
    busy = psutil.cpu_percent(0.3)
    found = session.host.describe()
    yield from _hardware(found, busy)
    yield from _frameworks(session)
    yield from _disk(session)
    yield from _outside(session.host)
    yield from _containers(session.settings, image)
    yield _snapshots(session)
    yield _lock()
    yield from _variables(session.host.environ)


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
        yield Item(
            "warn", "c++", "none found; compiling for a CPU needs g++, or CXX set to another"
        )


def _frameworks(session: Session) -> Iterator[Item]:
    planner = Planner(session)
    for name, framework in registry.frameworks().items():
        for interpreter in planner.interpreters(name).values() if framework.tried else ():
            if framework.package in interpreter.has_bytecode:
                yield from _framework(name, interpreter, planner.inspect(name, interpreter))
            else:
                yield Item("absent", name, not_installed(framework.package, interpreter.path))


def _framework(name: str, interpreter: Interpreter, evidence: Evidence) -> Iterator[Item]:
    framework, answers = registry.frameworks()[name], evidence.answers
    if evidence.error:
        yield Item("warn", name, f"it does not load: {evidence.error}")
        return
    version = (answers.versions or {}).get(name, "an unknown version")
    yield Item("ok", name, f"{version} on {answers.device}, in {interpreter.path}")
    if not version.startswith(framework.tried):
        yield Item("warn", name, "this version is untried; a verdict may be unproven")
    if answers.why_not_compiled:
        yield Item("warn", name, f"it will not compile: {answers.why_not_compiled}")
    for warning in framework.warnings(answers.versions or {}):
        yield Item("warn", name, warning)
    if not interpreter.has_bytecode[framework.package]:
        yield Item("warn", name, "it has no bytecode: `run` supplies it, `exec` does not")


def _disk(session: Session) -> Iterator[Item]:
    root = session.workspace.root.parent
    free = shutil.disk_usage(root).free
    yield Item(
        "ok" if free >= ENOUGH_DISK_BYTES else "warn",
        "sandboxes",
        f"in {root}, with {free / 1e9:.1f} GB free",
    )
    if os.statvfs(root).f_flag & os.ST_NOEXEC:
        yield Item("warn", "sandboxes", "it is mounted noexec, so no kernel loads; set TMPDIR")
    if not session.workspace.records_reads:
        yield Item("warn", "sandboxes", "they record no reads, so a cache needs counters to hit")


def _outside(host: Host) -> Iterator[Item]:
    if reason := host.why_not_traced():
        yield Item("warn", "outside caches", f"outside files are not checked: {reason}")
    else:
        yield Item("ok", "outside caches", "starts can be traced, so such caches are found")
    if reason := host.why_not_covered():
        yield Item("warn", "outside caches", f"they cannot be covered, giving `unproven`: {reason}")
    elif reason := host.why_no_trials():
        yield Item("warn", "outside caches", f"only --cache-dir can cover them: {reason}")
    else:
        yield Item("ok", "outside caches", "they can be covered with a private folder")


def _containers(settings: Settings, name: str | None) -> Iterator[Item]:
    engines = [settings.engine] if settings.engine else list(filter(shutil.which, ENGINES))
    if not engines:
        yield Item("absent", "containers", "--image needs docker or podman")
    for each in engines:
        try:
            yield Item("ok", "containers", f"{Engine(each).version} answers")
        except ColdwarmError as error:
            yield Item("warn", "containers", str(error))
    try:
        if name is not None:
            image = LocalImage(name, settings.engine, settings.container_arg, [])
            user, python = image.facts.user or "root", image.python or "no Python"
            yield Item("ok", name, f"{image.engine.name} has it; its user is {user}, with {python}")
            yield from (Item("warn", name, text) for text in image.facts.unseen)
    except ColdwarmError as error:
        yield Item("warn", "image", str(error))


def _snapshots(session: Session) -> Item:
    if why := why_no_snapshots(session):
        return Item("absent" if why == NO_CRIU else "warn", "snapshots", why)
    return Item("ok", "snapshots", f"{session.host.which('criu')} dumps and restores a process")


def _lock() -> Item:
    try:
        with locks.timing_lock(None, 0, lambda text: None):
            return Item("ok", "lock", f"free, in {locks.lock_folder()}")
    except locks.Busy as busy:
        return Item("warn", "lock", busy.state)
    except ColdwarmError as error:
        return Item("warn", "lock", str(error))


def _variables(environ: Mapping[str, str]) -> Iterator[Item]:
    for cache in registry.caches():
        for name in environ.keys() & set(cache.switches):
            yield Item("warn", name, "it can switch a cache off. `run` unsets it; `exec` does not")
        for pattern in cache.detach:
            for name in fnmatch.filter(environ, pattern):
                yield Item("ok", name, "it names a remote cache, so every start runs without it")
    if "PYTHONHASHSEED" in environ:
        yield Item(
            "warn", "PYTHONHASHSEED", "it is set, which can hide a miss that others will have"
        )
