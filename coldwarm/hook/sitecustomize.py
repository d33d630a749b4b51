"""Start the hook. A copy of this file lies on the PYTHONPATH of every measured process."""

import os
import sys


def _start_hook() -> None:
    # The hook's folder is coldwarm's own, so bytecode may go there whatever the user has set.
    saved = sys.dont_write_bytecode, sys.pycache_prefix
    sys.dont_write_bytecode, sys.pycache_prefix = False, None
    try:
        from coldwarm.hook.install import install
    finally:
        sys.dont_write_bytecode, sys.pycache_prefix = saved
    install()


if sys.version_info[:2] >= (3, 10) and os.path.exists(os.environ.get("COLDWARM_EVENTS", "")):
    try:
        _start_hook()
    except Exception:  # The user's own sitecustomize must still run.
        sys.excepthook(*sys.exc_info())
