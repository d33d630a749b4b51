"""Start a program, wait until it is said to be ready, and dump it."""

import os
import subprocess
import time
from collections.abc import Sequence

from coldwarm.launch.supervisor import tree

from . import criu, holdings, layout, namespace
from .holdings import Held
from .layout import Plan, Refused, Taken

LAST_OWN_PID = 1000  # The program's ids lie above this, so that they are free in a restore.
POLL_S = 0.01
CLOSING_S = 1.0  # A server gets this long to close the connections that it has answered.
LARGEST_DELETED_FILE = "2047M"


def start(command: Sequence[str]) -> int:
    with open("/proc/sys/kernel/ns_last_pid", "w") as file:
        file.write(str(LAST_OWN_PID))
    # Python may have added to its own environment, so the original is read.
    pairs = (each.partition(b"=") for each in tree.read_proc("self", "environ").split(b"\0")[:-1])
    env = {name: value for name, _, value in pairs}
    program = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, start_new_session=True)
    program.returncode = 0  # The reaper waits for it, and Popen must not.
    return program.pid


def becomes_ready(folder: str, reaper: namespace.Reaper) -> bool:
    while not os.path.exists(f"{folder}/{layout.READY}"):
        if not reaper.any_left():
            return False
        time.sleep(POLL_S)
    return reaper.any_left()


def dump(folder: str, plan: Plan, others_memory: set[str]) -> Taken:
    """Dump the program, which ends it. `others_memory` are the entries of /dev/shm to leave out."""
    _let_requests_end()
    began, names = time.monotonic(), _processes()
    root, *orphans = sorted(pid for pid, parent in tree.parents().items() if parent == 1)
    if orphans:
        raise Refused(
            f"{names[orphans[0]]} has lost its parent, and CRIU saves one tree of processes. "
            "Keep it in the foreground"
        )
    on_gpu = _take_off_gpu(names)
    held, tcp = _held(), holdings.tcp_sockets()
    private = [plan["sandbox"], *plan["covered"]]
    shared = [f"{namespace.SHM}/{name}" for name in others_memory]

    def is_private(each: Held) -> bool:
        if holdings.is_within(each.name, private):
            return True
        in_memory = holdings.is_within(each.name, [namespace.SHM])
        return in_memory and not holdings.is_within(each.name, shared)

    for each in held:
        if why := holdings.obstacle(each, is_private(each)):
            raise Refused(f"{names.get(each.pid, 'a new process')} {why}")
    os.mkdir(image := f"{folder}/{layout.IMAGE}")
    options = ["-v4", "--tree", str(root), "--ghost-limit", LARGEST_DELETED_FILE]
    # A named semaphore is mapped under a name that is gone, so CRIU must give it a new one.
    options += ["--link-remap"] if set(os.listdir(namespace.SHM)) - others_memory else []
    if criu.begin("dump", image, *options).wait():
        raise Refused(criu.why_not_dumped(criu.log(), held, names))
    if own := [f"{namespace.SHM}/{name}" for name in {*os.listdir(namespace.SHM)} - others_memory]:
        os.mkdir(target := f"{folder}/{layout.SHARED_MEMORY}")
        copy(own, target)
    sockets = [(each.pid, tcp[each.name]) for each in held if each.name in tcp]
    listening = sorted({each.local for _, each in sockets if each.listens})
    return {
        "pid": root,
        "on_gpu": on_gpu,
        "streams": [tree.link(1, f"fd/{number}") for number in (1, 2)],
        "listening": listening,
        "connections": sorted(
            {_connection(names[pid], each, listening) for pid, each in sockets if not each.listens}
        ),
        "reopened": {
            each.name: each.file.st_mode & 0o7777
            for each in held
            if each.file and each.is_log_or_lock and not is_private(each)
        },
        "dump_s": time.monotonic() - began,
    }


def copy(sources: Sequence[str], folder: str) -> None:
    """Copy files with their hard links, on which CRIU relies."""
    if subprocess.run(["cp", "-a", "--", *sources, folder], stderr=subprocess.DEVNULL).returncode:
        raise Refused(f"the program's shared memory could not be copied to {folder}")


def _processes() -> dict[int, str]:
    return {pid: holdings.process_name(pid) for pid in sorted(tree.own_descendants())}


def _held() -> list[Held]:
    return [each for pid in sorted(tree.own_descendants()) for each in holdings.held_by(pid)]


def _let_requests_end() -> None:
    deadline = time.monotonic() + CLOSING_S
    while time.monotonic() < deadline:
        tcp = holdings.tcp_sockets()
        own = [tcp[each.name] for each in _held() if each.name in tcp]
        ports = {each.local[1] for each in own if each.listens}
        if not any(each.local[1] in ports for each in own if not each.listens):
            return
        time.sleep(POLL_S)


def _take_off_gpu(names: dict[int, str]) -> list[int]:
    users = sorted({each.pid for each in _held() if each.is_on_gpu})
    if not users:
        return []
    from .gpu import Driver

    driver = Driver()
    known = list(filter(driver.knows, users))
    driver.take_off({pid: names[pid] for pid in known})
    return known


def _connection(name: str, socket: holdings.Tcp, listening: Sequence[tuple[str, int]]) -> str:
    if socket.local[1] in (port for _, port in listening):
        return f"a client to port {socket.local[1]} of {name}"
    host, port = socket.peer
    return f"{name} to {f'[{host}]' if ':' in host else host}:{port}"
