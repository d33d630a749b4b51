"""Run small torch programs under the stand-in of `tune`, and with its printed change made by hand.

    python changed_programs.py FOLDER

Each FOLDER/NAME.py runs in forks of this process, so that torch is imported only once. They use a
backend that counts graphs and compiles nothing. The findings go to FOLDER/NAME.json.
"""

import contextlib
import io
import json
import os
import runpy
import sys
import traceback
from pathlib import Path

import torch
import torch._dynamo

from coldwarm import hook
from coldwarm.errors import Skipped
from coldwarm.experiments.code_changes.records import Records
from coldwarm.integrations.torch import changing, probe_blocks
from coldwarm.integrations.torch.code_changes import CHANGES
from coldwarm.plugin import Survey

by_hand = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "bench_changes.py"))["by_hand"]
seen = {"graphs": [], "blocks": []}


@torch._dynamo.register_backend
def counting(graph, inputs):
    seen["graphs"].append(len(graph.graph.nodes))
    return graph.forward


def run(program, **plan):
    """Run the program in a fork, and return what was seen there."""
    answer = program.with_suffix(".answer")
    if not (child := os.fork()):
        try:
            if plan:
                changing.install({"edits": [], "reference": None, "measures": True} | plan)
            with contextlib.redirect_stdout(io.StringIO()) as output:
                runpy.run_path(str(program), run_name="__main__")
            answer.write_text(json.dumps(seen | {"stdout": output.getvalue()}))
        except BaseException:
            answer.write_text(json.dumps({"error": traceback.format_exc()}))
        os._exit(0)
    os.waitpid(child, 0)
    found = json.loads(answer.read_text())
    answer.unlink()
    assert "error" not in found, f"{program}: {found['error']}"
    return found


def recorded(program, name, **plan):
    (folder := program.with_suffix(f".{name}")).mkdir()
    found, records = run(program, record=str(folder), **plan), Records(folder)
    records.read()
    checks = [[check.outcome, check.detail] for check in records.checks()]
    more = {"later": records.later_calls(), "why_not": records.why_not_repeated(), "checks": checks}
    return records, found | more


def study(program):
    records, unchanged = recorded(program, "unchanged")
    sizes = [("x", 0)] if "varying" in program.name else []
    facts = [site["facts"] for site in records.sites.values()]
    survey = Survey([kind for kind, *_ in unchanged["blocks"]], sizes, "", facts)
    change = CHANGES[bool(sizes)]
    found = {"unchanged": unchanged}
    if not change.suits(survey):
        return found
    try:
        edit = change.edit(survey)
    except Skipped as reason:
        return found | {"skipped": str(reason)}
    plan = {"edits": [edit.plan], "reference": str(records.folder)}
    found |= {"lines": edit.lines, "alters": edit.alters}
    found["changed"] = recorded(program, "changed", **plan)[1]
    program.write_text(by_hand(program.read_text(), edit.lines))
    return found | {"by hand": run(program)}


if __name__ == "__main__":
    torch.set_num_threads(1)  # A fork would wait for the parent's threads.
    torch.compile(torch.sin, backend="eager")(torch.ones(2))
    probe_blocks.watch(sys.modules["torch._dynamo.output_graph"])
    hook.blocks = lambda *facts: seen["blocks"].append(facts)
    for path in sorted(Path(sys.argv[1]).glob("*.py")):
        path.with_suffix(".json").write_text(json.dumps(study(path)))
