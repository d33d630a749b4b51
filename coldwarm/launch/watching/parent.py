"""Stand in for a program: pass its signals on, reap orphans, and end as it ends.

This does for one child what an init does, so it may be a container's first process. All that could
fail runs in a second child, the observer, whose end means nothing to the program.
"""

import contextlib
import ctypes
import os
import resource
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from coldwarm.launch.supervisor.guard import PR_SET_PDEATHSIG
from coldwarm.launch.watching.program import Program

SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
PAUSES = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# The report may take this long after the program's exit, and the second once a signal asks to end.
REPORT_PATIENCE_S, HURRIED_PATIENCE_S = 60.0, 3.0
# The witness is asked for a signal's number, and answers with the pid of its sender or with -1.
# A service manager signals the processes of a unit one by one, so the witness waits a moment.
WITNESS = """\
import os, _signal
while asked := os.read(0, 1):
    got = _signal.sigtimedwait(asked, 0.02)
    os.write(1, b"%d" % (got.si_pid if got else -1))
"""


class Parent:
    """Making one holds back every signal, so that none is lost before there is a program."""

    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._pid, self._prctl = os.getpid(), ctypes.CDLL(None).prctl
        self._inherited = [n for n in map(int, os.listdir("/proc/self/fd")) if _is_inherited(n)]
        self._witness: subprocess.Popen[bytes] | None = None
        self._observer: int | None = None
        self.observer_status: int | None = None

    def before_exec(self) -> None:
        """In the program's process, undo all that this one has done to its signals."""
        self._die_with_parent()
        signal.signal(signal.SIGCHLD, self._on_child)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _die_with_parent(self) -> None:
        """Pass on SIGKILL, which no process can catch."""
        self._prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.getppid() != self._pid:
            os._exit(1)

    def release_files(self) -> None:
        """Close all inherited files but standard error, so that the program's closing one tells."""
        nothing = os.open(os.devnull, os.O_RDWR)
        for number in set(self._inherited) - {2}:
            os.dup2(nothing, number, inheritable=False)
        os.close(nothing)

    def fork_observer(self, program: Program, observe: Callable[[], int]) -> None:
        """Call `observe` in a process of its own. What it returns becomes `observer_status`."""
        self._observer = os.fork()
        if self._observer == 0:
            status = 1
            try:
                self._die_with_parent()
                program.relay.close()
                status = observe()
            finally:
                os._exit(status)

    def wait(self, program: Program) -> int:
        """Wait for the program and then for the observer, and return the program's status."""
        program.relay.begin()
        with contextlib.suppress(OSError):
            # Its words must not hold our name, or a `pkill -f` for us would seem to reach all.
            self._witness = subprocess.Popen(
                [os.path.realpath(sys.executable), "-I", "-S", "-c", WITNESS],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        asked_to_pause = False
        while program.process.returncode is None:
            got = signal.sigwaitinfo(SIGNALS)
            if got.si_signo == signal.SIGCHLD:
                self._reap(program)
            elif got.si_pid != self._pid:
                self._pass_on(got, program)
                asked_to_pause |= got.si_signo in PAUSES
                asked_to_pause &= got.si_signo != signal.SIGCONT
            if asked_to_pause and _is_paused(program):  # A shell waits for this process to pause.
                asked_to_pause = False
                os.kill(self._pid, signal.SIGSTOP)
        self._wait_for_observer(program)
        return program.process.returncode

    def _pass_on(self, got: signal.struct_siginfo, program: Program) -> None:
        pid = program.process.pid
        resized = got.si_signo == signal.SIGWINCH and program.relay.resize()
        with contextlib.suppress(OSError):
            is_due = not self._reached_group(got) or os.getpgid(pid) != os.getpgrp() or resized
            if is_due and got.si_pid != pid:  # What it sends to its parent must not come back.
                os.kill(pid, got.si_signo)

    def _reached_group(self, got: signal.struct_siginfo) -> bool:
        """Return whether the program has this signal already, as after Ctrl-C or `kill -- -PID`.

        A second one makes many servers skip their shutdown. A signal does not say to whom it was
        sent, so an idle process in the same group is asked whether it got the same.
        """
        witness = self._witness
        if witness and witness.stdin and witness.stdout:
            with contextlib.suppress(OSError, ValueError):
                witness.stdin.write(bytes([got.si_signo]))
                if select.select([witness.stdout], [], [], 1.0)[0]:
                    return int(witness.stdout.read(32)) == got.si_pid
            self._witness = None
        return False

    def _reap(self, program: Program) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1])
                if ended[0] == self._observer:
                    self._observer, self.observer_status = None, status
                    program.stop_recording()
                elif ended[0] == program.process.pid and program.process.returncode is None:
                    program.exited(status, lambda: not signal.sigpending().isdisjoint(ENDINGS))

    def _wait_for_observer(self, program: Program) -> None:
        deadline = time.monotonic() + REPORT_PATIENCE_S
        while self._observer and (left := deadline - time.monotonic()) > 0:
            got = signal.sigtimedwait([signal.SIGCHLD, *ENDINGS], left)
            if got and got.si_signo in ENDINGS:
                deadline = min(deadline, time.monotonic() + HURRIED_PATIENCE_S)
            self._reap(program)

    def end(self, status: int, program: Program | None) -> NoReturn:
        """Exit with this status. A negative one is a signal, of which this process then dies."""
        if self._witness:
            self._witness.kill()
            self._witness.wait()
        with contextlib.suppress(OSError):
            if program and program.relay.is_open and os.fork() == 0:
                status = 0
                signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGINT, signal.SIGHUP])
                program.relay.copy_the_rest()
        if status < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The program's core dump must stay.
            if -status in SIGNALS:
                signal.signal(-status, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
            os.kill(self._pid, -status)  # A container's first process survives this.
        os._exit(status if status >= 0 else 128 - status)


def _is_inherited(number: int) -> bool:
    try:
        return os.get_inheritable(number)
    except OSError:
        return False


def _is_paused(program: Program) -> bool:
    flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
    with contextlib.suppress(ChildProcessError):
        return os.waitid(os.P_PID, program.process.pid, flags) is not None
    return False
