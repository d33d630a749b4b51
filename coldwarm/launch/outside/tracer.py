"""Run the supervisor, and write down what its descendants do to files. See evidence/accesses.py."""

import contextlib
import ctypes
import json
import os
import signal
import socket
import stat
import struct
import sys
import time
from typing import Any

from . import ptrace, wrapper
from .contents import content_of, has_rows
from .kernel import AT_FDCWD

# Each path of a call has the index of its folder's descriptor, its own index, and its action.
PATHS: dict[str, tuple[tuple[int | None, int, str], ...]] = {
    **dict.fromkeys(("stat", "lstat", "access"), ((None, 0, "look"),)),
    **dict.fromkeys(("newfstatat", "statx", "faccessat", "faccessat2"), ((0, 1, "look"),)),
    **dict.fromkeys(("openat", "openat2"), ((0, 1, "open"),)),
    **dict.fromkeys(("creat", "truncate"), ((None, 0, "write"),)),
    **dict.fromkeys(("unlink", "rmdir"), ((None, 0, "remove"),)),
    **dict.fromkeys(("renameat", "renameat2"), ((0, 1, "remove"), (2, 3, "rename"))),
    "rename": ((None, 0, "remove"), (None, 1, "rename")),
    "open": ((None, 0, "open"),),
    "unlinkat": ((0, 1, "remove"),),
    "mkdir": ((None, 0, "mkdir"),),
    "mkdirat": ((0, 1, "mkdir"),),
    "link": ((None, 0, "look"), (None, 1, "write")),
    "linkat": ((0, 1, "look"), (2, 3, "write")),
    "symlink": ((None, 1, "write"),),
    "symlinkat": ((1, 2, "write"),),
    "execve": ((None, 0, "execute"),),
    "execveat": ((0, 1, "execute"),),
}
WRITES = ("update", "write", "append", "rename")
PAGE = 4096


def open_action(flags: int) -> str:
    if flags & os.O_PATH:
        return "look"
    if flags & os.O_APPEND:
        return "append"
    if flags & (os.O_WRONLY | os.O_TRUNC) and not flags & os.O_DIRECTORY:
        return "write"
    return "update" if flags & os.O_RDWR and not flags & os.O_DIRECTORY else "read"


def read_string(memory: int, address: int) -> str:
    text = b""
    while True:
        piece, end, _ = os.pread(memory, PAGE - address % PAGE, address).partition(b"\0")
        text, address = text + piece, address + len(piece)
        if end or not piece:
            return os.fsdecode(text)


def first_word(memory: int, argv: int) -> list[str]:
    """Return the first word of the command line at this address, or nothing if it has none."""
    address = argv and struct.unpack("Q", os.pread(memory, 8, argv))[0]
    return [read_string(memory, address)] if address else []


def status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def stamp(info: os.stat_result | None) -> tuple[int, int] | None:
    return None if info is None else (info.st_size, info.st_mtime_ns)


