"""What an integration is made of: all that coldwarm knows of one framework or cache, as data.

A package offers an `Integration` through the entry-point group `coldwarm.integrations`. Only the
parent imports it. Its probes, adapter and recipes are modules in its `folder`, which run inside
the measured processes, and are named here as "module" or "module.attribute".
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from coldwarm.protocol.roles import Role

if TYPE_CHECKING:
    from coldwarm.evidence.model import Evidence
    from coldwarm.protocol.events import Lookup
    from coldwarm.protocol.parts import Part
    from coldwarm.results.findings import Code, Finding


@dataclass(frozen=True)
class Flag:
    """One NAME=VALUE among the flags that a variable holds. The others stay as they are."""

    variable: str
    name: str
    separator: str = " "
    may_name_file: bool = False  # As in XLA, a value that begins with no "-" is a file of flags.


Setting = str | Flag  # a str is a whole variable
Values = Mapping[Setting, str | None]  # None removes one


@dataclass(frozen=True)
class Cause:
    """Why something was not cached, and what to do about it."""

    why: str
    advice: str
    # The advice as settings, where it is that. "{cache}" stands for a folder that is kept.
    env: Values = field(default_factory=dict, hash=False)
    changes_keys: bool = False  # so a changed key needs no other explanation
    evicts: bool = False  # it removes stored entries, so it also explains one that did not load
    rejects: bool = False  # it says why a stored entry was found, and not used


@dataclass(frozen=True)
class KeyRule:
    """A known reason for a key to change between starts. The first match holds."""

    cause: Cause
    component: str = ""  # a pattern on the name of a component that differs
    line: str = ""  # and on one of its lines that differ


@dataclass(frozen=True)
class Layer:
    """One kind of thing that a cache holds, such as graphs or kernels."""

    name: str
    title: str = ""
    role: Role = "program"
    unpacked_by: tuple[str, ...] = ()  # layers whose hits write this one's stored entries again
    shipped: bool = False  # built ahead of time, so that a cold start loads it too
    clearest_keys: bool = False  # where several layers' keys changed, this one's diff is shown
    key_rules: tuple[KeyRule, ...] = ()
    switch_on: str = "Switch it on."
    switched_on_by: Values = field(default_factory=dict, hash=False)  # that advice as settings
    home: str = ""  # where it lies without coldwarm, if not in its cache's folder
    if_rebuilt: str = ""  # advice
    if_damaged: str = ""


@dataclass(frozen=True)
class Rule:
    """Files of a cache's folder, by a pattern on their path in it. The first match holds.

    A group named `key` is the key under which the probe reports lookups of that entry.
    """

    pattern: str
    layer: Layer | None  # None for bookkeeping
    only_if: Callable[[Path], bool] | None = None


@dataclass(frozen=True)
class Log:
    """A log of lookups that a program of any language writes to the file that a variable names."""

    variable: str
    read: Callable[[str], Iterable[Lookup]]


@dataclass(frozen=True)
class Cache:
    name: str  # also its folder in the sandbox
    move: Values  # "{}" is that folder
    rules: tuple[Rule, ...] = ()  # without any, all its files are one layer under its name
    move_if_set: Values = field(default_factory=dict)
    detach: Mapping[str, str | None] = field(default_factory=dict)  # remote layers, by glob
    switches: tuple[str, ...] = ()  # inherited variables that `run` drops
    on: Values = field(default_factory=dict)  # set by `run`, for `framework`
    framework: str | None = None
    off: Values = field(default_factory=dict)  # set for --baseline
    no_default: Cause | None = None  # it does not exist until it is given a folder
    log: Log | None = None
    touched_on_hit: bool = False
    made_in_advance: bool = True  # False where programs take an existing folder for a filled one
    documented: bool = True  # its owner's docs tell users to keep this folder
    home: str = ""  # where it lies without coldwarm
    # What "{}" replaces where no variable is set. It may use ~, $XDG_CACHE_HOME, $TMPDIR and $USER.
    default_folder: str = ""
    portable: Mapping[str, str] = field(default_factory=dict)  # takes its path out of its keys
    portable_since: tuple[int, ...] = ()  # From this version of `framework`, no key holds its path.

    def portable_for(self, versions: Mapping[str, str]) -> Mapping[str, str]:
        """Return the settings that take the cache's path out of its keys in these versions."""
        version = tuple(map(int, re.findall(r"\d+", versions.get(self.framework or "", ""))))
        return {} if () < self.portable_since <= version else self.portable


@dataclass(frozen=True)
class BuildRule:
    """A compiler's run that belongs to a layer, wherever its output goes."""

    layer: Layer
    program: str = ""  # patterns on their paths
    source: str = ""
    output: str = ""


@dataclass(frozen=True)
class Timer:
    """A library's function whose time gets a name on the timeline."""

    module: str
    function: str  # as in "load" or "Class.method"
    part: Part
    name: str


@dataclass(frozen=True)
class Service:
    """A running helper that holds a route's cache, such as a server on loopback."""

    env: Mapping[str, str]  # leads the starts to it
    secrets: Mapping[str, str]  # values in `env` that are never shown, by a secret's name
    stored_bytes: Callable[[], int]  # it raises `Skipped` if the build has stored nothing there
    advice: str  # how users name a service of their own


