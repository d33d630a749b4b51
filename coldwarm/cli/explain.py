import click

from coldwarm.cli import reading


@click.command("explain")
@click.argument("a")
@click.argument("b")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"]),
    default="text",
    help="How to print the explanation. Default: text.",
)
def command(a: str, b: str, form: str) -> None:
    """Say why B missed what A holds: what differs in their keys, and the cure.

    Each is a cache folder, a folder from `pack` or `tune`, or a result of `watch`. It needs no
    framework and no GPU, and runs nothing that a folder holds.

    \b
    Examples:
      coldwarm explain ci-cache/ production-cache/
      coldwarm explain tuned/ production.json
    """
    import msgspec

    from coldwarm.api.explaining import explain
    from coldwarm.report.terminal.explanation import elements
    from coldwarm.report.terminal.layout import print_elements
    from coldwarm.results import files

    found = explain(a, b)
    if form == "json":
        reading.emit(msgspec.json.format(files.encode(found), indent=1).decode() + "\n", None)
    else:
        print_elements(elements(found))
