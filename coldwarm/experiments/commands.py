"""Turn commands and their variants into jobs."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from coldwarm.errors import BadInput
from coldwarm.experiments.jobs import CommandJob
from coldwarm.experiments.planning import refuse_duplicates, select
from coldwarm.launch.command_output import CommandOutput
from coldwarm.launch.host import Host
from coldwarm.launch.machine import gpu_uuid
from coldwarm.launch.plan import Command
from coldwarm.launch.server.options import Http, check_pattern, parse_http
from coldwarm.redact import Secrets
from coldwarm.settings import Settings

SEPARATOR = ":::"


@dataclass(frozen=True, kw_only=True)
class CommandOptions:
    names: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    ready_when: str | None = None
    ready_port: int | None = None
    ready_url: str | None = None
    requests: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)
    headers: list[str] = field(default_factory=list)
    order: list[str] = field(default_factory=list)  # of --request and --data, as they were typed
    check_stdout: bool = False
    check_files: list[str] = field(default_factory=list)


def command_jobs(
    words: Sequence[str], settings: Settings, options: CommandOptions, secrets: Secrets, host: Host
) -> list[CommandJob]:
    names, ready_when, ready_port = options.names, options.ready_when, options.ready_port
    http = parse_http(
        options.ready_url, options.requests, options.data, options.headers, options.order
    )
    _learn_requests(secrets, http)
    output = CommandOutput(options.check_stdout, tuple(options.check_files))
    if ready_port is not None and ready_port not in range(1, 65536):
        raise BadInput(f"--ready-port takes a number from 1 to 65535, not {ready_port!r}.")
    commands = split(words)
    if not all(commands) and (words or not host.image):
        raise BadInput("Give a command after --, as in: coldwarm exec -- python serve.py")
    if names and len(names) != len(commands):
        raise BadInput(f"Give one --name for each command: there are {len(commands)}.")
    if ready_when is not None:
        check_pattern(ready_when)
    secrets.learn(*_variants(options.variants).values(), commands=commands)
    image = [host.image.name.removesuffix(":latest")] if host.image else []
    hidden = [secrets.command([*image, *each]) for each in commands]
    labels, jobs = list(map(secrets.text, names)) or _slugs(hidden), []
    for given, label in zip(commands, labels, strict=True):
        argv = host.whole_command(given)
        secrets.learn(commands=[argv])
        check_program(host, argv[0], settings.env.get("PATH"))
        for variant, env in (_variants(options.variants) or {"": {}}).items():
            alone = variant and len(commands) == 1 and not (names or image)
            name = variant if alone else "-".join(filter(None, [label, variant]))
            if not name.strip() or "/" in name or "@" in name:
                raise BadInput(f"{name!r} cannot be a name: use text without '/' or '@'.")
            jobs.append(
                CommandJob(
                    scenario="exec",
                    name=name,
                    command=Command(tuple(argv), ready_when, ready_port, http, output),
                    source_hash=words_hash(secrets.command([*given, *_asked(http)])),
                    env=_visible_devices(settings.device, host) | env,
                )
            )
    refuse_duplicates(jobs)
    return select(jobs, settings.only) if settings.only else jobs


def job_of(command: Command, name: str | None, variant: str, secrets: Secrets) -> CommandJob:
    """Return the job of one command whose words are all its own, even ":::"."""
    _learn_requests(secrets, command.http)
    secrets.learn(commands=[command.argv])
    return CommandJob(
        scenario="exec",
        name=secrets.text(name) if name else _slugs([secrets.command(command.argv)])[0],
        variant=variant,
        command=command,
        source_hash=words_hash(secrets.command([*command.argv, *_asked(command.http)])),
    )


def _learn_requests(secrets: Secrets, http: Http | None) -> None:
    for request in filter(None, (http.health, *http.requests) if http else ()):
        data = (request.data or b"").decode(errors="replace")
        secrets.learn(dict(request.headers), texts=[request.target, data])


def split(words: Sequence[str]) -> list[list[str]]:
    commands: list[list[str]] = [[]]
    for word in words:
        commands.append([]) if word == SEPARATOR else commands[-1].append(word)
    return commands


def words_hash(argv: Sequence[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(argv))).hexdigest()[:16]


def _asked(http: Http | None) -> list[str]:
    """Return what identifies the requests. Their data may hold secrets, so only its size counts."""
    if http is None:
        return []
    return [f"{r.name} {len(r.data or b'')}" for r in (http.health, *http.requests) if r]


def _slugs(commands: list[list[str]]) -> list[str]:
    """Name each command by its words, without folders. A long or ambiguous name gets a hash."""
    plain = []
    for argv in commands:
        words = [os.path.basename(word.rstrip("/")) for word in argv]
        if len(words) > 1 and re.fullmatch(r"python[0-9.]*", words[0]):
            del words[0]
        plain.append(re.sub(r"[^A-Za-z0-9_.]+", "-", " ".join(words)).strip("-") or "command")
    return [
        slug
        if len(slug) <= 32 and plain.count(slug) == 1
        else f"{slug[:25]}-{words_hash(argv)[:6]}"
        for slug, argv in zip(plain, commands, strict=True)
    ]


def _variants(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    variants: dict[str, dict[str, str]] = {}
    for text in texts:
        name, _, setting = text.partition(":")
        key, equals, value = setting.partition("=")
        if not name or "=" in name or (setting and not (key and equals)):
            raise BadInput(f"--variant takes NAME:K=V, or NAME alone for no change, not {text!r}.")
        variants.setdefault(name, {}).update({key: value} if setting else {})
    return variants


def check_program(host: Host, program: str, search_path: str | None) -> None:
    if host.which(program, search_path):
        return
    if host.image:
        raise BadInput(f"The image {host.image.name} has no command {program!r}.")
    if os.path.isfile(program):
        cure = f"python {program}" if program.endswith(".py") else f"./{os.path.basename(program)}"
        raise BadInput(f"{program} cannot be run as it is. Make it executable, or try: {cure}")
    hint = " For shell syntax, use: sh -c '...'" if re.search(r"[ =|;]", program) else ""
    raise BadInput(f"There is no command {program!r}.{hint}")


def _visible_devices(device: str, host: Host) -> dict[str, str]:
    """A command chooses its own device, so --device can only hide the others."""
    if device == "auto":
        return {}
    if device == "cpu":
        return {"CUDA_VISIBLE_DEVICES": ""}
    return {"CUDA_VISIBLE_DEVICES": gpu_uuid(device, host.environ)}
