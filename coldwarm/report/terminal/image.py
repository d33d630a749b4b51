"""What `--image` adds to the output: the image, and what a new container had to write."""

from collections.abc import Iterator

from coldwarm.report.result_text import name_of
from coldwarm.report.terminal.layout import Element, Heading, Paragraph, Table
from coldwarm.results.model import Result
from coldwarm.value_text import size

KINDS = {"bytecode": "bytecode", "copy": "a copy from the image", "other": "other files"}


def facts(results: list[Result]) -> Iterator[Element]:
    if image := results[0].image:
        limit = f", with a CPU limit of {image.cpu_limit:g}" if image.cpu_limit else ""
        yield Paragraph(
            f"Image {image.name} ({image.id.removeprefix('sha256:')[:12]}, "
            f"{size(image.size_bytes)}) under {image.engine}{limit}."
        )
        yield from map(Paragraph, image.unseen)


def written(results: list[Result]) -> Iterator[Element]:
    for result in results:
        if result.image and result.image.written:
            yield Heading(f"Written by {name_of(result)}, and lost with its container")
            rows = [
                [e.path, KINDS.get(e.what, f"{e.what} cache"), str(e.files), size(e.size_bytes)]
                for e in result.image.written
            ]
            yield Table(["", "what", "files", "size"], rows, left=2)
