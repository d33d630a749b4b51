"""The manual: its examples run, its links hold, and its lists are whole."""

import re
import shlex
import subprocess
import sys
from typing import get_args

import click
import msgspec
import pytest
from made_runs import ROOT

from coldwarm import registry
from coldwarm.cli import COMMANDS, group
from coldwarm.experiments.tuning.candidates import known_cures
from coldwarm.protocol.requests import Method
from coldwarm.results.findings import Code
from coldwarm.settings import Settings

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


LAST_RELEASE = "ffcbb73"
PROGRAMS = ("coldwarm ", "cp ", "env ", "python ", "tuned/run ")


def blocks(page, text=None):
    return re.findall(r"^```(\w+)\n(.*?)^```", text or PAGES[page].read_text(), re.M | re.S)


def commands(text, programs=("coldwarm ",)):
    lines = text.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith(programs)]


WITH_EXAMPLES = [p for p in PAGES if any(k == "sh" and commands(text) for k, text in blocks(p))]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_use_options_that_exist(page):
    for _, name, *words in commands("".join(text for kind, text in blocks(page) if kind == "sh")):
        command = group.get_command(click.Context(group), name)
        assert command.make_context(name, words).command is command


@pytest.mark.sweep
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run(cli, page):
    run_examples(cli, blocks(page))


@pytest.mark.sweep
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_last_releases_examples_run(cli, page):
    name = f"{LAST_RELEASE}:{PAGES[page].relative_to(ROOT)}"
    shown = subprocess.run(["git", "show", name], cwd=ROOT, capture_output=True, text=True)
    old = [block for block in blocks(page, shown.stdout) if block[0] != "text"]
    if shown.returncode or old == [block for block in blocks(page) if block[0] != "text"]:
        pytest.skip("git has no other examples for this page than today's")
    run_examples(cli, old)


def run_examples(cli, examples):
    """A block that begins with a file's name in a comment is that file."""
    site = cli.folder / "site"  # what an example installs goes here
    env = cli.env | {"PYTHONPATH": f"{site}:{cli.env['PYTHONPATH']}", "PIP_TARGET": str(site)}
    env |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # to pip, 0 turns isolation off
    for kind, text in examples:
        if named := re.match(r"# ([\w/]+\.(py|toml))\n", text):
            cli.write(named[1], text)
        for words in commands(text, PROGRAMS) if kind == "sh" else ():
            done = subprocess.run(
                [sys.executable, "-m", *words] if words[0] == "coldwarm" else words,
                cwd=cli.folder,
                env=env,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, (words, done.stdout, done.stderr)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(
        r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()
    ):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if heading:
            assert re.search(
                rf"^#+ {heading.replace('-', '[.:]? ')}$", path.read_text(), re.I | re.M
            )


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("verdicts.md", get_args(Code)),
        (
            "caches.md",
            [cache.name for cache in registry.caches() if cache.name not in ("own", "fake")],
        ),
        ("commands.md", [field.encode_name for field in msgspec.structs.fields(Settings)]),
        ("commands.md", list(COMMANDS)),
        ("tune.md", list(known_cures())),
        ("steady-state.md", get_args(Method)),
        ("scenarios.md", [path.stem for path in (ROOT / "scenarios").glob("*.py")]),
    ],
)
def test_lists_are_whole(page, names):
    text = PAGES[page].read_text()
    assert [name for name in names if not re.search(rf"`{name}[` ]", text)] == []
