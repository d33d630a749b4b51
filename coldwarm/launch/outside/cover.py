"""Run the supervisor in a mount namespace where caches are folders of the sandbox, their stores.

A whole folder is a bind mount. Entries of a shared folder are an overlay of three layers: the
real folder, whiteouts for its entries, and the store. What else lands in the store is carried to
the real folder at the end. Starts that use the same stores at once share one namespace, since
two overlays on one store would not see each other's files.
"""

import contextlib
import fcntl
import json
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from coldwarm.protocol.entries import family

from . import kernel, wrapper, write_back
from .mount_points import mount_point

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


class Cover(NamedTuple):
    folder: str
    entries: list[str]
    store: str

    def is_entry(self, name: str) -> bool:
        return family(name) in map(family, self.entries)


def direct_paths(cover: Cover, plan: dict[str, Any]) -> list[str]:
    """What stays out of the overlay, so that the start works on the real thing."""
    cwd, ours = os.getcwd(), (os.geteuid(), os.getegid())
    paths = [p for p in [*kernel.mount_points(), *plan["own"]] if kernel.below(p, cover.folder)]
    for entry in os.scandir(cover.folder):
        if cover.is_entry(entry.name) or entry.is_symlink():
            continue
        with contextlib.suppress(FileNotFoundError):
            info = entry.stat()
            unmapped = not kernel.is_root() and (info.st_uid, info.st_gid) != ours
            of_a_tool = cover.folder in plan["homes"] and (
                cover.folder != cwd or entry.name.startswith(".")
            )
            installed = os.path.exists(f"{entry.path}/pyvenv.cfg")
            if (
                not (entry.is_dir() or entry.is_file())  # a socket or a pipe
                or (unmapped and (entry.is_dir() or os.access(entry, os.W_OK)))
                or (entry.is_dir() and (of_a_tool or installed))
            ):
                paths.append(entry.path)
    return sorted(path for path in set(paths) if os.path.exists(path))


class Session:
    """The starts that share a namespace. `folder` holds their lock, members and overlays' files."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.folder: str = plan["session"]
        self.covers = sorted(Cover(*cover) for cover in plan["covers"])
        self.namespaces = ["mnt"] if kernel.is_root() else ["user", "mnt"]
        self.held: list[int] = []  # keep the namespaces alive for those who join
        os.makedirs(f"{self.folder}/members", exist_ok=True)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with open(f"{self.folder}/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # a child may still have it open

    def others(self) -> list[str]:
        """The namespaces of a living member, as paths. A member holds a lock on its file."""
        for name in os.listdir(f"{self.folder}/members"):
            with open(f"{self.folder}/members/{name}") as member:
                try:
                    fcntl.flock(member, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return member.read().split()
                os.unlink(member.name)
        return []

    def start(self, command: list[str]) -> int:
        with self.locked():
            others = self.others()
            if not others:
                self._finish()  # for a member that was killed
                self._prepare()
            (entered, says_entered), (noted, says_noted) = os.pipe(), os.pipe()

            def set_up() -> None:
                os.close(says_noted)
                try:
                    self._enter(others)
                    os.write(says_entered, b".")
                finally:
                    os.close(says_entered)
                os.read(noted, 1)

            child = wrapper.spawn(command, set_up)
            os.close(says_entered)
            if os.read(entered, 1):
                self.held = [os.open(f"/proc/{child}/ns/{n}", os.O_RDONLY) for n in self.namespaces]
                member = os.open(f"{self.folder}/members/{os.getpid()}", os.O_WRONLY | os.O_CREAT)
                os.write(
                    member, " ".join(f"/proc/{os.getpid()}/fd/{n}" for n in self.held).encode()
                )
                fcntl.flock(member, fcntl.LOCK_EX)
                self.held.append(member)
            os.close(says_noted)
        return child

    def leave(self) -> None:
        with self.locked():
            for descriptor in self.held:
                os.close(descriptor)
            if not self.others():
                self._finish()

    def _overlays(self) -> Iterator[tuple[Cover, str]]:
        for number, cover in enumerate(self.covers):
            if cover.entries:
                yield cover, f"{self.folder}/{number}"

    def _prepare(self) -> None:
        for cover, folder in self._overlays():
            for name in ("work", "whiteouts"):
                os.makedirs(f"{folder}/{name}", exist_ok=True)
            upper = cover.store
            if not os.stat(upper).st_mode & stat.S_IWUSR:
                # Only the entries are to be read-only. As links they still show their reads.
                upper = shutil.copytree(upper, f"{folder}/upper", True, copy_function=os.link)
                os.chmod(upper, stat.S_IRWXU)
            direct = direct_paths(cover, self.plan)
            before = write_back.stamps(cover.folder, direct)
            with open(f"{folder}/state", "w") as file:
                json.dump({"upper": upper, "direct": direct, "before": before}, file)

    def _finish(self) -> None:
        for cover, folder in self._overlays():
            if os.path.exists(f"{folder}/state"):
                state = _state(folder)
                write_back.WriteBack(state["upper"], cover.folder, state["before"]).run(
                    cover.is_entry
                )
            with contextlib.suppress(FileNotFoundError):
                os.chmod(f"{folder}/work/work", stat.S_IRWXU)
            write_back.remove(folder)

    def _enter(self, others: list[str]) -> None:
        cwd = os.getcwd()
        for descriptor in [os.open(path, os.O_RDONLY) for path in others]:
            kernel.checked(kernel.libc.setns(descriptor, 0), "joining another start's namespace")
        if not others:
            kernel.unshare()
            self._mount()
        os.chdir(cwd)  # or it would still be the folder under the mount
        if self.plan["bound"] and kernel.is_root():
            dropped = kernel.libc.prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)
            kernel.checked(dropped, "giving up root's right to ignore permissions")

    def _mount(self) -> None:
        """Every source is opened first, as a mount may hide the next one's."""
        binds = [(c.folder, [kernel.handle(c.store)]) for c in self.covers if not c.entries]
        overlays, direct = [], []
        for cover, folder in self._overlays():
            state = _state(folder)
            kernel.mount("tmpfs", f"{folder}/whiteouts", "tmpfs")
            for name in {*filter(cover.is_entry, os.listdir(cover.folder)), *cover.entries}:
                kernel.whiteout(f"{folder}/whiteouts/{name}")
            layers = f"{folder}/whiteouts", cover.folder, state["upper"], f"{folder}/work"
            overlays.append((cover.folder, [kernel.handle(layer) for layer in layers]))
            for path in state["direct"]:
                with contextlib.suppress(FileNotFoundError):
                    direct.append((path, [kernel.handle(path)]))
        for target, sources in sorted([*direct, *binds, *overlays], key=lambda step: step[0]):
            if len(sources) == 1:
                kernel.bind(sources[0], target)
            else:
                kernel.overlay(target, sources[:2], *sources[2:])


def _state(folder: str) -> Any:
    with open(f"{folder}/state") as file:
        return json.load(file)


def main() -> None:
    plan, command = wrapper.arguments()
    with contextlib.ExitStack() as stack:
        try:
            session = Session(plan)
            for cover in session.covers:
                os.makedirs(cover.store, exist_ok=True)
                if not cover.entries:
                    stack.enter_context(mount_point(cover.folder))
            child = session.start(command)
        except OSError as error:
            stack.close()
            wrapper.refuse(error)
        code = wrapper.wait(child)
        session.leave()
    sys.exit(code)
