"""Run the supervisor in a mount namespace where each covered cache is a folder of the sandbox."""

import contextlib
import os
import sys

from . import kernel, wrapper
from .mount_points import mount_point


def enter(covers: dict[str, str], read_only: list[str]) -> None:
    """Mount each private folder over its cache. `covers` maps the caches to those folders."""
    cwd = os.getcwd()
    kernel.unshare()
    for path in filter(os.path.exists, read_only):
        kernel.bind(path, path)
        kernel.make_read_only(path)
    for cache, private in sorted(covers.items()):
        kernel.bind(private, cache)
    os.chdir(cwd)


def main() -> None:
    plan, command = wrapper.arguments()
    with contextlib.ExitStack() as stack:
        try:
            for cache in plan["covers"]:
                stack.enter_context(mount_point(cache))
        except OSError as error:
            stack.close()
            wrapper.refuse(error)
        code = wrapper.wait(wrapper.spawn(command, lambda: enter(**plan)))
    sys.exit(code)
