"""The namespaces in which a program is dumped and restored, and their first process."""

import contextlib
import ctypes
import os
import signal

from coldwarm.launch.outside import kernel, wrapper
from coldwarm.launch.supervisor import tree

CLONE_NEWPID = 0x20000000
MS_NOSUID_NODEV_NOEXEC = 0xE
PR_SET_PDEATHSIG, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE = 1, 47, 2
CAPABILITY_VERSION = 0x20080522
# These are SETPCAP, SYS_PTRACE, SYS_ADMIN and CHECKPOINT_RESTORE. With SETUID too, CRIU would try
# to become root.
CRIU_CAPABILITIES = (8, 19, 21, 40)
SHM = "/dev/shm"
SCRATCH = f"{SHM}/.snapshot"
PASSED_ON = (
    signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2,
)  # fmt: skip


def enter() -> None:
    """Return as the first process of new namespaces. The caller stays outside, and waits for it."""
    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)  # None may come before its handler.
    kernel.unshare(CLONE_NEWPID)
    alive, holder = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    if first := os.fork():
        for number in PASSED_ON:
            signal.signal(number, lambda number, _: tree.send([first], number))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)
        os._exit(wrapper.wait(first))
    os.close(holder)
    kernel.libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    with contextlib.suppress(BlockingIOError):
        os.read(alive, 1)
        os._exit(1)  # The pipe has ended, so the parent died before that call.
    for number in PASSED_ON:
        signal.signal(number, lambda number, _: os._exit(128 + number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)
    kernel.mount("proc", "/proc", "proc", MS_NOSUID_NODEV_NOEXEC)


def own_shared_memory() -> set[str]:
    """Keep new entries of /dev/shm within the namespace. Return the others, which stay in reach."""
    cwd, outer, names = os.readlink("/proc/self/cwd"), kernel.handle(SHM), set(os.listdir(SHM))
    kernel.mount("tmpfs", SHM, "tmpfs", 0, "mode=1777")
    for name in names:
        source, target = f"{outer}/{name}", f"{SHM}/{name}"
        with contextlib.suppress(FileNotFoundError):
            if os.path.islink(source):
                os.symlink(os.readlink(source), target)
            else:
                (os.mkdir if os.path.isdir(source) else os.mknod)(target)
                kernel.bind(source, target)
    os.chdir(cwd)
    os.mkdir(SCRATCH, 0o700)
    return {*names, os.path.basename(SCRATCH)}


def hand_down_capabilities() -> None:
    """Let the programs that are started from now on keep what CRIU needs in a user namespace."""
    if os.geteuid():
        header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
        kernel.checked(kernel.libc.capget(header, sets), "reading the capabilities")
        sets[2], sets[5] = sets[1], sets[4]  # All that are permitted become inheritable.
        kernel.checked(kernel.libc.capset(header, sets), "handing down the capabilities")
        for capability in CRIU_CAPABILITIES:
            kernel.libc.prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0)


def pass_signals_to(pid: int, is_measured: bool = True) -> None:
    """A measured program is stopped as coldwarm stops any other, so that its exit handlers run."""
    for number in PASSED_ON:
        signal.signal(number, lambda number, _: tree.send([pid], number))
    if is_measured:
        signal.signal(signal.SIGTERM, lambda *_: tree.ask_to_stop(pid, tree.parents()))
    else:
        os.setpgid(0, 0)  # Otherwise Ctrl-C would come twice: directly, and through the parent.


class Reaper:
    """Waits for every process of the namespace, and keeps the exit status of one."""

    def __init__(self, pid: int) -> None:
        self._pid, self.status = pid, 0

    def wait(self) -> None:
        """Wait for the one process, whatever others it leaves behind."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.wait())[0] != self._pid:
                pass
            code = os.waitstatus_to_exitcode(ended[1])
            self.status = code if code >= 0 else 128 - code

    def any_left(self) -> bool:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid and (code := os.waitstatus_to_exitcode(ended[1])):
                    self.status = code if code > 0 else 128 - code
                    return False
            return True
        return False
