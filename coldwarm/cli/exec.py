from typing import Any

import click

from coldwarm.cli import options


class ExecCommand(click.Command):
    """Options end where the user's command begins. Without a --, a late one gets a warning."""

    allow_interspersed_args = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        marked, order = "--" in args, options.request_order(args)
        rest = super().parse_args(ctx, args)
        ctx.params["request_order"] = order[: len(ctx.params["request"] + ctx.params["data"])]
        flags = [option for option in self.params if isinstance(option, click.Option)]
        ours = {flag for option in flags for flag in option.opts + option.secondary_opts}
        late = [flag for word in ctx.params["words"] if (flag := word.partition("=")[0]) in ours]
        if late and not marked:
            click.echo(
                f"Note: {late[0]} goes to your command. coldwarm's own options come before the "
                "command; put -- between them.",
                err=True,
            )
        return rest


@click.command("exec", cls=ExecCommand)
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
@options.repeated(
    "--warm-from",
    "[CACHE=]DIR",
    "Make no cold start, and one warm start on a copy of this folder. Repeat for more caches.",
)
@options.using(
    options.COMMAND,
    options.SAMPLING,
    options.AGAINST,
    options.MEASURING,
    options.STEADY_REQUESTS,
    without=options.PYTHON,
)
def command(words: tuple[str, ...], **params: Any) -> int:
    """Measure an unchanged command, with empty compile caches and then with filled ones.

    Separate several commands with :::. In a command and in a variable, {cache} stands for a
    folder that is empty in the cold start and kept for the warm one.

    \b
    Examples:
      coldwarm exec -- python infer.py
      coldwarm exec --ready-url http://127.0.0.1:8000/health \\
          --request http://127.0.0.1:8000/embed --data @input.json -- python serve.py
      coldwarm exec --variant compiled --variant eager:TORCH_COMPILE_DISABLE=1 -- python infer.py
      coldwarm exec -- python old.py ::: python new.py
      coldwarm exec --against origin/main -- python infer.py
      coldwarm exec --cache-var MY_KERNELS -- ./tool --plans {cache}
      coldwarm exec --image my-service --require-hit
      coldwarm exec --warm-from /opt/inductor-cache --require-hit -- python infer.py
    """
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.command, words, **params)
