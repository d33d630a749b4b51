"""What a measured process must know of the integrations.

These are only the types. A run writes the real values into its own copy of this file.
"""

from coldwarm.protocol.parts import Part

PROBES: dict[str, list[tuple[str, str]]] = {}  # a library's module: each probe and its function
TIMERS: dict[str, list[tuple[str, Part, str]]] = {}  # each function with its part and name
COMPILER_MODULES: tuple[str, ...] = ()  # importing these is a cost that eager code does not have
CACHE_VARIABLES: dict[str, str] = {}  # each with the cache that it moves
PACKAGES: tuple[str, ...] = ()
ERROR_FOOTERS: tuple[str, ...] = ()
