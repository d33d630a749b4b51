"""Lets a server's Python processes say, on a signal, what a snapshot of them would hold.

coldwarm appends a call of `report_on` to this text, and makes it a part of the prelude. The handler
draws no random number, and writes only hashes of the generators' states.
"""

import os
import sys


def report_on(number: int, folder: str, generators: "dict[str, str]") -> None:
    """`generators` maps modules to an expression for the state of each one's global generator."""
    import _signal  # type: ignore[import-not-found]  # The module signal would import enum.

    def report(*_: object) -> None:
        import hashlib
        import json
        import pickle

        states = {}
        for name, state in generators.items():
            try:
                value = eval(state, {"module": sys.modules[name]})
            except Exception:  # The module is not in use, or is of another version.
                continue
            states[name] = hashlib.sha256(pickle.dumps(value)).hexdigest()
        modules = (each for each in list(sys.modules.values()) if type(each) is type(sys))
        files = [vars(each).get("__file__") for each in modules]
        installed = sys.prefix + "/lib/", sys.base_prefix + "/lib/", os.path.dirname(folder)
        sources = [
            os.path.abspath(file)
            for file in files
            if isinstance(file, str) and not (file.startswith(installed) or "-packages/" in file)
        ]
        try:
            with open(f"{folder}/{os.getpid()}.part", "w") as part:
                json.dump({"generators": states, "sources": sources}, part)
            os.rename(part.name, f"{folder}/{os.getpid()}.json")
        except OSError:
            pass  # The run that asked is over.

    _signal.signal(number, report)
