# This text ends every sitecustomize that coldwarm writes, so that the user's own still runs.
def _run_next_sitecustomize() -> None:
    import os
    import sys

    here = os.path.dirname(os.path.abspath(__file__))
    folders = [os.path.abspath(entry) for entry in sys.path]
    later = [entry for entry in folders[folders.index(here) :] if entry != here]
    for finder in sys.meta_path:
        spec = finder.find_spec("sitecustomize", later) if hasattr(finder, "find_spec") else None
        if spec and spec.loader:
            module = sys.modules["_frozen_importlib"].module_from_spec(spec)
            sys.modules["sitecustomize"] = module
            spec.loader.exec_module(module)
            return


_run_next_sitecustomize()
