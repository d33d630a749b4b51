"""The start-up hook. A copy lies on the PYTHONPATH of every measured process."""

import os
import sys


def _start_hook() -> None:
    # Our folder is private to the run, so bytecode may go there whatever the user has set.
    saved = sys.dont_write_bytecode, sys.pycache_prefix
    sys.dont_write_bytecode, sys.pycache_prefix = False, None
    try:
        from coldwarm.hook.install import install
    finally:
        sys.dont_write_bytecode, sys.pycache_prefix = saved
    install()


def _run_hidden_sitecustomize() -> None:
    """Import the sitecustomize that this file stands in front of."""
    here = os.path.dirname(os.path.abspath(__file__))
    path = [entry for entry in sys.path if os.path.abspath(entry) != here]
    for finder in sys.meta_path:
        spec = finder.find_spec("sitecustomize", path) if hasattr(finder, "find_spec") else None
        if spec and spec.loader and spec.origin != __file__:
            module = sys.modules["_frozen_importlib"].module_from_spec(spec)
            sys.modules["sitecustomize"] = module
            spec.loader.exec_module(module)
            return


try:
    if sys.version_info[:2] >= (3, 10) and os.environ.get("COLDWARM_EVENTS"):
        _start_hook()
finally:
    _run_hidden_sitecustomize()
