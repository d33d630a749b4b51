"""The types of which an integration is made: all that coldwarm knows of one framework or cache.

A package offers an `Integration` through the entry-point group `coldwarm.integrations`. Start
there, and at `Cache`, `Rule` and `Layer`: most plugins need nothing else.

Only coldwarm's own process imports these objects and calls the callables in them, so their module
must not import the framework. Probes, adapters and recipes run inside the measured processes. They
are modules in the integration's `folder`, and are named here as "module" or "module.attribute".

A pattern is a regular expression for `re.search`, and advice is whole sentences for the user.
`Evidence`, the record of one start, is internal and may change between releases.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from coldwarm.protocol.roles import Role

if TYPE_CHECKING:
    from coldwarm.evidence.model import Evidence
    from coldwarm.protocol.events import Components, Lookup
    from coldwarm.protocol.parts import Part
    from coldwarm.results.findings import Code, Finding


@dataclass(frozen=True)
class Flag:
    """One `name`=VALUE among the flags in a `variable`. Setting it leaves the others as they are.

    With `may_name_file`, a variable that does not begin with "-" names a file of flags, as in XLA.
    """

    variable: str
    name: str
    separator: str = " "
    may_name_file: bool = False


Setting = str | Flag  # A str is a whole environment variable.
Values = Mapping[Setting, str | None]  # The value None removes a setting.


@dataclass(frozen=True)
class Cause:
    """A reason why something was not cached, and what the user can do about it.

    why: A clause that a finding puts after a colon, with no capital or full stop of its own.
    env: The advice as settings, which `tune` tries. "{cache}" stands for a folder that is kept.
    changes_keys: It changes keys too, so a changed key is not reported beside it.
    evicts: It removes stored entries, so it also explains one that did not load.
    rejects: It explains why a stored entry was found and then not used.
    """

    why: str
    advice: str
    env: Values = field(default_factory=dict, hash=False)
    changes_keys: bool = False
    evicts: bool = False
    rejects: bool = False


@dataclass(frozen=True)
class KeyRule:
    """A known cause of a function's having two keys, in two starts or on two machines.

    It applies if the pattern `component` matches the name of a component that differs, and `line`
    matches a line that differs in its value. A probe gives components to `coldwarm.hook.lookup`.

    only: If it is given, the two values may differ in nothing but the matches of this pattern.
    also: Components that match this pattern change with it, so later rules leave them alone.
    behind: These globs name what gives the component its value: variables, packages, "cpu",
        "cores", "gpu" and "gpu driver". "{NAME}" stands for that group of `component`, in capitals.
    """

    cause: Cause
    component: str = ""
    line: str = ""
    only: str = ""
    also: str = ""
    behind: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    """What a stored entry says of itself, as far as it does.

    components: These are as in `coldwarm.hook.lookup`.
    versions, env: It was made with these packages and variables.
    why_unread: The entry may be whole, but this clause says why it was not read.
    """

    name: str | None = None
    components: Components = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    why_unread: str = ""


@dataclass(frozen=True)
class Layer:
    """One kind of thing in a cache, such as graphs or kernels, which hits or misses by itself.

    name: Probes and result files use this name. Messages use `title`, if there is one.
    role: This says how its entries count towards the verdict.
    unpacked_by: A hit in one of these layers writes this one's files again, which is no miss.
    shipped: Its entries are built ahead of time, so a cold start may load them too.
    clearest_keys: If a function's keys changed in several layers, this layer's are shown.
    key_rules: The first rule that applies to a changed component explains it.
    code: This component is a graph's code. Keys with like code are paired, whatever their names.
    is_derived: It tells from a key's components if its graph is made from another, as a backward
        graph is. If another graph changed, what differs in this one is taken for a consequence.
    read_entry: `explain` calls it with a file whose `Rule` gives a key. It must run nothing that
        the file holds. For a damaged or foreign file it raises ValueError, with a clause.
    switched_on_by: These settings are the cure if a probe reports "off". Advice to unset a
        variable is given only if the start had it.
    switch_on: The advice where no such setting applies, as if the program switches it off.
    home: Where it lies without coldwarm, in words, if that is not in its cache's folder.
    if_rebuilt: The advice if a warm start built its files again.
    if_damaged: The advice if a drill finds that damaged entries do harm.
    """

    name: str
    title: str = ""
    role: Role = "program"
    unpacked_by: tuple[str, ...] = ()
    shipped: bool = False
    clearest_keys: bool = False
    key_rules: tuple[KeyRule, ...] = ()
    code: str = ""
    is_derived: Callable[[Components], bool] = lambda components: False
    read_entry: Callable[[Path], Entry] | None = None
    switch_on: str = "The program, or a script that starts it, switches it off: take that out."
    switched_on_by: Values = field(default_factory=dict, hash=False)
    home: str = ""
    if_rebuilt: str = ""
    if_damaged: str = ""


@dataclass(frozen=True)
class Rule:
    """A rule that gives some files of a cache to a layer, or to None if they are no entries.

    `pattern` is matched with a file's path within the cache's folder. A group named `key` gives the
    key under which the probe reports that entry. After a start, `only_if` is called with the whole
    path of each file that matches, and returns whether the rule applies to it.
    """

    pattern: str
    layer: Layer | None
    only_if: Callable[[Path], bool] | None = None


@dataclass(frozen=True)
class Log:
    """A log of lookups, which takes the place of a probe for a tool that is not written in Python.

    coldwarm sets `variable` to the name of a file. After the start, `read` is called with the text
    of that file, and returns the lookups in it.
    """

    variable: str
    read: Callable[[str], Iterable[Lookup]]


@dataclass(frozen=True)
class Cache:
    """A folder of compiled work, which coldwarm moves into the sandbox of each sample.

    name: It is unique, of letters, digits and underscores, and names its folder in the sandbox.
    move: These settings move it. In their values, "{}" stands for that folder.
    rules: The first rule that applies decides, and a file with none is no entry. Without any
        rules, all files but locks and logs are entries of one layer with the cache's name.
    move_if_set: These are like `move`, but are changed only if the user has set them.
    detach: These cut off remote caches. A name with the value None is a glob of variables to unset.
    switches: These variables can turn it off, so a scenario does not inherit them.
    on: These settings are made for a scenario of the integration that `framework` names.
    off: These settings turn it off, for --baseline.
    no_default: This is reported if the cache needs a folder, and only coldwarm gave it one.
    touched_on_hit: A hit updates an entry's modification time, which then counts as a read.
    made_in_advance: coldwarm creates the folder. Say False if that would pass for a filled cache.
    documented: Its owner's docs say to keep this folder, so the route `folder` ships it.
    home: Where it lies without coldwarm, in words for advice.
    default_folder: What "{}" stands for where no variable is set. coldwarm checks that it can be
        written. It may hold ~, $XDG_CACHE_HOME, $TMPDIR and $USER.
    portable: These variables take the cache's path out of its keys, so that it can be moved.
    portable_since: From this version of `framework` on, `portable` is not needed.
    """

    name: str
    move: Values
    rules: tuple[Rule, ...] = ()
    move_if_set: Values = field(default_factory=dict)
    detach: Mapping[str, str | None] = field(default_factory=dict)
    switches: tuple[str, ...] = ()
    on: Values = field(default_factory=dict)
    framework: str | None = None
    off: Values = field(default_factory=dict)
    no_default: Cause | None = None
    log: Log | None = None
    touched_on_hit: bool = False
    made_in_advance: bool = True
    documented: bool = True
    home: str = ""
    default_folder: str = ""
    portable: Mapping[str, str] = field(default_factory=dict)
    portable_since: tuple[int, ...] = ()

    def portable_for(self, versions: Mapping[str, str]) -> Mapping[str, str]:
        """Return the settings that take the cache's path out of its keys in these versions."""
        version = tuple(map(int, re.findall(r"\d+", versions.get(self.framework or "", ""))))
        return {} if () < self.portable_since <= version else self.portable


