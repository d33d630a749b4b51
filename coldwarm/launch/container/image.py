"""One image: how its containers are made, and what is true inside them."""

import contextlib
import json
import re
import resource
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from coldwarm.errors import BadInput, ColdwarmError, CommandFailed
from coldwarm.launch.container.engine import REMOTE, Container, holding, naming
from coldwarm.launch.host import BaseImage
from coldwarm.launch.workspace import temp_root
from coldwarm.results.image import Image

INSIDE = Path(__file__).with_name("inside.py")
AS_ROOT = ("--user=0:0", "--cap-add=CHOWN", "--cap-add=DAC_OVERRIDE", "--cap-add=FOWNER")
# coldwarm names, starts, follows and removes each container itself.
RESERVED = re.compile(r"(--name|--rm|--rmi|--detach|--restart|--pull|--replace|-[it]*d[it]*)(=|$)")
NETWORK = re.compile(r"--net(work)?(=|$)")
PUBLISH = re.compile(r"-[pP]|--publish")
# The engine did not find the program, or docker's client on podman says so, or it is Python 2.
NO_PYTHON = re.compile(r"python.*(not found|no such file or directory| -h')|received 409", re.I)
HOOK_SINCE = [3, 10]
NO_COUNTERS = "so no counter, import or version was seen: only times, files and child processes."


class LocalImage:
    """An image that an engine of this machine has. Making one tries a container of it.

    `commands` are those that will be started, without the entry point.
    """

    def __init__(
        self, name: str, engine: str | None, args: Sequence[str], commands: Iterable[Sequence[str]]
    ) -> None:
        self._args, entrypoint = _own_entrypoint(args)
        self.engine, described = holding(name, engine)
        self.engine.sweep()
        config, self._id = described.get("Config") or {}, described["Id"]
        self.facts = Image(
            name=name,
            id="sha256:" + self._id.removeprefix("sha256:"),
            size_bytes=described.get("Size"),
            engine=self.engine.version,
            entrypoint=config.get("Entrypoint") or [] if entrypoint is None else entrypoint,
            command=config.get("Cmd") or [] if entrypoint is None else [],
        )
        self.python: str | None = None
        self.probed: dict[str, Any] = {}  # This is the answer of `inside.probe`.
        self.host_ids: tuple[int, int] | None = None  # Its user's files have this owner out here.
        programs = [self.argv(words)[0] for words in commands]
        self.config = self._probe(programs)  # This describes a container, with the user's options.
        self.facts.args = list(self._args)
        self.facts.user = self.config["Config"].get("User") or ""
        # An --entrypoint is only for measuring, whereas --user says who must read the caches.
        command = config.get("Entrypoint") or [], config.get("Cmd") or []
        self.as_base = BaseImage(name, *command, self.facts.user)
        if not self.python:
            self.facts.unseen.append(f"The image has no Python 3 on its PATH, {NO_COUNTERS}")
        elif self.probed["version"] < HOOK_SINCE:
            self.facts.unseen.append(f"The image's Python is older than 3.10, {NO_COUNTERS}")

    @property
    def has_mounts(self) -> bool:
        """Return whether a container has places to write in that are not its own layer."""
        own = self.config.get("HostConfig") or {}
        mounts = self.config.get("Mounts") or ()  # One of them is the folder of the probe.
        return bool(own.get("ReadonlyRootfs") or own.get("Tmpfs") or len(mounts) > 1)

    @property
    def volumes(self) -> list[str]:
        """Return where the user's options mount something that outlives a container."""
        mounts = self.config.get("Mounts") or ()
        # The engine fills a volume that has no name of the user's from the image, each time anew.
        kept = (m for m in mounts if not re.fullmatch(r"[0-9a-f]{64}", m.get("Name") or ""))
        return [each["Destination"] for each in kept if each.get("Type") != "tmpfs"]

    def argv(self, words: Sequence[str]) -> list[str]:
        """Return what a container runs when it is given these words, as the engine would."""
        argv = [*self.facts.entrypoint, *(words or self.facts.command)]
        if not argv:
            raise BadInput(f"{self.facts.name} has no command of its own. Give one after --.")
        return argv

    def words(self, argv: Sequence[str], ours: Iterable[str], network: str | None) -> list[str]:
        """Return the arguments of `run`. The user's choice of a network outranks `network`."""
        chosen = any(NETWORK.match(word) or PUBLISH.match(word) for word in self._args)
        return [
            *self._args,
            *([f"--network={network}"] if network and not chosen else []),
            *ours,
            f"--entrypoint={argv[0]}",
            self._id,
            *argv[1:],
        ]

    def helper(self, argv: Sequence[str], ours: Iterable[str] = ()) -> list[str]:
        """Return the engine's command for a short program that ends, and goes, by itself."""
        return ["run", "--rm", *self.words(argv, [*naming()[1], *ours], "none")]

    def question(self, function: str, **keywords: object) -> list[str]:
        """Return the command that calls a function of `inside`."""
        assert self.python
        return [self.python, "-I", "-S", "-c", INSIDE.read_text(), function, json.dumps(keywords)]

    def ask(self, function: str, ours: Iterable[str] = (), **keywords: object) -> Any:
        """Call a function of `inside` in a new container, with these further options."""
        try:
            with contextlib.closing(Container(self.engine)) as container:
                words = self.words(
                    self.question(function, **keywords), [*container.words, *ours], "none"
                )
                output = self.engine.call("run", *words)
                container.has_stopped = True
            return _answer(output)
        except CommandFailed as failure:
            raise ColdwarmError(f"A container of {self.facts.name} failed: {failure}.") from None

    def _probe(self, programs: list[str]) -> dict[str, Any]:
        named = [each for each in programs if re.search(r"(^|/)python[\d.]*$", each)]
        candidates = list(dict.fromkeys([*named, "python3", "python"]))
        config: dict[str, Any] = {}
        while candidates:
            self.python = candidates[0]
            config, failure = self._try_python([*programs, "sh"])
            if not failure:
                return config
            if "rlimit" in failure and not any(w.startswith("--ulimit") for w in self._args):
                self._args += _own_limits()
            elif config and NO_PYTHON.search(failure):
                del candidates[0]
            else:
                raise ColdwarmError(
                    f"{self.engine.name} cannot run a container of {self.facts.name}: {failure}."
                )
        self.python = None
        return config

    def _try_python(self, programs: list[str]) -> tuple[dict[str, Any], str | None]:
        """Return the description of a container, and why it did not run the Python."""
        config: dict[str, Any] = {}
        with (
            tempfile.TemporaryDirectory(prefix="coldwarm-probe-", dir=temp_root()) as private,
            contextlib.closing(Container(self.engine)) as container,
        ):
            (folder := Path(private, "shared")).mkdir()
            folder.chmod(0o777)
            argv = self.question("probe", folder=str(folder), programs=programs)
            ours, began = [*container.words, mount(folder)], time.monotonic()
            try:
                self.engine.call("create", *self.words(argv, ours, "none"))
                config = container.inspect()
                self.probed = _answer(self.engine.call("start", "--attach", container.name))
            except CommandFailed as failure:
                container.has_stopped = False
                said = container.inspect()["State"].get("Error") if config else None
                return config, said or str(failure)
            self._check_sharing(folder, began)
        self.python = self.probed["python"] or self.python
        return config, None

    def _check_sharing(self, folder: Path, began: float) -> None:
        if not began <= self.probed["clock"] <= time.monotonic():
            raise ColdwarmError(f"A container's clock is not this machine's. {REMOTE}")
        if not (folder / "seen").exists():
            raise ColdwarmError(
                f"A container cannot write to {folder.parents[1]}, which coldwarm must share with "
                "it. Point TMPDIR at a folder that the engine's daemon sees and that the image's "
                "user can reach."
            )
        info = (folder / "seen").stat()
        self.host_ids = info.st_uid, info.st_gid


