"""Whether a start paid for things that happen only once on a machine, and so must be repeated."""

from coldwarm.evidence.model import Evidence

MOST_READ_BYTES = 32 << 20
MOST_BYTECODE_SHARE = 0.02
LEAST_BYTECODE_S = 0.02


def bytecode_s(start: Evidence) -> float:
    """What compiling Python source cost the start, up to its result."""
    spans = [s for s in start.spans if s.part == "bytecode" and s.pid not in start.helpers]
    return sum(s.t - s.began for s in spans if start.ready is None or s.t <= start.ready)


def lasting_bytecode_s(start: Evidence) -> float:
    """The part of that which a worker's next start will pay again."""
    return bytecode_s(start) - (start.answers.bytecode_kept_s or 0.0)


def waited_for_disk(start: Evidence) -> bool:
    return start.disk_read_bytes > MOST_READ_BYTES


def compiled_source(start: Evidence) -> bool:
    took_s = (start.ready or start.spawned) - start.spawned
    return bytecode_s(start) > max(MOST_BYTECODE_SHARE * took_s, LEAST_BYTECODE_S)


def wrote_bytecode(cold: Evidence, warm: Evidence) -> bool:
    """Where none can be written, the warm start pays as well, and that belongs in both figures."""
    return compiled_source(cold) and bytecode_s(warm) < bytecode_s(cold) / 2