@dataclass(frozen=True)
class BuildRule:
    """A rule that counts a compiler's run for a layer, wherever its output goes.

    The three patterns must match the paths of the compiler, its source file and its output.
    """

    layer: Layer
    program: str = ""
    source: str = ""
    output: str = ""


@dataclass(frozen=True)
class Timer:
    """A library's function whose calls of 5 ms or more appear on the timeline as `name`.

    `function` is a name in `module`, as in "load" or "Class.method". If it is missing, nothing
    happens. Its time counts as `part`, and "waiting" means a wait for the job's other processes.
    """

    module: str
    function: str
    part: Part
    name: str


@dataclass(frozen=True)
class Service:
    """A running helper that holds a route's cache, such as a server on loopback.

    env: These variables lead the route's starts to it.
    secrets: These values in `env` are never shown. Each key is the name that is shown instead.
    stored_bytes: It is called after the build, and returns the size of what the helper holds. If
        that is nothing, it raises `coldwarm.errors.Skipped` with the reason.
    advice: This tells users how to name a service of their own.
    """

    env: Mapping[str, str]
    secrets: Mapping[str, str]
    stored_bytes: Callable[[], int]
    advice: str


@dataclass(frozen=True)
class Dependency:
    """Something that stored code depends on. The manifest of a saved folder records its value.

    `name` is a glob on the names of packages, or the name of a variable. `in_key` says that another
    value only causes a miss, and no wrong result, so that the folder's `run` just warns of it.
    """

    kind: Literal["package", "variable", "cpu model", "threads"]
    name: str = ""
    in_key: bool = False


