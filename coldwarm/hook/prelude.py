"""A `sitecustomize` that runs a few lines as soon as the program has imported a framework.

The lines for the module NAME are in after/NAME.py, beside this file. It needs nothing of
coldwarm's, so it works with the hook in front of it and without.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


class Prelude:
    def __init__(self, folder: str) -> None:
        self.files = {name[:-3]: os.path.join(folder, name) for name in os.listdir(folder)}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.files or not (spec := _find(name, path, self)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            if module.__name__ == name and (lines := self.files.pop(name, None)):
                with open(lines, "rb") as file:
                    exec(compile(file.read(), lines, "exec"), {"__name__": "aot_prelude"})

        spec.loader.exec_module = exec_module
        return spec


def _find(name: str, path: Any, but: Any = None) -> Any:
    finders = (each for each in sys.meta_path if each is not but and hasattr(each, "find_spec"))
    return next(filter(None, (each.find_spec(name, path) for each in finders)), None)


def _run_next_sitecustomize() -> None:
    """Only one that lies further on, since those in front have run this one."""
    folders = [os.path.abspath(entry) for entry in sys.path]
    spec = _find("sitecustomize", sys.path[folders.index(HERE) + 1 :])
    if spec and spec.loader:
        module = sys.modules["_frozen_importlib"].module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Prelude(os.path.join(HERE, "after")))
    _run_next_sitecustomize()
