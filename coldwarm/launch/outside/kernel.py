"""Namespaces and mounts, through libc."""

import ctypes
import os
import re
import struct

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, what: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what} failed ({os.strerror(number)})")
    return result


def syscall(what: str, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    return checked(libc.syscall(*words), what)


def unshare(also: int = 0) -> None:
    """Enter a mount namespace. Root gets no user namespace, where it would lose its rights.

    Anyone else keeps their ids, and loses the namespace's capabilities at the next exec.
    """
    user, group = os.geteuid(), os.getegid()
    flags = CLONE_NEWNS | also | (CLONE_NEWUSER if user else 0)
    what = "making a user namespace" if user else "making a mount namespace"
    checked(libc.unshare(flags), what)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    try:
        for name, text in maps.items() if user else ():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    except OSError as error:  # AppArmor on Ubuntu 24.04 allows the call, and refuses these writes.
        raise OSError(error.errno, f"{what} failed ({error.strerror})") from None
    mount("none", "/", "", MS_REC | MS_SLAVE)  # Mounts still come in, and none goes out.


def mount(source: str, target: str, kind: str, flags: int = 0, options: str = "") -> None:
    result = libc.mount(
        os.fsencode(source),
        os.fsencode(target),
        kind.encode(),
        ctypes.c_ulong(flags),
        options.encode(),
    )
    checked(result, f"mounting {kind or 'a folder'} on {target}")


def bind(source: str, target: str) -> None:
    mount(source, target, "", MS_BIND | MS_REC)


def make_read_only(target: str) -> None:
    change = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, 0, 0)
    where = AT_FDCWD, os.fsencode(target), AT_RECURSIVE
    syscall(f"making {target} read-only", SYS_MOUNT_SETATTR, *where, change, len(change))


def handle(path: str) -> str:
    """Return a name for `path` that later mounts do not hide, and that needs no quoting."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def overlay(target: str, lower: str, upper: str, work: str) -> None:
    """Mount an overlay of these handles. Only root can rename a folder of the lower layer."""
    options = f"lowerdir={lower},upperdir={upper},workdir={work},index=off,metacopy=off"
    mount("overlay", target, "overlay", 0, f"{options},{_overlay_mode()}")


def _overlay_mode() -> str:
    with open("/proc/self/uid_map") as file:
        owns_every_id = file.read().split()[2] == str(2**32 - 1)
    return "redirect_dir=on" if owns_every_id else "userxattr"


def mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = {line.split(b" ")[4] for line in file}
    return sorted(
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), path))
        for path in escaped
    )


def below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")
