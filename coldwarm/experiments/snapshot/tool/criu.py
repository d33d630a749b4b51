"""Run CRIU, and say in words why it failed."""

import re
import subprocess
from collections.abc import Mapping, Sequence

from coldwarm.launch.supervisor import tree

from . import holdings
from .layout import Refused
from .namespace import SCRATCH

LOG = f"{SCRATCH}/criu.log"
ERROR = re.compile(r"Error \([^)]*\): (?:[\w-]+: )?(.*)")
HARMLESS = re.compile(r"RLIMIT_NOFILE|kerndat")  # CRIU logs these when it succeeds, too.
OF_THE_MACHINE = {
    r"vDSO|vdso": "this CRIU is too old for this kernel; Linux 6.13 and later need CRIU 4.1",
    r"unrecognized option|value for --network-lock": "this CRIU is too old; install 4.1 or later",
    r"No space left": "the disk is full; free some space, or point TMPDIR at a larger disk",
}
OF_A_RESTORE = {
    r"Can't open file (.+?)(?: on restore)?: No such": "/{}, which the program held, is gone",
    r"File (.+) has bad (?:size|build-ID|mode)": "/{} has changed since the snapshot was taken",
    r"Peer \d+ unresolved": "the program was connecting to another one over a Unix socket",
    r"Can't bind inet socket": "a port that the program had used is not free",
}


def begin(action: str, image: str, *options: str) -> "subprocess.Popen[bytes]":
    """Plugins are left out, since the one for CUDA would repeat what `gpu` does."""
    command = [
        *("criu", action, "--no-default-config", "--images-dir", image, "--work-dir", SCRATCH),
        *("--log-file", LOG, "--libdir", SCRATCH, "--manage-cgroups=ignore", "--file-locks"),
        *("--tcp-close", "--network-lock=skip", *options),
        *(["--unprivileged"] if _is_in_user_namespace() else []),
    ]
    try:
        with open(f"{SCRATCH}/said", "wb") as said:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=said, stderr=said, close_fds=False
            )
    except (FileNotFoundError, PermissionError):
        raise Refused("there is no criu on PATH that this user may run") from None


def _is_in_user_namespace() -> bool:
    return tree.read("/proc/self/uid_map").split()[2] != b"4294967295"


def log() -> str:
    return tree.printable(tree.read(LOG) + tree.read(f"{SCRATCH}/said"))


def _errors(text: str) -> list[str]:
    lines = (line for line in text.splitlines() if not HARMLESS.search(line))
    return [found[1].strip() for found in map(ERROR.search, lines) if found]


def _of_the_machine(text: str) -> str | None:
    said = "\n".join(line for line in text.splitlines() if re.search(r"Error|criu:", line))
    return next((why for sign, why in OF_THE_MACHINE.items() if re.search(sign, said)), None)


def _in_its_words(text: str) -> str:
    lines = _errors(text) or text.strip().splitlines()[-1:]
    return f'CRIU says "{lines[0]}"' if lines else "CRIU ended without a reason"


def why_not_dumped(text: str, held: Sequence[holdings.Held], names: Mapping[int, str]) -> str:
    """Find the process and the resource at which a dump stopped. `text` is its most verbose log."""
    if why := _of_the_machine(text):
        return why
    sockets = {each.name: each for each in held if each.name.startswith("socket:")}
    if re.search(r"half of stream unix|External socket is used", text):
        numbers = re.findall(r"Dumping extern.*?ino (\d+) peer_ino (\d+)", text)[-1:]
        known = (sockets.get(f"socket:[{number}]") for pair in numbers for number in pair)
        name = next((names[each.pid] for each in known if each), "one of its processes")
        return (
            f"{name} holds a connection over a Unix socket to another program, whose end cannot "
            "be saved. Connect for each use, or over TCP"
        )
    if failed := re.search(r"(Dump files|\w+ mappings) \(pid: (\d+)\) failed", text):
        pid, what = int(failed[2]), "a mapping of memory"
        if failed[1] == "Dump files":
            numbers = re.findall(rf"\b{pid} fdinfo (\d+):", text[: failed.start()])[-1:]
            last = (each for each in held if each.pid == pid and str(each.descriptor) in numbers)
            what = next(map(holdings.described, last), "an open file")
        name = names.get(pid, "a new process")
        if mapped := re.search(r"Can't open mapped \[(.*) \(deleted\)\]", text):
            kind = "a semaphore" if "/sem." in mapped[1] else f"the deleted file {mapped[1]}"
            return f"{name} maps {kind}, which only root can save"
        return f"{name} holds {what}, which cannot be saved ({_in_its_words(text)})"
    return _in_its_words(text)


def why_not_restored(text: str) -> str:
    for error in _errors(text):
        for sign, why in OF_A_RESTORE.items():
            if found := re.search(sign, error):
                return why.format(*found.groups())
    return _of_the_machine(text) or _in_its_words(text)
