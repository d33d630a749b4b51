"""What each specialisation of a `triton.jit` kernel was made for."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType
from typing import Any

from coldwarm import hook

OPTIONS = ("num_warps", "num_stages", "num_ctas")

_graph = threading.local()


def watch_specialisations(compiler: Any) -> None:
    hook.observe(compiler, "compile", before=_began, after=_ended, optional=True)


def _began(call: hook.Call) -> None:
    callers = _runtime_callers()
    _graph.is_open = "JITFunction" in callers  # Inductor compiles its kernels without a launch.
    if not _graph.is_open:
        return
    source, inputs = call["src"], hook.Inputs(is_complete=False)
    kernel, code = source.fn, source.fn.fn.__code__
    hook.enter_graph(source.name)
    for index, parameter in enumerate(kernel.params):
        name, is_constant = parameter.name, (index,) in source.constants
        if parameter.is_constexpr:
            inputs.static(name, source.constants.get((index,)))
        elif is_constant and source.constants[index,] == 1:
            inputs.add(name, "specialisation", "equal to 1")
        else:
            is_aligned = "divisibility" in str(source.attrs.get((index,)))
            inputs.add(name, "type", str(source.signature[name]))
            inputs.add(name, "specialisation", "divisible by 16" if is_aligned else "any value")
    for name in OPTIONS:
        inputs.static(name, call["options"].get(name))
    hook.signature(
        "triton",
        source.name,
        code.co_filename,
        code.co_firstlineno,
        inputs,
        function=kernel,
        declared="Autotuner" in callers,
    )


def _ended(call: hook.Call) -> None:
    if _graph.is_open:
        hook.leave_graph()


def _runtime_callers() -> set[str]:
    """Return the classes of triton.runtime whose methods are on the stack."""
    classes = set()
    frame: FrameType | None = sys._getframe()
    while frame:
        if os.path.dirname(frame.f_code.co_filename).endswith("/triton/runtime"):
            classes |= {each.__name__ for each in type(frame.f_locals.get("self")).__mro__}
        frame = frame.f_back
    return classes
