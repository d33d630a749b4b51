"""The options that the measuring commands share. Unset ones leave the settings file's value."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from coldwarm.cli import steady_options

Function = TypeVar("Function", bound=Callable[..., Any])
DEFINING = (
    "config", "device", "python", "env", "variant", "cache_var", "cache_dir", "timeout",
    "prepare", "prepare_cold", "ready_when", "ready_port", "ready_url", "header", "warm_from",
)  # fmt: skip


def pairs(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value[1:]:
            name = re.sub(r"(?s)([^\w.-]).+", r"\1...", value)  # The rest may be a secret.
            raise click.BadParameter(f"{name!r} is not of the form {option.metavar}.")
    return dict(value.split("=", 1) for value in values)


def _gathered_pairs(
    ctx: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for value in values:
        for name, text in pairs(ctx, option, (value,)).items():
            found.setdefault(name, []).append(text)
    return found


def pair_option(flag: str, metavar: str, text: str) -> Any:
    return click.option(flag, multiple=True, metavar=metavar, callback=pairs, help=text)


def count_option(flag: str, text: str) -> Callable[[Function], Function]:
    return click.option(flag, type=click.IntRange(1), metavar="N", help=text)


def _flag(flag: str, text: str) -> Any:
    return click.option(flag, is_flag=True, default=None, help=text)


PYTHON = click.option(
    "--python",
    multiple=True,
    metavar="FRAMEWORK=PATH",
    callback=_gathered_pairs,
    help="The interpreter that has that framework. Repeat it to compare several.",
)
PLANNING = [
    click.option(
        "--only", multiple=True, metavar="GLOB", help="Only what has this name. Repeat for more."
    ),
    PYTHON,
    pair_option("--env", "K=V", "Set a variable in every start."),
    click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        help="Settings. Default: the nearest coldwarm.toml, or [tool.coldwarm] in pyproject.toml.",
    ),
]
VERBOSE = click.option("-v", "--verbose", is_flag=True, help="Print all of the detail.")
TIMELINE = click.option(
    "--timeline", metavar="FILE", help="Write a cold and a warm start as a trace for Perfetto."
)
MEASURING = [
    VERBOSE,
    *PLANNING,
    click.option("--device", metavar="NAME", help="auto (a GPU if there is one), cpu or cuda:N."),
    click.option(
        "--cache-var", multiple=True, metavar="NAME", help="A variable that moves a cache of yours."
    ),
    click.option(
        "--cache-dir",
        multiple=True,
        metavar="FOLDER",
        help="A cache that no variable moves. Starts see a private folder there.",
    ),
    click.option(
        "--prepare", metavar="'COMMAND'", help="A shell command to run before every start."
    ),
    click.option(
        "--prepare-cold",
        metavar="'COMMAND'",
        help="A shell command to run before each cold start, as in 'rm -f kernel.so'.",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="For each start. Default: 900.",
    ),
    click.option("--json", metavar="FILE", help="Write the result file."),
    TIMELINE,
    click.option("--store", metavar="DIR", help="Add the result to a store."),
    pair_option("--label", "K=V", "Record a label with the run."),
    _flag("--require-hit", "Exit with 3 unless every compiled implementation hits."),
    click.option(
        "--budget",
        multiple=True,
        metavar="FIGURE=LIMIT",
        help="Exit with 3 unless the figure is within the limit, as in warm.ready_s=10.",
    ),
    click.option("--keep", metavar="DIR", help="Keep sandboxes and logs there."),
    click.option(
        "--lock",
        type=click.Choice(["machine", "device", "none"]),
        help="What no other run may time on meanwhile. Default: machine.",
    ),
    click.option(
        "--lock-timeout",
        type=click.FloatRange(0),
        metavar="SECONDS",
        help="Give up waiting for the lock. Default: never.",
    ),
    click.option(
        "--when-busy",
        type=click.Choice(["retake", "report", "ignore"]),
        help="What to do with a sample that other work on the machine spoils. Default: retake.",
    ),
    click.option(
        "--explain/--no-explain",
        default=None,
        help="Explain a changed key in extra, untimed starts (the default), or do not.",
    ),
]
SAMPLING = [
    count_option("--runs", "Samples; each is a cold start and a warm one. Default: 3."),
    count_option("--warm-runs", "Warm starts in each sample. Default: 1."),
    _flag("--baseline", "Add a start with the disk caches off."),
]
COMMAND = [
    click.option("--name", multiple=True, metavar="NAME", help="One for each command."),
    click.option(
        "--variant",
        multiple=True,
        metavar="NAME:K=V",
        help="Measure under this setting too. Repeat a NAME to set more; NAME alone sets nothing.",
    ),
    click.option(
        "--ready-when", metavar="REGEX", help="Stop the clock at this line of a server's output."
    ),
    click.option(
        "--ready-port",
        type=click.IntRange(1, 65535),
        metavar="PORT",
        help="Stop the clock when this loopback port accepts a connection.",
    ),
    click.option(
        "--ready-url",
        metavar="URL",
        help="Stop the clock at this loopback URL's first 2xx. Of several --ready-*, at the last.",
    ),
    click.option(
        "--request",
        multiple=True,
        metavar="URL",
        help="Send this once the server is ready, and time its answer. Repeat for more.",
    ),
    click.option(
        "--data",
        multiple=True,
        metavar="TEXT|@FILE",
        help="POST this with the --request before it.",
    ),
    click.option("--header", multiple=True, metavar="K:V", help="Send this with every request."),
]


def request_order(args: list[str]) -> tuple[str, ...]:
    """click keeps each option's values apart, and --data belongs to the --request before it."""
    flags = (word.partition("=")[0] for word in args[: (*args, "--").index("--")])
    return tuple(flag[2:] for flag in flags if flag in ("--request", "--data"))


def defining_words(params: Mapping[str, Any]) -> list[str]:
    """The options that say what is measured, each as a flag and a value."""
    pairs: list[tuple[str, object]] = []
    for name in DEFINING:
        given = params.get(name)
        if isinstance(given, dict):
            lists = {k: v if isinstance(v, list) else [v] for k, v in given.items()}
            given = tuple(f"{k}={each}" for k, values in lists.items() for each in values)
        pairs += [(name, each) for each in (given if isinstance(given, tuple) else [given]) if each]
    left = {name: list(params.get(name, ())) for name in ("request", "data")}
    pairs += [(name, left[name].pop(0)) for name in params.get("request_order", ()) if left[name]]
    return [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", str(value))]


def using(*groups: Iterable[Any], without: object = None) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for option in reversed([option for group in groups for option in group]):
            function = function if option is without else option(function)
        return function

    return decorate


def to_keywords(params: dict[str, Any]) -> dict[str, Any]:
    """For `coldwarm.api`: the options that were given."""
    steady = steady_options.take(params)
    given = {**params, "steady": steady}.items()
    return {name: value for name, value in given if value not in (None, (), {})}
