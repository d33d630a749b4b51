"""Measure a program once under `exec`, and follow the cure that a finding gives."""

import contextlib
import os
from unittest import mock

import msgspec

from coldwarm.evidence import layers
from coldwarm.experiments.commands import CommandOptions, command_jobs
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import StartOptions, plan_start
from coldwarm.judge.findings import for_sample
from coldwarm.judge.verdict import Case, judge
from coldwarm.launch.host import Host
from coldwarm.launch.workspace import workspace
from coldwarm.redact import Secrets
from coldwarm.settings import Settings


def measure(cli, program, *options, env=None, python=("python",), arguments=()):
    """Its result, and its findings by code, but for those that are about this machine."""
    cli.write("app.py", program)
    env = {"PYTHONHASHSEED": None, **(env or {})}
    options = ("--runs=1", "--when-busy=ignore", *options)
    outcome = cli("exec", *options, "--", *python, "app.py", *arguments, env=env)
    assert outcome.code == 0, outcome
    findings = outcome.findings()
    findings.pop("no-bytecode", None)
    return outcome.result, findings


def cold_and_warm(command, settings):
    """The evidence of just these two starts, at half the cost of `exec`."""
    (job,) = command_jobs(command, settings, CommandOptions(), Secrets(), Host())
    with workspace() as folder, (session := Session(folder, settings)).sandbox() as sandbox:
        plans = (
            plan_start(session, job, sandbox, label, StartOptions()) for label in ("cold", "warm")
        )
        cold, warm = (session.start(sandbox, plan) for plan in plans)
    assert not (cold.error or warm.error), cold.error or warm.error
    return Case(cold, warm)


class Pair:
    """A program's cold and warm start, judged."""

    def __init__(self, cli, program, env=None, python=("python",), arguments=(), asked=None):
        cli.write("app.py", program)
        merged = {k: str(v) for k, v in {**cli.env, **(env or {})}.items() if v is not None}
        with mock.patch.dict(os.environ, merged, clear=True), contextlib.chdir(cli.folder):
            self.case = cold_and_warm([*python, "app.py", *arguments], Settings(env=asked or {}))
        self.all_findings = for_sample(self.case)
        self.findings = {each.code: msgspec.to_builtins(each) for each in self.all_findings}
        self.summary = judge(self.case), list(self.findings)
        self.cold, self.warm = layers.count(self.case.cold), layers.count(self.case.warm)


def cured(env, finding):
    assert finding["env"], finding
    return {**env, **finding["env"]}


def layer(result, start, name):
    return result["samples"][0][start]["layers"][name]
