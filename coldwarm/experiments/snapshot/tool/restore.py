"""Bring a dumped program back."""

import contextlib
import errno
import os
import socket
import threading
from collections.abc import Sequence

from coldwarm.launch.outside import kernel
from coldwarm.launch.supervisor import tree

from . import criu, holdings, layout, namespace, take
from .layout import Plan, Refused, Taken


def mount_files(folder: str, plan: Plan) -> None:
    """Show the saved sandbox at its old path. What the program writes there stays in memory."""
    run_folder, sandbox = plan["run_folder"], plan["sandbox"]
    with contextlib.suppress(FileExistsError):
        os.makedirs(run_folder, 0o700)
    if os.lstat(run_folder).st_uid != os.geteuid() or os.path.islink(run_folder):
        raise Refused(f"it needs the folder {run_folder}, which is another user's")
    os.makedirs(sandbox, exist_ok=True)
    layers = [f"{folder}/{layout.FILES}", f"{namespace.SCRATCH}/upper", f"{namespace.SCRATCH}/work"]
    for each in layers[1:]:
        os.mkdir(each)
    kernel.overlay(sandbox, *map(kernel.handle, layers))
    for path, name in plan["covered"].items():
        os.makedirs(path, exist_ok=True)
        kernel.bind(f"{sandbox}/{name}", path)


class Relay:
    """A pipe whose data goes on to one of our streams.

    CRIU opens the program's stream anew. Given ours, it would write over the start of a log file,
    and fail on a socket or on another user's pipe.
    """

    def __init__(self, stream: int) -> None:
        self._source, self.end = os.pipe()
        os.set_inheritable(self.end, True)
        self.thread = threading.Thread(target=self._copy, args=[stream], daemon=True)
        self.thread.start()

    def _copy(self, stream: int) -> None:
        with contextlib.suppress(OSError):
            while data := os.read(self._source, 1 << 16):
                while data:
                    data = data[os.write(stream, data) :]
        os.close(self._source)


def restore(folder: str, taken: Taken, relays: Sequence[Relay]) -> None:
    for address in taken["listening"]:
        _check_free(*address)
    for path, mode in taken["reopened"].items():
        with contextlib.suppress(FileExistsError):  # The program would make it anew as well.
            os.mknod(path)
            os.chmod(path, mode)
    if os.path.isdir(memory := f"{folder}/{layout.SHARED_MEMORY}"):
        if clash := set(os.listdir(memory)) & set(os.listdir(namespace.SHM)):
            raise Refused(f"another program has made {namespace.SHM}/{min(clash)}")
        take.copy([f"{memory}/{name}" for name in os.listdir(memory)], namespace.SHM)
    options = ["--restore-detached"]
    for relay, name in zip(relays, taken["streams"], strict=True):
        options += ["--inherit-fd", f"fd[{relay.end}]:{name}"]
    running = criu.begin("restore", f"{folder}/{layout.IMAGE}", *options)
    for relay in relays:
        os.close(relay.end)
    driver = None
    if taken["on_gpu"]:  # The driver starts while CRIU works.
        from .gpu import Driver

        driver = Driver()
    if running.wait():
        raise Refused(criu.why_not_restored(criu.log()))
    if driver:
        driver.put_back({pid: holdings.process_name(pid) for pid in taken["on_gpu"]})


def _check_free(host: str, port: int) -> None:
    """CRIU would let a second copy listen on the same port, and take half of the requests."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            why = "is in use" if error.errno == errno.EADDRINUSE else f"of {host} cannot be had"
            raise Refused(f"port {port} {why}") from None


def clock_offset_s(pid: int | str) -> float:
    """Return how far a process's monotonic clock is ahead. CRIU resumes it at the dump's time."""
    fields = tree.read_proc(pid, "timens_offsets").split()
    return int(fields[1]) + int(fields[2]) / 1e9 if fields else 0.0
