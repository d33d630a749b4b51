"""The command-line options of the [steady] table."""

from typing import Any, get_args

import click

from coldwarm.protocol.requests import Method

PREFIX = "steady_"
METHODS = get_args(Method)


def _option(flag: str, setting: str, text: str, **more: Any) -> Any:
    return click.option(flag, PREFIX + setting, default=None, help=text, **more)


OPTIONS = [
    _option("--steady/--no-steady", "enabled", "Measure steady state (the default), or do not."),
    _option(
        "--method",
        "method",
        f"The device timer: {', '.join(METHODS)}.",
        type=click.Choice(METHODS),
        metavar="NAME",
    ),
    _option(
        "--l2",
        "l2",
        "The GPU's L2 cache before each call. Default: flushed.",
        type=click.Choice(["flushed", "kept"]),
    ),
    _option(
        "--stream",
        "stream",
        "The CUDA stream of the timed calls.",
        type=click.Choice(["default", "own"]),
    ),
    _option("--sync-each", "sync_each", "Synchronise after each call.", is_flag=True),
    _option(
        "--calls",
        "calls",
        "Time exactly N calls. Default: until the estimate is tight.",
        type=click.IntRange(1),
        metavar="N",
    ),
    _option(
        "--warmup",
        "warmup",
        "Warm up with exactly N calls. Default: until times settle.",
        type=click.IntRange(0),
        metavar="N",
    ),
    _option(
        "--max-time",
        "max_time",
        "The cap on timing one shape. Default: 0.25 to 2, by the length of a call.",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
    ),
    _option(
        "--pool-mb",
        "pool_mb",
        "The memory cap on input and output pools. Default: 2048.",
        type=click.IntRange(1),
        metavar="MB",
    ),
    _option("--kernels", "kernels", "Print the top kernels; on a CPU, operators.", is_flag=True),
    _option(
        "--top",
        "top",
        "As --kernels, with N rows. Default: 14.",
        type=click.IntRange(1),
        metavar="N",
    ),
    _option("--trace", "trace", "Write Chrome traces and flame-graph stacks here.", metavar="DIR"),
]
OF_REQUESTS = [
    _option(
        "--steady/--no-steady", "enabled", "Time each --request again (the default), or do not."
    ),
    _option(
        "--calls",
        "calls",
        "Repeat each request N times. Default: up to 50.",
        type=click.IntRange(1),
        metavar="N",
    ),
    _option(
        "--max-time",
        "max_time",
        "The cap on repeating one request. Default: 2.",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
    ),
]


def take(params: dict[str, Any]) -> dict[str, Any]:
    """Remove these options from a command's parameters, and return those that were given."""
    values = {name: params.pop(name) for name in list(params) if name.startswith(PREFIX)}
    return {name.removeprefix(PREFIX): value for name, value in values.items() if value is not None}
