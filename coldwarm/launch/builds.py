"""Which child processes are builds, and what each was building."""

import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from coldwarm import registry

COMPILERS = re.compile(
    r"([\w.]+-)*(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran|icx|icpx|nvcc|hipcc|rustc|ptxas)"
    r"(-[0-9.]+|-blackwell)?"
)
SOURCE = re.compile(r".+\.(c|cc|cpp|cxx|c\+\+|C|cu|hip|ptx|ll|f|f90|F90|rs|h|hpp|i|ii|s|S)")
ONLY_ASKS = {"-E", "-M", "-MM", "-fsyntax-only", "--version", "-###", "--dryrun", "--preprocess"}
TAKES_A_VALUE = {"-o", "-include", "-imacros", "-MF", "-MT", "-MQ", "--output-file"}


def pool_marks() -> list[str]:
    """Return the texts that mark the command line of a compiler's pool of workers."""
    return [mark for each in registry.integrations() for mark in each.pools]


class Compilation(NamedTuple):
    source: str
    output: str | None


def compilation(argv: Sequence[str], cwd: str) -> Compilation | None:
    """Return what a compiler builds. Asking for a version, preprocessing and linking give None."""
    if not argv or not COMPILERS.fullmatch(os.path.basename(argv[0])) or ONLY_ASKS & set(argv):
        return None
    sources, output = [], None
    for previous, word in itertools.pairwise(argv):
        if previous in ("-o", "--output-file"):
            output = None if word == "-" else os.path.join(cwd, word)
        elif previous in TAKES_A_VALUE:
            continue
        elif word == "-" or (SOURCE.fullmatch(word) and not word.startswith("-")):
            sources.append(os.path.join(cwd, word))
    if not sources or output == os.devnull:
        return None
    return Compilation(os.path.normpath(sources[0]), output and os.path.normpath(output))
