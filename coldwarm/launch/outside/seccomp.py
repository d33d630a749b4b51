"""Have the kernel hold chosen system calls until a listener has seen them: seccomp_unotify(2)."""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import struct
from collections.abc import Iterable
from typing import NamedTuple

from .kernel import checked, libc, syscall


class Machine(NamedTuple):
    audit_arch: int
    seccomp: int
    pivot_root: int
    calls: dict[str, int]


MACHINES = {
    "x86_64": Machine(
        0xC000003E, 317, 155,
        {
            "open": 2, "stat": 4, "lstat": 6, "access": 21, "connect": 42, "execve": 59,
            "truncate": 76, "rename": 82, "mkdir": 83, "rmdir": 84, "creat": 85, "link": 86,
            "unlink": 87, "symlink": 88, "exit_group": 231, "openat": 257, "mkdirat": 258,
            "newfstatat": 262, "unlinkat": 263, "renameat": 264, "linkat": 265, "symlinkat": 266,
            "faccessat": 269, "renameat2": 316, "execveat": 322, "statx": 332, "openat2": 437,
            "faccessat2": 439,
        },
    ),
    "aarch64": Machine(
        0xC00000B7, 277, 41,
        {
            "mkdirat": 34, "unlinkat": 35, "symlinkat": 36, "linkat": 37, "renameat": 38,
            "truncate": 45, "faccessat": 48, "openat": 56, "newfstatat": 79, "exit_group": 94,
            "connect": 203, "execve": 221, "renameat2": 276, "execveat": 281, "statx": 291,
            "openat2": 437, "faccessat2": 439,
        },
    ),
}  # fmt: skip
FLAGS_ARGUMENT = {"newfstatat": 3, "statx": 2}  # with AT_EMPTY_PATH these are fstat

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
AT_EMPTY_PATH = 0x1000
SET_MODE_FILTER, SPEC_ALLOW, NEW_LISTENER, WAIT_KILLABLE_RECV = 1, 4, 8, 32
PR_SET_NO_NEW_PRIVS = 38
RECEIVE, SEND, SET_FLAGS, SYNC_WAKE_UP, CONTINUE = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
NOTIFICATION = struct.Struct("QIIiIQ6Q")
RESPONSE = struct.Struct("QqiI")


def machine() -> Machine:
    name = os.uname().machine
    if name not in MACHINES:
        raise OSError(errno.ENOSYS, f"the system calls of {name} are not known to coldwarm")
    return MACHINES[name]


def _instructions(known: Machine) -> Iterable[tuple[int, int, int, int]]:
    allow, notify = (RETURN, 0, 0, ALLOW), (RETURN, 0, 0, NOTIFY)
    yield from [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, known.audit_arch), allow, (LOAD, 0, 0, 0)]
    for name, number in known.calls.items():
        if name in FLAGS_ARGUMENT:
            yield from [(IF_EQUAL, 0, 4, number), (LOAD, 0, 0, 16 + 8 * FLAGS_ARGUMENT[name])]
            yield from [(IF_ANY_BIT, 0, 1, AT_EMPTY_PATH), allow, notify]
        else:
            yield from [(IF_EQUAL, 0, 1, number), notify]
    yield allow


def install() -> int:
    """Filter this process and all that it starts. Returns the listener's descriptor."""
    known = machine()
    version = tuple(int(part) for part in re.findall(r"\d+", os.uname().release)[:2])
    if version < (5, 5):
        raise OSError(errno.ENOSYS, f"Linux {os.uname().release} is older than 5.5")
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in _instructions(known))
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    flags = NEW_LISTENER | SPEC_ALLOW | (WAIT_KILLABLE_RECV if version >= (5, 19) else 0)
    call = "installing a seccomp listener", known.seccomp, SET_MODE_FILTER, flags, program
    try:
        return syscall(*call)
    except PermissionError:  # without CAP_SYS_ADMIN, only for a process that forgoes setuid
        checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "setting no_new_privs")
        return syscall(*call)


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._names = {number: name for name, number in machine().calls.items()}
        with contextlib.suppress(OSError):  # only faster, from Linux 6.6
            fcntl.ioctl(descriptor, SET_FLAGS, SYNC_WAKE_UP)

    def receive(self) -> tuple[int, int, str, list[int]] | None:
        """A held call's id, thread, name and arguments. None if a signal took it away."""
        buffer = bytearray(NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, RECEIVE, buffer)
        except (FileNotFoundError, InterruptedError):
            return None
        key, thread, _, number, _, _, *arguments = NOTIFICATION.unpack(buffer)
        return key, thread, self._names[number], arguments

    def release(self, key: int) -> None:
        response = RESPONSE.pack(key, 0, 0, CONTINUE)
        while libc.ioctl(self.descriptor, ctypes.c_ulong(SEND), response):
            if ctypes.get_errno() != errno.EINTR:
                return  # its thread was killed
