"""A tiny compiler with a real file cache, in the folder that FAKE_CACHE names.

It "compiles" a function once for each input shape, and reports lookups as a framework's probe
does. An entry holds a factor that scales the output, so a stale or damaged entry has effects.

FAKE_COMPILE_S, FAKE_LOAD_S  how long a miss and a hit take
FAKE_FACTOR                  the factor of new entries; it is not in the key
FAKE_SALT                    goes into the key; "pid" and "hash" differ by process
FAKE_FAULT                   "unstored", "bypass" or "silent" (no counters)
FAKE_LOG                     a file that gets a line when a compile or load begins and ends
"""

import hashlib
import os
import time
from pathlib import Path

from coldwarm.worker.probes import log


def compile(function):
    factors = {}

    def compiled(x):
        if x.shape not in factors:
            factors[x.shape] = build(function.__name__, x.shape)
        return function(x) * x.dtype.type(factors[x.shape])

    return compiled


def build(name, shape=()):
    salt = os.environ.get("FAKE_SALT", "")
    salt = {"pid": os.getpid(), "hash": hash("salt")}.get(salt, salt)
    components = {"shape": str(shape), "salt": f"salt = {salt}"}
    key = hashlib.sha256(f"{name}{components}".encode()).hexdigest()[:16]
    entry = Path(os.environ["FAKE_CACHE"], f"{key}.kernel")
    fault = os.environ.get("FAKE_FAULT")
    outcome = "bypass" if fault == "bypass" else "hit" if entry.exists() else "miss"

    _log(f"begin {outcome}")
    began = log.enter("cache_load" if outcome == "hit" else "compile")
    if outcome == "hit":
        time.sleep(float(os.environ.get("FAKE_LOAD_S", "0.005")))
        factor = float.fromhex(entry.read_text().split()[1])
    else:
        time.sleep(float(os.environ.get("FAKE_COMPILE_S", "0.05")))
        factor = float(os.environ.get("FAKE_FACTOR", "1"))
        if fault not in ("unstored", "bypass"):
            entry.write_text(f"{'#' * 64} {factor.hex()}")
    log.leave(began)
    _log(f"end {outcome}")

    if fault != "silent":
        log.lookup(
            "fake",
            outcome,
            name=name,
            key=None if outcome == "bypass" else key,
            reason="it was told to" if outcome == "bypass" else None,
            components={k: (v, v) for k, v in components.items()} if log.DETAIL else {},
        )
    return factor


def _log(text):
    if path := os.environ.get("FAKE_LOG"):
        with open(path, "a") as file:
            file.write(f"{text} {os.environ.get('FAKE_TAG', '-')} {os.getpid()}\n")