@dataclass(frozen=True)
class Route:
    """One way to ship compiled work, which `routes` builds once and then starts from.

    build: "fill" makes a cold start, "export" compiles ahead of time, and None builds nothing.
        Routes with the same `build` and `env` share one build.
    ships: A start gets the documented caches, all caches, the builder's artifact, or nothing.
    env: These variables are set for the build and for each start.
    builder: This module writes the artifact. After a fill, its `save(folder)` is called. To export,
        `export(program, implementation, folder)` is, and returns the names of the shapes served.
    recipe: Each start calls this module's `load(folder)`. That returns the compiled model, or None
        if it only filled caches. The module is printed for the user, so it must stand alone.
    private_api: These names are shown as a warning beside the recipe.
    if_rebuilt: The advice if a start from this route still built something.
    service: It is called with an empty folder before the build, and left after the last start.
    why_not_built: It gets the build's evidence, and returns a reason to skip the route, or None.
    why_not_loaded: It does the same with the evidence of the route's first start.
    """

    name: str
    build: Literal["fill", "export"] | None
    ships: Literal["documented", "all", "artifact", "nothing"]
    env: Mapping[str, str] = field(default_factory=dict)
    builder: str = ""
    recipe: str = ""
    private_api: tuple[str, ...] = ()
    if_rebuilt: str = ""
    service: Callable[[Path], AbstractContextManager[Service]] | None = None
    why_not_built: Callable[[Evidence], str | None] = lambda build: None
    why_not_loaded: Callable[[Evidence], str | None] = lambda start: None


@dataclass(frozen=True)
class Needs:
    """Downloads without which a cure would break the program. A saved `run` looks for them first.

    folder: Shell text for the folder that holds them. It will stand in double quotes.
    pattern: It matches those among the program's files. Its first group is the path in `folder`.
    """

    folder: str
    pattern: str


