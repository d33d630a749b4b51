"""Print a run. Each result is shown in the form that suits the command which made it."""

from collections.abc import Iterator

from msgspec.structs import replace
from rich.console import Console

from coldwarm.history.against import judge
from coldwarm.report.answer import FAILURES, Invocation
from coldwarm.report.result_text import grouped
from coldwarm.report.terminal import against, deployment, layout, proof, starts, tuning, watched
from coldwarm.report.terminal.layout import Block
from coldwarm.results.model import Run

# These commands have a section for each implementation, and all others one for each scenario.
SECTIONS = {
    "tune": tuning.section,
    "pack": tuning.packed,
    "rehearse": deployment.drills,
    "routes": deployment.routes,
}


def show(run: Run, out: Console, verbose: bool = False, invoked: Invocation | None = None) -> None:
    if judgement := judge(run):
        layout.print_blocks(out, [Block(against.elements(judgement))])
        # The other revision is shown in full only where it failed.
        shown = (r for r in run.results if verbose or not r.revision or r.status in FAILURES)
        run = replace(run, results=list(shown))
    for index, blocks in enumerate(_sections(run, invoked)):
        if index:
            out.print()
        layout.print_blocks(out, blocks, verbose)


def as_text(run: Run, verbose: bool = False) -> str:
    out = Console(width=layout.WIDTH, force_jupyter=False, color_system=None)
    with out.capture() as captured:
        show(run, out, verbose)
    return captured.get()


def _sections(run: Run, invoked: Invocation | None) -> Iterator[list[Block]]:
    for made_by, results in grouped(run.results, lambda result: result.made_by).items():
        if made_by == "watch":
            yield from (watched.blocks(result, run) for result in results)
        elif made_by in SECTIONS:
            for own in grouped(results, lambda result: (result.scenario, result.name)).values():
                detail = [*(block.full for block in starts.detail(own)), proof.caveats(own)]
                yield [Block(SECTIONS[made_by](own, run)), *(Block(e, brief=()) for e in detail)]
        else:
            for own in grouped(results, lambda result: result.scenario).values():
                yield starts.blocks(own, run, invoked)
