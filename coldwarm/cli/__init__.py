"""The command line. Each command is a module here, imported only when it is needed."""

import errno
import importlib
import io
import os
import sys
import traceback

import click

from coldwarm import __version__
from coldwarm.errors import ColdwarmError, suggest

# The help lists the commands under the question that they answer. A new command is one more row.
QUESTIONS = {
    "How long is a cold start, how long is a warm one, and how fast is the result?": {
        "run": "Compare a scenario's implementations.",
        "list": "Show what `run` would measure.",
        "doctor": "Show what this machine can measure, and what would spoil it.",
    },
    "Did the warm start really hit, and is its answer right? If not, why?": {
        "exec": "Measure any unchanged command, and explain each miss.",
        "watch": "Observe one start where it is, on its own caches.",
        "explain": "Say why one cache or start missed what another holds.",
    },
    "Where does each second go?": {
        "show": "Print a stored result; -v adds every part of each start.",
        "report": "Write an HTML page, with the timeline of each start.",
    },
    "What is the fastest way to start it, and will that survive deployment?": {
        "tune": "Find and save the settings that make a program start fastest.",
        "pack": "Fill the caches, prove the hit and save them, as in an image's build.",
        "routes": "Rank the ways to ship compiled work.",
        "rehearse": "Try a cache against what deployment does to it.",
    },
    "Did any of that change, in this commit or last night?": {
        "compare": "Say what got faster or slower between two results.",
        "check": "Judge a store's newest run against its history.",
        "nightly": "Measure, check and report; print nothing while all is well.",
        "merge": "Join the result files of shards.",
        "export": "Write results in another tool's format.",
        "schema": "Print the JSON Schema of result files.",
    },
}
COMMANDS = [name for commands in QUESTIONS.values() for name in commands]
EXAMPLES = """\b
Examples:
  coldwarm run rmsnorm                      the bundled reference layer
  coldwarm run model.py --runs 5 --json result.json
  coldwarm exec -- python serve.py          any command, unchanged
  coldwarm doctor

Exit status: 0 measured; 1 a failure, a timeout or a wrong output; 2 bad usage or input;
3 a gate failed; 130 interrupted.
"""


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"There is no command {cmd_name!r}. {suggest(cmd_name, COMMANDS)}")
        found: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for question, commands in QUESTIONS.items():
            formatter.write_paragraph()
            formatter.write_text(question)
            with formatter.indentation():
                formatter.write_dl([(f"{name:8}", text) for name, text in commands.items()])


@click.group(
    cls=LazyGroup,
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="coldwarm", message="%(prog)s %(version)s")
def group() -> None:
    """Cold against warm starts of compiled models, with every cache hit proven."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # Under cron, the locale may lack a name's characters.
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(group.main(prog_name="coldwarm", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        _fail(shown.getvalue().rstrip(), error.exit_code)
    except click.Abort:
        sys.exit(130)
    except ColdwarmError as error:
        _fail(f"Error: {error}", error.exit_code)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error)
        where = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str) else ""
        cure = " Free some space, or point TMPDIR at a larger disk." if full else ""
        _fail(f"Error: {'The disk is full' if full else error.strerror or error}{where}.{cure}", 1)
    except Exception:
        _fail(traceback.format_exc().rstrip(), 1)


def _fail(message: str, status: int) -> None:
    """Exit with a message, in which even a secret in a mistyped option is hidden."""
    from coldwarm.redact import Secrets, spotting

    secrets = Secrets(os.environ, *spotting.mistyped(sys.argv), commands=[sys.argv])
    click.echo(secrets.text(message), err=True)
    sys.exit(status)
