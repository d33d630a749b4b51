"""Changes to a Python program's start that no variable can make.

coldwarm appends calls of these functions to this text, and puts it on PYTHONPATH as
`sitecustomize`. It is shipped to machines without coldwarm, so it imports nothing from there.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NEVER = 2**30


def after_import(module: str, source: str) -> None:
    """Run `source` as soon as the program has imported `module`."""

    class Finder:
        @staticmethod
        def find_spec(name: str, path: "Any" = None, target: "Any" = None) -> "Any":
            if name != module or not waiting:
                return None
            others = (each for each in sys.meta_path if each is not Finder)
            spec: Any = next(filter(None, (each.find_spec(name, path) for each in others)), None)
            if spec and spec.loader:
                execute = spec.loader.exec_module

                def exec_module(loaded: "Any") -> None:
                    execute(loaded)
                    if loaded.__name__ == name and waiting:
                        exec(waiting.pop(), {"__name__": "aot_prelude"})

                spec.loader.exec_module = exec_module
            return spec

    waiting = [source]
    sys.meta_path.insert(0, Finder)


def import_from(tree: str, instead_of: str) -> None:
    """Import from `tree` what would come from the other folder, as through an editable install."""
    machinery: Any = sys.modules["_frozen_importlib_external"]
    folders: dict[str, str] = {}
    asking: set[str] = set()  # Another finder may ask all finders too.

    def moved(folder: str) -> str:
        if folder not in folders:
            real, folders[folder] = os.path.realpath(folder), folder
            if os.path.isabs(folder) and f"{real}/".startswith(f"{instead_of}/"):
                own = tree + real[len(instead_of) :]
                # A link may lead back, as that of a virtual environment does.
                folders[folder] = folder if os.path.realpath(own) == real else own
        return folders[folder]

    class Finder:
        @staticmethod
        def find_spec(name: str, path: "Any" = None, target: "Any" = None) -> "Any":
            if name in asking:
                return None
            if path is None:
                sys.path[:] = [moved(each) if type(each) is str else each for each in sys.path]
            asking.add(name)
            try:
                finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
                specs = (each.find_spec(name, path, target) for each in finders)
                spec: Any = next(filter(None, specs), None)
            finally:
                asking.discard(name)
            folder, file = os.path.split(spec.origin) if spec and spec.has_location else ("", "")
            if moved(folder) == folder:
                return spec
            if not os.path.exists(own := os.path.join(moved(folder), file)):
                raise ModuleNotFoundError(f"No module named {name!r} in this revision", name=name)
            return machinery.spec_from_file_location(name, own)

    sys.meta_path.insert(0, Finder)


def relax_collector(seconds: float) -> None:
    """Collect only the youngest objects for this long, and then restore the usual thresholds.

    The young collections are cheap, and the first one after that time does the restoring.
    """
    import gc
    import time

    usual, until = gc.get_threshold(), time.monotonic() + seconds
    gc.set_threshold(usual[0], NEVER, usual[2])

    def collected(phase: str, info: object) -> None:
        if phase == "stop" and time.monotonic() > until:
            gc.callbacks.remove(collected)
            young, middle, old = gc.get_threshold()  # The program may have changed some of them.
            gc.set_threshold(young, usual[1] if middle == NEVER else middle, old)

    gc.callbacks.append(collected)


def hide(hidden: "dict[str, list[str]]") -> None:
    """Make each library find its listed packages missing. Other code can still import them."""
    import importlib.util

    packages = {name for names in hidden.values() for name in names}
    find_spec = importlib.util.find_spec

    def is_hidden(name: str) -> bool:
        if name not in packages:
            return False
        frame = sys._getframe(2)
        while frame.f_back and (
            frame.f_globals is globals() or "importlib" in frame.f_code.co_filename
        ):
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


def use_bytecode(stores: bool = False) -> None:
    """Where Python would compile a module, take its bytecode from the folder $TUNED_BYTECODE.

    A file there is found by the hash of its source, so it is never stale, whatever the source's
    time or path. With `stores`, what is missing is added.
    """
    import _imp
    import marshal

    imp: Any = _imp
    machinery: Any = sys.modules["_frozen_importlib_external"]
    compile_source, magic = machinery.SourceLoader.source_to_code, machinery.MAGIC_NUMBER
    version = f"{sys.implementation.cache_tag}-{sys.flags.optimize}"
    folder = os.path.join(os.environ.get("TUNED_BYTECODE", os.devnull), version)

    def source_to_code(
        loader: "Any", data: "Any", path: "Any", *args: "Any", **more: "Any"
    ) -> "Any":
        if not isinstance(data, bytes) or more.get("_optimize", -1) != -1:
            return compile_source(loader, data, path, *args, **more)
        digest, path = imp.source_hash(int.from_bytes(magic, "little"), data), os.fsdecode(path)
        file = f"{folder}/{os.path.basename(path)[:-3]}.{digest.hex()}.pyc"
        header = magic + b"\3\0\0\0" + digest  # PEP 552 defines this header.
        try:
            with open(file, "rb") as stored:
                if stored.read(len(header)) == header:
                    code = marshal.loads(stored.read())
                    imp._fix_co_filename(code, path)
                    return code
        except (OSError, EOFError, ValueError):
            pass
        code = compile_source(loader, data, path, *args, **more)
        # Only a module that every user may read is stored, and none of coldwarm's hook.
        is_ours = getattr(loader, "name", "").startswith("coldwarm.")
        if stores and not is_ours and os.path.isfile(path) and os.stat(path).st_mode & 4:
            os.makedirs(folder, exist_ok=True)
            machinery._write_atomic(file, header + marshal.dumps(code))
        return code

    machinery.SourceLoader.source_to_code = source_to_code
