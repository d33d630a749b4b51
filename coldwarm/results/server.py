"""A server's milestones, in seconds from its spawn."""

from msgspec import Struct


class Answer(Struct, kw_only=True):
    """The first good response to one request. Its latency is with the shape of the same name."""

    name: str
    first_byte_s: float
    response_s: float
    attempts: int = 1  # There are more if the server said that it was not ready.
    status: int = 200
    bytes: int = 0
    steady_first_byte_s: float | None = None  # A warm server took this long from the request.


class Serving(Struct, kw_only=True):
    listening_s: float | None = None
    healthy_s: float | None = None
    health_reply_s: float | None = None  # The first 2xx from --ready-url took this long.
    answers: list[Answer] = []
    workers: int | None = None  # Only a server that forks has these three.
    first_worker_s: float | None = None  # A worker is ready once it takes connections.
    last_worker_s: float | None = None  # This is None if one was not ready when it was stopped.


class ProbeBudget(Struct, kw_only=True):
    """A Kubernetes startupProbe that would survive a miss."""

    period_s: int  # Kubernetes calls this periodSeconds.
    failure_threshold: int  # Kubernetes calls this failureThreshold.
    cold_s: float  # The probe allows for a start of this length.
    timeout_s: int | None = None  # This is timeoutSeconds. It needs --ready-url.
