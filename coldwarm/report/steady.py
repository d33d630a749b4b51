"""The steady-state tables."""

from rich.console import Console

from coldwarm.results.model import Result


def render(console: Console, results: list[Result]) -> None:
    for result in results:
        for shape in result.shapes:
            if shape.steady and shape.steady.wall_s:
                line = f"{result.id} {shape.name}: {shape.steady.wall_s * 1e6:.1f} us a call"
                console.print(line, markup=False)
