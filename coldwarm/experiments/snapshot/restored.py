"""Complete the evidence of a start that was restored, and so did not begin under the hook."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from coldwarm.evidence.model import Evidence
from coldwarm.protocol import events

Events = list[events.Event]
MOMENTS = ("t", "began", "ended")


def without_tool(known: Evidence, recorded: Events) -> tuple[Evidence, Events]:
    """The tool has no hook on purpose, and the hook of a restored process is in its image."""
    tree = tuple(replace(each, python=None) for each in known.tree)
    return dataclasses.replace(known, tree=tree), recorded


def amend(
    known: Evidence, recorded: Events, dumped: Evidence, stamp: Mapping[str, float] | None
) -> tuple[Evidence, Events]:
    """Put the events on this machine's clock, and add the probes that the image holds.

    `stamp` is what the tool wrote once the program ran again. It is the proof that the image was
    loaded, and the probes show whether anything was compiled after that.
    """
    if stamp is None:
        return without_tool(known, [])
    shifted = [_shifted(each, -stamp["offset_s"], known.spawned) for each in recorded]
    first_call = next((each for each in shifted if isinstance(each, events.FirstCallEnded)), None)
    loaded = events.Lookup(
        layer="snapshot", outcome="hit", t=first_call.began if first_call else stamp["at"]
    )
    return without_tool(known, [*dumped.watchers, *dumped.blind, loaded, *shifted])


def _shifted(event: events.Event, by_s: float, earliest: float) -> events.Event:
    """A wait that the dump interrupted began before the restore did."""
    moments: Any = {k: max(v + by_s, earliest) for k, v in vars(event).items() if k in MOMENTS}
    return dataclasses.replace(event, **moments)
