"""The changes of code that `tune` measured: what each gains and costs, and the one to make."""

from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.report.result_text import output
from coldwarm.results.model import Result
from coldwarm.results.tuning import Trade
from coldwarm.value_text import listed, seconds

HEADING = "With a change of code, and without the cures"
HEADERS = ["", "cold start", "warm start", "a later call", "output"]
NONE_HELPS = "No change of code is worth making."


class Trades(NamedTuple):
    """All that the terminal and the page show of one program's changes of code."""

    rows: list[list[str]]
    notes: list[str]
    lines: str  # These make the advised change.
    heading: str = HEADING
    headers: list[str] = HEADERS


def trades(results: list[Result]) -> Trades | None:
    found = [(result, result.trade) for result in results if result.trade]
    if not found:
        return None
    unchanged = found[0][1]
    best = next((pair for pair in found if pair[1].advised), None)
    notes = [f"{_sentence(trade)}: {result.reason}" for result, trade in found if result.reason]
    if unchanged.why_not_timed:
        notes.append(f"A later call was not timed: {unchanged.why_not_timed}.")
    notes += [" ".join(_cost(trade)) for _, trade in found if trade.slower_by and trade.helps]
    if best:
        notes.append(" ".join(_advice(*best, unchanged)))
    elif any(trade.cold_s for _, trade in found[1:]):
        notes.append(NONE_HELPS)
    return Trades([_row(*pair) for pair in found], notes, best[1].lines if best else "")


def _row(result: Result, trade: Trade) -> list[str]:
    times = (trade.cold_s, trade.warm_s, trade.later_call_s)
    checks = [check for check in result.checks if check.outcome == "different"]
    word = "WRONG" if checks else output(result) if _is_checked(result) else "-"
    return [trade.title, *(seconds(each) if each else "-" for each in times), word]


def _is_checked(result: Result) -> bool:
    """A warm start that repeats its own cold one says nothing about the change."""
    return any(check.outcome == "same" and check.against != "cold" for check in result.checks)


def _sentence(trade: Trade) -> str:
    return trade.title[:1].upper() + trade.title[1:]


def _cost(trade: Trade) -> Iterator[str]:
    yield f"{_sentence(trade)}: a later call is {trade.slower_by:.0%} slower."
    limits = (
        f"about {float(f'{calls:.2g}'):,.0f} calls if the start is {start}"
        for start, calls in trade.pays_for_calls.items()
    )
    yield f"It stops paying after {listed(limits)}."


def _advice(result: Result, trade: Trade, unchanged: Trade) -> Iterator[str]:
    gains = (
        f"the {start} start from {seconds(getattr(unchanged, f'{start}_s'))} "
        f"to {seconds(getattr(trade, f'{start}_s'))}"
        for start in trade.helps
    )
    yield f"The best change is to {trade.title}. It takes {listed(gains)}."
    if not _is_checked(result):
        doubts = [check.detail for check in result.checks if check.outcome == "unchecked"]
        yield f"Its output could NOT be checked{f' ({doubts[0]})' if doubts else ''}, so test it."
    if trade.why_not_timed:
        yield "Its later calls were NOT timed, and may be slower."
    yield f"{trade.alters} It is never part of a saved folder: make it, and run `tune` again."
