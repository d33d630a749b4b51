"""The two ways in which a start's time is split. Each is listed in the order of a start."""

from typing import Literal, get_args

Phase = Literal["interpreter", "import", "device", "build", "compile_call", "first_call"]
Part = Literal[
    "container",
    "interpreter",
    "imports",
    "compiler_imports",
    "bytecode",
    "device",
    "build",
    "weights",
    "tracing",
    "cache_load",
    "toolchain",
    "compile",
    "autotune",
    "graph_capture",
    "first_run",
    "program",
    "children",
    "waiting",
    "gc",
    "exit",
    "other",
]
COMPILER_PARTS = ("compiler_imports", "tracing", "cache_load", "toolchain", "compile", "autotune")
PHASES: tuple[Phase, ...] = get_args(Phase)
PARTS: tuple[Part, ...] = get_args(Part)
