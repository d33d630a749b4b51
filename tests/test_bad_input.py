"""Bad input gets one clear line, before anything is measured."""

import os

import pytest

from coldwarm import cli as command_line
from coldwarm import settings
from coldwarm.errors import BadInput

HEAD = "import coldwarm\nscenario = coldwarm.Scenario()\n"
BUILDER = "def build(ctx):\n    return abs, 1\n"


def assert_refused(outcome, *words):
    assert outcome.code == 2, outcome
    line = outcome.stderr.strip().splitlines()[-1]
    assert all(word in line for word in words), outcome
    assert "start 1" not in outcome.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x = 1\ndef broken(:\n", ["bad.py:2", "SyntaxError"]),
        ("import coldwarm\n\nraise KeyError('gone')\n", ["bad.py:3", "KeyError: 'gone'"]),
        ("import nothing_of_that_name\n", ["bad.py:1", "nothing_of_that_name"]),
        ("import sys\nsys.exit(0)\n", ["bad.py:2", "SystemExit"]),
        ("x = 1\n", ["bad.py", "coldwarm.Scenario()"]),
        (HEAD, ["no implementation"]),
        (HEAD + "@scenario.python(complie=False)\n" + BUILDER, ["bad.py:3", "'compile'?"]),
        (HEAD + "@scenario.python(name='a/b')\n" + BUILDER, ["bad.py:3", "'a/b'"]),
        (HEAD + "@scenario.python\n@scenario.python\n" + BUILDER, ["two implementations"]),
        ("import coldwarm\ncoldwarm.Scenario(shapes=[1])\n", ["bad.py:2", "shapes="]),
    ],
)
def test_a_broken_scenario_names_its_file_and_line(cli, text, words):
    assert_refused(cli("run", cli.write("bad.py", text)), *words)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["rnu"], ["'run'?"]),
        (["run", "rmsnrom"], ["'rmsnorm'?"]),
        (["run", "tiny.py", "--only", "faek"], ["'fake'?"]),
        (["run", "tiny.py", "--only", "fake,eager"], ["once for each"]),
        (["run", "tiny.py", "--device", "tpu"], ["'tpu'", "cuda:N"]),
        (["run", "tiny.py", "--device", "cuda:63"], ["cuda:63", "--device cpu"]),
        (["run", "tiny.py", "--python", "troch=python"], ["'torch'?"]),
        (["run", "tiny.py", "--python", "python=/no/such"], ["/no/such"]),
        (["run", "tiny.py", "--python", "python=/bin/false"], ["does not work as Python"]),
        (["run", "tiny.py", "--env", "NOVALUE"], ["K=V"]),
        (["run", "tiny.py", "--runs", "0"], ["--runs"]),
        (["run", "tiny.py", "--json", "tiny.py/r.json"], ["tiny.py/r.json"]),
        (["run", "tiny.py", "--keep", "tiny.py/kept"], ["--keep"]),
        (["run", "tiny.py", "other/tiny.py"], ["'tiny/fake'"]),
        (["exec"], ["Give a command"]),
        (["exec", "--", "no-such-program"], ["no-such-program"]),
        (["exec", "--", "tiny.py"], ["python tiny.py"]),
        (["exec", "--ready-when", "(", "--", "true"], ["no regular expression"]),
        (["exec", "--ready-when", "a{99999999999}", "--", "true"], ["no regular expression"]),
        (["exec", "--variant", "A=1", "--", "true"], ["NAME:K=V"]),
        (["exec", "--name", "a@b", "--", "true"], ["'a@b'"]),
    ],
)
def test_a_bad_command_line_names_the_cause(cli, args, words):
    cli.fake_scenario(), cli.fake_scenario("other/tiny.py")
    assert_refused(cli(*args), *words)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("coldwarm.toml", "rnus = 2", ["coldwarm.toml", "'runs'?"]),
        ("coldwarm.toml", "runs = 'many'", ["runs", "int"]),
        ("coldwarm.toml", "runs = = 2", ["line 1"]),
        ("pyproject.toml", "[tool.coldwarm.steady]\nmethd = 'x'", ["'method'?"]),
    ],
)
def test_a_bad_setting_names_its_file(cli, name, text, words):
    cli.write(name, text)
    assert_refused(cli("run", cli.fake_scenario()), *words)


