"""The command line of docker or podman, and the containers that coldwarm makes with it."""

import contextlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import uuid
from collections.abc import Iterator, Sequence
from typing import IO, Any

from coldwarm.errors import BadInput, ColdwarmError, CommandFailed
from coldwarm.launch.supervisor.tree import stat_of

ENGINES = ("docker", "podman")
PATIENCE_S = 120.0
LABEL = "coldwarm.owner"
NAME = re.compile(r"coldwarm-(\d+)-(\d+)-[0-9a-f]+")  # It holds its owner's id and birth.
REMOTE = (
    "coldwarm watches a container through /proc and shares a folder with it, so the engine must "
    "run on this machine. Run coldwarm where the containers run."
)
# The pauses are for a daemon that is still making the container.
JANITOR = "read -r _ && exit; for pause in 0 1 5; do sleep $pause; {remove}; done; {then}"


class Engine:
    """An engine that answers. Making one raises `ColdwarmError` if it does not."""

    def __init__(self, given: str) -> None:
        program = shutil.which(os.path.expanduser(given))
        if not program:
            raise BadInput(f"There is no container engine {given!r}. Install docker or podman.")
        self.program, self.name = os.path.abspath(program), os.path.basename(given)
        try:
            self.version = self.call("--version").strip().partition("\n")[0]
            self.is_podman = "podman" in self.version.lower()
            self._refuse_remote()
            self.call("version")
        except CommandFailed as failure:
            cure = "Start its daemon, or choose another with --engine."
            if "permission denied" in str(failure).lower():
                cure = "Ask for access to it, as through the group docker, or use rootless podman."
            raise ColdwarmError(f"{self.name} does not answer: {failure}. {cure}") from None

    def _refuse_remote(self) -> None:
        address = os.environ.get("CONTAINER_HOST" if self.is_podman else "DOCKER_HOST")
        if not (address or self.is_podman):
            with contextlib.suppress(CommandFailed):  # This reads only the client's own files.
                address = self.call("context", "inspect", "--format={{.Endpoints.docker.Host}}")
        scheme, found, _ = (address or "").partition("://")
        if found and scheme not in ("unix", "fd"):
            raise ColdwarmError(f"{self.name} is set to a remote daemon, over {scheme}. {REMOTE}")

    def call(self, *words: str, timeout: float = PATIENCE_S) -> str:
        """Return the output of one of the engine's commands, or raise `CommandFailed`."""
        try:
            done = subprocess.run(
                [self.program, *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
                start_new_session=True,  # Ctrl-C must not cut a removal short.
            )
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"`{words[0]}` did not end within {timeout:g} s") from None
        except OSError as error:
            raise CommandFailed(error.strerror) from None
        if done.returncode:
            raise CommandFailed(last_error(os.fsdecode(done.stderr)) or f"status {done.returncode}")
        return os.fsdecode(done.stdout)

    def inspect(self, kind: str, name: str) -> dict[str, Any]:
        try:
            found: dict[str, Any] = json.loads(self.call(kind, "inspect", name))[0]
        except (ValueError, LookupError):
            raise CommandFailed(f"`{kind} inspect` printed no description") from None
        return found

    def remove(self, name: str) -> None:
        for words in self.removal(name):
            with contextlib.suppress(CommandFailed):
                self.call(*words)

    def removal(self, name: str) -> list[list[str]]:
        """Return the commands that remove a container. `rm` alone may wait for it to stop."""
        return [["kill", name], ["rm", "--force", "--volumes", name]]

    def sweep(self) -> None:
        """Remove the containers of runs that were killed together with their janitors."""
        with contextlib.suppress(CommandFailed):
            names = self.call("ps", "--all", f"--filter=label={_owner()}", "--format={{.Names}}")
            for found in filter(None, map(NAME.fullmatch, names.split())):
                if _birth(int(found[1])) != found[2]:
                    self.remove(found[0])


def last_error(stderr: str) -> str:
    """Return the engine's own error among its last lines, which may end with a hint on --help."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip() and "--help" not in line]
    return re.sub(r"^(docker: |Error: )+", "", lines[-1]).rstrip(".?") if lines else ""


def _owner() -> str:
    """Name this user's processes, apart from those of other machines that share a daemon."""
    return f"{LABEL}={platform.node()}:{os.stat('/proc/self/ns/pid').st_ino}:{os.getuid()}"


def _birth(pid: int) -> str | None:
    stat = stat_of(pid)
    return str(round(stat.born * 100)) if stat and not stat.ended else None


def naming() -> tuple[str, list[str]]:
    """Return a name for a new container, and the words that mark it as this process's."""
    name = f"coldwarm-{os.getpid()}-{_birth(os.getpid())}-{uuid.uuid4().hex[:8]}"
    return name, [f"--name={name}", f"--label={_owner()}", "--pull=never"]


class Container:
    """A container that is still to be made. It is removed by `close`, or when coldwarm dies.

    After such a death, a shell that has waited for it also runs the engine's command `then`.
    """

    def __init__(self, engine: Engine, then: Sequence[str] = ()) -> None:
        self.engine = engine
        self.name, self.words = naming()
        self.has_stopped = False
        remove = "; ".join(shlex.join([engine.program, *w]) for w in engine.removal(self.name))
        script = JANITOR.format(remove=remove, then='"$@"')
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", script, "coldwarm-janitor", *([engine.program, *then] * bool(then))],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def inspect(self) -> dict[str, Any]:
        found = self.engine.inspect("container", self.name)
        self.has_stopped = found["State"]["Status"] in ("exited", "stopped", "created")
        return found

    @contextlib.contextmanager
    def archive(self, path: str) -> Iterator[IO[bytes]]:
        """Give a tar stream of a file or a folder, which is empty if there is none."""
        argv = [self.engine.program, "cp", f"{self.name}:{path}", "-"]
        nothing = subprocess.DEVNULL
        with subprocess.Popen(argv, stdin=nothing, stdout=subprocess.PIPE, stderr=nothing) as copy:
            assert copy.stdout
            yield copy.stdout

    def close(self) -> None:
        if self._janitor.returncode is None:
            for words in self.engine.removal(self.name)[self.has_stopped :]:
                with contextlib.suppress(CommandFailed):
                    self.engine.call(*words)
            self._janitor.communicate(b"done\n")


def holding(image: str, given: str | None) -> tuple[Engine, dict[str, Any]]:
    """Return the engine that has this image, with its description of the image."""
    if not image.strip() or image.startswith("-"):
        raise BadInput(f"--image takes the name or id of an image, not {image!r}.")
    names = [given] if given else [name for name in ENGINES if shutil.which(name)]
    if not names:
        raise BadInput("--image needs a container engine. Install docker or podman.")
    problems: list[ColdwarmError] = []
    for name in names:
        try:
            engine = Engine(name)
            return engine, engine.inspect("image", image)
        except CommandFailed as failure:
            cure = "coldwarm pulls none: build or pull it first."
            problems.insert(0, BadInput(f"{name} has no image {image!r} ({failure}). {cure}"))
        except ColdwarmError as error:
            problems.append(error)
    raise type(problems[0])(" ".join(map(str, problems)))
