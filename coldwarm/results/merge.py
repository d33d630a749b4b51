"""Join the parts of a suite into one run. It works on plain JSON, so unknown keys survive."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.results import files, source
from coldwarm.results.model import Run

Document = dict[str, Any]


class _Merged(msgspec.Struct):
    complete: bool = True
    merged_from: list[Document] = []


def read_part(path: Path) -> Document:
    data = files.read_bytes(path)
    source.parse_time(files.decode(data, Run, path).started, path)
    return files.decode(data, Document, path)


def merge(
    parts: Sequence[Document], max_spread: float, stored: Collection[tuple[str, str]] = ()
) -> tuple[Document, list[str]]:
    """Return the merged run, and a list of what is wrong with it.

    A stale part is left out: a shard that ended over `max_spread` hours before the last one began,
    or a part whose run id and date are in `spent`.
    """
    unique = [part for index, part in enumerate(parts) if part not in parts[:index]]
    unique.sort(key=lambda part: (_shard(part) or (0, 0), _time(part), part["run_id"]))
    _refuse_duplicates([result["id"] for part in unique for result in part.get("results", [])])
    ordered, problems = _fresh(unique, max_spread, stored)
    merged: Document = {}
    for part in reversed(ordered):
        merged |= part
    headers = [header for part in ordered for header in _headers(part)]
    problems += _missing_shards(headers)
    nodes: dict[str, Document] = {}
    one_machine = all(part.get("machine") == ordered[0].get("machine") for part in ordered)
    results = [r for part in ordered for r in _placed_results(part, nodes, one_machine)]
    if not results:
        problems.append("No part has any result.")
    commits = sorted({part["git_commit"] for part in ordered if part.get("git_commit")})
    is_complete = not problems and all(header.get("complete", True) for header in headers)
    if len(commits) > 1:
        problems.append(f"The parts differ in their git commit: {', '.join(commits)}.")
    names = "\n".join(sorted(f"{header['started']} {header['run_id']}" for header in headers))
    merged |= {
        "run_id": hashlib.sha256(names.encode()).hexdigest()[:12],
        "started": min(ordered, key=_time)["started"],
        "complete": is_complete,
        "wall_s": None,
        "git_commit": commits[0] if len(commits) == 1 else None,
        "labels": _labels(ordered),
        "nodes": nodes,
        "shard": None,
        "merged_from": headers,
        "results": results,
    }
    return merged, problems


def stored_parts(store: Path) -> set[tuple[str, str]]:
    """Return the run id and date of each part that is in one of a store's complete runs."""
    stored = set()
    for path in source.json_files(store) if store.is_dir() else []:
        with suppress(files.Unreadable):
            if path.is_file():
                run = files.decode(files.read_bytes(path, skim=True), _Merged, path)
                stored |= {_key(header) for header in run.merged_from if run.complete}
    return stored


def _fresh(
    parts: list[Document], max_spread: float, stored: Collection[tuple[str, str]]
) -> tuple[list[Document], list[str]]:
    new = [part for part in parts if not all(_key(h) in stored for h in _headers(part))]
    if not new:
        raise ColdwarmError(
            "The store already holds a run made of these parts, so there is nothing new to add. "
            "Did the shards run?"
        )
    last = max(new, key=_time)
    fresh, problems = [], []
    for part in parts:
        name = f"Shard {part['shard']}" if _shard(part) else f"Run {part['run_id']}"
        hours = (_time(last) - _ended(part)) / 3600
        if not any(part is each for each in new):
            problems.append(f"{name} is stale, and was left out: an earlier stored run holds it.")
        elif hours > max_spread and any(map(_shard, _headers(part))):
            problems.append(
                f"{name} is stale, and was left out: it is from {part['started']}, and ended "
                f"{hours:.0f} hours before the last part began. If it belongs, raise --max-spread."
            )
        else:
            fresh.append(part)
    if _time(last) > (datetime.now(UTC) + source.CLOCK_SLACK).timestamp():
        problems.append(f"A part is dated {last['started']}, in the future. Check the clocks.")
    return fresh, problems


def _key(header: Document) -> tuple[str, str]:
    return str(header.get("run_id")), str(header.get("started"))


def _ended(part: Document) -> float:
    header = msgspec.convert({**part, "results": []}, Run)
    return source.ended(header, source.parse_time(header.started, header.run_id)).timestamp()


def _time(part: Document) -> float:
    return source.parse_time(part["started"], part["run_id"]).timestamp()


def _shard(part: Document) -> tuple[int, int] | None:
    found = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", str(part.get("shard")))
    return (int(found[1]), int(found[2])) if found else None


def _headers(part: Document) -> list[Document]:
    inner = [h for h in part.get("merged_from", []) if {"run_id", "started"} <= h.keys()]
    return inner or [{key: value for key, value in part.items() if key != "results"}]


def _missing_shards(headers: list[Document]) -> list[str]:
    shards = {shard for header in headers if (shard := _shard(header))}
    return [
        f"Shard {', '.join(map(str, missing))} of {count} is missing."
        for count in sorted({count for _, count in shards})
        if (missing := [index for index in range(1, count + 1) if (index, count) not in shards])
    ]


def _placed_results(part: Document, nodes: dict[str, Document], alike: bool) -> list[Document]:
    """Return a part's results, and enter the machine that measured each in `nodes`."""
    results = []
    for result in part.get("results", []):
        node = result.get("node")
        machine = part.get("nodes", {}).get(node)
        if machine is None and not alike:
            machine = part.get("machine", {})
        if machine is not None:
            name = stem = node or machine.get("hostname") or "node"
            number = 1
            while nodes.setdefault(name, machine) != machine:
                number += 1
                name = f"{stem} ({number})"
            result = {**result, "node": name}
        results.append(result)
    return results


def _refuse_duplicates(ids: list[str]) -> None:
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise BadInput(
            f"{repeated[0]} is in two of the files. Merge only the parts of one run; to keep "
            "several runs, put their files in one folder, which makes a store."
        )


def _labels(parts: Sequence[Document]) -> dict[str, str]:
    values: dict[str, dict[str, None]] = {}
    for part in parts:
        for key, value in part.get("labels", {}).items():
            values.setdefault(key, {})[value] = None
    return {key: ", ".join(found) for key, found in values.items()}
