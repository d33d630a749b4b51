"""The first sentence of a result, and the command that it advises."""

import pytest
from made_runs import command_result, times

from coldwarm.report.answer import Invocation, answer
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result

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
