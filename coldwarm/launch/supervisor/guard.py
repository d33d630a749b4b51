"""End a start even when its supervisor is killed."""

import contextlib
import ctypes
import fcntl
import os
import signal
import time

from .tree import own_descendants, send

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
KILL_PATIENCE_S = 30.0  # A process that is in a driver call may take long to die.


def fork_under_guard() -> None:
    """Return in a child, the supervisor. This process stays as its guard, and never returns.

    Both are subreapers, so the one that outlives the other has the whole start below it.
    """
    prctl, guard = ctypes.CDLL(None).prctl, os.getpid()
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # An ignored SIGCHLD would be inherited.
    supervisor = os.fork()
    if supervisor == 0:
        os.setsid()  # A signal to one process group must not kill both processes.
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        prctl(PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
        if os.getppid() != guard:
            os._exit(1)
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    code = os.waitstatus_to_exitcode(os.waitpid(supervisor, 0)[1])
    deadline = time.monotonic() + KILL_PATIENCE_S
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                send(own_descendants(), signal.SIGKILL)
                time.sleep(0.01)
    os._exit(code if code >= 0 else 128 - code)


class KillOnExit:
    """Has the kernel kill a process group when this process ends, even if the guard is gone too.

    When one end of a pipe closes, the other end's owner gets a signal of our choice.
    """

    def __init__(self) -> None:
        self._ends = os.pipe()
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def tie_to(self, group: int) -> None:
        # The kernel holds the group itself, so a later one with the same number is safe.
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, -group)
