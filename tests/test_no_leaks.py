"""Secrets are planted in each input of the command line, and sought in every output."""

import base64
import random
import string

import pytest

from coldwarm.cli import group
from coldwarm.cli.export import command as export

PIECE = 7  # so many characters of a secret in a row are a leak
SCENARIO = """
import os, coldwarm, fakec

scenario = coldwarm.Scenario()
OWN = {"OWN_PASSWORD": "@own@"}

def said():
    names = ("AMBIENT_TOKEN", "ASKED_API_KEY", "OWN_PASSWORD")
    known = " ".join(os.environ[name] for name in names)
    # Long enough for each cut to fall within a secret.
    return f"hf_@form@ X-Api-Key: @header@ {known * 9}"

def fail(*_):
    raise RuntimeError(said())

def add(name, function, compile=fakec.compile, env={}, **more):
    scenario.python(name=name, compile=compile, env=OWN | env)(
        lambda ctx: coldwarm.Workload(function, ctx.randn("x", 4), note=said(), **more)
    )

def refuse(got, wanted):
    assert got[0] == wanted[0], said()

def salted(function):
    os.environ["FAKE_SALT"] = f"{os.environ['OWN_PASSWORD'] * 3}{os.getpid()}{said()}"
    return fakec.compile(function)

calls = []
add("crash", abs, compile=fail)
def only_once(x):
    calls.append(x)
    return fail() if calls[1:] else x

add("eager-and-steady", fail, compile=lambda function: only_once)
add("compare", abs, env={"FAKE_FACTOR": "2"}, compare=refuse)
add("key", abs, compile=salted)
"""
PROGRAM = """
import os, sys, fakec

fakec.build("kernel")
if "fail" in sys.argv or "WARM_SECRET" in os.environ:
    values = [value for name, value in os.environ.items() if "_SECRET" in name or "TOKEN" in name]
    sys.exit(" ".join(values + [word for word in sys.argv[1:] if word[0] != "-"]) * 9)
"""
COMMON = [
    *("--runs=1", "--store=store", "--env=ASKED_API_KEY=@asked@", "--label=deploy_token=@label@"),
    *("--label=ticket=for @ambient@ and @label@", "--env=URL=redis://me:@url@@localhost/0"),
]
WORDS = [
    *("--api-key", "@flag@", "--password=@equals@", "@asked@", "@ambient@", "@url@"),
    *("--max-new-token", "100", '{"client_secret": "@json@"}', "http://localhost/?key=@query@"),
    *("Authorization: Basic @basic@", "@password@"),
]
LINES = {
    "run": ["run", *COMMON, "--calls=3", "leaky.py"],
    "exec": [
        *("exec", *COMMON, "--variant=v:MY_SECRET=@variant@", "--"),
        *("python", "program.py", "@variant@", *WORDS, "fail", ":::"),
        *("sh", "-c", "A_TOKEN=@inline@ python program.py --token @shell@ fail", ":::"),
        *("true", "@asked@", ":::", "true", "--key", "@short@"),
    ],
    "rehearse": [
        *("rehearse", *COMMON, "--drill=changed", "--warm-env=WARM_SECRET=@warm@"),
        *("--warm-command=python program.py --secret @new@", "--", "python", "program.py", *WORDS),
    ],
}


class Planted:
    """Replaces each @name@ with a secret of its own."""

    def __init__(self, seed):
        names = """own form header asked label ambient url flag equals json query password variant
            inline shell short warm new"""
        draw, letters = random.Random(seed), string.ascii_letters + string.digits
        self.secrets = {
            n: "".join(draw.choices(letters, k=draw.randint(20, 40))) for n in names.split()
        }
        self.secrets["basic"] = base64.b64encode(f"me:{self.secrets['password']}".encode()).decode()

    def into(self, text):
        for name, secret in self.secrets.items():
            text = text.replace(f"@{name}@", secret)
        return text

    def found_in(self, text):
        text = "".join(text.split())  # a table may break a line anywhere
        return [
            name
            for name, secret in self.secrets.items()
            if any(secret[i : i + PIECE] in text for i in range(len(secret) - PIECE + 1))
        ]


def measure(cli, name, planted):
    cli.write("leaky.py", planted.into(SCENARIO)), cli.write("program.py", PROGRAM)
    ambient = {"AMBIENT_TOKEN": planted.secrets["ambient"]}
    return cli(*map(planted.into, LINES[name]), env=ambient)


def outputs(cli, outcome):
    yield from {"stdout": outcome.stdout, "stderr": outcome.stderr}.items()
    for path in (outcome.path, *cli.folder.glob("store/*.json")):
        yield path.name, path.read_text()
    (forms,) = (option.type.choices for option in export.params if option.name == "form")
    exports = (["export", f"--format={form}", "-o"] for form in forms)
    for number, words in enumerate([["report", "--html"], *exports]):
        path = cli.folder / f"out-{number}"
        group.main([*words, str(path), str(outcome.path)], standalone_mode=False)
        yield path.name, path.read_text()


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", LINES)
def test_no_planted_secret_reaches_any_output(cli, name, seed):
    planted = Planted(seed)
    outcome = measure(cli, name, planted)
    assert outcome.run and "<hidden>" in outcome.stdout, outcome
    leaks = {where: planted.found_in(text) for where, text in outputs(cli, outcome)}
    assert not any(leaks.values()), leaks
    if name == "run":  # each road by which a secret could leave was taken
        assert "RuntimeError" in outcome["crash"]["reason"]
        assert "RuntimeError" in outcome["eager-and-steady"]["shapes"][0]["steady"]["error"]
        assert "RuntimeError" in outcome.findings("eager-and-steady")["unchecked"]["message"]
        assert "function says" in outcome.findings("compare")["wrong-output"]["message"]
        assert outcome.findings("key")["key-changed"]["lines"]
    else:
        assert "--max-new-token 100" in " ".join(outcome.run["results"][0]["command"])


def test_a_new_secret_changes_no_id_and_no_hash(cli):
    def identity(secret):
        script = f"true --api-key {secret}1; true {secret}2"
        result = cli(
            "exec", "--runs=1", f"--env=MY_TOKEN={secret}2", "--", "sh", "-c", script
        ).result
        return result["id"], result["source_hash"]

    assert identity("first-secret") == identity("other-secret")


@pytest.mark.parametrize(
    "words",
    [["--", "MY_TOKEN=abc123abc", "true"], ["--variant", "MY_TOKEN=abc123abc", "--", "true"]],
)
def test_a_refusal_repeats_no_secret(cli, words):
    outcome = cli("exec", *words)
    assert outcome.code == 2 and "MY_TOKEN=<hidden>" in outcome.stderr
    assert "abc123abc" not in outcome.stderr
