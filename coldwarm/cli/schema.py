import click


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a result file.

    \b
    Examples:
      coldwarm schema > result.schema.json
    """
    from coldwarm.results import schema

    click.echo(schema.text(), nl=False)
