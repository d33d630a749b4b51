"""Run one command in a new container, under the supervisor."""

import contextlib
import dataclasses
import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from coldwarm.errors import ColdwarmError, CommandFailed
from coldwarm.launch.container.engine import Container, last_error
from coldwarm.launch.container.image import LocalImage, mount
from coldwarm.launch.container.sharing import Sharing
from coldwarm.launch.plan import Command
from coldwarm.launch.process import Report, SupervisedProcess
from coldwarm.launch.server.late_workers import any_loading
from coldwarm.launch.server.options import Repeats
from coldwarm.launch.supervisor.tree import descendants, inner_pid, parents
from coldwarm.redact import Secrets

KILLED = 128 + signal.SIGKILL
NOT_ENTERED = (125, 126, 127)  # The engine exits with these if it could not start the program.
UNSEEN = (
    "A container's first process was not seen, as with gVisor, Kata or hidepid. Such a start has "
    "the engine's time in its own, and no memory or child processes."
)
NO_LIMIT = "No CPU limit was in force: the engine ignored it, as a rootless one may."


def own_env(image: LocalImage) -> dict[str, str]:
    """Return the variables that a container has without coldwarm."""
    pairs = (each.partition("=") for each in image.config["Config"].get("Env") or ())
    return {name: value for name, equals, value in pairs if equals and name != "HOSTNAME"}


class ContainerProcess(SupervisedProcess):
    """A running container. It stays after `wait`, to be looked into, until the block is left."""

    def __init__(
        self,
        image: LocalImage,
        sharing: Sharing,
        command: Command,
        env: Mapping[str, str],
        *,
        folders: Sequence[Path],
        log: Path,
        timeout: float,
        secrets: Secrets | None = None,
        repeats: Repeats | None = None,
        options: Iterable[str] = (),
        events: Path | None = None,
    ) -> None:
        self._image = image
        with contextlib.ExitStack() as stack:
            self._lent = stack.enter_context(contextlib.ExitStack())
            self._lent.enter_context(sharing.lent(folders))
            self.container = Container(image.engine, sharing.return_command(folders))
            stack.callback(self.container.close)
            name = self.container.name
            env_words, client_env = passing(image, env, secrets or Secrets(env))
            ours = [*self.container.words, "--no-healthcheck", f"--tmpfs=/.{name}"]
            ours += [*map(mount, folders), *options, *env_words]
            # A forwarded port accepts connections early, and reaches no server on loopback.
            words = image.words(command.argv, ours, "host" if command.listens else None)
            super().__init__(
                dataclasses.replace(command, argv=(image.engine.program, "run", *words)),
                client_env,
                log=log,
                timeout=timeout,
                repeats=repeats,
                workers_loading=lambda: bool(events and any_loading(events, self._has_process)),
                container={"engine": image.engine.program, "name": name, "mount": f" /.{name} "},
            )
            self._resources = stack.pop_all()

    def _has_process(self, inner: int) -> bool:
        living = [self._first, *descendants(self._first, parents())] if self._first else []
        return inner in map(inner_pid, living)

    def __exit__(self, *_: object) -> None:
        with self._resources:
            super().__exit__()

    def wait(self, progress: Callable[[], None] = lambda: None) -> Report:
        report = super().wait(progress)
        if not report.refused:
            self._add_state(report)
        try:
            self._lent.close()
        except CommandFailed as failure:
            raise ColdwarmError(f"Cannot take back what a container wrote: {failure}.") from None
        return report

    def _add_state(self, report: Report) -> None:
        """Take the exit status from the engine's record, since a client's own can be wrong."""
        facts, said = self._image.facts, last_error(report.tails.get("stderr", ""))
        try:
            state = self.container.inspect()["State"]
        except CommandFailed as failure:
            if not report.given_up:
                cause = said if report.code in NOT_ENTERED else str(failure)
                report.refused = f"its container was not made, or is gone: {cause}"
            return
        if state["StartedAt"].startswith("0001") and not report.given_up:
            report.refused = f"its container did not start: {state.get('Error') or said}"
        elif not self.container.has_stopped:
            report.refused = f"{self._image.engine.name} lost touch with its container: {said}"
        elif state.get("OOMKilled") and state["ExitCode"]:
            report.refused = "its container was killed for want of memory"
        else:
            report.code = -signal.SIGKILL if state["ExitCode"] == KILLED else state["ExitCode"]
            if report.entered is None and not report.given_up:
                self._note(UNSEEN)
        if report.entered:
            facts.cpu_limit = report.load.quota_cores
            is_asked = any(word.startswith(("--cpus=", "--cpu-quota")) for word in facts.args)
            if (is_asked or "--cpus" in facts.args) and not facts.cpu_limit:
                self._note(NO_LIMIT)

    def _note(self, text: str) -> None:
        if text not in self._image.facts.unseen:
            self._image.facts.unseen.append(text)


def passing(
    image: LocalImage, env: Mapping[str, str], secrets: Secrets
) -> tuple[list[str], dict[str, str]]:
    """Return the options that give a container `env`, and the environment for the engine's client.

    A secret is only named, and the client passes on its own value, so that `ps` does not show it.
    """
    own, client, words = own_env(image), dict(os.environ), []
    for name, value in env.items():
        if own.get(name) == value:
            continue
        if secrets.variable(name, value) == value:
            words.append(f"--env={name}={value}")
        else:
            client[name] = value
            words.append(f"--env={name}")
    for name in own.keys() - env.keys():
        client.pop(name, None)  # docker removes a variable that is named and has no value.
        words.append(f"--unsetenv={name}" if image.engine.is_podman else f"--env={name}")
    return words, client
