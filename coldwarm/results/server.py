"""A server's milestones, in seconds from its spawn."""

from msgspec import Struct


class Answer(Struct, kw_only=True):
    """The first good response to one request. Its latency is with the shape of the same name."""

    name: str
    first_byte_s: float
    response_s: float
    attempts: int = 1  # more where the server said that it was not ready
    status: int = 200
    bytes: int = 0
    steady_first_byte_s: float | None = None  # from the request, once warm


class Serving(Struct, kw_only=True):
    listening_s: float | None = None
    healthy_s: float | None = None
    health_reply_s: float | None = None  # how long the first 2xx from --ready-url took
    answers: list[Answer] = []


class ProbeBudget(Struct, kw_only=True):
    """A Kubernetes startupProbe that would survive a miss."""

    period_s: int  # periodSeconds
    failure_threshold: int  # failureThreshold
    cold_s: float  # the start that it allows for
    timeout_s: int | None = None  # timeoutSeconds; unknown without --ready-url
