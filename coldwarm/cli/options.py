"""The options that several commands share. One that is not given leaves the setting as it is."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import click

from coldwarm.protocol.requests import Method

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path, readable=False)
POSITIVE = click.FloatRange(0, min_open=True)


def value(flag: str, metavar: str | None, text: str, **more: Any) -> Decorator:
    return click.option(flag, metavar=metavar, help=text, **more)


def repeated(flag: str, metavar: str, text: str, **more: Any) -> Decorator:
    return value(flag, metavar, text, multiple=True, **more)


def pairs(flag: str, text: str) -> Decorator:
    """Make an option that takes K=V several times, and gives a dictionary."""
    return repeated(flag, "K=V", text, callback=_as_dict)


def count(flag: str, text: str, least: int = 1, most: int | None = None) -> Decorator:
    return value(flag, "N", text, type=click.IntRange(least, most))


def duration(flag: str, text: str) -> Decorator:
    return value(flag, "SECONDS", text, type=POSITIVE)


def choice(flag: str, choices: list[str], text: str, **more: Any) -> Decorator:
    return click.option(flag, type=click.Choice(choices), help=text, **more)


def switch(flag: str, text: str) -> Decorator:
    return click.option(flag, is_flag=True, default=None, help=text)


def percent(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = -1
    if not 0 < number <= 1000:
        raise click.BadParameter(f"{text!r} is no percentage above 0. Write it as in 5 or 12.5%.")
    return number


def _as_dict(ctx: click.Context, option: click.Parameter, given: Iterable[str]) -> dict[str, str]:
    return {name: texts[-1] for name, texts in _as_lists(ctx, option, given).items()}


def _as_lists(
    ctx: click.Context, option: click.Parameter, given: Iterable[str]
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair in given:
        if "=" not in pair[1:]:
            shown = re.sub(r"(?s)([^\w.-]).+", r"\1...", pair)  # The rest may be a secret.
            raise click.BadParameter(f"{shown!r} is not of the form {option.metavar}.")
        name, _, text = pair.partition("=")
        found.setdefault(name, []).append(text)
    return found


ONLY = repeated("--only", "GLOB", "Take only the implementations of this name. Repeat for more.")
PYTHON = repeated(
    "--python",
    "FRAMEWORK=PATH",
    "The interpreter that has that framework. Repeat it to compare several.",
    callback=_as_lists,
)
PLANNING = [
    ONLY,
    PYTHON,
    pairs("--env", "Set a variable in every start."),
    value(
        "--config",
        "FILE",
        "The settings. Default: the nearest coldwarm.toml, or [tool.coldwarm] in pyproject.toml.",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
    ),
]
VERBOSE = click.option("-v", "--verbose", is_flag=True, help="Print all of the detail.")
TIMELINE = value("--timeline", "FILE", "Write a cold and a warm start as a trace for Perfetto.")
BUDGET = repeated(
    "--budget",
    "FIGURE=LIMIT",
    "Fail if the figure is over the limit, as in warm.ready_s=10 or recompiles=0.",
)
FAIL_ON = repeated("--fail-on", "CODE", "Fail on this finding, as in recompiled. Repeat for more.")
MEASURING = [
    VERBOSE,
    *PLANNING,
    value("--device", "NAME", "auto (a GPU if there is one), cpu or cuda:N."),
    repeated("--cache-var", "NAME", "A variable that moves a cache of yours."),
    repeated("--cache-dir", "FOLDER", "A cache that no variable moves. Starts get a private one."),
    value("--prepare", "'COMMAND'", "A shell command to run before every start."),
    value("--prepare-cold", "'COMMAND'", "One to run before cold starts, as in 'rm -f kernel.so'."),
    duration("--timeout", "The time limit of each start. Default: 900."),
    value("--json", "FILE", "Write the result file."),
    TIMELINE,
    value("--store", "DIR", "Add the result to a store."),
    pairs("--label", "Record a label with the run."),
    switch("--require-hit", "Exit with 3 unless every compiled implementation hits."),
    BUDGET,
    FAIL_ON,
    value("--keep", "DIR", "Keep sandboxes and logs there."),
    choice(
        "--lock",
        ["machine", "device", "none"],
        "What other runs of coldwarm must wait for. Default: machine.",
    ),
    value(
        "--lock-timeout",
        "SECONDS",
        "Give up waiting for the lock after this long. Default: never.",
        type=click.FloatRange(0),
    ),
    choice(
        "--when-busy",
        ["retake", "report", "ignore"],
        "What to do with a sample that other work on the machine spoils. Default: retake.",
    ),
    switch("--explain/--no-explain", "Explain a changed key in untimed starts. Default: on."),
]
SAMPLING = [
    count("--runs", "The number of samples; each is a cold start and a warm one. Default: 3."),
    count("--warm-runs", "The number of warm starts in each sample. Default: 1."),
    switch("--baseline", "Add a start with the disk caches off."),
]
AGAINST = [
    value(
        "--against", "REVISION", "Measure this git revision too, and exit with 3 on a regression."
    ),
    count("--max-runs", "The limit of samples under --against. Default: 20."),
    value(
        "--threshold",
        "PERCENT",
        "The smallest slowdown that counts under --against. Default: 10.",
        callback=percent,
    ),
]
CONTAINER = [
    value("--image", "IMAGE", "Make each start a container of this local image."),
    value("--engine", "NAME_OR_PATH", "docker or podman. Default: the one that has the image."),
    repeated("--container-arg", "ARG", "One more word for its run: --container-arg=--cpus=2."),
]
READY = [
    value("--ready-when", "REGEX", "Stop the clock at this line of a server's output."),
    value(
        "--ready-port",
        "PORT",
        "Stop the clock when this loopback port accepts a connection.",
        type=click.IntRange(1, 65535),
    ),
    value(
        "--ready-url",
        "URL",
        "Stop the clock at this loopback URL's first 2xx. With several --ready-*, all must hold.",
    ),
]
COMMAND = [
    *CONTAINER,
    repeated("--name", "NAME", "Name the result. Give one name for each command."),
    repeated(
        "--variant",
        "NAME:K=V",
        "Measure under this setting too. Repeat a NAME to set more; NAME alone sets nothing.",
    ),
    *READY,
    repeated("--request", "URL", "Time this request once the server is ready. Repeat for more."),
    repeated("--data", "TEXT|@FILE", "POST this with the --request before it."),
    repeated("--header", "K:V", "Send this with every request."),
]
CHECKS = [
    switch("--check-stdout", "Check that the command always prints the same."),
    repeated("--check-file", "FILE", "Check that the command always writes the same to this file."),
]
SCENARIOS_OR_COMMAND = [
    click.argument("scenarios", nargs=-1, metavar="SCENARIO... | -- COMMAND..."),
    *CHECKS,
    *MEASURING,
    *COMMAND,
]
STEADY = [
    switch("--steady/--no-steady", "Measure the steady state. Default: on."),
    choice(
        "--method",
        list(get_args(Method)),
        f"The device timer: {', '.join(get_args(Method))}.",
        metavar="NAME",
    ),
    choice("--l2", ["flushed", "kept"], "The GPU's L2 cache before each call. Default: flushed."),
    choice("--stream", ["default", "own"], "The CUDA stream of the timed calls."),
    switch("--sync-each", "Synchronise after each call."),
    count("--calls", "Time exactly N calls. Default: until the estimate is tight."),
    count("--warmup", "Warm up with exactly N calls. Default: until times settle.", least=0),
    duration("--max-time", "The cap on timing one shape. Default: 0.25 to 2, by a call's length."),
    count("--pool-mb", "The memory cap on input and output pools, in MB. Default: 2048."),
    switch("--kernels", "Print the top kernels; on a CPU, the top operators."),
    count("--top", "As --kernels, with N rows. Default: 14."),
    value("--trace", "DIR", "Write Chrome traces and flame-graph stacks here."),
]
STEADY_REQUESTS = [
    switch("--steady/--no-steady", "Repeat each --request to time its latency. Default: on."),
    count("--calls", "Repeat each request N times. Default: up to 50."),
    duration("--max-time", "The cap on repeating one request. Default: 2."),
]


class ScenariosOrCommand(click.Command):
    """Scenarios stand before any --, and a command after it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        words = args[cut + 1 :] if cut < len(args) else None
        rest = super().parse_args(ctx, args[:cut])
        ctx.params.update(command=words, request_order=request_order(args))
        return rest


def request_order(args: list[str]) -> tuple[str, ...]:
    """Return the order of --request and --data, which click loses but which pairs them up."""
    flags = (word.partition("=")[0] for word in args[: (*args, "--").index("--")])
    return tuple(flag[2:] for flag in flags if flag in ("--request", "--data"))


def using(*groups: Iterable[Decorator], without: object = None) -> Decorator:
    """Return a decorator that gives a command every option of these groups, in order."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed([option for group in groups for option in group]):
            function = function if option is without else option(function)
        return function

    return decorate


def to_keywords(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were given, as keywords of `coldwarm.api`."""
    return {name: given for name, given in params.items() if given not in (None, (), {})}