@dataclass(frozen=True)
class Dependency:
    """Something that stored code depends on. The manifest of a saved folder records its value."""

    kind: Literal["package", "variable", "cpu model", "threads"]
    name: str = ""  # a glob on a package's name, or a variable
    in_key: bool = False  # another value only causes a miss, so `run` just warns


@dataclass(frozen=True)
class Route:
    """One way to ship compiled work. Routes with the same `build` and `env` share one build."""

    name: str
    build: Literal["fill", "export"] | None
    ships: Literal["documented", "all", "artifact", "nothing"]
    env: Mapping[str, str] = field(default_factory=dict)
    builder: str = ""  # the module with `save` or `export`
    recipe: str = ""  # the module with `load`, which is printed and so must stand alone
    private_api: tuple[str, ...] = ()
    if_rebuilt: str = ""  # advice
    service: Callable[[Path], AbstractContextManager[Service]] | None = None
    why_not_built: Callable[[Evidence], str | None] = lambda build: None
    why_not_loaded: Callable[[Evidence], str | None] = lambda start: None


@dataclass(frozen=True)
class Needs:
    """Downloads without which a cure would break the program. `DIR/run` looks for them first."""

    folder: str  # shell text for the folder that holds them, which will stand in double quotes
    pattern: str  # on the files that the program opens; its first group is the path in that folder


@dataclass(frozen=True)
class Cure:
    """A setting that `tune` tries, where a start has the cost that it removes."""

    name: str
    title: str
    env: Values = field(default_factory=dict, hash=False)
    parts: tuple[Part, ...] = ()  # that cost. Without any, it is tried when a finding has its `env`
    named: str = ""  # only those things in the parts whose names match
    share: float = 1.0  # of the cost, which it is expected to remove
    layers: tuple[str, ...] = ()  # only for a program that uses one of these
    since: Mapping[str, tuple[int, ...]] = field(default_factory=dict, hash=False)  # by package
    # "again" adds to the filled cache; "anew" is for a setting that is in the cache's keys.
    fill: Literal["no", "again", "anew"] = "no"
    changes_code: bool = False  # so it is tried only where the output can be checked
    risk: str = ""  # so it is tried only when asked for, and this is said beside it
    needs: Needs | None = None


@dataclass(frozen=True)
class StandIns:
    """What can take the place of the compile call in an unchanged command.

    Each is a "module.function", which is called once the program has imported `after`. The modules
    are copied into a package of their own, so they import each other by relative names.
    """

    after: str
    eager: str  # takes the call out
    capture: str  # builds packages beside its own file, through `coldwarm.hook.captures`
    loaders: Mapping[str, str]  # by route: serves the calls from those packages
    shipped: tuple[str, ...] = ("eager", "packages")  # modules that need nothing of coldwarm's
    building: tuple[str, ...] = ("capture",)  # and the others
    eager_compiles: bool = False  # even without the call, one operation at a time


@dataclass(frozen=True)
class Framework:
    """What makes an integration one that scenarios can be written for."""

    package: str
    adapter: str
    tried: tuple[str, ...] = ()  # beginnings of version numbers
    if_not_compiled: str = ""  # advice
    routes: tuple[Route, ...] = ()
    warnings: Callable[[Mapping[str, str]], Iterable[str]] = lambda versions: ()  # for `doctor`
    gpu_build: str = ""  # pip's arguments on a machine with a GPU, and any words that follow them


@dataclass(frozen=True, kw_only=True)
class Integration:
    name: str
    folder: Path | None = None
    framework: Framework | None = None
    stand_ins: StandIns | None = None
    caches: tuple[Cache, ...] = ()
    layers: tuple[Layer, ...] = ()  # those that it owns; a rule's layer need not be listed
    temp_rules: tuple[Rule, ...] = ()  # for what it keeps in the temp folder
    builds: tuple[BuildRule, ...] = ()
    # Downloads and settings that a move would hide: the variable that keeps each in its place.
    pins: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    probes: Mapping[str, str] = field(default_factory=dict)  # each is given that module
    timers: tuple[Timer, ...] = ()
    downloads: tuple[str, ...] = ()  # folders that are never caches; they may hold ~ and $NAME
    packages: Mapping[str, str] = field(default_factory=dict)  # what pip calls each module
    compiler_modules: tuple[str, ...] = ()  # imports that eager code does not need
    compiler_switches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # to "off"
    wrappers: tuple[str, ...] = ()  # programs that may run under a compiler's name
    pools: tuple[str, ...] = ()  # marks in the command lines of its compile workers
    sharing: Mapping[str, str] = field(default_factory=dict)  # lets processes share one GPU
    error_footer: str = ""  # ends its errors, and says nothing of them
    causes: Mapping[str, Cause] = field(default_factory=dict)  # a probe says "NAME.key"
    savings: Mapping[Part, str] = field(default_factory=dict)  # how to shorten a warm start
    cures: tuple[Cure, ...] = ()
    depends_on: tuple[Dependency, ...] = ()  # beyond the package that has its name
    hold_paths: tuple[str, ...] = ()  # globs on the names of text files with their cache's path
    advice: Mapping[Code, str] = field(default_factory=dict)  # added to coldwarm's own findings
    findings: tuple[Callable[[Evidence, Evidence], Iterable[Finding]], ...] = ()  # of cold, warm
    diagnose: Callable[[Evidence], str | None] = lambda failed: None  # its cause and its cure

    def module(self, name: str) -> str:
        """Where a measured process finds a module of `folder`."""
        return f"coldwarm.integrations.{self.name}.{name}"
