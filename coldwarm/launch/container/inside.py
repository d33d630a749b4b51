"""Questions that only a container of the image can answer.

The text of this file is given to the image's own Python, of any version from 3.6, with the name of
a function and its keywords as JSON. It prints the answer as JSON.
"""

import glob
import json
import os
import re
import shutil
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_FOUND = 2000


def probe(folder: str, programs: "list[str]") -> "dict[str, Any]":
    """Describe the user and the Python, and leave a file in the folder that is shared."""
    try:
        open(os.path.join(folder, "seen"), "w").close()
        owner = list(os.stat(folder)[4:6])
    except OSError:
        owner = None
    try:
        import pwd

        name = pwd.getpwuid(os.getuid())[0]
    except (ImportError, KeyError):
        name = None
    return {
        "python": sys.executable,
        "version": sys.version_info[:2],
        "ids": [os.getuid(), os.getgid()],
        "user_name": name,
        "owner": owner,
        "home": os.path.expanduser("~"),
        "cores": len(os.sched_getaffinity(0)),
        "clock": time.monotonic(),
        "programs": {each: shutil.which(each) for each in programs},
    }


def chown(folders: "list[str]", ids: "list[int]") -> None:
    for folder in folders:
        for parent, inner, files in os.walk(folder):
            for name in [".", *inner, *files]:
                os.lchown(os.path.join(parent, name), *ids)


def compile_sources(paths: "list[str]") -> None:
    import py_compile

    for path in paths:
        py_compile.compile(path)


def metadata(folders: "list[str]") -> "dict[str, str]":
    """Return the text of the files that describe the packages in these folders."""
    found = {}
    for folder in folders:
        for name in ("METADATA", "PKG-INFO", "RECORD", "top_level.txt", "requires.txt"):
            for path in glob.glob(os.path.join(glob.escape(folder), "*-info", name)):
                if os.access(path, os.R_OK):
                    with open(path, encoding="utf-8", errors="replace") as file:
                        found[path] = file.read()
    return found


def find(patterns: "dict[str, str]") -> "dict[str, list[str]]":
    """Return the image's files whose paths match each of the patterns."""
    compiled = {name: re.compile(pattern) for name, pattern in patterns.items()}
    found: dict[str, list[str]] = {name: [] for name in patterns}
    for parent, inner, files in os.walk("/"):
        inner[:] = [name for name in inner if parent != "/" or name not in ("proc", "sys", "dev")]
        for path in (os.path.join(parent, name) for name in files):
            for name, pattern in compiled.items():
                if len(found[name]) < MOST_FOUND and pattern.search(path):
                    found[name].append(path)
    return found


def access(files: "list[str]", folders: "list[str]") -> "dict[str, Any]":
    """Say what keeps this user from each file, and where each folder is and if it takes files."""

    def nearest(path: str) -> str:
        return path if os.path.exists(path) else nearest(os.path.dirname(path))

    def obstacle(path: str) -> "list[Any]":
        info = os.stat(nearest(path))
        return [nearest(path), info.st_mode & 0o777, info.st_uid]

    return {
        "closed": {path: obstacle(path) for path in files if not os.access(path, os.R_OK)},
        "real": {path: os.path.realpath(path) for path in folders},
        "writable": [path for path in folders if os.access(nearest(path), os.W_OK | os.X_OK)],
    }


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
