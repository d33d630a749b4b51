"""What each of JAX's executables was made for.

All of it is read from the stack of the compile. A wrapper round the tracing would put a frame of
ours into the source locations that some kernels, and so their keys, hold.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections import Counter
from types import CodeType, FrameType
from typing import Any

from coldwarm import hook
from coldwarm.hook import places

SOURCE = re.compile(r"(?P<name>\S+)(?: at (?P<path>.*):(?P<line>\d+))?", re.DOTALL)
CONTROL_FLOW = ("scan", "while", "cond")  # Outside a jit, each call compiles the user's body.
MOST_NODES_SHOWN = 20

_loops: Counter[object] = Counter()  # It counts the compiles of each loop for the same inputs.
_trees: dict[int, int] = {}


def enter_graph(module_name: str) -> None:
    """Begin the graph that is about to be compiled or loaded, and report its signature."""
    number = None
    try:
        graph = _Graph(_callers())
        number = hook.enter_graph(module_name, graph.is_builtin)
        if not graph.is_builtin:
            graph.report()
    except Exception as error:  # This version keeps its arguments elsewhere.
        if number is None:
            hook.enter_graph(module_name)
        hook.note("unknown-graph", module_name, repr(error))


def _is_jaxs(path: str) -> bool:
    return path.startswith(os.path.dirname(sys.modules["jax"].__file__ or "") + "/")


def _callers() -> dict[str, FrameType]:
    """Return the innermost frame of each function that lies between the user's and this one."""
    frames: dict[str, FrameType] = {}
    frame: FrameType | None = sys._getframe()
    while frame and (_is_jaxs(frame.f_code.co_filename) or not places.is_users_frame(frame)):
        frames.setdefault(frame.f_code.co_name, frame)
        frame = frame.f_back
    return frames


class _Graph:
    def __init__(self, frames: dict[str, FrameType]) -> None:
        self.frames, self.inputs = frames, hook.Inputs()
        self.lowered = frames["from_hlo"].f_locals
        self.avals, self.debug = self.lowered["all_args_info"]
        source = SOURCE.match(self.debug.func_src_info)
        assert source
        self.name, self.path, self.line = source["name"], source["path"] or "<", source["line"]
        function = self._locals("cache_miss").get("fun")
        if not source["path"] and (code := _code_of_call(function)):
            self.name = type(function).__name__
            self.path, self.line = code.co_filename, code.co_firstlineno
        # jnp.linalg.cond has a loop's name, but is no primitive.
        is_primitive = getattr(function, "_apply_primitive", False)
        self.is_loop = _is_jaxs(self.path) and self.name in CONTROL_FLOW and is_primitive
        self.is_builtin = _is_jaxs(self.path) and not self.is_loop

    def _locals(self, function: str) -> dict[str, Any]:
        return self.frames[function].f_locals if function in self.frames else {}

    def report(self) -> None:
        run, call = self._locals("_pjit_call_impl_python"), self._locals("cache_miss")
        names = self.debug.arg_names or [""] * len(self.avals)
        names = [name or f"argument {index}" for index, name in enumerate(names)]
        self._add_arrays(names, run.get("args", ()))
        function = None
        # Each transform of a function, such as its gradient, is a program of its own.
        program = f"{places.users_line()[1]} {len(names)} {len(self.lowered['global_out_avals'])}"
        if self.is_loop:
            self._add_loop(call["fun"], program)
        elif run and "p" in call and call["p"].params["jaxpr"] is run["jaxpr"]:
            self._add_arguments(call["jit_info"], call["args"], call["kwargs"])
            function, program = call["fun"], _transforms(call["fun"])
        else:
            program += " forward" * bool(call)
        hook.signature(
            "jax",
            self.name,
            self.path,
            int(self.line or 0),
            self.inputs,
            function=function,
            program=program,
            declared=not run,  # The program called lower() and compile() itself.
        )

    def _add_arrays(self, names: list[str], values: tuple[Any, ...]) -> None:
        for name, aval in zip(names, self.avals, strict=True):
            self.inputs.array(name, getattr(aval, "shape", ()), getattr(aval, "dtype", aval))
            self.inputs.add(
                name, "weak type", "weak" if getattr(aval, "weak_type", 0) else "strong"
            )
        for name, value in zip(names, values, strict=False) if len(values) == len(names) else ():
            is_committed = getattr(value, "_committed", False)
            self.inputs.add(
                name, "sharding", str(value.sharding) if is_committed else "uncommitted"
            )

    def _add_arguments(self, jit: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Add the static arguments, and the pytree structure of the others."""
        parameters = jit.fun_signature.parameters.values() if jit.fun_signature else ()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        rest = next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args")
        names += [f"{rest}[{index}]" for index in range(len(args) - len(names))]
        static = {names[: len(args)][n] for n in jit.static_argnums if -len(args) <= n < len(args)}
        for name, value in [*zip(names, args, strict=False), *kwargs.items()]:
            self.inputs.add(name, "form", "keyword" if name in kwargs else "positional")
            if name in static or (name in kwargs and name in jit.static_argnames):
                self.inputs.static(name, value)
            else:
                tree = sys.modules["jax"].tree_util.tree_structure(value)
                is_short = tree.num_nodes <= MOST_NODES_SHOWN
                text = str(tree) if is_short else f"{tree.num_leaves} leaves ({_kind_of(tree)})"
                self.inputs.add(name, "structure", text)

    def _add_loop(self, primitive: Any, program: str) -> None:
        """JAX traced the body again although nothing else is new, so the body is a new object."""
        cells = zip(primitive.__code__.co_freevars, primitive.__closure__, strict=True)
        params = next(cell.cell_contents for name, cell in cells if name == "params")
        if "length" in params:
            self.inputs.add("the loop", "length", params["length"])
        key = program, frozenset(self.inputs.values.items())
        _loops[key] += 1
        self.inputs.add("", "function", _loops[key])


def _code_of_call(function: object) -> CodeType | None:
    """Return the code of a callable object, of which JAX knows neither a name nor a place."""
    return getattr(getattr(type(function), "__call__", None), "__code__", None)  # noqa: B004


def _kind_of(tree: Any) -> str:
    """Number a large structure in the order of appearance, which is the same in every start."""
    # A structure's own hash leaves out its keys and its static fields.
    return f"structure {_trees.setdefault(hash(str(tree)), len(_trees) + 1)}"


def _transforms(function: Any) -> str:
    """Name the wrappers round a function, which tell jit(grad(f)) from jit(f)."""
    names: list[str] = []
    while function is not None and len(names) < 20:
        names.append(getattr(getattr(function, "__code__", None), "co_name", ""))
        is_partial = isinstance(function, functools.partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)
    return " ".join(names)
