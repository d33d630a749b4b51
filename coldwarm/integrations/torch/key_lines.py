"""Split the lines "[hash] name: value" in which torch describes a key."""

import ast
import re
from collections.abc import Iterable

CODE_FIELD = re.compile(r"""'_code': ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def components(lines: Iterable[str]) -> dict[str, tuple[str, str]]:
    found = {}
    for line in lines:
        digest, _, rest = line[1:].partition("] ")
        name, _, value = rest.partition(": ")
        if name == "torch_version":  # Its value is the raw bytes of a hash.
            value = f"the sources with the hash {digest[:12]}"
        elif name == "gm":  # torch appends "x = None" to a graph's lines, to free memory.
            value = re.sub(r";  (\w+ = )+None$", "", _only_code(value), flags=re.M)
        elif value.startswith("TensorMetadata("):  # Each field gets a line of its own.
            value = re.sub(r", (?=(?!index=)\w+=)", "\n", value[len("TensorMetadata(") : -1])
        found[name] = (digest, value)
    return found


def _only_code(graph: str) -> str:
    """With a Triton kernel of the user's, torch prints all of a graph's fields, weights too."""
    if not graph.startswith("({"):
        return graph
    found = CODE_FIELD.search(graph)
    return ast.literal_eval(found[1]) if found else "(its code could not be read)"
