"""What a server's output says of a failure."""

import itertools
import re
from collections.abc import Iterable, Mapping

SHOWN_LINES = 8
TRACEBACK = "Traceback (most recent call last):"
CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
# What being stopped, or losing a client, looks like from inside.
INTERRUPTIONS = re.compile(
    r"([\w.]+\.)?(KeyboardInterrupt|SystemExit|CancelledError|SignalException"
    r"|BrokenPipeError|ConnectionResetError)\b"
)


def last_lines(tails: Mapping[str, str]) -> list[str]:
    """The end of each stream, standard error last. No line is cut, so secrets can be found."""
    shown = []
    for name in ("stdout", "stderr"):
        lines = (line.rstrip() for line in tails.get(name, "").splitlines() if line.strip())
        shown += [line for line, _ in itertools.groupby(lines)][-SHOWN_LINES:]
    return shown


def exception_in(outputs: Iterable[str]) -> str | None:
    """The first Python exception that was printed and is not the interruption itself."""
    for output in outputs:
        raised: list[str] = []
        prefix = None  # what a logger or a launcher puts in front of each line
        for line in output.splitlines():
            if line.endswith(f"C++ {TRACEBACK}"):  # a native handler's report of our own signal
                prefix = None
            elif line.endswith(TRACEBACK):
                prefix = line.removesuffix(TRACEBACK)
            elif prefix is not None:
                if re.match(r"[A-Za-z_][\w.<>]*(: |$)", said := line.removeprefix(prefix)):
                    raised.append(said)
                    prefix = None
            elif any(words in line for words in CHAINED):
                del raised[-1:]  # only the end of a chain was not handled
        if found := next((said for said in raised if not INTERRUPTIONS.match(said)), None):
            return found
    return None
