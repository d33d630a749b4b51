"""Build JAX's artifact for a scenario: one serialized executable for each shape."""

import contextlib
import os
import pickle
import shutil
from typing import Any

import jax
from jax.experimental.serialize_executable import serialize

from coldwarm.hook import log
from coldwarm.protocol.artifacts import EXAMPLES
from coldwarm.scenario import Implementation, Skip
from coldwarm.worker.program import Program

from . import fit
from .recipe_executables import sizes_of


def export(program: Program, implementation: Implementation, folder: str) -> list[str]:
    """Build the executables, and return the shapes that they serve."""
    keywords: Any = implementation.compile
    if hasattr(keywords, "keys") and {"static_argnums", "static_argnames"} & keywords.keys():
        raise Skip("an executable takes no static arguments; bind them with functools.partial")
    program.compile()
    jitted: Any = program.fn
    if not hasattr(jitted, "lower"):
        raise Skip("its compile= gives no jitted function, so there is nothing to lower")
    entries, served, signatures = {}, [], {}
    for shape in program.shapes:
        args, kwargs = program.inputs(shape)
        leaves, tree = jax.tree.flatten((args, kwargs))
        key, signature = sizes_of(args, kwargs), (tree, [jax.typeof(leaf) for leaf in leaves])
        if key not in entries:
            compiled = jitted.lower(*args, **kwargs).compile()
            devices = compiled.runtime_executable().local_devices()
            ids = [device.id for device in devices]
            entries[key] = serialize(compiled), devices[0].platform, ids
            signatures[key] = signature
        if signatures[key] == signature:
            served.append(shape)
    with open(os.path.join(folder, "executables.pickle"), "wb") as file:
        pickle.dump((fit.machine(), entries), file)
    shutil.copy(fit.__file__, folder)
    log.emit(log.events.Mark(name="artifact"))
    example = os.path.join(os.path.dirname(folder), EXAMPLES, "inputs.pickle")
    # If the inputs cannot be pickled, the recipe's trial reports that.
    with open(example, "wb") as file, contextlib.suppress(Exception):
        pickle.dump(program.inputs(served[0]), file)
    return served
