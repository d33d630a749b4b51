"""Child processes, for those that end before the supervisor's next look."""

from __future__ import annotations

import os

from . import Call, log, observe, places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def watch(subprocess: Any) -> None:
    observe(subprocess.Popen, "_execute_child", before=_spawning, after=_spawned, optional=True)


def _spawning(call: Call) -> None:
    call.began = log.now()


def _spawned(call: Call) -> None:
    if call.error is None:
        args = call["args"]
        words = [args] if isinstance(args, str | bytes | os.PathLike) else args
        argv = [os.fsdecode(word) for word in words]
        log.hold(
            log.events.Child(
                child=call["self"].pid,
                argv=tuple(argv[0].split() if call["shell"] else argv),
                cwd=os.path.abspath(call["cwd"] or "."),
                search_path=(call["env"] or os.environ).get("PATH"),
                helper=bool(set(log.inside()) - {"imports", "device"}),
            )
        )
        name = places.command(argv[0].split() if call["shell"] else argv)
        log.named("spawn", "program", call.began, name, call["self"].pid)
        log.write_held()
