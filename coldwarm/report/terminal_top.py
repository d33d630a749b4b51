"""The five largest things that a start waited for."""

from rich.console import Console

from coldwarm.report import layout
from coldwarm.results.model import Result
from coldwarm.timeline.wording import phrase, things
from coldwarm.value_text import seconds

MOST = 5
SAMPLED = "~ is an estimate: a share of the unnamed time, by the stacks of an untimed start."


def show(out: Console, result: Result, name: str = "", cold: bool = False) -> None:
    """Of the warm start, or of the `cold` one. `name` tells the result from others."""
    times = result.cold if cold else result.warm
    if not (times and times.ready_s and (largest := things(times.top)[:MOST])):
        return
    start = f"the {'cold' if cold else 'warm'} start{f' of {name}' if name else ''}"
    layout.heading(out, f"What {start} waited for, along its inferred critical path")
    for each in largest:
        amount = f"{'~' if each.sampled is True else ''}{seconds(each.spent_s)}"
        where = f" ({each.where})" if each.where else ""
        text = f"{amount:>8} {each.spent_s / times.ready_s:>4.0%}  {phrase(each.part, each.name)}"
        layout.paragraph(out, text + where, indent=1, hang=15)
    if any(each.sampled is True for each in largest):
        layout.paragraph(out, SAMPLED, indent=2)