class Recorder:
    def __init__(self) -> None:
        self.accesses: dict[tuple[int, str, str], tuple[float, bool]] = {}
        self.before: dict[str, tuple[int, int] | None] = {}  # These are stamps before any write.
        self.execs: list[tuple[float, int, str, list[str]]] = []
        self.connects: list[tuple[float, int]] = []
        self.blind: str | None = None
        self._pids: dict[int, int] = {}
        self._real_folders: dict[str, str] = {}

    def follow(self, supervisor: int) -> None:
        """Record the calls of the supervisor's descendants until it ends."""
        for thread, call, arguments in ptrace.stops(supervisor):
            try:
                if call is None:
                    self._pids.pop(thread, None)
                elif thread != supervisor:
                    self._record_call(thread, call, arguments)
            except PermissionError:
                self.blind = "the kernel does not let coldwarm read the memory of a process"
            except (OSError, OverflowError, struct.error):
                pass  # The thread was killed, or the call is about to fail for a bad argument.

    def _record_call(self, thread: int, call: str, arguments: list[int]) -> None:
        """Record a call. Its thread is stopped, so files are still as the call will find them."""
        now, pid = time.monotonic(), self._pid_of(thread)
        memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
        try:
            if call == "connect":
                (family,) = struct.unpack("H", os.pread(memory, 2, arguments[1]))
                if family in (socket.AF_INET, socket.AF_INET6):
                    self.connects.append((now, pid))
                return
            for folder, at, action in PATHS[call]:
                path = read_string(memory, arguments[at])
                if not path.startswith("/"):
                    path = self._absolute(
                        thread, None if folder is None else arguments[folder], path
                    )
                if action == "open":
                    flags = arguments[at + 1]
                    if call == "openat2":
                        (flags,) = struct.unpack("Q", os.pread(memory, 8, flags))
                    action = open_action(flags)
                if path.startswith(("/proc/", "/sys/", "/dev/fd/", "/dev/std")):
                    if action != "execute":
                        continue
                    path = path.replace("/proc/self/", f"/proc/{pid}/")
                if (found := self._note(now, pid, action, path)) and action == "execute":
                    self.execs.append((now, pid, found, first_word(memory, arguments[at + 1])))
        finally:
            os.close(memory)
            if call.startswith(("symlink", "rename")):
                self._real_folders.clear()

    def _pid_of(self, thread: int) -> int:
        if thread not in self._pids:
            with open(f"/proc/{thread}/status", "rb") as file:
                fields = dict(line.split(b":", 1) for line in file)
            self._pids[thread] = int(fields[b"Tgid"])
        return self._pids[thread]

    @staticmethod
    def _absolute(thread: int, descriptor: int | None, path: str) -> str:
        number = AT_FDCWD if descriptor is None else ctypes.c_int(descriptor).value
        link = "cwd" if number == AT_FDCWD else f"fd/{number}"
        return os.path.join(os.readlink(f"/proc/{thread}/{link}"), path)

    def _real_folder(self, folder: str) -> str:
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder or "/")
        return self._real_folders[folder]

    def _note(self, now: float, pid: int, action: str, path: str) -> str | None:
        """Record one access, and return the real path if it exists."""
        folder, _, name = path.rpartition("/")
        if name in ("", ".", ".."):
            path = self._real_folder(path)
        else:
            path = f"{self._real_folder(folder).rstrip('/')}/{name}"
        info = status(path)
        if info and stat.S_ISLNK(info.st_mode) and action not in ("rename", "remove"):
            path = os.path.realpath(path)
            info = status(path)
        if action == "read" and info and stat.S_ISDIR(info.st_mode):
            action = "list"
        if action in WRITES:
            self.before.setdefault(path, None if action == "rename" else stamp(info))
        self.accesses.setdefault((pid, action, path), (now, info is not None))
        return path if info else None

    def trace(self, sandbox: list[str]) -> dict[str, Any]:
        for (pid, action, path), (t, _) in list(self.accesses.items()):
            if action == "rename":  # A folder may have been filled under another name.
                for parent, _, names in os.walk(path):
                    for inner in (f"{parent}/{name}" for name in names):
                        self.accesses.setdefault((pid, action, inner), (t, False))
                        self.before.setdefault(inner, None)
        epoch = time.time() - time.monotonic()
        ours = tuple(f"{folder}/" for folder in sandbox)
        files = {}
        for path in {path for _, _, path in self.accesses}:
            info = status(path)
            if info and stat.S_ISDIR(info.st_mode):
                files[path] = ("folder", 0, info.st_mtime - epoch, False)
            elif info and stat.S_ISREG(info.st_mode):
                changed = path in self.before and self.before[path] != stamp(info)
                content = content_of(path)
                if content == "database" and not path.startswith(ours) and not has_rows(path):
                    content = "blank"
                files[path] = (content, info.st_size, info.st_mtime - epoch, changed)
        return {
            "accesses": [(t, *key, existed) for key, (t, existed) in self.accesses.items()],
            "execs": self.execs,
            "connects": self.connects,
            "files": files,
            "blind": self.blind,
        }


def main() -> None:
    plan, command = wrapper.arguments()
    attached, says_attached = os.pipe()

    def set_up() -> None:
        os.close(says_attached)
        os.read(attached, 1)
        ptrace.install_filter()

    supervisor = wrapper.spawn(command, set_up)
    try:
        ptrace.attach(supervisor)
    except OSError as error:
        os.kill(supervisor, signal.SIGKILL)
        wrapper.refuse(error)
    os.close(says_attached)
    recorder = Recorder()
    recorder.follow(supervisor)
    code = wrapper.wait(supervisor)
    # Writing fails if the parent was interrupted, or if the disk is full, which it will report.
    with contextlib.suppress(OSError), open(plan["output"], "w") as file:
        file.write(json.dumps(recorder.trace(plan["own"])))
    sys.exit(code)
