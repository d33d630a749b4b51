"""What each of Paddle's programs was made for, with `full_graph=True` and under SOT."""

from __future__ import annotations

import inspect
import sys
from typing import Any
from weakref import WeakKeyDictionary

from coldwarm import hook

DEEPEST = 3

_graphs: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # Each partial program has its graph.
_latest = 0  # This is the number of the graph that began last.


def watch_programs(module: Any) -> None:
    def began(call: hook.Call) -> None:
        global _latest
        key = call["cache_key"]
        spec = key.function_spec
        code = inspect.unwrap(spec.dygraph_function).__code__
        # SOT builds a program for each piece of a frame that it has translated.
        if _latest and ("/paddle/jit/sot/" in code.co_filename or "tracing" in hook.inside()):
            hook.resume_graph(_latest)
            return
        name = _name(code, key.class_instance)
        _latest, inputs = hook.enter_graph(name), hook.Inputs()
        names = [each for each in spec.args_name if each != "self"]
        names += [f"args[{index}]" for index in range(len(key.input_args_with_spec) - len(names))]
        given = dict(zip(names, key.input_args_with_spec, strict=False))
        for argument, value in (given | dict(key.input_kwargs_with_spec or {})).items():
            _add(inputs, argument, value)
        inputs.add("the layer", "mode", "train" if key.kwargs.get("is_train") else "eval")
        hook.signature("paddle", name, code.co_filename, code.co_firstlineno, inputs, function=spec)

    def ended(call: hook.Call) -> None:
        hook.leave_graph()
        if call.error is None:
            _graphs[call.result[1]] = _latest

    cache = module.ProgramCache
    hook.observe(cache, "_build_once", part="tracing", before=began, after=ended, optional=True)


def watch_frames(module: Any) -> None:
    def began(call: hook.Call) -> None:
        global _latest
        code, variables = call["frame"].f_code, call["frame"].f_locals
        name = _name(code, variables.get("self"))
        _latest, inputs = hook.enter_graph(name), hook.Inputs()
        for argument in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            _add(inputs, argument, variables.get(argument))
        hook.signature("paddle", name, code.co_filename, code.co_firstlineno, inputs)

    hook.observe(
        module.OpcodeExecutorCache,
        "translate",
        part="tracing",
        before=began,
        after=lambda call: hook.leave_graph(),
        optional=True,
    )


def watch_compiles(layer: Any) -> None:
    """Count a program's compile, which comes with its first run, towards its graph."""

    def began(call: hook.Call) -> None:
        hook.resume_graph(_graphs.get(call["self"], 0))

    def ended(call: hook.Call) -> None:
        hook.leave_graph()

    hook.observe(layer, "_create_program", before=began, after=ended, optional=True)


def _name(code: Any, owner: object) -> str:
    return str(code.co_name if owner is None else f"{type(owner).__name__}.{code.co_name}")


def _add(inputs: hook.Inputs, name: str, value: Any, depth: int = 0) -> None:
    paddle = sys.modules["paddle"]
    if isinstance(value, paddle.Tensor | paddle.static.InputSpec):
        inputs.array(name, value.shape, str(value.dtype).rpartition(".")[2].lower())
        inputs.add(name, "stop_gradient", str(value.stop_gradient))
    elif isinstance(value, dict | list | tuple) and depth < DEEPEST:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _add(inputs, f"{name}[{key!r}]", item, depth + 1)
    elif isinstance(value, str | int | float | None):
        inputs.static(name, value)
