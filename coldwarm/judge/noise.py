"""Whether other people's load spoiled a start.

Waiting for a CPU proves nothing, since a program's own threads wait behind one another and behind
its quota. Time is lost only where, in one slice, the start waited, no CPU was free, and others ran.
"""

import math
from collections.abc import Iterable

from coldwarm.evidence.observed import HostLoad, LoadSlice
from coldwarm.results.findings import Finding
from coldwarm.results.noise import Noise
from coldwarm.timeline.model import union_s
from coldwarm.value_text import listed, seconds

SPOILING_S = 0.15
SPOILING_SHARE = 0.05
BACKGROUND_CORES = 0.1  # The kernel's work for the start and coldwarm's polling use this much.
ADVICE = (
    "Measure again when the machine is quiet, or give the run CPUs that nothing else uses, "
    "as with a cpuset or an exclusive node."
)


def spoils(lost_s: float, start_s: float) -> bool:
    """Return whether a start must be discarded. The rule is the same for every cause of loss."""
    return lost_s > max(SPOILING_S, SPOILING_SHARE * start_s)


def judge_noise(load: HostLoad, began: float, ended: float) -> Noise:
    """Return the noise from the spawn, `began`, to the moment the clock stopped, `ended`."""
    shares = [(piece, _share(piece, began, ended)) for piece in load.slices]
    shares = [(piece, share) for piece, share in shares if share > 0]
    if not shares:
        return Noise()

    def total(values: Iterable[float | None]) -> float | None:
        summed = 0.0
        for value, (_, share) in zip(values, shares, strict=True):
            if value is None:
                return None
            summed += value * share
        return summed

    pieces, wall_s = [piece for piece, _ in shares], ended - began
    suspended_s = union_s(load.suspensions, began, ended)
    delay_s = total(_delay_s(piece, load.quota_cores) for piece in pieces)
    lost_s = min(suspended_s + (delay_s or 0.0), wall_s) + load.slept_s
    spoiled = spoils(lost_s, wall_s)
    known = spoiled or delay_s is not None
    others_s = total(piece.others_s for piece in pieces)
    return Noise(
        waited_s=total(piece.waited_s for piece in pieces),
        stolen_s=total(piece.stolen_s for piece in pieces),
        throttled_s=total(piece.throttled_s for piece in pieces),
        suspended_s=suspended_s + load.slept_s,
        other_cores=None if others_s is None else others_s / wall_s,
        quota_cores=load.quota_cores,
        lost_s=lost_s if known else None,
        spoiled=spoiled if known else None,
    )


def _share(piece: LoadSlice, began: float, ended: float) -> float:
    inside = min(piece.ended, ended) - max(piece.began, began)
    return inside / (piece.ended - piece.began) if inside > 0 else 0.0


def _delay_s(piece: LoadSlice, quota_cores: float | None) -> float | None:
    """Return how much sooner the slice's work would have been done on a machine of its own."""
    ran, waited, others, idle = piece.ran_s, piece.waited_s, piece.others_s, piece.idle_s
    if waited is None or others is None or idle is None:
        return None
    length = piece.ended - piece.began
    background = BACKGROUND_CORES * length
    if piece.throttled_s:
        # The start waited for its quota, so only processes that share the quota took from it.
        denied = min(waited, (piece.others_in_quota_s or 0.0) - background)
    else:
        denied = min(waited - idle, others - background)
    stolen = (piece.stolen_s or 0.0) * ran / (ran + others) if ran else 0.0
    allowed = math.inf if quota_cores is None else quota_cores * length
    denied = min(max(denied, 0.0) + stolen, allowed - ran)
    return min(length, ran + waited + stolen) * denied / (ran + denied) if denied > 0 else 0.0


def host_busy(noise: Noise, start: str = "The start") -> Finding:
    """Report why a start was spoiled. `start` names it, and begins the message."""
    causes = []
    notable_s = (noise.lost_s or 0.0) / 10
    if (noise.suspended_s or 0.0) > notable_s:
        causes.append(f"it was suspended for {seconds(noise.suspended_s)}")
    if (noise.lost_s or 0.0) - (noise.suspended_s or 0.0) > notable_s:
        if (noise.other_cores or 0.0) > BACKGROUND_CORES and (noise.waited_s or 0.0) > notable_s:
            causes.append(
                f"other processes kept {noise.other_cores:.1f} CPUs busy while its threads "
                f"waited {seconds(noise.waited_s)} for one"
            )
        if (noise.throttled_s or 0.0) > notable_s:
            causes.append(f"it shared a quota of {noise.quota_cores:g} CPUs that ran out")
        if (noise.stolen_s or 0.0) > notable_s:
            causes.append(f"the hypervisor took {seconds(noise.stolen_s)} of CPU time")
    why = listed(causes, nothing="it had to share its CPUs")
    message = f"{start} lost about {seconds(noise.lost_s)} to the machine: {why}."
    return Finding(code="host-busy", message=message, advice=ADVICE)
