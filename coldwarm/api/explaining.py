"""Say why one cache or start missed what another holds."""

import os
from pathlib import Path

from coldwarm.api import reading
from coldwarm.api.keywords import PathLike
from coldwarm.errors import BadInput
from coldwarm.experiments.explaining import folders
from coldwarm.judge import explanation
from coldwarm.redact import Secrets
from coldwarm.results.cache_keys import CacheKeys, KeyComparison
from coldwarm.results.model import Run
from coldwarm.value_text import counted, listed

WATCH = f"`{explanation.WATCH.format('result')}`"


def explain(a: Run | PathLike, b: Run | PathLike) -> KeyComparison:
    """Say why `b` missed what `a` holds, with one finding for each cause.

    Each is a cache folder, a folder from `pack` or `tune`, or a result of `watch`.
    """
    secrets = Secrets(os.environ)
    held, asked = _keys(a, secrets), _keys(b, secrets)
    keys_in_b, held_by_a = explanation.count(held, asked)
    notes = [
        f"{counted(len(keys.unread), 'file')} of {name} could not be read: {listed(keys.unread)}."
        for name, keys in (("A", held), ("B", asked))
        if keys.unread
    ]
    return KeyComparison(
        a=secrets.text(_label(a)),
        b=secrets.text(_label(b)),
        b_is_start=asked.is_of_start,
        keys_in_b=keys_in_b,
        held_by_a=held_by_a,
        findings=explanation.findings(held, asked),
        notes=notes,
    )


def _label(source: Run | PathLike) -> str:
    return f"the run {source.run_id}" if isinstance(source, Run) else os.fspath(source)


def _keys(source: Run | PathLike, secrets: Secrets) -> CacheKeys:
    if isinstance(source, Run):
        return _of_run(source, _label(source), secrets)
    path = Path(source)
    if not (os.fspath(source) and path.exists()):
        raise BadInput(f"{_label(source)!r} does not exist. Give a cache folder or a result.")
    if not path.is_dir():
        return _of_run(reading.load(path), str(path), secrets)
    found = folders.read([path], secrets)
    if found.groups:
        return found
    if found.unread:
        raise BadInput(f"No entry in {path} could be read: {listed(found.unread)}.")
    if any(path.glob("????????T??????Z-*.json")):  # This is how a store names its runs.
        return _of_run(reading.load(path), f"The newest run of {path}", secrets)
    problem = "holds no cache entry whose key can be read" if any(path.iterdir()) else "is empty"
    raise BadInput(
        f"{path} {problem}. Give the folder that the program fills, or the result of {WATCH}."
    )


def _of_run(run: Run, label: str, secrets: Secrets) -> CacheKeys:
    recorded = [each.cache_keys for each in run.results if each.cache_keys]
    if not recorded:
        raise BadInput(f"{label} holds no cache keys. Only a result of {WATCH} does.")
    groups = [group for each in recorded for group in each.groups]
    if not groups:
        raise BadInput(
            f"{label} is of a start that looked nothing up in a cache. `coldwarm show` says why."
        )
    return secrets.tree(CacheKeys(groups=groups))