@dataclass(frozen=True)
class Cure:
    """Settings that `tune` tries if a start has the cost that they remove, and keeps if they help.

    name: The option --cure takes this name. Reports show `title`, which says what the cure does.
    parts: The cost is the time of these parts. Without any, a finding must advise the same `env`.
    named: Only things on the timeline whose names match this pattern count towards the cost.
    share: The cure is expected to remove this share of the cost. The largest gain is tried first.
    layers: If any are given, it is tried only on a program that uses one of them.
    since: It is not tried if one of these packages is older than the given version.
    fill: "again" adds to the filled caches, and "anew" refills them since the keys change.
    changes_code: The generated code may differ, so it is tried only if the output is checked.
    risk: What could go wrong. Such a cure is tried only on request, and is shown with this text.
    harmless: It changes no answer and slows no warm start, so `pack` applies it without measuring.
    """

    name: str
    title: str
    env: Values = field(default_factory=dict, hash=False)
    parts: tuple[Part, ...] = ()
    named: str = ""
    share: float = 1.0
    layers: tuple[str, ...] = ()
    since: Mapping[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    fill: Literal["no", "again", "anew"] = "no"
    changes_code: bool = False
    risk: str = ""
    needs: Needs | None = None
    harmless: bool = False


@dataclass(frozen=True)
class Survey:
    """What `tune` has seen of a program that a change of code could improve.

    blocks: These are the classes of the blocks in the finding `repeated-blocks`.
    sizes: These arguments and dimensions varied between graphs, at a cost worth removing.
    scenario: This names the implementation and its file. It is "" for a command.
    sites: These are the `facts` that the stand-in has recorded of each compile call.
    """

    blocks: Sequence[str]
    sizes: Sequence[tuple[str, int]]
    scenario: str
    sites: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class Edit:
    """A change of code as it applies to one program.

    plan: The stand-in makes the change from this, which must be made of Python's literals.
    lines: The user makes the same change from these.
    alters: This says what else is different afterwards.
    """

    plan: Mapping[str, Any]
    lines: str
    alters: str = ""


@dataclass(frozen=True)
class CodeChange:
    """A change to a compile call, which `tune` measures without touching the program's files.

    name: The result's id ends in it. Reports show `title`, which says what the change does.
    suits: It says whether to try the change. The survey that it gets has no `sites` yet.
    edit: It writes the change, or raises `coldwarm.errors.Skipped` with the reason why it cannot.
    """

    name: str
    title: str
    suits: Callable[[Survey], bool]
    edit: Callable[[Survey], Edit]


@dataclass(frozen=True)
class StandIns:
    """Code that replaces the compile call of an unchanged command, for its routes and changes.

    Each "module.function" is called without arguments once the program has imported `after`. The
    modules are copied into a package of their own, so they import each other by relative names.

    eager: This function makes the program run uncompiled.
    capture: This one builds packages beside its own file, through `coldwarm.hook.captures`.
    loaders: For each route's name, this function serves the program's calls from those packages.
    shipped: These modules go with the packages, so they may import nothing of coldwarm's.
    building: These modules are there only while the packages are built.
    eager_compiles: The framework compiles single operations even without its compile call.
    changes: `tune` tries each of these, and each later one on top of an earlier one that helped.
    change: This function gets a `coldwarm.protocol.changes.ChangePlan`, and is made of the modules
        in `changing`. It reports the note "changed" once it has made an edit, and keeps its
        records with `coldwarm.worker.call_record`.
    """

    after: str
    eager: str
    capture: str
    loaders: Mapping[str, str]
    shipped: tuple[str, ...] = ("eager", "packages")
    building: tuple[str, ...] = ("capture",)
    eager_compiles: bool = False
    changes: tuple[CodeChange, ...] = ()
    change: str = ""
    changing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Framework:
    """What lets scenarios use an integration, as `@scenario.framework("its_name")`.

    package: An interpreter must have this module to run such a scenario.
    adapter: This "module.Class" is a subclass of `coldwarm.worker.adapter.Adapter`.
    tried: `doctor` warns of a version that begins with none of these, such as "2.6.".
    if_not_compiled: The advice if the adapter says that the compiler did not run.
    routes: `routes` tries these beside `eager`, `folder` and `everything`.
    warnings: `doctor` calls it with the adapter's `versions()`, and shows the lines it returns.
    gpu_build: The arguments that advice gives to `pip install` on a machine with a GPU.
    """

    package: str
    adapter: str
    tried: tuple[str, ...] = ()
    if_not_compiled: str = ""
    routes: tuple[Route, ...] = ()
    warnings: Callable[[Mapping[str, str]], Iterable[str]] = lambda versions: ()
    gpu_build: str = ""


@dataclass(frozen=True, kw_only=True)
class Integration:
    """All that coldwarm knows of one framework or cache. Only `name` is required.

    name: It is unique, and made of letters, digits and underscores.
    folder: Its .py files are copied for the measured processes, and must work on Python 3.10.
    layers: It owns these, even if its rules do not name them or another integration's do too.
    temp_rules: These rules are for the files that it keeps in the temp folder.
    pins: These variables keep downloads in place when a cache is moved. Before each start that
        lacks one, its function is called, and returns the usual path, or "" to leave it unset.
    probes: Once a process has imported a module named here, that "module.function" is called with
        it. `coldwarm.hook` says what a probe can do.
    downloads: These folders are never taken for caches. They may hold ~ and $NAME.
    packages: This gives pip's name for each module that a scenario may lack.
    compiler_modules: Importing a module whose name begins so counts as the compiler's cost.
    compiler_switches: Each of these variables turns the compiler off if it has one of the values.
    wrappers: These programs may run under a compiler's name, and do not count as one.
    pools: A process is a compile worker if one of its arguments holds one of these texts.
    starters: The cure for work that processes repeat, by how the name of the "module.function"
        begins that forked them or is their multiprocessing target.
    without_pool: Under these variables it starts no compile worker, which a snapshot cannot hold.
    generators: For each module with a global random generator, an expression that gives its state
        without drawing from it. The module is called `module` there.
    sharing: These variables are set when several processes use one GPU at the same time.
    error_footer: The framework's errors are cut off where this text begins.
    causes: A probe names one of these as "NAME.KEY", where NAME is the integration's.
    savings: The advice for a warm start in which that part is large.
    depends_on: Stored code depends on these, besides the package with the integration's name.
    hold_paths: These globs name text files that hold their cache's path, which a move rewrites.
    advice: This is added to the advice of coldwarm's own findings with these codes.
    on_recompile: The advice for each thing that can differ between a function's graphs. A key is a
        trait of `coldwarm.hook.Inputs`, "size", "dynamic size", "size 0 or 1", "number", "guard" or
        "nothing". A text may hold {function}, {where}, {subject}, {argument}, {dimension},
        {buckets}, and {likewise}, which names the other arguments that varied alike.
    findings: Each is called with a sample's cold and warm evidence, and returns more findings.
    diagnose: It is called with the evidence of any failed start. It returns the cause and the cure
        as text, or None if it does not recognise the failure.
    """

    name: str
    folder: Path | None = None
    framework: Framework | None = None
    stand_ins: StandIns | None = None
    caches: tuple[Cache, ...] = ()
    layers: tuple[Layer, ...] = ()
    temp_rules: tuple[Rule, ...] = ()
    builds: tuple[BuildRule, ...] = ()
    pins: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    probes: Mapping[str, str] = field(default_factory=dict)
    timers: tuple[Timer, ...] = ()
    downloads: tuple[str, ...] = ()
    packages: Mapping[str, str] = field(default_factory=dict)
    compiler_modules: tuple[str, ...] = ()
    compiler_switches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    wrappers: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
    starters: Mapping[str, str] = field(default_factory=dict)
    without_pool: Mapping[str, str] = field(default_factory=dict)
    generators: Mapping[str, str] = field(default_factory=dict)
    sharing: Mapping[str, str] = field(default_factory=dict)
    error_footer: str = ""
    causes: Mapping[str, Cause] = field(default_factory=dict)
    savings: Mapping[Part, str] = field(default_factory=dict)
    cures: tuple[Cure, ...] = ()
    depends_on: tuple[Dependency, ...] = ()
    hold_paths: tuple[str, ...] = ()
    advice: Mapping[Code, str] = field(default_factory=dict)
    on_recompile: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Callable[[Evidence, Evidence], Iterable[Finding]], ...] = ()
    diagnose: Callable[[Evidence], str | None] = lambda failed: None

    def module(self, name: str) -> str:
        """Return the dotted path at which a measured process finds a module of `folder`."""
        return f"coldwarm.integrations.{self.name}.{name}"
