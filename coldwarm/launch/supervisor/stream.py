"""A start's output, in bounded memory."""

import contextlib
import hashlib
import re

LOG_HEAD_BYTES = 4 << 20
LOG_TAIL_BYTES = 64 << 10
LONGEST_LINE = 64 << 10


class Stream:
    """One output stream: its start and end go to a log, and its lines are searched."""

    def __init__(self, path: str, pattern: str | None, digest: bool) -> None:
        self.path = path
        self.head, self.tail, self.line = bytearray(), b"", b""
        self.size = 0
        self.pattern = re.compile(pattern, re.MULTILINE) if pattern else None
        self.hash = hashlib.sha256() if digest else None

    def feed(self, data: bytes) -> bool:
        """Take more output, and say whether a line of it matches."""
        self.size += len(data)
        room = max(LOG_HEAD_BYTES - len(self.head), 0)
        self.head += data[:room]
        self.tail = (self.tail + data[room:][-LOG_TAIL_BYTES:])[-LOG_TAIL_BYTES:]
        if self.hash:
            self.hash.update(data)
        if not self.pattern:
            return False
        text = (self.line + data).replace(b"\r", b"\n")
        self.line = text.rpartition(b"\n")[2][-LONGEST_LINE:]
        return self.pattern.search(text.decode(errors="replace")) is not None

    def save(self) -> str:
        """Write the log, and return the last lines."""
        cut = self.size - len(self.head) - len(self.tail)
        gap = f"\n[{cut} bytes left out]\n".encode() if cut else b""
        text = bytes(self.head) + gap + self.tail
        with contextlib.suppress(OSError), open(self.path, "wb") as log:
            log.write(text)
        return text[-4000:].decode(errors="replace")
