"""The components of torch's keys, which are recorded only if `hook.DETAIL` is true."""

from __future__ import annotations

from typing import Any

from coldwarm import hook

from .key_lines import components

_described: dict[str, list[str]] = {}  # These lines describe keys whose events have none.
_loaded: list[dict[str, Any]] = []  # These FX graphs were loaded since the last flush.


def watch_autograd_keys(module: Any) -> None:
    """Describe each key. From 2.13, torch does so only for a log, which the user would see."""

    def keyed(call: hook.Call) -> None:
        _described[call["key"]] = call.result or call["pickler"].debug_lines(call["details"])

    if hook.DETAIL:
        hook.observe(module, "_get_debug_lines_for_cache_key", returned=keyed, optional=True)


def watch_graph_keys(codecache: Any) -> None:
    def loaded(call: hook.Call) -> None:
        if call.result[0] is not None:
            _loaded.append({"key": call["key"], "components": components(call["debug_lines"])})

    if hook.DETAIL:
        hook.observe(codecache.FxGraphCache, "load_with_key", returned=loaded, optional=True)


def of_event(info: dict[str, Any]) -> dict[str, tuple[str, str]]:
    if not hook.DETAIL:
        return {}
    described = _described.pop(info.get("key", ""), [])
    return components(described or info.get("components") or [])


def add_inner_hits(hits: list[dict[str, Any]]) -> None:
    """Add the FX graphs that an AOTAutograd entry loaded, for which torch has no event."""
    known = {hit["key"] for hit in hits}
    hits += [hit for hit in _loaded if hit["key"] not in known]
    _loaded.clear()
