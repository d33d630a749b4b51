"""Tell a file in which a cache counts its uses from one of its entries."""

import re

LARGEST_COUNTER_BYTES = 4096  # A cache may note each use in a file of this size.
NUMBER = re.compile(rb"\d+(?:\.\d+)?")
USE = re.compile(
    rb"(?<![a-z])(hits?|uses|usage|(last)?used|(last)?access(ed|es)?|atime|lru|count(er)?s?"
    rb"|stat(istic)?s)(?![a-z])",
    re.IGNORECASE,
)


def is_counter(name: str, before: bytes | None, after: bytes, entries_read: int) -> bool:
    """Return whether a start that read other entries only noted that in this small file.

    An entry that is built again comes out the same, or differs in a time or a process's id.
    """
    if before == after:
        return False
    if USE.search(name.encode(errors="replace")):
        return True
    if before is None or NUMBER.split(before) != NUMBER.split(after):
        return False
    pairs = zip(NUMBER.findall(before), NUMBER.findall(after), strict=True)
    rises = (int(new) - int(old) for old, new in pairs if old.isdigit() and new.isdigit())
    return bool(USE.search(after)) or any(0 < rise <= entries_read for rise in rises)
