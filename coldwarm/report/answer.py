"""The answer in a sentence or two, and the command that is most worth running next."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from coldwarm.report.concerns import concerns
from coldwarm.report.words import name_of
from coldwarm.results.model import Result
from coldwarm.timeline.wording import phrase, things
from coldwarm.value_text import seconds

VERDICTS = {
    "unproven": "It is not proven that the warm start hit its cache",
    "miss": "The warm start missed its cache, and compiled again",
    "partial": "The warm start hit only a part of its cache",
    "hit": "The warm start hit its cache",
    "none": "Nothing was compiled",
}
FAILURES = {
    "wrong-output": "gave a wrong output",
    "error": "failed",
    "timeout": "did not end in time",
}


class Asked(NamedTuple):
    """The words that made a run, so that it can be made again."""

    options: Sequence[str] = ()
    scenarios: Sequence[str] = ()


class Answer(NamedTuple):
    text: str
    command: str | None = None


def answer(results: Sequence[Result], asked: Asked | None = None) -> Answer:
    """Of the result that most needs attention: the worst, and of those the slowest."""
    result = min(results, key=_urgency)
    name = name_of(result)
    if result.status in FAILURES:
        return Answer(f"{name} {FAILURES[result.status]}.")
    if not (result.warm and result.verdict):
        return Answer(f"{name} was not measured.")
    warm = result.warm
    if warm.first_response_s:
        did = "gives its first answer after"
    else:
        did = "is ready after" if warm.serving else "takes" if result.command else "starts in"
    times = [
        f"{seconds(start.first_response_s or start.ready_s or 0)} {state}"
        for state, start in (("cold", result.cold), ("warm", warm))
        if start
    ]
    told = f"{name} {did} {' and '.join(times)}. {VERDICTS[result.verdict]}."
    if asked:
        asked = asked._replace(options=_of_variant(result, results, asked.options))
    advice, command = _next_step(result, asked)
    return Answer(f"{told} {advice}".strip(), command)


def _urgency(result: Result) -> tuple[int, float]:
    ranks = [*FAILURES, *VERDICTS, "skipped"]
    word = (result.verdict or "skipped") if result.status == "ok" else result.status
    return ranks.index(word), -((result.cold and result.cold.ready_s) or 0)


def _next_step(result: Result, asked: Asked | None) -> tuple[str, str | None]:
    again = "exec" if result.command else "run"
    serious = [each for each in concerns([result]) if each.is_serious and each.code != "host-busy"]
    cures = [finding for each in serious for finding, _ in each.forms if finding.env]
    if cures:
        env = cures[0].env
        unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
        given = [w for k, v in env.items() if v is not None for w in ("--env", f"{k}={v}")]
        command = _command(again, given, result, asked, ["env", *unset] if unset else [])
        return f"The cure for [{cures[0].code}] is a setting{_colon(command)}", command
    if options := [w for each in serious for finding, _ in each.forms[:1] for w in finding.options]:
        command = _command(again, options, result, asked)
        return (
            f"If that cache holds nothing that you need, have it emptied{_colon(command)}",
            command,
        )
    if result.verdict in ("miss", "partial", "unproven") and serious:
        command = _command(again, ["--require-hit"], result, asked)
        then = ", and then check" if command else ""
        return f"Follow the advice for [{serious[0].code}]{then}{_colon(command)}", command
    if result.eager or result.verdict not in ("hit", "none"):
        return "", None
    assert result.warm
    checks = ["--check-stdout"] if result.command and not result.warm.serving else []
    command = _command("tune", checks, result, asked)
    largest = [
        f"Its largest cost: {phrase(each.part, each.name)}, {seconds(each.spent_s)}. "
        for each in things(result.warm.top)[:1]
        if each.sampled is not True
    ]
    search = "Search for a faster start" + (":" if command else " with coldwarm tune.")
    return "".join([*largest, search]), command


def _colon(command: str | None) -> str:
    return ":" if command else "."


def _command(
    verb: str, more: list[str], result: Result, asked: Asked | None, before: Sequence[str] = ()
) -> str | None:
    """None for a stored result, which does not hold all the options that made it."""
    if asked is None:
        return None
    if result.command:
        what = ["--", *result.command]
    else:
        one = len(asked.scenarios) == 1 and asked.scenarios[0].endswith((".py", result.scenario))
        what = [*asked.scenarios, "--only", result.name if one else result.id]
    pairs = _pairs(asked.options)
    own = [word for pair in pairs if verb == "exec" or pair[0] != "--warm-from" for word in pair]
    return shlex.join([*before, "coldwarm", verb, *own, *more, *what])


def _of_variant(result: Result, results: Sequence[Result], options: Sequence[str]) -> list[str]:
    """Turn this result's --variant into --env, and drop the other variants."""
    variants = {value.partition(":")[0] for flag, value in _pairs(options) if flag == "--variant"}
    names = {each.name for each in results}

    def siblings(variant: str) -> tuple[int, int]:
        """Count the results that would be of the same command, if this were its variant."""
        command = result.name.removesuffix(variant)
        return sum(command + other in names for other in variants), len(variant)

    fitting = [variant for variant in variants if f"-{result.name}".endswith(f"-{variant}")]
    own = max(fitting, key=siblings, default=None)
    words: list[str] = []
    for flag, value in _pairs(options):
        name, _, setting = value.partition(":")
        if flag != "--variant":
            words += [flag, value]
        elif setting and name == own:
            words += ["--env", setting]
    return words


def _pairs(options: Sequence[str]) -> list[tuple[str, str]]:
    return list(zip(options[::2], options[1::2], strict=True))