def test_a_bad_builder_is_a_result_and_the_rest_goes_on(cli):
    text = cli.fake_scenario().read_text()
    text += "\n@scenario.python(name='wrong', compile=False)\ndef wrong(ctx):\n    return 1, 2, 3\n"
    text += "\n@scenario.python(name='keys', compile=False)\ndef keys(ctx):\n"
    text += "    return abs, lambda other: 1\n"
    text += "\n@scenario.python(name='raises', compile=False)\ndef raises(ctx):\n    1 / 0\n"
    outcome = cli("run", cli.write("some.py", text), "--runs", "1", "--no-steady")
    assert (outcome.code, outcome["fake"]["verdict"]) == (1, "hit")
    assert "returned (int, int, int); return (callable, inputs)" in outcome["wrong"]["reason"]
    assert f"some.py:{text.count(chr(10))}: ZeroDivisionError" in outcome["raises"]["reason"]
    assert "must take the keys of the shape" in outcome["keys"]["reason"]
    assert outcome["raises"]["status"] == "error" and outcome["raises"]["cold"] is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("only = " + "[" * 50_000 + "]" * 50_000, "limit of 32 levels"),
        ("a" + ".a" * 20_000 + " = 1", "limit of 32 levels"),
        ("[a" + ' . "b.c"' * 20_000 + "]", "limit of 32 levels"),
        ("env = {a" + ".'a'" * 20_000 + " = 1}", "limit of 32 levels"),
        ("budget = " + ("{a" + ".a" * 20 + " = ") * 100 + "1" + "}" * 100, "limit of 32 levels"),
        ("#" * (5 << 20), "4 MiB, the limit"),
        ("runs = " + "9" * 5000, "4300 digits"),
        ("tool = 1", "Expected `object`"),
    ],
    ids=range(8),
)
def test_a_settings_file_past_a_limit_is_refused(tmp_path, text, words):
    (path := tmp_path / "coldwarm.toml").write_text(text)
    with pytest.raises(BadInput, match=words):
        settings.load({}, path)


@pytest.mark.parametrize(
    "args",
    [
        ["exec", "--config", "huge.py", "--", "true"],
        ["exec", "--request", "127.0.0.1:1", "--data", "@huge.py", "--", "true"],
        ["run", "huge.py"],
    ],
)
def test_a_huge_file_is_refused_by_its_limit(cli, args):
    os.truncate(cli.write("huge.py", ""), 1 << 36)
    assert_refused(cli(*args), "MiB, the limit of")


@pytest.mark.parametrize(
    "words",
    [
        ["--env", "API_TOKEN:opensesame"],
        ["--env", "DB_PASSWORD:sesam"],
        ["--variant", "a:API_TOKEN:opensesame"],
        ["--budget", "API_TOKEN opensesame"],
        ["--lock", "https://me:opensesame@localhost"],
    ],
)
def test_a_secret_in_a_mistyped_option_reaches_no_nightly_log(cli, words):
    outcome = cli("nightly", "--store", "store", "exec", *words, "--", "true")
    (log,) = cli.folder.glob("store/logs/*.log")
    assert outcome.code == 2 and words[0] in log.read_text()
    assert "sesam" not in log.read_text() + outcome.stdout + outcome.stderr


def test_a_traceback_hides_secrets(monkeypatch, capsys):
    monkeypatch.setenv("API_TOKEN", "opensesame")
    monkeypatch.setattr(command_line.group, "main", lambda **_: {}["opensesame"])
    with pytest.raises(SystemExit, match="1"):
        command_line.main()
    said = capsys.readouterr().err
    assert "KeyError: '<hidden>'" in said and "sesame" not in said
