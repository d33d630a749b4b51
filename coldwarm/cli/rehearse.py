from typing import Any

import click

from coldwarm.cli import options

EXAMPLES = """\b
Drills:
  moved          the cache is at another path, and the original is gone
  new-container  only the documented cache folders survive; the temp folder is new
  read-only      the cache cannot be written
  stampede       several processes start at once on one empty cache, then one starts warm
  killed         the cold start is killed while it writes, then starts again
  truncated      each kind of cache file in turn is cut short
  new-node       the program's files are out of the page cache; only when it is named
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
        multiple=True,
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
        ctx.params.update(command=words, request_order=options.request_order(args))
        return rest


@click.command("rehearse", cls=Rehearse, epilog=EXAMPLES)
@click.argument("scenarios", nargs=-1, metavar="SCENARIO... | -- COMMAND...")
@options.using(OPTIONS, options.MEASURING, options.COMMAND)
def command(scenarios: tuple[str, ...], **params: Any) -> int:
    """Fill a compile cache once, and try copies of it against what deployment does to them.

    A drill that finds a crash, a hang or a wrong output makes the exit status 1.
    """
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.rehearse, *scenarios, **params)
