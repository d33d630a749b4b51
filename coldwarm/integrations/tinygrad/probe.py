"""tinygrad's kernel cache."""

import hashlib
import os
import re
import sys
import threading
from typing import TYPE_CHECKING, Any

from coldwarm import hook

if TYPE_CHECKING:
    from coldwarm.protocol.events import Outcome

_kernel = threading.local()


def watch(device: Any) -> None:
    helpers = sys.modules["tinygrad.helpers"]

    def began(call: hook.Call) -> None:
        _kernel.found, _kernel.began = False, hook.now()

    def asked(call: hook.Call) -> None:
        _kernel.found = call.result is not None

    def ended(call: hook.Call) -> None:
        table, source = call["self"].cachekey, call["src"]
        on = helpers.CACHELEVEL >= 1 and helpers.CCACHE
        if on and table is None:  # Some backends need no compiler.
            return
        outcome: Outcome = "hit" if _kernel.found else "miss" if on else "off"
        key = hashlib.sha256(f"{table} {source}".encode()).hexdigest()
        named = re.search(r"\bvoid\b.*?(\b[Er]\w*)\(", source)
        components = {"source": (source, source), "compiler": (str(table), str(table))}
        hook.lookup("tinygrad", outcome, name=named and named[1], key=key, components=components)
        hook.span("cache_load" if _kernel.found else "compile", _kernel.began)
        if outcome == "miss":  # A failed write would have raised.
            hook.stored(key)
        if on:
            hook.folder("tinygrad", os.path.dirname(os.path.abspath(helpers.CACHEDB)))

    hook.observe(device.Compiler, "compile_cached", before=began, returned=ended)
    hook.observe(device, "diskcache_get", after=asked)
    hook.watching("tinygrad")
