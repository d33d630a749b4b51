"""Keep a coldwarm that another coldwarm has started from outliving it."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable

PR_SET_PDEATHSIG = 1


def ending_with_this_process() -> Callable[[], None]:
    """Return a `preexec_fn` under which the child gets SIGTERM when this process dies."""
    parent = os.getpid()

    def in_child() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())  # Ray blocks SIGINT, which is inherited.
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
        if os.getppid() != parent:
            os._exit(1)

    return in_child
