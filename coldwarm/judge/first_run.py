"""What a cold start lost to work that a machine does only once, and that is no part of it."""

from collections.abc import Sequence
from typing import NamedTuple

from coldwarm.evidence.model import Evidence
from coldwarm.judge.noise import spoils
from coldwarm.results.findings import Finding
from coldwarm.timeline.parts import parts
from coldwarm.value_text import from_home, seconds

LONG_START_S = 20.0  # A single sample of a longer cold start is not worth making twice.
LEAST_READ_BYTES = 8 << 20  # A start that read less from disk did not wait for it.
# No cache changes these parts, so what they take beyond the warm start's was lost.
READING = ("interpreter_s", "imports_s", "device_s", "build_s", "weights_s")
FETCHING = (*READING, "program_s", "waiting_s", "children_s", "first_run_s")


class Loss(NamedTuple):
    """Seconds that spoil a start, with what they went to."""

    lost_s: float
    work: str  # This completes "lost 2 s to", as "write bytecode" does.
    is_bounded: bool = True  # The loss is a small part of any long start, unlike a download.

    @property
    def reason(self) -> str:
        return f"the cold start lost {seconds(self.lost_s)} to {self.work}"

    def is_tolerated(self, cold: Evidence, runs: int) -> bool:
        """Return whether to report the loss, and spare the user a second long cold start."""
        return self.is_bounded and runs == 1 and cold.lifetime_s >= LONG_START_S

    def finding(self) -> Finding:
        return Finding(
            code="first-run",
            message=f"The cold start includes about {seconds(self.lost_s)} to {self.work}, which "
            "only a machine's first run of this program needs.",
            advice="Measure again, or take more than one sample, for a figure without it.",
        )


def bytecode_s(start: Evidence) -> float:
    """Return what compiling Python source cost the start, up to its result."""
    spans = [s for s in start.spans if s.part == "bytecode" and s.pid not in start.helpers]
    return sum(s.t - s.began for s in spans if start.ready is None or s.t <= start.ready)


def lasting_bytecode_s(start: Evidence) -> float:
    """Return the part of that cost which a worker's next start will pay again."""
    return bytecode_s(start) - (start.answers.bytecode_kept_s or 0.0)


def largest_loss(cold: Evidence, warm: Evidence, made_once: Sequence[str]) -> Loss | None:
    """Return a loss that spoils the cold start, if there is one.

    `made_once` are the files, such as downloads, that it made and later starts only read.
    """
    before, after = parts(cold), parts(warm)

    def excess_s(names: Sequence[str]) -> float:
        return sum(before.get(name, 0.0) - after.get(name, 0.0) for name in names)

    if made_once:
        loss = Loss(excess_s(FETCHING), f"make {from_home(made_once[0])}", is_bounded=False)
        if spoils(loss.lost_s, _clock_s(cold)):
            return loss
    # Where no bytecode can be written, every start pays for it, and it belongs in both figures.
    wrote = bytecode_s(warm) < bytecode_s(cold) / 2
    read = cold.disk_read_bytes - warm.disk_read_bytes > LEAST_READ_BYTES
    costs = {
        "write bytecode": bytecode_s(cold) - bytecode_s(warm) if wrote else 0.0,
        "read its files from disk": max(excess_s(READING), 0.0) if read else 0.0,
    }
    loss = Loss(sum(costs.values()), " and ".join(work for work, cost in costs.items() if cost))
    return loss if spoils(loss.lost_s, _clock_s(cold)) else None


def loss_to_missing_bytecode(*starts: Evidence) -> Loss | None:
    """Return what these starts lost for want of the bytecode that coldwarm supplies from now on."""
    if not any(spoils(bytecode_s(start), _clock_s(start)) for start in starts):
        return None
    return Loss(bytecode_s(starts[0]), "compile Python source", is_bounded=False)


def _clock_s(start: Evidence) -> float:
    return (start.ready or start.spawned) - start.spawned
