"""Wait until a server is ready, send it its requests, and have it stopped."""

import threading
import time
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from coldwarm.evidence.observed import Response, ServerEvents
from coldwarm.launch.plan import Command
from coldwarm.launch.server.exchange import NoReply, Reply, exchange
from coldwarm.launch.server.latency import with_latency
from coldwarm.launch.server.options import Http, Port, Repeats, Request
from coldwarm.launch.server.ports import NewSocket, listening_host

NOT_YET = {408, 425, 429, 502, 503, 504}
# Some servers answer 404 or 500 while they load, and a port forwarder drops connections. Such an
# answer is final once it has lasted this long with the server all but idle.
GIVE_UP_S = 10.0
IDLE_CORES, IDLE_WINDOW_S = 0.25, 0.5
WORKER_POLL_S = 0.1
ERROR_OUTPUT_S = 0.5  # A server that has failed gets this long to print why, or to die.


class StartEnded(Exception):
    """The start has ended."""


class WrongAnswer(Exception):
    """The server gave an answer that waiting would not mend."""


class Client:
    """A server's client. `run` needs a thread of its own, and `served` shows its progress."""

    def __init__(
        self,
        command: Command,
        repeats: Repeats | None,
        timeout: float,
        tell: Callable[[str], None],
        cpu_s: Callable[[], float],
        new_socket: NewSocket,
        workers_loading: Callable[[], bool] = lambda: False,
    ) -> None:
        self.served = ServerEvents()
        self.when_answered: Callable[[], None] | None = None
        ready_when, ready_port, http = (
            command.ready_when,
            command.ready_port,
            command.http or Http(),
        )
        self._new_socket, self._workers_loading = new_socket, workers_loading
        self._ready_when, self._http, self._repeats = ready_when, http, repeats
        self._timeout, self._tell, self._cpu_s = timeout, tell, cpu_s
        self._ready_ports = [Port(ready_port)] if ready_port else []
        self._ready_ports += [http.health.port] if http.health else []
        if not (self._ready_ports or ready_when):
            self._ready_ports = [http.requests[0].port]
        self._ports = list(dict.fromkeys([*self._ready_ports, *(r.port for r in http.requests)]))
        self._hosts: dict[Port, str] = {}
        self._opened: dict[Port, float] = {}
        self._spawned = 0.0
        self._line: float | None = None
        self._failing_since: tuple[float, float] | None = None  # This is a time and the CPU time.
        self._awaited: deque[tuple[float, str]] = deque(maxlen=64)  # Each has its first time.
        self._over = False
        self._wake = threading.Event()

    def refusal(self) -> str | None:
        """Return an error if one of the ports is in use, since another server would seem ready."""
        taken = next((port for port in self._ports if listening_host(port)), None)
        return f"port {taken.number} is in use before the command starts" if taken else None

    def saw_ready_line(self, when: float) -> None:
        self._line = when
        self._wake.set()

    def end(self) -> None:
        self._over = True
        self._wake.set()

    def served_until(self, killed: float | None) -> ServerEvents:
        """Return the milestones up to our own kill. A request that it broke off is not an error."""
        if killed is None or self.served.answered:
            return self.served
        awaited = (what for since, what in reversed(self._awaited) if since < killed)
        return replace(self.served, awaited=next(awaited, None), error=None)

    def run(self, spawned: float) -> None:
        self._spawned = spawned
        try:
            self._await_ready()
            for request in self._http.requests:
                response = self._first_response(request)
                self.served = replace(self.served, responses=(*self.served.responses, response))
            answered = self.served.responses[-1].ended if self.served.responses else None
            self.served = replace(self.served, answered=answered or self.served.ready, awaited=None)
            self._await_workers()
            if self.when_answered:
                self._tell("answered")
                self.when_answered()
            if self._repeats:
                self._tell("answered")
                self._repeat(self._repeats)
        except WrongAnswer as error:
            self.served = replace(self.served, error=str(error))
            self._wake.clear()
            self._wake.wait(0 if self._over else ERROR_OUTPUT_S)
        except StartEnded:
            pass
        finally:
            self._tell("stop")

    def _await_ready(self) -> None:
        health = self._http.health
        reply: Reply | NoReply | None = None
        while True:
            over = self._over  # This is read first, so that a line just before the end counts.
            self._probe_ports()
            closed = [port for port in self._ready_ports if port not in self._opened]
            missing = [f"port {port.number} to accept a connection" for port in closed]
            if health and health.port in self._opened and self.served.healthy is None:
                if reply is None:
                    self._await(f"an answer to {health.name}")
                reply = self._ask(health)
                if isinstance(reply, Reply) and reply.is_2xx:
                    took_s = reply.ended - reply.sent
                    self.served = replace(
                        self.served,
                        healthy=reply.ended,
                        health_reply_s=took_s,
                        health_client_port=reply.client_port,
                    )
                else:
                    missing.append(f"a 2xx from {health.name}, which last {reply}")
                    self._give_up_if_idle(health, reply)
            line = self._line
            if self._ready_when and line is None:
                missing.append(f"a line that matches {self._ready_when!r}")
            self.served = replace(self.served, ready_line=line)
            if not missing:
                moments = [line, self.served.healthy, *map(self._opened.get, self._ready_ports)]
                self.served = replace(self.served, ready=max(filter(None, moments)))
                return
            self._await(" and for ".join(missing))
            self._pause(over)

    def _first_response(self, request: Request) -> Response:
        self._await(f"port {request.port.number} to accept a connection for {request.name}")
        while self._probe_ports() and request.port not in self._opened:
            self._pause(self._over)
        self._await(f"an answer to {request.name}")
        was_ready = bool(self._http.health or self._ready_when or self.served.responses)
        began, attempts, self._failing_since = time.monotonic(), 1, None
        while not (isinstance(reply := self._ask(request), Reply) and reply.good):
            if self._over:
                raise StartEnded
            if reply.status not in NOT_YET if isinstance(reply, Reply) else was_ready:
                raise WrongAnswer(f"{request.name} {reply}")
            self._await(f"a 2xx from {request.name}, which last {reply}")
            self._give_up_if_idle(request, reply)
            self._pause(self._over)
            attempts += 1
        return Response(
            name=request.name,
            began=began,
            sent=reply.sent,
            first_byte=reply.first_byte,
            ended=reply.ended,
            client_port=reply.client_port,
            attempts=attempts,
            status=reply.status,
            content_type=reply.content_type,
            size=reply.size,
            sha256=reply.sha256,
            body=reply.body if len(reply.body) == reply.size else None,
        )

    def _await_workers(self) -> None:
        """Let the other workers load, or they would slow the repeats and lose their caches."""
        now = time.monotonic()
        deadline = now + min(max(now - self._spawned, GIVE_UP_S), 0.9 * self._timeout)
        while not self._over and time.monotonic() < deadline and self._is_loading():
            self._tell("answered")  # The supervisor's timeout begins anew.
            time.sleep(WORKER_POLL_S)

    def _is_loading(self) -> bool:
        if not (self._repeats and self._repeats.when_idle):
            return self._workers_loading()
        used_s = self._cpu_s()
        time.sleep(IDLE_WINDOW_S)
        return self._cpu_s() - used_s > IDLE_CORES * IDLE_WINDOW_S

    def _repeat(self, repeats: Repeats) -> None:
        deadline = time.monotonic() + 0.9 * self._timeout  # The supervisor's comes later.
        pairs = zip(self.served.responses, self._http.requests, strict=True)
        timed = [with_latency(a, r, self._hosts[r.port], repeats, deadline) for a, r in pairs]
        self.served = replace(self.served, responses=tuple(timed))

    def _probe_ports(self) -> bool:
        """Note the ports that have opened, and return whether one is still closed."""
        for port in self._ports:
            if (
                port not in self._opened
                and not self._over
                and (host := listening_host(port, self._new_socket))
            ):
                self._hosts[port], self._opened[port] = host, time.monotonic()
                self.served = replace(self.served, listening=min(self._opened.values()))
        return len(self._opened) < len(self._ports)

    def _ask(self, request: Request) -> Reply | NoReply:
        if self._over:
            raise StartEnded  # Whatever listens on the port now is not our server.
        try:
            # The supervisor's timeout comes first, and ends the server.
            patience_s = max(self._spawned + self._timeout - time.monotonic(), 0) + 2
            return exchange(request, self._hosts[request.port], patience_s, self._new_socket)
        except NoReply as error:
            return error

    def _give_up_if_idle(self, request: Request, reply: Reply | NoReply) -> None:
        now = time.monotonic()
        if isinstance(reply, Reply) and reply.status in NOT_YET:
            self._failing_since = None
        elif self._failing_since is None:
            self._failing_since = now, self._cpu_s()
        elif now - self._failing_since[0] >= GIVE_UP_S:
            (since, before), self._failing_since = self._failing_since, (now, self._cpu_s())
            if self._failing_since[1] - before < IDLE_CORES * (now - since):
                raise WrongAnswer(f"for {GIVE_UP_S:g} s, {request.name} {reply}")

    def _await(self, what: str) -> None:
        if what != self.served.awaited:
            self._awaited.append((time.monotonic(), what))
            self.served = replace(self.served, awaited=what)

    def _pause(self, over: bool) -> None:
        """Sleep between polls. They cost the server time, so they aim only at 0.5% of accuracy."""
        if over:
            raise StartEnded
        pause = min(max((time.monotonic() - self._spawned) / 200, 0.01), 0.1)
        if self._wake.wait(pause):
            self._wake.clear()
