"""The first sentence of a result, and the command that it advises."""

import pytest
from made_runs import command_result, times

from coldwarm.report.answer import Invocation, answer
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result, Times
from coldwarm.results.timeline import Top

MISSED = [Finding(code="key-changed", message="A key changed.", advice="Keep it.")]


@pytest.mark.parametrize(
    ("verdict", "told", "command"),
    [
        ("hit", "hit its cache", "coldwarm tune --check-stdout -- app"),
        ("miss", "missed its cache", "coldwarm exec --warm-from kept --require-hit -- app"),
    ],
)
def test_a_warm_start_with_no_cold_one_is_answered(verdict, told, command):
    result = Result(id="exec/app@warm-from", warm=times(2), verdict=verdict, command=["app"])
    result.findings = MISSED if verdict == "miss" else []
    found = answer([result], Invocation(["--warm-from", "kept"]))
    assert found.text.startswith(f"app@warm-from takes 3.00 s warm. The warm start {told}")
    assert found.command == command


@pytest.mark.parametrize("prefix", ["", "app-", "say-no-"])
@pytest.mark.parametrize(("slowest", "setting"), [("cache", "A=1"), ("no-cache", "B=1")])
def test_the_advice_holds_the_settings_of_one_variant(prefix, slowest, setting):
    results = [
        command_result(prefix + name, "app", cold=9 if name == slowest else 3)
        for name in ("cache", "no-cache")
    ]
    asked = Invocation(["--variant", "cache:A=1", "--variant", "no-cache:B=1"])
    assert answer(results, asked).command == f"coldwarm tune --env {setting} --check-stdout -- app"


def started(verdict, part, name, findings=(), **parts):
    """A warm start of 4 s, of which 3 s are one cost."""
    top = [Top(name=name, part=part, spent_s=3.0)]
    warm = Times(ready_s=4.0, parts={f"{part}_s": 3.0, **parts}, top=top)
    result = Result(id="exec/app", warm=warm, verdict=verdict, command=["app"])
    result.findings = list(findings)
    return result


COSTLY = Finding(code="temp-cache", message="", advice="Keep the folder.", cost_s=2.0)
SLIGHT = Finding(code="temp-cache", message="", advice="Keep the folder.", cost_s=0.1)


@pytest.mark.parametrize(
    ("result", "words", "tunes"),
    [
        (started("none", "program", "sleep in main"), "Take the sleep out", False),
        (started("hit", "program", "make_table", gc_s=0.3), "store it once", False),
        (started("none", "waiting", "the network, in fetch"), "Take that wait out", False),
        (started("none", "waiting", "huggingface.co:443"), "--cure offline", False),
        (started("none", "imports", "pandas"), "where it is first used", False),
        (started("none", "imports", "torch"), "import of torch", False),
        (started("none", "imports", "torch", gc_s=0.5), "import of torch", True),
        (started("hit", "imports", "numba"), "import of numba", True),
        (started("hit", "imports", "numba", [COSTLY], gc_s=0.5), "Keep the folder.", False),
        (started("hit", "imports", "numba", [SLIGHT]), "import of numba", True),
        (started("none", "gc", "garbage collection"), "garbage collection", True),
    ],
)
def test_tune_is_offered_only_where_a_setting_could_help(result, words, tunes):
    found = answer([result], Invocation())
    assert words in found.advice
    assert found.command == ("coldwarm tune --check-stdout -- app" if tunes else None)


def test_the_advised_command_has_every_curing_variable_and_none_that_undoes_them():
    findings = [
        Finding(code="cache-off", message="", advice="", env={"OFF": None}),
        Finding(code="never-stored", message="", advice="", env={"LEAST": "0"}),
    ]
    asked = Invocation(["--env", "OFF=1", "--env", "LEAST=9", "--env", "KEPT=1"])
    found = answer([started("miss", "compile", "f", findings)], asked)
    assert found.command == "env -u OFF coldwarm exec --env KEPT=1 --env LEAST=0 -- app"


def test_a_miss_that_no_setting_cures_gives_the_change_of_code():
    found = answer([started("miss", "compile", "f", MISSED)], Invocation())
    assert found.advice == "For [key-changed]: Keep it. Then check:"
