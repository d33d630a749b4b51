"""What the programs in front of the supervisor share."""

import contextlib
import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

REFUSED = 125


def arguments() -> tuple[dict[str, Any], list[str]]:
    """Return the plan and the command after it. The first argument is the package's folder."""
    return json.loads(sys.argv[2]), sys.argv[3:]


def refuse(error: OSError) -> NoReturn:
    """Answer in the supervisor's place that the start was not made."""
    reason = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    with contextlib.suppress(OSError):
        sys.stdin.buffer.readline()  # Otherwise the parent's request would meet a closed pipe.
        os.write(1, json.dumps({"report": {"refused": reason or str(error)}}).encode())
    os._exit(REFUSED)


def become(command: list[str], set_up: Callable[[], None]) -> NoReturn:
    try:
        set_up()
        os.execvp(command[0], command)
    except OSError as error:
        refuse(error)


def spawn(command: list[str], set_up: Callable[[], None]) -> int:
    """Start the command in a child. Signals are passed on, so that this process can tidy up."""
    child = os.fork()
    if not child:
        become(command, set_up)

    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, pass_on)
    return child


def wait(child: int) -> int:
    """Wait for the child, and return its exit status as a shell gives it."""
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    return code if code >= 0 else 128 - code
