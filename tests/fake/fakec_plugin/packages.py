"""A package of the fake compiler holds the factor of one function at one shape."""

import os
import sys
from pathlib import Path

import fakec


def install():
    fakec.compile = lambda function: serving(function, load)


def serving(function, find):
    def compiled(x):
        name = "-".join(map(str, (function.__name__, *x.shape)))
        return function(x) * x.dtype.type(find(Path(__file__).with_name(f"{name}.package")))

    return compiled


def load(path):
    factor = float(path.read_text())
    if os.environ.get("COLDWARM_EVENTS"):  # a real loader has a probe for this
        sys.modules["coldwarm.hook"].lookup("package", "hit")
    elif os.environ.get("FAKE_FAULT") == "needs-hook":
        raise RuntimeError("it needs the hook")
    return factor
