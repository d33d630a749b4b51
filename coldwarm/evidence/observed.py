"""What was seen of a start from outside it. Moments are on the monotonic clock."""

from msgspec import Struct

from coldwarm.results.server import Answer, Serving
from coldwarm.results.steady import Steady


class SeenProcess(Struct, frozen=True, kw_only=True):
    """A process of the start. One that lives for under 50 ms can be missed."""

    pid: int
    parent: int | None  # None for the command, and for an orphan whose parent was not seen
    argv: tuple[str, ...]  # the last that it had, with any secrets
    began: float
    ended: float | None  # None if it could not be ended
    cpu_s: float | None = None  # its own, when it was last read


class LoadSlice(Struct, frozen=True, kw_only=True):
    """A stretch of a start. Seconds are summed over threads or CPUs; None is unknown."""

    began: float
    ended: float
    ran_s: float
    waited_s: float | None = None  # for a CPU, for whatever reason
    others_s: float | None = None  # what other processes ran, on the CPUs that it may use
    idle_s: float | None = None  # of those CPUs
    stolen_s: float | None = None  # from those CPUs, by the hypervisor
    throttled_s: float | None = None  # by the CPU quota
    others_in_quota_s: float | None = None  # what other processes ran under the same quota


class HostLoad(Struct, frozen=True, kw_only=True):
    """What the machine did to a start."""

    slices: tuple[LoadSlice, ...] = ()
    suspensions: tuple[tuple[float, float], ...] = ()  # from and to; they may overlap
    slept_s: float = 0.0  # the machine's sleep, which the monotonic clock leaves out
    quota_cores: float | None = None


class Response(Struct, frozen=True, kw_only=True):
    """The first good response to one request."""

    name: str
    began: float  # when it was first tried
    sent: float  # the attempt that succeeded
    first_byte: float  # of the body
    ended: float
    attempts: int = 1
    status: int = 200
    content_type: str = ""
    size: int = 0
    sha256: str = ""
    body: bytes | None = None  # None where it was too large to keep
    steady: Steady | None = None
    steady_first_byte_s: float | None = None


class ServerEvents(Struct, frozen=True, kw_only=True):
    """A server's milestones, as far as it got."""

    listening: float | None = None  # the first of its ports that accepted a connection
    healthy: float | None = None
    health_reply_s: float | None = None  # how long that reply took
    ready_line: float | None = None
    ready: float | None = None
    responses: tuple[Response, ...] = ()
    answered: float | None = None  # ready, and every request answered once; repeats follow
    awaited: str | None = None  # what had not come when the start ended
    error: str | None = None  # an answer that waiting would not mend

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

    busy: tuple[tuple[str, ...], ...] = ()  # still computing when the server was asked to stop
    writing: tuple[str, ...] = ()  # files that were open for writing then
    raised: str | None = None  # the exception that the server printed while it was stopping
    cut_off: tuple[tuple[str, ...], ...] = ()  # outlived the command or the grace, and were ended
