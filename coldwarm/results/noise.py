"""What the machine did to a start while its clock ran. Unknown is None."""

from msgspec import Struct


class Noise(Struct, kw_only=True):
    waited_s: float | None = None  # for a CPU, over all threads, also behind one another
    stolen_s: float | None = None  # by the hypervisor, over the CPUs that it may use
    throttled_s: float | None = None  # by a CPU quota, over those CPUs
    suspended_s: float | None = None
    other_cores: float | None = None  # how many CPUs other processes kept busy, on average
    quota_cores: float | None = None
    # How much longer the start took for all that was not its own doing. An estimate.
    lost_s: float | None = None
    spoiled: bool | None = None
