"""The results of `tune` as a ladder: a table from the deployed start down to the tuned one."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.judge.statistics import USUAL_NOISE
from coldwarm.report.result_text import goal, output
from coldwarm.report.trades import Trades, trades
from coldwarm.results.deployment import Route
from coldwarm.results.model import Result
from coldwarm.results.tuning import Step, Tuning
from coldwarm.value_text import seconds, size

NAMES = {
    "as-is": "as deployed",
    "tuned": "tuned",
    "eager": "eager, for comparison",
    "aot": "from a package, with a change of code",
}
VARIABLES = "`run` sets these variables, where COPY is its copy of the caches"
PACKED = {
    "hit": "hit its caches",
    "partial": "hit only a part of its caches",
    "miss": "missed its caches, and compiled again",
    "unproven": "is not proven to hit its caches",
    "none": "compiled nothing, so there is no cache to ship",
}
REJECTED = {
    "no-gain": "no gain beyond the noise",
    "deferred": "it only puts work off",
    "exit-only": "it only shortens the exit",
    "slower-steady": "it slows the steady state",
    "wrong-output": "it changes the output",
    "failed": "the start failed",
}


class Rung(NamedTuple):
    name: str
    time: str = ""
    took_off: str = ""
    ships: str = ""
    output: str = ""


class Ladder(NamedTuple):
    """All that the terminal and the page show of one tuned program."""

    of: str
    results: list[Result]
    headers: list[str]
    rungs: list[Rung]
    notes: list[str]
    lists: dict[str, list[str]]  # The keys are headings.
    package: Route | None
    trades: Trades | None = None


def ladder(found: list[Result]) -> Ladder:
    """Arrange the results that `tune` made of one program."""
    by_name = {result.variant: result for result in found if not result.trade}
    results = [by_name[name] for name in {**NAMES, **by_name} if name in by_name]
    deployed, tuned, aot = results[0], by_name.get("tuned"), by_name.get("aot")
    tuning = (tuned and tuned.tuning) or Tuning(of=deployed.id)
    kept = [step for step in tuning.steps if step.outcome == "kept"]
    used = {cure for step in kept for cure in step.cures}  # Some cures help only with another.
    rungs = [_start_rung(deployed), *map(_cure_rung, kept), *map(_start_rung, results[1:])]
    variables = tuning.variables or {k: v for step in kept for k, v in step.env.items()}
    lists = {
        VARIABLES: _settings(variables),
        "Risks": [f"{step.title}: {step.risk}" for step in kept if step.risk],
        "Tried in vain": [
            _in_vain(step)
            for step in tuning.steps
            if step.outcome in REJECTED and not used.issuperset(step.cures)
        ],
        "Not tried": [
            f"{step.title}: {step.detail}{step.risk and f' (RISK: {step.risk})'}"
            for step in tuning.steps
            if step.outcome == "not-tried"
        ],
    }
    return Ladder(
        f"{deployed.scenario}/{deployed.name}",
        results,
        ["", f"spawn to\n{goal([deployed], with_requests=True)}", "took off", "ships", "output"],
        rungs,
        [*_summary(deployed, tuned, tuning, bool(kept)), *tuning.notes] if tuned else [],
        {heading: lines for heading, lines in lists.items() if lines},
        aot.route if aot and aot.status == "ok" else None,
        trades(found),
    )


def of_pack(result: Result) -> Ladder:
    """Arrange the result of `pack`. Nothing was timed, so its ladder has no rungs."""
    tuning = result.tuning or Tuning(of=result.id)
    notes, lists = [f"{result.name} could not be packed."], {}
    if result.status == "ok" and result.verdict:
        notes = [f"{result.name}, started from the folder, {PACKED[result.verdict]}."]
    if tuning.saved:
        notes[0] += f" Saved {size(tuning.size_bytes)} in {tuning.saved}."
        notes += [_how_to_use(result, tuning.saved), *tuning.notes]
        kept = [step for step in tuning.steps if step.outcome == "kept"]
        lists = {
            "Cures": [step.title + (step.risk and f" (RISK: {step.risk})") for step in kept],
            VARIABLES: _settings(tuning.variables),
            "Not applied": [f"{s.title}: {s.detail}" for s in tuning.steps if s not in kept],
        }
    else:
        notes = [f"{notes[0]} Nothing was saved.", *tuning.notes]
    lists = {heading: lines for heading, lines in lists.items() if lines}
    return Ladder(f"{result.scenario}/{result.name}", [result], [], [], notes, lists, None)


def _how_to_use(result: Result, folder: str) -> str:
    if result.image:
        engine = "podman" if result.image.engine.startswith("podman") else "docker"
        return f"Build its image with: {engine} build -t NAME {shlex.quote(folder)}"
    command = shlex.join(result.command) if result.command else "COMMAND..."
    return f"Start it with: {shlex.quote(f'{folder}/run')} {command}"


def _time_s(result: Result | None) -> float | None:
    times = result.warm if result and result.status == "ok" else None
    return times.answer_s if times else None


def _start_rung(result: Result) -> Rung:
    ships = result.route.size_bytes if result.route else result.cache_bytes
    return Rung(
        NAMES.get(result.variant, result.variant),
        seconds(_time_s(result)) if result.status == "ok" else result.status,
        ships=size(ships) if ships else "",
        output=output(result),
    )


def _cure_rung(step: Step) -> Rung:
    added = step.ships_bytes or 0
    ships = "" if not added else size(added) if added > 0 else f"-{size(-added)}"
    return Rung(f"+ {step.title}{' (RISK)' * bool(step.risk)}", "", seconds(step.saved_s), ships)


def _settings(variables: dict[str, str | None]) -> list[str]:
    lines = [f"{k}={shlex.quote(v)}" for k, v in variables.items() if v is not None]
    removed = [name for name, value in variables.items() if value is None]
    return lines + ([f"unset {' '.join(removed)}"] if removed else [])


def _in_vain(step: Step) -> str:
    detail = step.detail.rstrip(".")
    if step.outcome == "no-gain" and not detail and step.saved_s is not None:
        detail = f"{seconds(abs(step.saved_s))} {'sooner' if step.saved_s > 0 else 'later'}"
    return f"{step.title}: {REJECTED[step.outcome]}{f' ({detail})' if detail else ''}"


def _summary(deployed: Result, tuned: Result, tuning: Tuning, helped: bool) -> Iterator[str]:
    before_s, after_s = _time_s(deployed), _time_s(tuned)
    words = [] if helped else ["No cure was measured to help."]
    if helped and before_s and after_s:
        words.append(f"It starts {before_s / after_s:.1f}x as fast.")
        gains_s = sum(step.saved_s or 0 for step in tuning.steps if step.outcome == "kept")
        if abs(gains_s - (before_s - after_s)) > USUAL_NOISE * before_s:
            words.append("The gains do not add up to that, since each was measured separately.")
    if helped and tuned.verdict and tuning.goal == "warm":
        words.append(
            f"The verdict of a start from the {'saved folder' if tuning.from_saved else 'search'} "
            f"is {tuned.verdict}."
        )
    if tuning.search_s:
        words.append(f"The search took {seconds(tuning.search_s)}.")
    yield " ".join(words)
    if tuning.saved:
        moving = {
            True: "The folder may be moved and made read-only: it was tested at another path.",
            False: "Its caches hit less at another path, so they may be of little use.",
            None: "No start from it was made, so try it before you ship it.",
        }[tuning.movable]
        yield f"Saved in {tuning.saved}. {moving}"
        yield _how_to_use(tuned, tuning.saved)
    elif helped and tuned.status == "ok":
        yield "Add --save DIR to keep this as a folder that needs no coldwarm."
