"""What each of Dynamo's graphs was made for, and where its graph breaks are."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
from collections.abc import Sequence
from traceback import FrameSummary
from types import CodeType
from typing import Any

from coldwarm import hook
from coldwarm.hook import places

PATH = r"""[A-Za-z_]\w*(?:\.\w+|\[(?:-?\d+|'[^'\\]*')\])*"""
EQUALITY = re.compile(rf"(?:(?P<path>{PATH})|len\((?P<sized>{PATH})\)) == (?P<value>.+)")

_frames: list[tuple[str, str, hook.Inputs]] = []  # Each has its name, its label and its inputs.
_codes: dict[tuple[str, str, int], list[CodeType]] = {}
_breaks: dict[str, list[str]] = {}  # For each reason, these lines have not been reported yet.


def watch_guards(guards: Any) -> None:
    if manager := getattr(guards, "CheckFunctionManager", None):
        hook.observe(manager, "__init__", before=_guarding, after=_guarded, optional=True)


def watch_breaks(exceptions: Any) -> None:
    if unsupported := getattr(exceptions, "Unsupported", None):
        hook.observe(unsupported, "add_to_stats", after=_counted, optional=True)


def frame_began(name: str, label: str) -> None:
    _frames.append((name, label, hook.Inputs(is_complete=False)))


def frame_ended(call: hook.Call, guard: str) -> None:
    """Report the frame's signature. `guard` is the one that failed, if this is a recompile."""
    (name, _, inputs), code = _frames.pop(), call["code"]
    if found := EQUALITY.fullmatch(guard):
        with contextlib.suppress(Exception):  # The guard's text then stands for itself.
            _add_guarded_value(inputs, found, call)
    # Two graph breaks in one line resume in two functions, which have one name.
    twins = _codes.setdefault((code.co_name, code.co_filename, code.co_firstlineno), [])
    twins += [] if code in twins else [code]
    program = str(twins.index(code))
    hook.signature("torch", name, code.co_filename, code.co_firstlineno, inputs, program=program)


def _add_guarded_value(inputs: hook.Inputs, guard: re.Match[str], call: hook.Call) -> None:
    """Read the value that a guard such as "self.step == 1" has just read."""
    path, earlier = guard["path"] or guard["sized"], ast.literal_eval(guard["value"])
    value = eval(path, {"__builtins__": {}, "G": call["globals"]}, dict(call["locals"]))
    if guard["sized"]:
        inputs.changed(_argument(path), "length", earlier, len(value))
    elif isinstance(value, str | int | float | tuple | None):
        inputs.changed(_argument(path), "static", repr(earlier), repr(value))


def _guarding(call: hook.Call) -> None:
    """Take the tensors that the trace has read, with their sizes as plain numbers."""
    torch, inputs = sys.modules["torch"], _frames[-1][2]
    for tracked in call["output_graph"].shape_env.tracked_fakes:
        tensor, source = tracked.fake, tracked.source.name
        name = _argument(source() if callable(source) else source)
        if not isinstance(tensor, torch.Tensor) or name.startswith("__"):
            continue
        # int() of a symbolic size would add a guard.
        sizes = [size if type(size) is int else size.node.hint for size in tensor.shape]
        dtype = str(tensor.dtype).removeprefix("torch.")
        if isinstance(tensor, torch.nn.Parameter):  # Its sizes cannot be marked dynamic.
            inputs.add(name, "weight shape", str(tuple(sizes)))
            inputs.add(name, "type", dtype)
        else:
            dynamic = [index for index, size in enumerate(tensor.shape) if type(size) is not int]
            inputs.array(name, sizes, dtype, dynamic)


def _argument(source: str) -> str:
    return re.sub(r"\b[LG]\['(\w+)'\]", r"\1", source)


def _counted(call: hook.Call) -> None:
    error = call["self"]
    if error.category == "graph_break":
        _breaks.setdefault(error.msg, []).append(_line(error.real_stack))


def _guarded(call: hook.Call) -> None:
    """Report a break at a branch, which is the one kind that Dynamo's counters leave out."""
    ending = call["output_graph"].compile_subgraph_reason
    if ending.reason.startswith("generic_jump"):
        name, where = _frames[-1][1], _line(ending.user_stack)
        hook.note("graph-break", name, "a branch on a tensor's value", where=where)


def _line(stack: Sequence[FrameSummary]) -> str:
    """Return the user's innermost line on a stack, or else the library's."""
    frame = ([each for each in stack if places.is_users(each.filename)] or stack)[-1]
    return places.location(frame.filename, frame.lineno or 0)


def report_break(name: str | None, reason: str) -> None:
    """Report a graph break. Dynamo's first line is general, and its explanation names the call."""
    title, lines = reason.strip().split("\n")[0], _breaks.get(reason)
    builtin = re.search(r"trace builtin operator `(\w+)`|builtin: (\w+)", reason)
    explained = re.search(r"^ *Explanation: (.+?)(?:\. |$)", reason, re.MULTILINE)
    if builtin:
        title = f"a call of {builtin[1] or builtin[2]}()"
    elif explained:
        title += f" ({explained[1].strip().rstrip('.')})"
    hook.note("graph-break", name, title, where=lines.pop(0) if lines else "")
