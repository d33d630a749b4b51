"""What was seen of a start from outside it. Moments are on the monotonic clock."""

from msgspec import Struct

from coldwarm.results.server import Answer, Serving
from coldwarm.results.steady import Steady


class SeenPython(Struct, frozen=True, kw_only=True):
    """How an interpreter was started. This explains why the hook did not reach it."""

    argv: tuple[str, ...]
    executable: str
    env: dict[str, str]  # Only the variables that carry the hook are kept.
    starter: str = ""  # This script or program started it.


class SeenProcess(Struct, frozen=True, kw_only=True):
    """A process of the start. One that lives for under 50 ms can be missed."""

    pid: int
    parent: int | None  # The command has none, and neither has an orphan whose parent was not seen.
    argv: tuple[str, ...]  # This is its last command line, which may hold secrets.
    began: float
    ended: float | None  # This is None if the process could not be ended.
    cpu_s: float | None = None  # The process itself had run this long when it was last read.
    python: SeenPython | None = None  # A fork has none, since it has its parent's hook.
    threads: int = 1  # It had at most this many whenever it was read.


class LoadSlice(Struct, frozen=True, kw_only=True):
    """A stretch of a start. Seconds are summed over threads or CPUs; None is unknown."""

    began: float
    ended: float
    ran_s: float
    waited_s: float | None = None  # The start's threads waited this long for a CPU.
    others_s: float | None = None  # Other processes ran this long on the start's CPUs.
    idle_s: float | None = None  # Those CPUs were idle for this long.
    stolen_s: float | None = None  # The hypervisor took this much from those CPUs.
    throttled_s: float | None = None  # The CPU quota held the start back for this long.
    others_in_quota_s: float | None = None  # Other processes ran this long under the same quota.


class HostLoad(Struct, frozen=True, kw_only=True):
    """What the machine did to a start."""

    slices: tuple[LoadSlice, ...] = ()
    suspensions: tuple[tuple[float, float], ...] = ()  # These pairs of times may overlap.
    slept_s: float = 0.0  # The machine slept this long, which the monotonic clock leaves out.
    quota_cores: float | None = None


class Response(Struct, frozen=True, kw_only=True):
    """The first good response to one request."""

    name: str
    began: float  # The request was first tried at this time.
    sent: float  # The attempt that succeeded was sent at this time.
    first_byte: float  # The first byte of the body came at this time.
    ended: float
    client_port: int | None = None  # This tells which worker took the connection.
    attempts: int = 1
    status: int = 200
    content_type: str = ""
    size: int = 0
    sha256: str = ""
    body: bytes | None = None  # This is None if the body was too large to keep.
    steady: Steady | None = None
    steady_first_byte_s: float | None = None


class ServerEvents(Struct, frozen=True, kw_only=True):
    """A server's milestones, as far as it got."""

    listening: float | None = None  # One of its ports first accepted a connection then.
    healthy: float | None = None
    health_reply_s: float | None = None  # The first good reply to --ready-url took this long.
    health_client_port: int | None = None
    ready_line: float | None = None
    ready: float | None = None
    responses: tuple[Response, ...] = ()
    answered: float | None = None  # By then it was ready and had answered each request once.
    awaited: str | None = None  # The client was still waiting for this when the start ended.
    error: str | None = None  # This describes an answer that waiting would not mend.

    @property
    def first_response(self) -> float | None:
        return self.responses[0].ended if self.responses else None

    def as_stored(self, spawned: float) -> Serving:
        return Serving(
            listening_s=None if self.listening is None else self.listening - spawned,
            healthy_s=None if self.healthy is None else self.healthy - spawned,
            health_reply_s=self.health_reply_s,
            answers=[
                Answer(
                    name=response.name,
                    first_byte_s=response.first_byte - spawned,
                    response_s=response.ended - spawned,
                    attempts=response.attempts,
                    status=response.status,
                    bytes=response.size,
                    steady_first_byte_s=response.steady_first_byte_s,
                )
                for response in self.responses
            ],
        )


class Ending(Struct, frozen=True, kw_only=True):
    """Work that the end of a start cut short. Commands are whole, with any secrets."""

    busy: tuple[tuple[str, ...], ...] = ()  # These were computing when it was asked to stop.
    writing: tuple[str, ...] = ()  # These files were open for writing at that moment.
    raised: str | None = None  # The server printed this exception while it was stopping.
    cut_off: tuple[tuple[str, ...], ...] = ()  # These outlived the command, and were ended.
