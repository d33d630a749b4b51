from collections.abc import Sequence
from pathlib import Path

import click

from coldwarm.cli import options, reading
from coldwarm.errors import BadInput


@click.command("merge")
@click.argument("parts", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--json", "-o", "--output", "output", type=options.PATH, metavar="FILE", help="Write it here."
)
@click.option("--store", type=options.PATH, metavar="DIR", help="Add it to this store.")
@options.value(
    "--max-spread",
    "HOURS",
    "A shard is stale if it ended this long before the last one began. Default: 12.",
    type=click.FloatRange(min=0),
    default=12,
)
def command(
    parts: Sequence[Path], output: Path | None, store: Path | None, max_spread: float
) -> int:
    """Join result files, or folders of them, into one run. By default it goes to standard output.

    Each result keeps its samples and its machine. If a shard is missing, stale, damaged or
    incomplete, the rest is written as an incomplete run and the exit status is 1.

    \b
    Examples:
      coldwarm run scenarios --shard 1/2 --json parts/1.json
      coldwarm run scenarios --shard 2/2 --json parts/2.json
      coldwarm merge parts/ --store nightly/
    """
    from coldwarm.results import files, merge, outputs, source
    from coldwarm.results import store as stores

    reading.check_output(output, outputs.RESULT, *parts)
    paths = [path for p in parts for path in (source.json_files(p) if p.is_dir() else [p])]
    if not paths:
        raise BadInput(f"There is no .json file in {parts[0]}. Did the shards run?")
    documents, damage = [], []
    for path in paths:
        try:
            documents.append(merge.read_part(path))
        except files.Unreadable as error:
            if path in parts:
                raise
            damage.append(f"Skipped: {error}")
    if not documents:
        raise BadInput(damage[0].removeprefix("Skipped: "))
    spent = merge.stored_parts(store) if store else ()
    merged, problems = merge.merge(documents, max_spread, spent)
    merged["complete"] &= not damage
    data = files.encode_readable(merged)
    if store:
        stem = stores.file_stem(merged["started"], merged["run_id"])
        reading.warn(f"Stored {stores.add_bytes(data, stem, store)}")
    if output and not merged["results"] and outputs.holds_results(output):
        problems.append(f"{output} holds results, and was kept.")
    elif output or not store:
        reading.emit(data.decode(), output)
    for problem in damage + problems:
        reading.warn(problem)
    if not merged["complete"]:
        reading.warn("The merged run is incomplete.")
    return 0 if merged["complete"] else 1
