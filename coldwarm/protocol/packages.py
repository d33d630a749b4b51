"""Find the package of a scenario file, which the worker imports and a cluster sends along."""

import os


def relative_depth(source: bytes) -> int:
    """Return the most dots in a relative import, or 0. Using `ast` would slow every start."""
    lines = (line.split(None, 2) for line in source.splitlines() if b"import" in line)
    modules = [words[1] for words in lines if len(words) > 2 and words[0] == b"from"]
    return max((len(module) - len(module.lstrip(b".")) for module in modules), default=0)


def top_package(path: str, source: bytes) -> str | None:
    """Return the folder of the outermost package that holds this file, if one does.

    The file's own folder needs no `__init__.py`, nor does one that a relative import reaches.
    """
    folder, top, level, depth = os.path.dirname(path), None, 1, relative_depth(source)
    while (name := os.path.basename(folder)) and "." not in name:
        if level <= depth or os.path.isfile(os.path.join(folder, "__init__.py")):
            top = folder
        elif level > 1:
            break
        folder, level = os.path.dirname(folder), level + 1
    return top
