"""What this kernel allows. Each function tries it, and returns None or the reason for failure."""

import contextlib
import functools
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from coldwarm.evidence.accesses import Place
from coldwarm.launch.outside import prefixes
from coldwarm.launch.workspace import remove, temp_root

NAMESPACE_CURES = (
    "In Docker, allow it with --cap-add SYS_ADMIN --security-opt apparmor=unconfined",
    "An ordinary user needs user namespaces, which Docker's default profile, AppArmor or "
    "the setting user.max_user_namespaces can forbid",
)


@functools.cache
def why_not_traced() -> str | None:
    with _probe_folder() as folder:
        # The test runs in a child, since the supervisor's own calls are not recorded.
        if reason := _refusal(prefixes.traced(folder / "trace"), "(: < /dev/null); :"):
            return reason
        trace = prefixes.read_trace(folder / "trace")
        seen = any(access.path == "/dev/null" for access in trace.accesses)
        return trace.blind or (None if seen else "the kernel reported none of a test's calls")


@functools.cache
def why_no_trials() -> str | None:
    with _probe_folder() as folder:
        return _refusal(prefixes.on_trial([], folder))


def why_not_covered(places: Iterable[Place] = ()) -> str | None:
    """Try to cover these places, or a folder of our own if none is given."""
    with _probe_folder() as folder:
        private = dict.fromkeys(places or [Place(f"{folder}/cache")], folder)
        return _refusal(prefixes.covered(private))


def why_not_read_only() -> str | None:
    with _probe_folder() as folder:
        return _refusal(prefixes.covered({}, [str(folder)]))


@contextlib.contextmanager
def _probe_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="coldwarm-probe-", dir=temp_root()))
    try:
        yield folder
    finally:
        remove(folder)


def _refusal(prefix: list[str], script: str = ":") -> str | None:
    done = subprocess.run(
        [*prefix, "/bin/sh", "-c", script], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode == 0:
        return None
    if done.stdout:
        reason: str = json.loads(done.stdout)["report"]["refused"]
        cure = NAMESPACE_CURES[os.geteuid() != 0]
        return f"{reason}. {cure}" if "namespace failed" in reason else reason
    last_words = done.stderr.strip().rpartition("\n")[2]
    return f"a test of it ended with status {done.returncode}: {last_words}".rstrip(": ")
