"""The headline and the sections of a judgement, the same in every format."""

from msgspec.structs import replace

from coldwarm.history.changes import Change, Judgement
from coldwarm.report import words


def headline(judgement: Judgement) -> str:
    rest = _without_gaps(judgement)
    if judgement.gaps:
        return "Could not be judged" + (f"; {words.headline(rest)}" if rest.regressions else "")
    if judgement.undecided and not rest.regressions:
        return "Inconclusive, run after run"
    return words.headline(rest)


def sections(judgement: Judgement, has_table: bool = False) -> list[tuple[str, list[Change]]]:
    """`has_table`: the figures that are no regressions are shown elsewhere."""
    accepted = {(change.id, change.subject) for change in judgement.accepted}
    news = [
        change
        for change in words.news(judgement)
        if not (has_table and change.unit) and (change.id, change.subject) not in accepted
    ]
    return [
        ("Not judged", judgement.gaps),
        ("Regressions", _without_gaps(judgement).regressions),
        ("Accepted", judgement.accepted),
        ("Not accepted, since this run did not measure them", judgement.not_accepted),
        ("Other changes", news),
    ]


def _without_gaps(judgement: Judgement) -> Judgement:
    gaps = judgement.gaps
    return replace(judgement, changes=[c for c in judgement.changes if c not in gaps])
