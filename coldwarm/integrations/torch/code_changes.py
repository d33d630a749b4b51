"""The changes that `tune` tries on a torch program. Their user and `changing` get one text."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from coldwarm.errors import Skipped
from coldwarm.plugin import CodeChange, Edit, Survey
from coldwarm.value_text import listed

Site = Mapping[str, Any]  # It is what `sites.Site.facts` returns.
FUNCTION = "compile_blocks"
LOOP = "for block in {blocks}:\n    block.compile({settings})"
# The function that replaces the compile call, for each form of that call.
FUNCTIONS = {
    "module": "def compile_blocks(model, **settings):\n    {loop}\n    return model",
    "Module.compile": "def compile_blocks(model, **settings):\n    {loop}",
    "method": "def compile_blocks(method, **settings):\n    model = method.__self__\n    {loop}\n"
    "    return method",
    "forward": """\
def compile_blocks(forward=None, **settings):
    if forward is None:
        return lambda forward: compile_blocks(forward, **settings)

    def call(model, *args, **kwargs):
        if not getattr(model, "blocks_are_compiled", False):
            model.blocks_are_compiled = True
            {loop}
        return forward(model, *args, **kwargs)

    return call""",
    "generate": """\
def compile_blocks(model):
    if not model.generation_config.disable_compile:
        model.generation_config.disable_compile = True
        {loop}""",
}
UNCOMPILED = "The code around the blocks then runs uncompiled."
ALTERS = {
    "module": "The result is the model itself, so the keys of its state_dict lose the prefix "
    "`_orig_mod.`, which matters for checkpoints that were saved from the compiled model.",
    "generate": "The blocks are then compiled for the prompt too, and without CUDA graphs.",
}
MARKS = "It applies to each compiled function that has an argument of that name."
ALL_DIMENSIONS = "This release of torch cannot name one dimension, so all of them are marked."


def _per_block(survey: Survey) -> Edit:
    found = {_key(site): _blocks(site, survey.blocks) for site in survey.sites}
    sites = {_key(site): site for site in survey.sites if found[_key(site)]}
    if not sites:
        raise Skipped(
            "coldwarm can rewrite the compile call of a module or of its forward, but the blocks "
            "lie in no ModuleList or Sequential of one."
        )
    plan, lines = {}, []
    for number, (key, site) in enumerate(sites.items(), 1):
        if site["library"] and site["file"] and site["form"] != "generate":
            raise Skipped(
                f"{site['library']} makes the compile call, so no line of yours holds it."
            )
        name = FUNCTION if number == 1 else f"{FUNCTION}_{number}"
        source = _function(site["form"], found[key]).replace(FUNCTION, name)
        plan[key] = {"source": source, "function": name}
        lines += ["# Define this function:", source, "", *_replacing(site, name, survey.scenario)]
    alters = [UNCOMPILED, *(ALTERS.get(site["form"], "") for site in sites.values())]
    return Edit(plan, "\n".join(lines), " ".join(filter(None, dict.fromkeys(alters))))


def _blocks(site: Site, kinds: Sequence[str]) -> str:
    """Return an expression for the site's blocks, leaving out those inside another block."""
    runs = [run for kind, *run in site["stacks"] if kind in kinds]
    inside = tuple(f"{path}[{index}]" for path, indices, _ in runs for index in indices)
    outer = [
        f"model{path}" + ("" if is_whole else f"[{indices[0]}:{indices[-1] + 1}]")
        for path, indices, is_whole in runs
        if not path.startswith(inside)
    ]
    return f"({', '.join(f'*{each}' for each in outer)})" if outer[1:] else "".join(outer)


def _function(form: str, blocks: str) -> str:
    template = FUNCTIONS[form]
    loop = LOOP.format(blocks=blocks, settings="" if form == "generate" else "**settings")
    indent = next(line for line in template.splitlines() if "{loop}" in line).removesuffix("{loop}")
    return template.format(loop=loop.replace("\n", f"\n{indent}"))


def _replacing(site: Site, name: str, scenario: str) -> list[str]:
    """Return the lines that tell the user how to call the function `name`."""
    old, where = site["text"], _where(site)
    if not site["file"]:
        return [
            f"# Give {scenario} this keyword:",
            f"compile=lambda m: {name}(m{site['settings']})",
        ]
    if site["form"] == "generate":
        model = re.search(r"([\w.]+)\.generate\(", old)
        return _adding(site, f"{name}({model[1] if model else 'model'})", scenario)
    if site["form"] == "Module.compile":
        found = re.fullmatch(r" *([^ =;#]+)\.compile\((.*)", old)
        new = f"{name}({found[1]}, {found[2]}".replace(", )", ")") if found else old
    else:
        new = re.sub(r"\btorch\.compile\b", name, old)
    if new == old:
        return [f"# At {where}, give {name} what is compiled, and the same keywords, instead."]
    return [f"# At {where}, replace", f"#   {old.strip()}", "# with", new.strip()]


def _adding(site: Site, line: str, scenario: str) -> list[str]:
    place = (
        f"Before the statement at {_where(site)}"
        if site["file"]
        else f"To the builder of {scenario}"
    )
    return [f"# {place}, add:", line]


def _dynamic(survey: Survey) -> Edit:
    if not survey.sites or not survey.sites[0]["marks_sources"]:
        raise Skipped("It needs torch.compiler.config.dynamic_sources, which this torch lacks.")
    site = survey.sites[0]
    names = (
        re.sub(r"^\w+", r"L['\g<0>']", argument) + f":{dimension}" * site["marks_dimensions"]
        for argument, dimension in survey.sizes
    )
    line = f'torch.compiler.config.dynamic_sources = "{",".join(dict.fromkeys(names))}"'
    marked = listed((f"{argument}.shape[{dimension}]" for argument, dimension in survey.sizes), 8)
    alters = f"It marks {marked}. {MARKS if site['marks_dimensions'] else ALL_DIMENSIONS}"
    lines = "\n".join(_adding(site, line, survey.scenario))
    return Edit({_key(site): {"source": line, "function": None}}, lines, alters)


def _key(site: Site) -> str:
    return f"{site['file']}:{site['line']}"


def _where(site: Site) -> str:
    return f"{os.path.basename(site['file'])}:{site['line']}"


CHANGES = (
    CodeChange("per-block", "compile each block", lambda seen: bool(seen.blocks), _per_block),
    CodeChange("dynamic", "mark the sizes that vary", lambda seen: bool(seen.sizes), _dynamic),
)
