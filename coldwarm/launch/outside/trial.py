"""Run the supervisor in a throwaway copy of the machine's files, with no network but loopback.

Every folder is an overlay whose upper layer is thrown away. The kernel gives an ordinary user no
overlay of a folder with mounts below it, so such folders are rebuilt around their subfolders.
"""

import contextlib
import fcntl
import os
import shutil
import socket
import stat
import struct
from typing import Any

from . import kernel, ptrace, wrapper

KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
LARGEST_COPY = 16 << 20  # A larger file beside a mount point is read-only instead of copied.
SIOCSIFFLAGS, IFF_UP, MNT_DETACH, UMOUNT_NOFOLLOW = 0x8914, 1, 2, 8


class Copy:
    """The throwaway root folder, which is put together under `stage`."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.stage: str = plan["stage"]
        self.root = f"{self.stage}/root"
        self.mounts = kernel.mount_points()
        self.writable: list[str] = plan["writable"]
        self.layers = 0

    def add(self, folder: str) -> None:
        target = self.root + folder
        if folder in KERNEL_FOLDERS:
            kernel.bind(folder, target)
        elif any(kernel.below(point, folder) for point in self.mounts):
            self._rebuild(folder)
        else:
            try:
                self._overlay(folder)
            except OSError:  # This file system cannot be a layer of an overlay.
                if folder in self.writable or any(kernel.below(p, folder) for p in self.writable):
                    raise
                kernel.bind(folder, target)
                kernel.make_read_only(target)

    def new_folder(self) -> str:
        self.layers += 1
        os.mkdir(folder := f"{self.stage}/{self.layers}")
        return folder

    def _overlay(self, folder: str) -> None:
        upper, work = self.new_folder(), self.new_folder()
        take_rights(folder, upper)
        # An ordinary user's overlay cannot copy up the folders of others that lead to their own.
        for path in self.writable:
            if kernel.below(path, folder):
                inner = ""
                for name in path[len(folder) + 1 :].split("/"):
                    inner += f"/{name}"
                    if os.path.isdir(folder + inner) and not os.path.isdir(upper + inner):
                        os.mkdir(upper + inner)
                        take_rights(folder + inner, upper + inner)
        layers = [kernel.handle(path) for path in (folder, upper, work)]
        try:
            kernel.overlay(self.root + folder, *layers)
        finally:
            for layer in layers:
                os.close(int(os.path.basename(layer)))

    def _rebuild(self, folder: str) -> None:
        names = []
        with contextlib.suppress(PermissionError):
            names = os.listdir(folder)
        for path in (os.path.join(folder, name) for name in names):
            target = self.root + path
            try:
                info = os.lstat(path)
            except OSError:
                continue
            if stat.S_ISLNK(info.st_mode):
                os.symlink(os.readlink(path), target)
            elif stat.S_ISDIR(info.st_mode):
                os.mkdir(target)
                if os.access(path, os.X_OK):
                    self.add(path)
            elif stat.S_ISREG(info.st_mode) and os.access(path, os.R_OK):
                if folder in self.writable and info.st_size <= LARGEST_COPY:
                    shutil.copy2(path, target)
                else:
                    os.mknod(target)
                    kernel.bind(path, target)
                    kernel.make_read_only(target)
        take_rights(folder, self.root + folder)


def take_rights(source: str, target: str) -> None:
    info = os.stat(source)
    os.chmod(target, stat.S_IMODE(info.st_mode) | stat.S_IRWXU)
    with contextlib.suppress(OSError):  # Only root can change the owner.
        os.chown(target, info.st_uid, info.st_gid)


def remove(path: str) -> None:
    """Remove a file or folder from the copy."""
    # In a rebuilt folder the path is a mount point. Elsewhere this call fails, which does no harm.
    kernel.libc.umount2(os.fsencode(path), MNT_DETACH | UMOUNT_NOFOLLOW)
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def mount_stage(stage: str) -> None:
    """Keep the upper layers in memory, or on disk where tmpfs lacks what an overlay needs."""
    kernel.mount("tmpfs", stage, "tmpfs")
    try:
        os.setxattr(stage, "user.coldwarm", b"")  # tmpfs has these attributes from Linux 6.6.
    except OSError:
        if os.geteuid():  # Root's overlays use trusted.* attributes, which tmpfs always has.
            kernel.checked(kernel.libc.umount2(os.fsencode(stage), MNT_DETACH), "unmounting")
            os.setxattr(stage, "user.coldwarm", b"")


def set_up(plan: dict[str, Any]) -> None:
    cwd = os.getcwd()
    kernel.unshare(kernel.CLONE_NEWNET)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    copy = Copy(plan)
    kept = {path: kernel.handle(path) for path in plan["own"] if os.path.isdir(path)}
    mount_stage(copy.stage)
    os.mkdir(copy.root)
    kernel.mount("tmpfs", copy.root, "tmpfs")
    copy.add("/")
    if os.path.isdir("/dev/shm") and not os.path.islink("/dev/shm"):
        copy.add("/dev/shm")
    for folder in filter(os.path.isdir, plan["emptied"]):
        kernel.bind(copy.new_folder(), copy.root + folder)
    for path in plan["removed"]:
        remove(copy.root + os.path.realpath(path))
    for path, source in kept.items():
        kernel.bind(source, copy.root + path)
    os.chdir(copy.root)
    kernel.syscall("changing the root folder", ptrace.architecture().pivot_root, b".", b".")
    kernel.checked(kernel.libc.umount2(b".", MNT_DETACH), "leaving the real files")
    os.chdir(cwd)


def main() -> None:
    plan, command = wrapper.arguments()
    wrapper.become(command, lambda: set_up(plan))
