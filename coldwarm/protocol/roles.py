"""The role of a cache layer, which says how its files count towards a verdict."""

from typing import Literal

# program:   the program's own graphs and kernels
# toolchain: probes, headers and helpers; reusing them earns nothing, rebuilding them counts
# driver:    kernels of libraries; as toolchain, unless the program has nothing else
# scratch:   the temp folder; a cache only where a compiler has written to it
# inert:     locks, logs and sources, which count for size alone
Role = Literal["program", "toolchain", "driver", "scratch", "inert"]
