"""The worker's entry: `python coldwarm_worker.py REQUEST`.

Answers go to the event file, since frameworks print on stdout. A failure is an event and exit
status 1.
"""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING

from coldwarm.hook.log import emit, events

if TYPE_CHECKING:
    from coldwarm.protocol.requests import Request


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        request: Request = json.load(file)
    try:
        _do(request)
    except (Exception, SystemExit) as error:
        from .failure import report

        report(error)
        sys.exit(1)
    emit(events.Mark(name="done"))


def _do(request: Request) -> None:
    """Run the request's task. A timed start imports no other task."""
    if request["task"] == "start":
        from .tasks import start

        start.main(request)
    else:
        from .tasks import untimed

        getattr(untimed, request["task"])(request)
