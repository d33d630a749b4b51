"""What a measured process must know of the integrations.

These are only the types. A run writes the real values into its own copy of this file.
"""

from coldwarm.protocol.parts import Part

PROBES: dict[str, list[tuple[str, str]]] = {}  # A module maps to its probes' modules and functions.
TIMERS: dict[str, list[tuple[str, Part, str]]] = {}  # A module maps to functions, parts and names.
COMPILER_MODULES: tuple[str, ...] = ()  # Eager code does not have the cost of importing these.
CACHE_VARIABLES: dict[str, str] = {}  # A variable maps to the cache that it moves.
PACKAGES: tuple[str, ...] = ()
ERROR_FOOTERS: tuple[str, ...] = ()
