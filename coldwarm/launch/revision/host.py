"""A host whose starts find one tree's files wherever the user's command means the working tree."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from coldwarm.evidence.accesses import within
from coldwarm.launch.host import Host
from coldwarm.launch.plan import Command, StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Launch
from coldwarm.launch.workspace import Workspace

IN_A_PATH = r"""[^\s:'"=,;&|<>()]"""
# A path begins a word, or follows the slashes of a URL without a host, or an option such as -I.
BEFORE_A_PATH = r"(?:(?<![\w.~/}-])|(?<=://)|(?<=:///)|(?<=(?<!\S)-[A-Za-z]))(?!//)"


class TreeHost(Host):
    """Starts run in `tree`, which stands for the working tree `root`.

    The working tree's own starts use this class too, so that the import hook costs both the same.
    """

    def __init__(self, root: Path, tree: Path, cwd: Path, read_only: Sequence[str] = ()) -> None:
        super().__init__()
        self.read_only = tuple(read_only)
        self._root, self._tree, self.cwd = str(root), str(tree), str(cwd)
        self._paths = re.compile(rf"{BEFORE_A_PATH}(?:{re.escape(self._root)}|/){IN_A_PATH}*")

    def moved(self, path: str) -> str:
        """Return the tree's own form of an absolute path. What both sides share stays as it is."""
        real = os.path.realpath(path)
        if not within(real, self._root):
            return path
        own = os.path.normpath(os.path.join(self._tree, os.path.relpath(real, self._root)))
        return path if os.path.realpath(own) == real else own + "/" * path.endswith("/")

    def resolve(self, path: str) -> str:
        return self.moved(super().resolve(path))

    def launch(self, workspace: Workspace, sandbox: Sandbox, plan: StartPlan) -> Launch:
        program = plan.program
        if isinstance(program, Command):
            program = replace(program, argv=tuple(map(self._in_text, program.argv)))
        calls = f"import_from({self._tree!a}, instead_of={self._root!a})\n{plan.harness.prelude}"
        harness = replace(plan.harness, prelude=calls, read_only=self.read_only)
        env = self._in_env(plan.env)
        plan = replace(plan, program=program, env=env, harness=harness, cwd=self.cwd)
        return super().launch(workspace, sandbox, plan)

    def run(self, argv: Sequence[str], env: Mapping[str, str], log: Path, timeout: float) -> str:
        there = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', self.cwd, *map(self._in_text, argv)]
        return super().run(there, self._in_env(env), log, timeout)

    def _in_text(self, text: str) -> str:
        return self._paths.sub(lambda found: self.moved(found[0]), text)

    def _in_env(self, env: Mapping[str, str]) -> dict[str, str]:
        return {name: self._in_text(value) for name, value in env.items()}
