"""A tiny compiler with a real file cache, in the folder that FAKE_CACHE names.

It "compiles" a function once for each input shape. An entry holds a factor that scales the output,
so a stale or damaged entry has effects. It knows nothing of coldwarm: `fakec_plugin` watches it.

FAKE_COMPILE_S, FAKE_LOAD_S  how long a miss and a hit take
FAKE_CALL_S                  how much longer a compiled call takes
FAKE_FACTOR                  the factor of new entries; it is not in the key
FAKE_SALT                    goes into the key; "pid" and "hash" differ by process
FAKE_FAULT                   "unstored" or "bypass"
FAKE_LOG                     a file that gets a line when a compile or load begins and ends
"""

import hashlib
import os
import time
from pathlib import Path


def compile(function):
    factors, call_s = {}, float(os.environ.get("FAKE_CALL_S", "0"))

    def compiled(x):
        if x.shape not in factors:
            factors[x.shape] = build(function.__name__, x.shape)
        if call_s:
            time.sleep(call_s)
        return function(x) * x.dtype.type(factors[x.shape])

    return compiled


def build(name, shape=()):
    entry = Path(os.environ["FAKE_CACHE"], f"{key_of(name, components(shape))}.kernel")
    if os.environ.get("FAKE_FAULT") == "bypass":
        return generate(name, None)
    return load(name, entry) if entry.exists() else generate(name, entry)


def components(shape):
    salt = os.environ.get("FAKE_SALT", "")
    salt = {"pid": os.getpid(), "hash": hash("salt")}.get(salt, salt)
    return {"shape": str(shape), "salt": f"salt = {salt}"}


def key_of(name, parts):
    return hashlib.sha256(f"{name}{parts}".encode()).hexdigest()[:16]


def load(name, entry):
    _work("hit", "FAKE_LOAD_S", 0.005)
    return float.fromhex(entry.read_text().split()[1])


def generate(name, entry):
    _work("miss" if entry else "bypass", "FAKE_COMPILE_S", 0.05)
    factor = float(os.environ.get("FAKE_FACTOR", "1"))
    if entry and os.environ.get("FAKE_FAULT") != "unstored":
        entry.write_text(f"{'#' * 64} {factor.hex()}")
    return factor


def _work(outcome, variable, seconds):
    _log(f"begin {outcome}")
    time.sleep(float(os.environ.get(variable, seconds)))
    _log(f"end {outcome}")


def _log(text):
    if path := os.environ.get("FAKE_LOG"):
        with open(path, "a") as file:
            file.write(f"{text} {os.environ.get('FAKE_TAG', '-')} {os.getpid()}\n")
