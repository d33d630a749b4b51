"""Stop a process tree at chosen system calls, with ptrace(2) and a seccomp filter.

A seccomp listener would need no ptrace, but a signal can interrupt a call that waits for it. The
program would then get EINTR from calls such as stat, which never fail that way without a tracer.
"""

import contextlib
import ctypes
import errno
import os
import signal
import struct
from collections.abc import Iterator
from typing import NamedTuple

from .kernel import checked, libc, syscall


class Architecture(NamedTuple):
    """The numbers by which the kernel knows a processor and its system calls."""

    audit_arch: int
    seccomp: int
    pivot_root: int
    calls: dict[str, int]


ARCHITECTURES = {
    "x86_64": Architecture(
        0xC000003E, 317, 155,
        {
            "open": 2, "stat": 4, "lstat": 6, "access": 21, "connect": 42, "execve": 59,
            "truncate": 76, "rename": 82, "mkdir": 83, "rmdir": 84, "creat": 85, "link": 86,
            "unlink": 87, "symlink": 88, "openat": 257, "mkdirat": 258, "newfstatat": 262,
            "unlinkat": 263, "renameat": 264, "linkat": 265, "symlinkat": 266, "faccessat": 269,
            "renameat2": 316, "execveat": 322, "statx": 332, "openat2": 437, "faccessat2": 439,
        },
    ),
    "aarch64": Architecture(
        0xC00000B7, 277, 41,
        {
            "mkdirat": 34, "unlinkat": 35, "symlinkat": 36, "linkat": 37, "renameat": 38,
            "truncate": 45, "faccessat": 48, "openat": 56, "newfstatat": 79, "connect": 203,
            "execve": 221, "renameat2": 276, "execveat": 281, "statx": 291, "openat2": 437,
            "faccessat2": 439,
        },
    ),
}  # fmt: skip
FLAGS_ARGUMENT = {"newfstatat": 3, "statx": 2}  # With AT_EMPTY_PATH, these calls are fstat.

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, TRACE = 0x7FFF0000, 0x7FF00000
AT_EMPTY_PATH = 0x1000
SET_MODE_FILTER, SPEC_ALLOW, PR_SET_NO_NEW_PRIVS = 1, 4, 38
CONT, SEIZE, LISTEN, GET_SYSCALL_INFO = 7, 0x4206, 0x4208, 0x420E
FOLLOW_FORKS, TRACE_SECCOMP, EXIT_KILL = 0xE, 0x80, 0x100000
EVENT_SECCOMP, EVENT_STOP, WAIT_ALL = 7, 128, 0x40000000
SYSCALL_INFO = struct.Struct("24xQ6Q8x")


class Stop(NamedTuple):
    """A thread that is stopped before a system call. With no `call`, the thread has ended."""

    thread: int
    call: str | None
    arguments: list[int]


def architecture() -> Architecture:
    name = os.uname().machine
    if name not in ARCHITECTURES:
        raise OSError(errno.ENOSYS, f"the system calls of {name} are not known to coldwarm")
    return ARCHITECTURES[name]


def _instructions(known: Architecture) -> Iterator[tuple[int, int, int, int]]:
    allow, trace = (RETURN, 0, 0, ALLOW), (RETURN, 0, 0, TRACE)
    yield from [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, known.audit_arch), allow, (LOAD, 0, 0, 0)]
    for name, number in known.calls.items():
        if name in FLAGS_ARGUMENT:
            yield from [(IF_EQUAL, 0, 4, number), (LOAD, 0, 0, 16 + 8 * FLAGS_ARGUMENT[name])]
            yield from [(IF_ANY_BIT, 0, 1, AT_EMPTY_PATH), allow, trace]
        else:
            yield from [(IF_EQUAL, 0, 1, number), trace]
    yield allow


def install_filter() -> None:
    """Make this process and all that it starts stop for their tracer at the chosen calls."""
    known = architecture()
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in _instructions(known))
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    call = "installing a seccomp filter", known.seccomp, SET_MODE_FILTER, SPEC_ALLOW, program
    try:
        syscall(*call)
    except PermissionError:  # Without CAP_SYS_ADMIN, the process must give up setuid first.
        checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "setting no_new_privs")
        syscall(*call)


def _ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> int:
    return int(libc.ptrace(*map(ctypes.c_long, (request, thread, address, data))))


def attach(pid: int) -> None:
    checked(_ptrace(SEIZE, pid, 0, FOLLOW_FORKS | TRACE_SECCOMP | EXIT_KILL), "ptrace")


def stops(root: int) -> Iterator[Stop]:
    """Yield each stop until `root` ends. A thread goes on when the next stop is asked for.

    `root` is left for the caller to wait for.
    """
    names = {number: name for name, number in architecture().calls.items()}
    info = ctypes.create_string_buffer(SYSCALL_INFO.size)
    ended = (os.CLD_EXITED, os.CLD_KILLED, os.CLD_DUMPED)
    while found := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT | WAIT_ALL):
        thread = found.si_pid
        if thread == root and found.si_code in ended:
            return
        status = 0
        with contextlib.suppress(ChildProcessError):  # Another thread's exec has replaced it.
            status = os.waitpid(thread, WAIT_ALL)[1]
        event, number = status >> 16, os.WSTOPSIG(status)
        if not os.WIFSTOPPED(status):
            yield Stop(thread, None, [])
        elif event == EVENT_STOP and number != signal.SIGTRAP:
            _ptrace(LISTEN, thread)  # It stays stopped until SIGCONT, as it would untraced.
        else:
            asked = GET_SYSCALL_INFO, thread, len(info), ctypes.addressof(info)
            if event == EVENT_SECCOMP and _ptrace(*asked) > 0:
                call, *arguments = SYSCALL_INFO.unpack(info.raw)
                yield Stop(thread, names[call], arguments)
            _ptrace(CONT, thread, 0, 0 if event else number)
