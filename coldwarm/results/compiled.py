"""The table `compiled`: how many graphs each function made, and what differed between them."""

from msgspec import Struct

NOTHING_SEEN = "nothing that coldwarm can see"  # `varies` has this where no difference is known.


class VaryingSize(Struct, kw_only=True):
    """One dimension of one argument, whose size differed between a function's graphs."""

    argument: str  # This is its path from the function's parameters, as in "batch['ids']".
    dimension: int
    seen: list[int]  # The graphs were made for these sizes, which are in ascending order.


class Compiled(Struct, kw_only=True):
    """One compiled function. Of several processes, the one that made the most graphs counts."""

    name: str
    where: str = ""  # This is the user's line that defines it, or that calls a library's function.
    graphs: int  # One start traced it this many times.
    cold_s: float | None = None  # Tracing, loading and compiling all its graphs took this long.
    warm_s: float | None = None
    varies: list[str] = []  # Each phrase names one thing that differed between the graphs.
    sizes: list[VaryingSize] = []  # These are the sizes among those things.
