"""Usage: python FOLDER/tool take COMMAND... | restore | restore-in-place

`restore-in-place` is for the run that took the snapshot, whose sandbox is still at its path.
"""

import json
import os
import signal
import sys
import time
from typing import Any

from coldwarm.launch.supervisor import tree

from . import layout, namespace, restore, take
from .layout import Refused


def main() -> None:
    folder, action = os.path.dirname(os.path.abspath(sys.argv[0])), sys.argv[1]
    try:
        namespace.enter()
        status = _take(folder) if action == "take" else _restore(folder, action == "restore")
    except (Refused, OSError) as error:
        why = str(error)
        if isinstance(error, OSError):
            why = ": ".join(map(str, filter(None, [error.filename, error.strerror])))
        if action == "take":
            _write(folder, layout.TAKEN, why)
        else:
            print(f"{layout.FAILED}{why}.", file=sys.stderr, flush=True)
        status = int(action != "take")
    os._exit(status)


def _take(folder: str) -> int:
    others_memory = namespace.own_shared_memory()
    pid = take.start(sys.argv[2:])
    namespace.pass_signals_to(pid)
    reaper = namespace.Reaper(pid)
    if take.becomes_ready(folder, reaper):
        namespace.hand_down_capabilities()
        _write(folder, layout.TAKEN, take.dump(folder, _read(folder, layout.PLAN), others_memory))
    return reaper.status


def _restore(folder: str, with_files: bool) -> int:
    taken = _read(folder, layout.TAKEN)
    namespace.own_shared_memory()
    if with_files:
        restore.mount_files(folder, _read(folder, layout.PLAN))
    namespace.hand_down_capabilities()
    relays = restore.Relay(1), restore.Relay(2)
    restore.restore(folder, taken, relays)
    namespace.pass_signals_to(taken["pid"], is_measured=not with_files)
    if not with_files:
        offset_s = restore.clock_offset_s(taken["pid"]) - restore.clock_offset_s("self")
        _write(folder, layout.RESTORED, {"at": time.monotonic(), "offset_s": offset_s})
    print(layout.RESTORED_LINE, file=sys.stderr, flush=True)
    reaper = namespace.Reaper(taken["pid"])
    reaper.wait()
    tree.send(tree.own_descendants(), signal.SIGKILL)
    for relay in relays:
        relay.thread.join()
    return reaper.status


def _read(folder: str, name: str) -> Any:
    with open(f"{folder}/{name}") as file:
        return json.load(file)


def _write(folder: str, name: str, value: object) -> None:
    with open(f"{folder}/{name}.part", "w") as file:
        json.dump(value, file)
    os.rename(file.name, f"{folder}/{name}")
