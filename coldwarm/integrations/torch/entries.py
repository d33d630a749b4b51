"""Read what an FX graph entry says of its key.

An entry is a pickle, and loading one would run its code. Only its strings are read here.
"""

import itertools
import pickletools
import re
from pathlib import Path

from coldwarm.integrations.torch import key_lines
from coldwarm.plugin import Entry

MOST_MIB = 256
MOST_OPCODES = 2_000_000  # The entry of a large model has about 50,000.
KEY_LINE = re.compile(r"\[[a-z2-7]{20,64}\] \w[^\n]{0,200}?: ")
# These lines are in the script that reproduces the graph, and in the graph's own comments.
VERSION = re.compile(r"^# torch version: (\S+)$", re.M)
VARIABLE = re.compile(r"^os\.environ\['(\w+)'\] = '(.*)'$", re.M)
FRAME = re.compile(r"^ *# File: (\S{1,500}):(\d+) in (\S+), code: ", re.M)


def read(path: Path) -> Entry:
    if path.stat().st_size > MOST_MIB << 20:
        return Entry(why_unread=f"it is larger than {MOST_MIB} MiB")
    strings = _strings(path.read_bytes())
    if not any("CompiledFxGraph" in each for each in strings[:8]):
        raise ValueError("it is no entry of torch's")
    lines = [each for each in strings if KEY_LINE.match(each)]
    script = next((each for each in strings if VERSION.search(each)), "")
    frames = (found for each in strings for found in FRAME.finditer(each))
    frame = next((each for each in frames if "-packages/" not in each[1]), None)
    return Entry(
        name=frame and f"{frame[3]} ({Path(frame[1]).name}:{frame[2]})",
        components=key_lines.components(lines),
        versions={"torch": found[1]} if (found := VERSION.search(script)) else {},
        env=dict(VARIABLE.findall(script)),
    )


def _strings(data: bytes) -> list[str]:
    if not data.startswith(b"\x80"):
        raise ValueError("it is no entry of torch's" if data else "it is empty")
    strings, last = [], ""
    try:
        for opcode, value, _ in itertools.islice(pickletools.genops(data), MOST_OPCODES):
            last = opcode.name
            if "UNICODE" in last and isinstance(value, str):
                strings.append(value)
    except (ValueError, OverflowError):
        raise ValueError("it is cut short or damaged") from None
    if last != "STOP":
        raise ValueError(f"it has over {MOST_OPCODES:,} parts")
    return strings
