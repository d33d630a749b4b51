"""Start-up settings that no variable can make. `coldwarm tune` ships this as a sitecustomize."""

import gc
import os
import sys
import time

CALM = (200_000, 50, 1000)


def calm_the_collector(seconds: float) -> None:
    """The first collection after that time puts the usual thresholds back."""
    usual, until = gc.get_threshold(), time.monotonic() + seconds
    gc.set_threshold(*CALM)
    ours = gc.get_threshold()

    def collected(phase: str, info: object) -> None:
        if phase == "stop" and time.monotonic() > until:
            gc.callbacks.remove(collected)
            if gc.get_threshold() == ours:  # or the program has chosen its own
                gc.set_threshold(*usual)

    gc.callbacks.append(collected)


def hide(hidden: "dict[str, list[str]]") -> None:
    """Each library finds these packages missing. Any other code can still import them."""
    import importlib.util

    packages = {name for names in hidden.values() for name in names}
    find_spec = importlib.util.find_spec

    def is_hidden(name: str) -> bool:
        if name not in packages:
            return False
        frame = sys._getframe(2)
        while frame.f_back and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        return name in hidden.get(str(frame.f_globals.get("__name__")).partition(".")[0], ())

    class Finder:
        @staticmethod
        def find_spec(name: str, path: object = None, target: object = None) -> None:
            if is_hidden(name):
                raise ModuleNotFoundError(f"{name} is hidden by {__file__}", name=name)

    def find_unless_hidden(name: str, package: "str | None" = None) -> object:
        return None if is_hidden(name) else find_spec(name, package)

    sys.meta_path.insert(0, Finder)
    vars(importlib.util)["find_spec"] = find_unless_hidden


def run_the_next_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    places = [os.path.abspath(entry) for entry in sys.path]
    later = [entry for entry in places[places.index(here) :] if entry != here]
    spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        module = sys.modules["_frozen_importlib"].module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


def start(calm_s: float, hidden: "dict[str, list[str]]") -> None:
    if calm_s:
        calm_the_collector(calm_s)
    if hidden:
        hide(hidden)
    run_the_next_sitecustomize()
