import shlex
from typing import TYPE_CHECKING, Any

import click

from coldwarm.cli import options
from coldwarm.errors import BadInput

if TYPE_CHECKING:
    from coldwarm.experiments.deployment.change import Change
    from coldwarm.settings import Settings

DRILLS = ("moved", "new-container", "read-only", "stampede", "killed", "truncated", "changed")
EXAMPLES = """\b
Drills:
  moved          the cache is at another path, and the original is gone
  new-container  only the documented cache folders survive; the temp folder is new
  read-only      the cache cannot be written
  stampede       several processes start at once on one empty cache, then one starts warm
  killed         the cold start is killed while it writes, then starts again
  truncated      each kind of cache file in turn is cut short
  changed        the old cache meets what the --warm-* options name

\b
Examples:
  coldwarm rehearse rmsnorm --only jax
  coldwarm rehearse model.py --drill moved --drill new-container --require-hit
  coldwarm rehearse model.py --drill changed --warm-env ATEN_CPU_CAPABILITY=avx2
  coldwarm rehearse old/model.py --drill changed --warm-scenario new/model.py
  coldwarm rehearse --check-stdout -- python infer.py
"""
OPTIONS = [
    click.option(
        "--drill",
        "drills",
        multiple=True,
        type=click.Choice(DRILLS),
        metavar="NAME",
        help="Only these drills.",
    ),
    click.option(
        "--ranks",
        type=click.IntRange(2, 256),
        default=4,
        metavar="N",
        help="Processes in the stampede. Default: 4.",
    ),
    click.option(
        "--kills",
        type=click.IntRange(1),
        default=3,
        metavar="N",
        help="The most moments to kill at. Default: 3.",
    ),
    options.pair_option("--warm-env", "K=V", "For `changed`: a variable that is new."),
    click.option(
        "--warm-python",
        multiple=True,
        metavar="[FRAMEWORK=]PATH",
        help="For `changed`: another interpreter.",
    ),
    click.option("--warm-scenario", metavar="FILE", help="For `changed`: the scenario's new code."),
    click.option("--warm-command", metavar="'COMMAND'", help="For `changed`: the new command."),
    click.option("--check-stdout", is_flag=True, help="A command's output is what it prints."),
    click.option(
        "--check-file", multiple=True, metavar="FILE", help="A command's output is this file."
    ),
    options.count_option("--runs", "Repeat it all N times. Default: 1."),
]


class Rehearse(click.Command):
    """Scenarios stand before any --, and a command after it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        words = args[cut + 1 :] if cut < len(args) else None
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["words"] = words
        return rest


@click.command("rehearse", cls=Rehearse, epilog=EXAMPLES)
@click.argument("scenarios", nargs=-1, metavar="SCENARIO... | -- COMMAND...")
@options.using(OPTIONS, options.MEASURING, options.COMMAND)
def command(
    scenarios: tuple[str, ...],
    words: list[str] | None,
    drills: tuple[str, ...],
    ranks: int,
    kills: int,
    check_stdout: bool,
    check_file: tuple[str, ...],
    **params: Any,
) -> int:
    """Fill a compile cache once, and try copies of it against what deployment does to them.

    A drill that finds a crash, a hang or a wrong output makes the exit status 1.
    """
    from coldwarm.cli.session import conduct
    from coldwarm.experiments.commands import command_jobs
    from coldwarm.experiments.deployment.command_output import CommandOutput
    from coldwarm.experiments.deployment.rehearsal import NO_CHANGE, Programme, Rehearsal
    from coldwarm.experiments.plan import Planner, scenario_files
    from coldwarm.report.terminal_deployment import show_drills

    how = options.take_command(params)
    warm = {name: params.pop(f"warm_{name}") for name in ("env", "python", "scenario", "command")}
    output = CommandOutput(check_stdout, check_file)
    if bool(scenarios) == (words is not None):
        raise BadInput("Give a scenario, or a command after --, as in: coldwarm rehearse rmsnorm")
    if scenarios and (output or warm["command"] is not None or any(how.values())):
        raise BadInput(
            "--check-*, --warm-command, --name, --variant and --ready-* are for a command after --."
        )
    if not scenarios and (params["python"] or warm["python"] or warm["scenario"]):
        raise BadInput("A command names its own interpreter and code: use --warm-command.")
    named_change = any(value not in (None, (), {}) for value in warm.values())
    if "changed" in drills and not named_change:
        raise BadInput(f"The drill `changed` has nothing to try. {NO_CHANGE}")

    settings = options.to_settings(params, runs=1)
    settings.steady.enabled = False
    names = [n for n in DRILLS if not drills or n in drills or (n == "changed" and named_change)]
    programme = Programme(names, _change(settings, **warm), output, ranks, kills)
    if words is not None:
        jobs = command_jobs(words, settings, **how)
        return conduct(settings, lambda bench: Rehearsal(bench, jobs, programme), show_drills)
    files = scenario_files(scenarios)
    if warm["scenario"] and len(files) > 1:
        raise BadInput("--warm-scenario is the new code of one scenario. Rehearse one at a time.")
    return conduct(
        settings, lambda bench: Rehearsal(bench, Planner(bench).jobs(files), programme), show_drills
    )


def _change(
    settings: "Settings",
    env: dict[str, str],
    python: tuple[str, ...],
    scenario: str | None,
    command: str | None,
) -> "Change":
    import msgspec

    from coldwarm.experiments.commands import command_jobs
    from coldwarm.experiments.deployment.change import Change
    from coldwarm.experiments.plan import scenario_files
    from coldwarm.settings import FRAMEWORKS

    pythons: dict[str, str] = {}
    for text in python:
        framework, _, path = text.partition("=")
        pythons |= (
            {framework: path}
            if framework in FRAMEWORKS and path
            else dict.fromkeys(FRAMEWORKS, text)
        )
    file, *others = scenario_files([scenario]) if scenario else [None]
    if others:
        raise BadInput(f"--warm-scenario takes one file, and {scenario} holds several scenarios.")
    argv = None
    if command is not None:
        try:
            argv = shlex.split(command)
        except ValueError as error:
            raise BadInput(f"Cannot split --warm-command into words: {error}.") from None
        if not argv:
            raise BadInput("--warm-command is empty. Give it the new command, in quotes.")
        command_jobs(argv, msgspec.structs.replace(settings, only=[]))  # checks the program
    return Change(env, pythons, file, argv)
