"""Numba's function cache."""

import os
import sys
import threading
from types import FrameType
from typing import Any

from coldwarm import hook
from coldwarm.hook import places

_compiling = threading.local()


def watch_cache(caching: Any) -> None:
    hook.observe(caching.Cache, "load_overload", part="cache_load", after=_looked_up)
    hook.observe(caching.IndexDataCacheFile, "save", returned=_saved)
    hook.watching("numba")
    seen: set[str] = set()

    def located(call: hook.Call) -> None:
        """Report Numba's other folders, since it raises if it can write to none of them."""
        source = call["py_file"]
        beside = os.path.join(os.path.dirname(os.path.abspath(source)), "__pycache__")
        if isinstance(call.result, caching.UserProvidedCacheLocator) and beside not in seen:
            seen.add(beside)
            users = caching.UserWideCacheLocator(call["py_func"], source).get_cache_path()
            hook.fallbacks("numba", caching.config.CACHE_DIR, beside, os.path.dirname(users))

    if locator := getattr(caching, "UserProvidedCacheLocator", None):
        hook.observe(locator, "from_function", after=located, optional=True)


def watch_dispatcher(module: Any) -> None:
    _watch_compiles(module.Dispatcher, "compile")


def watch_ufuncs(module: Any) -> None:
    _watch_compiles(module.UFuncDispatcher, "_compile_core")


def watch_callbacks(module: Any) -> None:
    _watch_compiles(module.CFunc, "compile")


def _watch_compiles(owner: Any, name: str) -> None:
    def began(call: hook.Call) -> None:
        _compiling.depth = getattr(_compiling, "depth", 0) + 1

    def ended(call: hook.Call) -> None:
        _compiling.depth -= 1
        # A function compiled inside another is stored as part of that one.
        if _compiling.depth == 0 and call.error is None:
            _report_if_uncached(call["self"])
        elif _compiling.depth == 0 and call.error:  # A program that goes on runs it in Python.
            name = getattr(call["self"], "__name__", "a function")
            hook.compile_error(name, call.error)

    hook.observe(owner, name, part="compile", before=began, after=ended)
    hook.observe(owner, name, before=_enter_graph, after=_leave_graph, optional=True)


def _enter_graph(call: hook.Call) -> None:
    """Report a new signature. Functions that are compiled inside it count as a part of it."""
    if getattr(_compiling, "depth", 0):
        return
    compiler, numba = call["self"], sys.modules["numba"]
    function = getattr(compiler, "py_func", None) or compiler._pyfunc
    signature = getattr(compiler, "_sig", None) or call["sig"]
    types, _ = numba.core.sigutils.normalize_signature(signature)
    if tuple(types) in getattr(compiler, "overloads", ()):
        return
    code, inputs = function.__code__, hook.Inputs()
    is_builtin = code.co_filename.startswith(os.path.dirname(numba.__file__ or "") + "/")
    hook.enter_graph(function.__name__, is_builtin)
    _compiling.graph = call
    for argument, kind in zip(code.co_varnames, types, strict=False):
        inputs.add(argument, "type", str(kind))
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "_compile_for_args":  # A call compiles through this.
        frame = frame.f_back
    place = code.co_filename, code.co_firstlineno
    hook.signature(
        "numba", function.__name__, *place, inputs, function=compiler, declared=frame is None
    )


def _leave_graph(call: hook.Call) -> None:
    if getattr(_compiling, "graph", None) is call:
        _compiling.graph = None
        hook.leave_graph()


_reported: dict[int, int] = {}


def _report_if_uncached(compiler: Any) -> None:
    cache = getattr(compiler, "_cache", None) or compiler.cache
    if type(cache).__name__ != "NullCache":
        return
    # A dispatcher also calls compile for code that is in memory.
    if hasattr(compiler, "_cache_misses"):
        compiles = sum(compiler._cache_misses.values())
        if compiles == _reported.get(id(compiler), 0):
            return
        _reported[id(compiler)] = compiles
    function = getattr(compiler, "py_func", None) or compiler._pyfunc
    name, cause = _name(function), _why_uncached(function)
    # Numba generates the functions through which Python makes and uses a jitclass.
    if cause == "numba.no-file" and (jitclass := _jitclass_of(compiler)):
        name, cause = jitclass, "numba.jitclass"
    hook.lookup("numba", "miss", name=name, key=name, cause=cause)


def _jitclass_of(compiler: Any) -> str | None:
    signatures = (each.signature for each in getattr(compiler, "overloads", {}).values())
    types = (kind for each in signatures for kind in (*each.args, each.return_type))
    return next((kind.classname for kind in types if hasattr(kind, "jit_methods")), None)


def _why_uncached(function: Any) -> str:
    """Return the cause for a function without a cache. Often cache=True cannot be added to it."""
    path = function.__code__.co_filename
    if str(function.__module__).startswith("numba.typed."):
        return "numba.typed"
    if path.startswith("<") or not os.path.exists(path):
        return "numba.no-file"
    if places.is_users(path):
        return "numba.uncached"
    is_importing = not {"imports", "compiler_imports"}.isdisjoint(hook.inside())
    return "numba.library-import" if is_importing else "numba.library"


def _name(function: Any) -> str:
    return ".".join(filter(None, [function.__module__, function.__qualname__]))


def _key(index: Any, entry: Any) -> str:
    return f"{index._index_name} {index._source_stamp} {entry}"


def _looked_up(call: hook.Call) -> None:
    cache = call["self"]
    entry = cache._index_key(call["sig"], call["target_context"].codegen())
    values = {
        "the source file's stamp": cache._cache_file._source_stamp,
        "the signature": entry[0],
        "the target": entry[1],
        "the hashes of its bytecode and its closure": entry[2],
        "the index file": cache._cache_file._index_name,
    }
    components = {name: (str(value), str(value)) for name, value in values.items() if hook.DETAIL}
    if hook.DETAIL and (jitted := _jitted_in_closure(cache._py_func)):
        del components["the hashes of its bytecode and its closure"]  # Those ids are in them.
        components["the jitted functions in its closure"] = (jitted, jitted)
    hook.lookup(
        "numba",
        "miss" if call.result is None else "hit",
        name=_name(cache._py_func),
        key=_key(cache._cache_file, entry),
        cause="numba.uncachable",
        components=components,
    )
    # A library may give Numba a folder of its own for the functions that it generates.
    root, place = sys.modules["numba.core.config"].CACHE_DIR, str(cache._cache_path)
    hook.folder("numba", root if root and place.startswith(root) else place)


def _jitted_in_closure(function: Any) -> str:
    """List the jitted functions that a function closes over, with the ids in their pickles."""
    lines = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        value = cell.cell_contents
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, sys.modules["numba.core.dispatcher"].Dispatcher):
                lines.append(f"{name} = {_name(each.py_func)}, with the id {each._uuid}")
    return "\n".join(lines)


def _saved(call: hook.Call) -> None:
    hook.stored(_key(call["self"], call["key"]))
