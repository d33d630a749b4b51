from typing import Any

import click

from coldwarm.cli import options

OPTIONS = [
    options.repeated("--drill", "NAME", "Try only this drill. Repeat for more."),
    options.count("--ranks", "The number of processes in `stampede`. Default: 4.", 2, 256),
    options.count("--kills", "The most moments at which `killed` kills. Default: 3."),
    options.pairs("--warm-env", "For `changed`: a variable that is new."),
    options.repeated("--warm-python", "[FRAMEWORK=]PATH", "For `changed`: another interpreter."),
    options.value("--warm-scenario", "FILE", "For `changed`: the scenario's new code."),
    options.value("--warm-command", "'COMMAND'", "For `changed`: the new command."),
    options.count("--runs", "Repeat it all N times. Default: 1."),
]


@click.command("rehearse", cls=options.ScenariosOrCommand)
@options.using(OPTIONS, options.SCENARIOS_OR_COMMAND)
def command(scenarios: tuple[str, ...], **params: Any) -> int:
    """Fill a compile cache once, and try copies of it against what deployment does to them.

    A drill that finds a crash, a hang or a wrong output makes the exit status 1.

    \b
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
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.rehearse, *scenarios, **params)
