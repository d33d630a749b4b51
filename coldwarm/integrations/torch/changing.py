"""Stand in for each call of torch.compile: to run a change of code there, or to record its calls.

A change is the very text that the user is shown. `code_changes` writes it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from coldwarm import hook

from . import eager
from .sites import Site

if TYPE_CHECKING:
    from coldwarm.protocol.changes import ChangePlan

CHANGE = "coldwarm_change"  # The code of a change runs as a module of this name.


def install(plan: ChangePlan) -> None:
    namespaces: dict[str, dict[str, Any]] = {}
    if plan["record"]:
        # It imports NumPy, which a timed start must not pay for.
        from coldwarm.integrations.torch import calls

        calls.seed()

    def stand_in(target: Any, settings: dict[str, Any]) -> Any:
        site = Site(target, settings)
        if site.library == CHANGE:
            return eager.really_compile(target, settings)
        edits = [edit[site.key] for edit in plan["edits"] if site.key in edit]
        function = next((edit["function"] for edit in edits if edit["function"]), None)
        if edits and site.key not in namespaces:
            namespaces[site.key] = {"__name__": CHANGE, "torch": torch}
            exec("\n".join(edit["source"] for edit in edits), namespaces[site.key])
            hook.note("changed")
        compiled = site.compile(namespaces[site.key][function] if function else None)
        return calls.recorded(compiled, site, plan) if plan["record"] else compiled

    eager.replace_compile(stand_in)
