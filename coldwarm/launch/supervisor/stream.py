"""A start's output, in bounded memory."""

import contextlib
import hashlib
import re

LOG_HEAD_BYTES = 4 << 20
LOG_TAIL_BYTES = 64 << 10
LONGEST_LINE = 64 << 10
SHOWN_BYTES = 4000
# An unfinished line counts as whole after this long: "Name? " soon, but "loaded 1" much later.
PROMPT_QUIET_S = 1.0
WORD_QUIET_S = 4.0
ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-Z\\^-~])")


class Stream:
    """One output stream: its start and end go to a log, and its lines are searched."""

    def __init__(self, path: str, pattern: str | None, digest: bool) -> None:
        self.tail, self.line = b"", b""
        self.size = 0
        self.pattern = re.compile(pattern, re.MULTILINE) if pattern else None
        self.hash = hashlib.sha256() if digest else None
        self.quiet_s: float | None = None  # This is set while the unfinished line matches.
        self.path = path
        self._log(b"", "wb")

    def feed(self, data: bytes) -> bool:
        """Take more output, and say whether a line of it matches, however that line goes on."""
        if self.size < LOG_HEAD_BYTES:
            self._log(data[: LOG_HEAD_BYTES - self.size])
        self.size += len(data)
        self.tail = (self.tail + data[-LOG_TAIL_BYTES:])[-LOG_TAIL_BYTES:]
        if self.hash:
            self.hash.update(data)
        if not self.pattern:
            return False
        whole, _, rest = (self.line + data).replace(b"\r", b"\n").rpartition(b"\n")
        self.line, self.quiet_s = rest[-LONGEST_LINE:], None
        if whole and self._matches(whole.decode(errors="replace") + "\n"):
            return True
        line = self.line.decode(errors="replace")
        if not line or not self._matches(line):
            return False
        self.quiet_s = WORD_QUIET_S if ESCAPES.sub("", line)[-1:].isalnum() else PROMPT_QUIET_S
        return all(self._matches(line + more) for more in "0a .")

    def _matches(self, text: str) -> bool:
        assert self.pattern
        coloured = "\x1b" in text
        return bool(
            self.pattern.search(text) or (coloured and self.pattern.search(ESCAPES.sub("", text)))
        )

    def since(self, size: int) -> str:
        """Return what came after the first `size` bytes and is still held, without colours."""
        held = self.tail[max(len(self.tail) - (self.size - size), 0) :]
        return ESCAPES.sub("", held.decode(errors="replace"))

    def last(self) -> str:
        """Return the last lines. A line that is cut is left out, since it may be half a secret."""
        text = self.since(self.size - SHOWN_BYTES)
        rest = text.partition("\n")[2] if self.size > SHOWN_BYTES else ""
        return rest if rest.strip() else text

    def save(self) -> str:
        """Finish the log, and return the last lines."""
        unlogged = self.size - LOG_HEAD_BYTES
        if unlogged > len(self.tail):
            self._log(f"\n[{unlogged - len(self.tail)} bytes left out]\n".encode())
        if unlogged > 0:
            self._log(self.tail[-unlogged:])
        return self.last()

    def _log(self, data: bytes, mode: str = "ab") -> None:
        with contextlib.suppress(OSError), open(self.path, mode, buffering=0) as log:
            log.write(data)
