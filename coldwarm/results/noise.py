"""What the machine did to a start while its clock ran. Unknown is None."""

from msgspec import Struct


class Noise(Struct, kw_only=True):
    waited_s: float | None = None  # All threads waited this long for a CPU, for any reason.
    stolen_s: float | None = None  # The hypervisor took this much from the start's CPUs.
    throttled_s: float | None = None  # A CPU quota held the start back for this long.
    suspended_s: float | None = None
    other_cores: float | None = None  # Other processes kept this many CPUs busy, on average.
    quota_cores: float | None = None
    # This estimates how much longer the start took because of other work on the machine.
    lost_s: float | None = None
    spoiled: bool | None = None
