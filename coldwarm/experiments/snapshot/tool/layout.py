"""The names in a snapshot's folder, and what its two JSON files hold."""

from typing import TypedDict

TOOL = "tool"
IMAGE = "image"  # CRIU writes this folder.
FILES = "files"  # This is the sandbox as it was at the dump.
SHARED_MEMORY = "shm"
READY = "ready"  # Once this exists, the program is dumped.
PLAN = "plan.json"
TAKEN = "taken.json"
RESTORED = "restored.json"  # Only a timed restore writes this.
RESTORED_LINE = "The snapshot is restored."
FAILED = "The snapshot cannot be restored: "


class Plan(TypedDict):
    run_folder: str  # This folder of the run holds the sandbox.
    sandbox: str
    covered: dict[str, str]  # At each of these paths, the program sees that folder of the sandbox.


class Taken(TypedDict):
    pid: int
    on_gpu: list[int]
    streams: list[str]  # These were the names of stdout and stderr, as in "pipe:[12]".
    listening: list[tuple[str, int]]
    connections: list[str]  # Each is a phrase, such as "serve.py to 127.0.0.1:5432".
    reopened: dict[str, int]  # These logs and lock files, with these modes, must exist.
    dump_s: float


class Refused(Exception):
    """The snapshot cannot be taken or restored. The message is a clause that says why."""
