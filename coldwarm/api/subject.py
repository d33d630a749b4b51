"""What a measuring function is asked to measure: scenarios, or a command with its options."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coldwarm.api.keywords import PathLike, Texts, texts
from coldwarm.api.recording import Recording
from coldwarm.errors import BadInput
from coldwarm.experiments.commands import SEPARATOR, CommandOptions, command_jobs, split
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.planning import Planner
from coldwarm.experiments.scenario_files import scenario_files
from coldwarm.experiments.session import Session
from coldwarm.launch.host import Host
from coldwarm.listener import Listener
from coldwarm.settings import Settings


class Subject:
    """Check the arguments that say what is measured, and take a command's options from `more`."""

    def __init__(
        self,
        made_by: str,
        scenarios: Sequence[Texts],
        command: Sequence[PathLike] | None,
        more: dict[str, Any],
    ) -> None:
        self._made_by, self.options = made_by, _command_options(more)
        arguments = [text for each in scenarios for text in texts(each)]
        self.image: str | None = more.pop("image", None)
        if self.image is not None:
            if arguments:
                raise BadInput("--image is for the image's own command, or for one after --.")
            command = command or ()
        elif more.get("engine") or more.get("container_arg"):
            raise BadInput("--engine and --container-arg need --image.")
        if made_by == "run" and not arguments:
            raise BadInput(
                "Give a scenario: a file, a folder of them, or the name of a bundled one."
            )
        if bool(arguments) == (command is not None):
            raise BadInput(
                f"Give a scenario, or a command after --, as in: coldwarm {made_by} -- python a.py"
            )
        if arguments and self.options != CommandOptions():
            raise BadInput(
                "--check-*, --name, --variant, --ready-* and --request are for a command after --."
            )
        if not arguments and more.get("python"):
            raise BadInput("--python is for scenarios; a command names its own interpreter.")
        if isinstance(command, str):
            raise BadInput(f"Give the command as a list of words, as in {shlex.split(command)!r}.")
        self.files, self.words = scenario_files(arguments), texts(command)
        self._commands: Sequence[Job] = ()

    def recording(self, settings: Settings, listener: Listener, *inputs: Path) -> Recording:
        """Begin the run. `inputs` are further files that it reads, so no output may go there."""
        host, words = Host(), self.words
        programs = (
            w for before, w in zip([SEPARATOR, *words], words, strict=False) if before == SEPARATOR
        )
        scripts = [word for word in words if word.endswith((".py", ".sh")) and os.path.isfile(word)]
        # Any other file that a command names may be its output.
        read = [
            *self.files,
            *inputs,
            *map(Path, (*filter(None, map(host.which, programs)), *scripts)),
        ]
        if self.image is not None:
            host = self._container_host(self.image, settings)
        recording = Recording(
            self._made_by, settings, listener, read, [*words, *self.options.data], host
        )
        if not self.files:  # bad input shows now, before any lock is waited for
            self._commands = command_jobs(words, settings, self.options, recording.secrets, host)
        return recording

    def _container_host(self, name: str, settings: Settings) -> Host:
        from coldwarm.launch.container.host import ContainerHost  # Few runs need these.
        from coldwarm.launch.container.image import LocalImage

        commands = [each for each in split(self.words) if each or not self.words]
        host = ContainerHost(LocalImage(name, settings.engine, settings.container_arg, commands))
        if self._made_by in ("pack", "tune", "routes") and not host.which("sh"):
            raise BadInput(f"{name} has no sh, which the script of a saved folder needs.")
        return host

    def jobs(self, session: Session) -> Sequence[Job]:
        return self._commands or Planner(session).jobs(self.files)


def _command_options(more: dict[str, Any]) -> CommandOptions:
    """Remove the keywords that only a command takes."""
    variants = more.pop("variant", None)
    if isinstance(variants, Mapping):
        settings = {name: [f":{k}={v}" for k, v in env.items()] for name, env in variants.items()}
        variants = [name + each for name, own in settings.items() for each in own or [""]]
    headers = more.pop("header", None)
    if isinstance(headers, Mapping):
        headers = [f"{name}: {value}" for name, value in headers.items()]
    return CommandOptions(
        names=texts(more.pop("name", None)),
        variants=texts(variants),
        ready_when=more.pop("ready_when", None),
        ready_port=more.pop("ready_port", None),
        ready_url=more.pop("ready_url", None),
        requests=texts(more.pop("request", None)),
        data=texts(more.pop("data", None)),
        headers=texts(headers),
        order=texts(more.pop("request_order", None)),
        check_stdout=bool(more.pop("check_stdout", None)),
        check_files=texts(more.pop("check_file", None)),
    )
