"""Report child processes, since a short one can end between two looks of the supervisor."""

from __future__ import annotations

import os

from . import Call, log, observe, places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def watch(subprocess: Any) -> None:
    observe(subprocess.Popen, "_execute_child", before=_spawning, returned=_spawned, optional=True)


def _spawning(call: Call) -> None:
    call.began = log.now()


def _spawned(call: Call) -> None:
    args, pid = call["args"], call["self"].pid
    words = [args] if isinstance(args, str | bytes | os.PathLike) else args
    argv = [os.fsdecode(word) for word in words]
    if call["shell"]:
        argv = argv[0].split()
    log.hold(
        log.events.Child(
            child=pid,
            argv=tuple(argv),
            cwd=os.path.abspath(call["cwd"] or "."),
            search_path=(call["env"] or os.environ).get("PATH"),
            helper=bool(set(log.inside()) - {"imports", "device"}),
        )
    )
    log.named("spawn", "program", call.began, name=places.command(argv), other=pid)
    log.write_held()
