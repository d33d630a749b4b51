"""What a server's output says of a failure."""

import itertools
import re
from collections.abc import Iterable, Mapping

SHOWN_LINES = 8
TRACEBACK = "Traceback (most recent call last):"
CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
# A server raises these when it is stopped, or when it loses a client.
INTERRUPTIONS = re.compile(
    r"([\w.]+\.)?(KeyboardInterrupt|SystemExit|CancelledError|SignalException"
    r"|BrokenPipeError|ConnectionResetError)\b"
)


def last_lines(tails: Mapping[str, str]) -> list[str]:
    """Return the last lines of each stream. No line is cut, so that secrets can still be found."""
    shown = []
    for name in ("stdout", "stderr"):
        lines = (line.rstrip() for line in tails.get(name, "").splitlines() if line.strip())
        shown += [line for line, _ in itertools.groupby(lines)][-SHOWN_LINES:]
    return shown


def exception_in(outputs: Iterable[str]) -> str | None:
    """Return the first Python exception that was printed and is not the interruption itself."""
    for output in outputs:
        raised: list[str] = []
        prefix = None  # A logger or a launcher puts this in front of each line.
        for line in output.splitlines():
            if line.endswith(f"C++ {TRACEBACK}"):  # A native handler reports our own signal.
                prefix = None
            elif line.endswith(TRACEBACK):
                prefix = line.removesuffix(TRACEBACK)
            elif prefix is not None:
                if re.match(r"[A-Za-z_][\w.<>]*(: |$)", said := line.removeprefix(prefix)):
                    raised.append(said)
                    prefix = None
            elif any(words in line for words in CHAINED):
                del raised[-1:]  # Only the last exception of a chain was not handled.
        if found := next((said for said in raised if not INTERRUPTIONS.match(said)), None):
            return found
    return None
