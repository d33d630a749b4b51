"""Read and judge stored results. Nothing here prints; `warn` hears of files that were skipped."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from coldwarm.errors import BadInput, suggest
from coldwarm.history import comparison, series
from coldwarm.history import gate as gates
from coldwarm.history.budget import parse as parse_budget
from coldwarm.history.changes import Change, Judgement
from coldwarm.history.fail_on import parse as parse_code
from coldwarm.history.gate import Gate
from coldwarm.results import accepted, files, source
from coldwarm.results.model import Run
from coldwarm.results.source import Warn
from coldwarm.value_text import counted

PathLike = str | os.PathLike[str]
Labels = Mapping[str, str] | Sequence[str] | str
Budgets = Mapping[str, float | str] | Sequence[str] | str


def load(path: PathLike, *, warn: Warn | None = None) -> Run:
    """Return the run in a file, or a store's newest. It is an error if that cannot be told."""
    run, gaps = _newest(Path(path), warn or _ignore)
    if gaps:
        raise BadInput(f"Cannot tell which run of {path} is the newest: {gaps[0].detail}")
    return run


def compare(
    old: Run | PathLike,
    new: Run | PathLike,
    *,
    threshold: float = 5,
    force: bool = False,
    warn: Warn | None = None,
) -> Judgement:
    """Judge `new` against `old`. `threshold` is in percent, and a store is its newest run."""
    share, notes = _share(threshold), list[str]()
    (before, old_gaps), (after, new_gaps) = (
        (each, []) if isinstance(each, Run) else _newest(Path(each), warn or notes.append)
        for each in (old, new)
    )
    judgement = comparison.compare(before, after, share, force)
    judgement.changes[:0] = old_gaps + new_gaps
    judgement.notes += notes
    return judgement


def check(
    store: PathLike,
    *,
    run: Run | PathLike | None = None,
    label: Labels = (),
    threshold: float = 5,
    confirm: int = 1,
    accept: bool | str | Sequence[str] = False,
    note: str = "",
    max_age: float | None = None,
    budget: Budgets = (),
    fail_on: str | Sequence[str] = (),
    warn: Warn | None = None,
) -> Judgement:
    """Judge a store's newest run, or `run`, against the runs before it; see `Judgement.passed`.

    `accept` is True for all results, or globs of their ids. It adds a file to the store.
    """
    notes: list[str] = []
    warn = warn or notes.append
    gate = open_store(
        store,
        run=run,
        label=label,
        threshold=threshold,
        confirm=confirm,
        max_age=max_age,
        budget=budget,
        fail_on=fail_on,
        warn=warn,
    )
    globs = ["*"] if accept is True else _texts(accept or ())
    judgement = _accept(gate, Path(store), globs, note, warn) if globs else gate.judge()
    judgement.notes += notes
    return judgement


def open_store(
    store: PathLike,
    *,
    run: Run | PathLike | None,
    label: Labels,
    threshold: float,
    confirm: int,
    max_age: float | None,
    budget: Budgets,
    fail_on: str | Sequence[str] = (),
    warn: Warn,
) -> Gate:
    """Return a store's history, ready to be judged or drawn."""
    folder, share, labels = Path(store), _share(threshold), _pairs(label)
    if not (isinstance(confirm, int) and 1 <= confirm <= 10):
        raise BadInput(f"confirm is a number of runs from 1 to 10, not {confirm!r}.")
    if not (max_age is None or (isinstance(max_age, int | float) and max_age > 0)):
        raise BadInput(f"--max-age is a number of hours above 0, not {max_age!r}.")
    if isinstance(budget, Mapping):
        budget = [f"{figure}={limit}" for figure, limit in budget.items()]
    budgets = [parse_budget(text) for text in _texts(budget)]
    codes = [parse_code(text) for text in _texts(fail_on)]
    if not folder.exists():
        raise BadInput(f"{folder} does not exist. Give the folder that --store filled.")
    if not folder.is_dir():
        raise BadInput(
            f"{folder} is not a store, which is the folder given to --store. "
            "For two result files, use coldwarm compare."
        )
    history = _history(folder, warn, labels, _run_id(run))
    return Gate(history, accepted.read_all(folder, warn), share, confirm, max_age, budgets, codes)


def _history(
    store: Path, warn: Warn, labels: Mapping[str, str] | None = None, until: str | None = None
) -> series.History:
    damaged: list[source.DamagedFile] = []
    return series.build(source.scan(store, warn, damaged), labels, until, damaged)


def _newest(path: Path, warn: Warn) -> tuple[Run, list[Change]]:
    if not os.path.isdir(path):
        return files.read(path), []
    history = _history(path, warn)
    for note in history.notes:
        warn(note)
    return files.read(history.newest.stamp.path), history.gaps


def _accept(gate: Gate, store: Path, globs: list[str], note: str, warn: Warn) -> Judgement:
    for gap in gate.history.gaps:
        if gap.subject == "unreadable":
            raise BadInput(f"Nothing was accepted, since {gap.detail} Or choose a run with --run.")
    known = gate.history.series
    for glob in globs:
        if not any(accepted.matches(result_id, glob) for result_id in known):
            raise BadInput(f"No result matches {glob!r}. {suggest(glob, known)}")
    covered = gate.acceptable(globs)
    acceptance = gates.accept(gate.judge(), globs, note)
    path = accepted.add(acceptance, store)
    warn(f"Accepted, with {counted(len(covered), 'regression')}. To undo that, delete {path}")
    judgement = replace(gate, acceptances=[*gate.acceptances, acceptance]).judge()
    for change in covered:
        change.regression, change.accepted = False, True
    judgement.accepted, judgement.not_accepted = covered, gate.unmeasured_slowdowns(globs)
    return judgement


def _run_id(run: Run | PathLike | None) -> str | None:
    if run is None or isinstance(run, Run):
        return run.run_id if run else None
    return files.read(Path(run)).run_id if os.path.isfile(run) else os.fspath(run)


def _share(percent: float) -> float:
    if not (isinstance(percent, int | float) and 0 < percent <= 1000):
        raise BadInput(f"threshold is a percentage above 0, as in 5 or 12.5, not {percent!r}.")
    return percent / 100


def _pairs(label: Labels) -> dict[str, str]:
    if isinstance(label, Mapping):
        return {key: str(value) for key, value in label.items()}
    for pair in _texts(label):
        if "=" not in pair:
            raise BadInput(f"--label {pair} has no value. Write it as in --label branch=main.")
    return {key: value for key, _, value in (pair.partition("=") for pair in _texts(label))}


def _texts(some: str | Sequence[str]) -> list[str]:
    return [some] if isinstance(some, str) else list(some)


def _ignore(message: str) -> None:
    pass
