"""The facts that saved code depends on, as the lines of shell with which `run` reads them."""

import fnmatch
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence

from coldwarm import registry
from coldwarm.evidence.accesses import Place, within
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.saving.script import path_word
from coldwarm.launch import versions
from coldwarm.launch.host import Host
from coldwarm.plugin import Dependency

READINGS = {
    "cpu model": "$(cpu_says 'model name|CPU part')",
    "threads": "$(nproc)",
}


def facts(
    host: Host, fill: Evidence, packages: Iterable[str], found: Sequence[Place]
) -> Iterator[str]:
    """Yield the lines for the caches that `fill` used, as their integrations declare them.

    `packages` are further ones whose versions matter. `found` are outside caches that coldwarm
    found by itself. It knows nothing of their keys, so they depend on the sources that were
    compiled for them.
    """
    layers = [*(each.layer for each in fill.lookups), *(file.layer for file in fill.written)]
    owners = registry.owners(layers)
    declared = list(dict.fromkeys(each for owner in owners for each in owner.depends_on))
    if host.describe().gpus:
        yield 'echo "gpu: $(gpus_say name)"'
        yield 'echo "key gpu driver: $(gpus_say driver_version)"'
    yield from (_line(each) for each in declared if each.kind != "package")
    for source in sorted(set(_sources(fill, found))):
        label, word = shlex.quote(f"source {source}:"), path_word(host, source)
        yield f'printf "%s %s\\n" {label} "$(cksum <{word})"'
    globs = [each.name for each in declared if each.kind == "package"]
    globs += [*packages, *(each.name for each in owners), *(file.cache for file in fill.written)]
    imported = (name for name in versions.of_command(fill) if name != "python")
    names = [name for name in imported if any(fnmatch.fnmatch(name, glob) for glob in globs)]
    if python := next((each.argv[0] for each in fill.processes if each.argv), None):
        yield f'versions "$1" {shlex.join([python, *names])}'


def _line(dependency: Dependency) -> str:
    label, value = dependency.name, f"${{{dependency.name}-unset}}"
    if dependency.kind in READINGS:
        label, value = dependency.kind, READINGS[dependency.kind]
    return f'printf "%s\\n" "{"key " * dependency.in_key}{label}: {value}"'


def _sources(fill: Evidence, caches: Sequence[Place]) -> Iterator[str]:
    """Yield the user's own sources of what was built into these caches. Generated ones are gone."""
    for build in fill.builds:
        holders = [cache.path for cache in caches if within(build.output or "", cache.path)]
        if holders and not within(build.source, holders[0]) and os.path.isfile(build.source):
            yield build.source
