from typing import Any

import click

from coldwarm.cli import options


@click.command("list")
@click.argument("scenarios", nargs=-1, metavar="[SCENARIO]...")
@options.using(options.PLANNING)
def command(scenarios: tuple[str, ...], **params: Any) -> None:
    """Show the implementations that `run` would measure, without measuring.

    \b
    Examples:
      coldwarm list                  the bundled scenarios
      coldwarm list scenarios/ --only 'torch*'
    """
    from coldwarm.api import keywords
    from coldwarm.experiments.planning import Planner
    from coldwarm.experiments.scenario_files import bundled, scenario_files
    from coldwarm.experiments.session import Session
    from coldwarm.launch.workspace import workspace
    from coldwarm.report.terminal.layout import Table, print_elements

    settings, _ = keywords.take(options.to_keywords(params))
    files = scenario_files(scenarios) if scenarios else list(bundled().values())
    with workspace() as folder:
        jobs = Planner(Session(folder, settings)).jobs(files, with_opt_in=True)
    rows = []
    for job in jobs:
        state = "eager" if job.eager else "compiled"
        state += ", only with --only" if job.opt_in and not job.asked_for else ""
        state = f"skipped: {job.skipped}" if job.skipped else state
        rows.append([job.id, job.framework, ", ".join(job.file.shapes), state])
    print_elements([Table(["id", "framework", "shapes", "state"], rows, left=4)])
