"""Measure a program once under `exec`, and follow the cure that a finding gives."""


def measure(cli, program, *options, env=None, python=("python",), arguments=()):
    """Its result, and its findings by code, but for those that are about this machine."""
    cli.write("app.py", program)
    env = {"PYTHONHASHSEED": None, **(env or {})}
    outcome = cli("exec", "--runs", "1", *options, "--", *python, "app.py", *arguments, env=env)
    assert outcome.code == 0, outcome
    findings = outcome.findings()
    for code in ("no-bytecode", "host-busy"):
        findings.pop(code, None)
    return outcome.result, findings


def verdict_and_codes(*args, **keywords):
    result, findings = measure(*args, **keywords)
    return result["verdict"], list(findings)


def cured(env, finding):
    assert finding["env"], finding
    return {**env, **finding["env"]}


def layer(result, start, name):
    return result["samples"][0][start]["layers"][name]
