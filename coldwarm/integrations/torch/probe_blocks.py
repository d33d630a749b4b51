"""Find the equal blocks in each of Dynamo's graphs, from the modules that made its operations."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

from coldwarm import hook

FEWEST_OPERATIONS = 3  # A smaller block has nothing to fuse, so compiling it alone is pointless.
ATTRIBUTE = re.compile(r"\._modules\['(\w+)'\]")
ROOT = re.compile(r"^(?:getattr\()*[LG]\['\w+'\](?:\.__self__)?")


def watch(output_graph: Any) -> None:
    hook.observe(output_graph.OutputGraph, "call_user_compiler", before=_traced, optional=True)


def _traced(call: hook.Call) -> None:
    """Report each class whose instances make the same operations on tensors of the same sizes."""
    work: dict[tuple[str, str], list[object]] = defaultdict(list)  # by a module's path and class
    operations = [node for node in call["gm"].graph.nodes if node.op.startswith("call_")]
    for node in operations:
        sizes = str(getattr(node.meta.get("example_value"), "shape", ""))
        # Each call of a module has its own key, so one that is shared counts as often as it runs.
        for key, (path, kind) in node.meta.get("nn_module_stack", {}).items():
            path = ATTRIBUTE.sub(r".\1", path)
            if re.search(r"\W\d+\W*$", path):  # Only a member of a container is a block.
                work[f"{path}@{key}", kind.__name__].append((node.target, sizes))
    alike: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for (path, kind), steps in work.items():
        if len(steps) >= FEWEST_OPERATIONS:
            alike[(kind, *steps)].append(path.partition("@")[0])
    repeats: dict[object, int] = defaultdict(int)
    for (kind, *steps), paths in alike.items():
        repeats[kind] += (len(paths) - 1) * len(steps)
    if any(repeats.values()):
        kind = max(repeats, key=repeats.__getitem__)
        paths = [path for key, each in alike.items() if key[0] == kind for path in each]
        stacks = dict.fromkeys(map(_stack, paths))
        hook.blocks(str(kind), list(stacks), len(paths), repeats[kind] / len(operations))


def _stack(path: str) -> str:
    """Turn Dynamo's path of a block, such as L['self'].layers.3, into the name of its container."""
    container = re.sub(r"\W+\d+\W*$", "", ROOT.sub("model", path))
    return re.sub(r"\.(\d+)\b", r"[\1]", container)
