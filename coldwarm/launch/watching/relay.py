"""Pass a program's output on unchanged, and look in it for the line of --ready-when."""

import contextlib
import fcntl
import os
import select
import termios
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coldwarm.launch.supervisor.stream import Stream

STALLED_S = 2.0
MOST_HELD_BYTES = 1 << 20  # No pipe holds more, so the rest is not from the program that exited.


class Relay:
    """Without a pattern it does nothing, and the program writes to the real streams itself.

    With one, the program gets `inlets` as its streams 1 and 2: a terminal for a terminal, and a
    pipe for anything else. Two streams that lead to one place share an inlet, which keeps order.
    """

    def __init__(self, pattern: str | None, matched: Callable[[float], None]) -> None:
        self.inlets: dict[int, int] = {}
        self._targets: dict[int, int] = {}  # Each inlet's far end is copied to a real stream.
        self._streams: dict[int, Stream] = {}
        self._threads: list[threading.Thread] = []
        self._matched = matched
        if pattern is None:
            return
        from coldwarm.launch.supervisor import stream  # The program waits for each import.

        for number in (1, 2):
            with contextlib.suppress(OSError):  # A stream that is closed stays so.
                if not os.get_inheritable(number):  # Its number now belongs to a file of ours.
                    continue
                if 1 in self.inlets and os.path.sameopenfile(1, number):
                    self.inlets[number] = self.inlets[1]
                    continue
                target = os.dup(number)
                source, self.inlets[number] = _terminal() if os.isatty(number) else os.pipe()
                self._targets[source] = target
                self._streams[source] = stream.Stream(os.devnull, pattern, digest=False)
        self.resize()

    def begin(self) -> None:
        """Begin to copy. Each stream has a thread, so that a slow reader holds up only its own."""
        self._close_inlets()
        if self._targets:
            self._over, self._ender = os.pipe()
            self._threads = [
                threading.Thread(target=self._copy, args=[source], daemon=True)
                for source in self._targets
            ]
            for thread in self._threads:
                thread.start()

    def resize(self) -> bool:
        """Give each terminal the size of the real one, and return whether there is any."""
        terminals = [pair for pair in list(self._targets.items()) if os.isatty(pair[1])]
        for source, target in terminals:
            with contextlib.suppress(OSError):
                size = fcntl.ioctl(target, termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(source, termios.TIOCSWINSZ, size)
        return bool(terminals)

    def drain(self, is_hurried: Callable[[], bool]) -> None:
        """Copy what the program wrote before it exited. In a hurry, give a stalled reader up."""
        if self._threads:
            os.close(self._ender)
            for thread in self._threads:
                thread.join(STALLED_S)
                while thread.is_alive():
                    if is_hurried():
                        self._targets = {}
                        return
                    thread.join(STALLED_S)
            os.close(self._over)

    @property
    def is_open(self) -> bool:
        """Return, after `drain`, whether a process that outlived the program may still write."""
        return bool(self._targets)

    def copy_the_rest(self) -> None:
        """Copy until every such process has closed its streams."""
        self._streams.clear()
        while self._targets:
            for source in select.select(list(self._targets), [], [])[0]:
                self._pass_on(source)

    def close(self) -> None:
        self._close_inlets()
        for source in list(self._targets):
            self._close(source)

    def _close_inlets(self) -> None:
        for inlet in set(self.inlets.values()):
            os.close(inlet)
        self.inlets.clear()

    def _close(self, source: int) -> None:
        os.close(self._targets.pop(source))
        os.close(source)

    def _copy(self, source: int) -> None:
        left, last = MOST_HELD_BYTES, 0.0
        while source in self._targets and left > 0:
            stream = self._streams.get(source)
            patience = stream.quiet_s if stream else None
            ready = select.select([source, self._over], [], [], patience)[0]
            data, now = b"", time.monotonic()
            if source in ready:
                data = self._pass_on(source)
                left -= len(data) * (self._over in ready)
            elif ready:
                left = 0
            last = now if data else last
            # An unfinished line that matches counts once nothing follows it.
            if stream and (stream.feed(data) if data else stream.quiet_s):
                self._streams.clear()
                self._matched(last)

    def _pass_on(self, source: int) -> bytes:
        """Copy one piece. If its reader has gone, the program learns that as from a broken pipe."""
        target = self._targets[source]
        try:
            rest = data = os.read(source, 1 << 16)
        except OSError:  # A terminal reports its end as an error.
            rest = data = b""
        while rest:
            try:
                rest = rest[os.write(target, rest) :]
            except BlockingIOError:
                select.select([], [target], [])
            except OSError as error:
                rest = b""  # On a full disk only this piece is lost.
                if isinstance(error, ConnectionError):
                    self._close(source)
        if not data:
            self._close(source)
        return data


def _terminal() -> tuple[int, int]:
    """Return the ends of a terminal that changes no byte, since the real one will do that."""
    source, inlet = os.openpty()
    modes = termios.tcgetattr(inlet)
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(inlet, termios.TCSANOW, modes)
    return source, inlet