def mount(folder: Path, at: str | None = None) -> str:
    """Return the option that shares a folder of coldwarm's. Under SELinux, z relabels it."""
    return f"--volume={folder}:{at or folder}:z"


def _answer(output: str) -> Any:
    try:
        return json.loads(output.rstrip().rpartition("\n")[2])
    except ValueError:
        raise CommandFailed("its Python gave no answer") from None


def _own_limits() -> list[str]:
    """As root, podman asks for limits that a machine within a container may not grant."""
    files, processes = (
        resource.getrlimit(kind)[1] for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC)
    )
    most = int(Path("/proc/sys/kernel/pid_max").read_text())  # podman lowers its own limit to this.
    return [
        f"--ulimit=nofile={files}",
        f"--ulimit=nproc={processes if 0 < processes < most else most}",
    ]


def _own_entrypoint(args: Sequence[str]) -> tuple[list[str], list[str] | None]:
    """Check the words of --container-arg, and take --entrypoint out of them."""
    kept, entrypoint, words = [], None, iter(args)
    if args and not args[0].startswith("-"):
        raise BadInput("--container-arg takes an option of `run`, as in --container-arg=--cpus=2.")
    for word in words:
        if found := RESERVED.match(word):
            raise BadInput(
                f"--container-arg cannot be {found[1]}: coldwarm names, follows and removes each "
                "container itself, and pulls no image."
            )
        if word.partition("=")[0] == "--entrypoint":
            program = word.partition("=")[2] if "=" in word else next(words, "")
            entrypoint = [program] if program else []
        else:
            kept.append(word)
    return kept, entrypoint
