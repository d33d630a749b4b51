"""What a new container of an image had to write."""

from collections.abc import Iterator

from coldwarm.report.result_text import name_of
from coldwarm.report.terminal.layout import Element, Heading, Table
from coldwarm.results.model import Result
from coldwarm.value_text import size


def written(results: list[Result]) -> Iterator[Element]:
    for result in results:
        if result.image and result.image.written:
            yield Heading(f"Written by {name_of(result)}, and lost with its container")
            rows = [
                [e.path, e.title, str(e.files), size(e.size_bytes)] for e in result.image.written
            ]
            yield Table(["", "what", "files", "size"], rows, left=2)
