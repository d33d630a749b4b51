"""The worker's entry: `python coldwarm_worker.py REQUEST`.

REQUEST is a JSON file whose "task" names a module here, with a `main(request)`. Answers go to
the event file, since frameworks print on stdout. A failure is an event and exit status 1.
"""

from __future__ import annotations

import importlib
import json
import sys

from .probes import log


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        request = json.load(file)
    try:
        importlib.import_module(f"{__package__}.{request['task']}").main(request)
    except (Exception, SystemExit) as error:
        from .failure import report

        report(error, request.get("path"))
        sys.exit(1)
    log.emit("mark", name="done")
