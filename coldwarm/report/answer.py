"""The first sentences about a result, and the command that is most worth running next."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from coldwarm.report.concerns import concerns
from coldwarm.report.ranking import leaders, rivals
from coldwarm.report.remedy import remedy
from coldwarm.report.result_text import grouped, name_of
from coldwarm.results.model import Result, Times
from coldwarm.value_text import listed, seconds

VERDICTS = {
    "unproven": "It is not proven that the warm start hit its cache",
    "miss": "The warm start missed its cache, and compiled again",
    "partial": "The warm start hit only a part of its cache",
    "hit": "The warm start hit its cache",
    "none": "Nothing was compiled",
}
WATCHED = {
    "unproven": "It is not proven that it hit its caches.",
    "miss": "It compiled, and found nothing in its caches.",
    "partial": "It found only a part of its work in its caches.",
    "hit": "It hit its caches.",
    "none": "It ran uncompiled.",
}
OWN_CACHES = {
    "unproven": "It is not proven that the image's own caches hit.",
    "miss": "The image's own caches miss, so each new container compiles.",
    "partial": "The image's own caches hit only in part.",
    "hit": "The image's own caches hit.",
    "none": "Nothing was seen to compile.",
}
LONGEST_REPEATED_ADVICE = 160  # Longer advice stands only beside its finding.
FAILURES = {
    "wrong-output": "gave a wrong output",
    "error": "failed",
    "timeout": "did not end in time",
}


class Invocation(NamedTuple):
    """What the user asked to measure, so that an advised command can measure the same."""

    options: Sequence[str] = ()  # Each flag is followed by its value.
    scenarios: Sequence[str] = ()


class Conclusion(NamedTuple):
    text: str
    advice: str = ""
    command: str | None = None


def answer(results: Sequence[Result], invoked: Invocation | None = None) -> Conclusion:
    """Sum up one scenario's results, and advise on the one that most needs attention."""
    result, compared = min(results, key=_urgency), rivals(results)
    ranking = " ".join(leaders(compared))
    if shipped := [r for r in results if r.image and r.variant == "as-is" and r.warm and r.verdict]:
        return _of_image(min(shipped, key=_urgency), results, invoked)
    if result.status in FAILURES:
        failed = grouped((r for r in results if r.status in FAILURES), lambda r: r.status)
        told = [f"{listed(map(name_of, own))} {FAILURES[word]}." for word, own in failed.items()]
        return Conclusion(" ".join([*told, ranking and f"Of the others: {ranking}"]).strip())
    if not (result.warm and result.verdict):
        return Conclusion(f"{name_of(result)} was not measured.")
    if result.made_by == "watch":
        done = "was ready after" if result.warm.serving else "took"
        took = f"{result.name} {done} {seconds(result.warm.ready_s)}."
        return Conclusion(f"{took} {WATCHED[result.verdict]}")
    if invoked:
        invoked = invoked._replace(options=_of_variant(result, results, invoked.options))
    advice, command = _next_step(result, invoked)
    verdict = VERDICTS[result.verdict]
    if ranking:
        verdict = verdict.replace("warm start", f"warm start of {name_of(result)}")
        return Conclusion(ranking, f"{verdict}. {advice}".strip(), command)
    return Conclusion(f"{_start_times(result, result.warm)} {verdict}.", advice, command)


def _of_image(shipped: Result, results: Sequence[Result], invoked: Invocation | None) -> Conclusion:
    """Lead with the image as it is shipped, and say what its cache could do."""
    assert shipped.warm and shipped.verdict
    plain = next((r for r in results if r.name == shipped.name and not r.variant), shipped)
    engine_s = shipped.warm.parts.get("container_s")
    text = f"As shipped, {shipped.name} {_verb(shipped, shipped.warm)} "
    text += seconds(shipped.warm.answer_s)
    text += f", of which the engine takes {seconds(engine_s)}. " if engine_s else ". "
    text += OWN_CACHES[shipped.verdict]
    if plain.cold and plain.warm:
        cold, warm = seconds(plain.cold.answer_s), seconds(plain.warm.answer_s)
        text += f" With empty caches it takes {cold}, and with those filled {warm}."
    if failed := [each for each in results if each.status in FAILURES]:
        return Conclusion(f"{text} {answer([replace(r, image=None) for r in failed]).text}")
    if invoked:
        invoked = invoked._replace(options=_of_variant(shipped, results, invoked.options))
    if shipped.verdict in ("hit", "none"):
        return Conclusion(text)
    if plain.verdict != "hit":
        return Conclusion(text, *_next_step(plain, invoked))
    if shipped.verdict == "unproven" or any(finding.env for finding in shipped.findings):
        return Conclusion(text, *_next_step(shipped, invoked))
    words = invoked and shlex.join(_command("pack", ["--save", "packed"], plain, invoked))
    end = ":" if invoked else " with coldwarm pack."
    return Conclusion(text, f"Fill the caches, and get a Dockerfile that adds them{end}", words)


def _verb(result: Result, warm: Times) -> str:
    if warm.first_response_s:
        return "gives its first answer after"
    return "is ready after" if warm.serving else "takes" if result.command else "starts in"


def _start_times(result: Result, warm: Times) -> str:
    cold = f"{seconds(result.cold.answer_s)} cold and " if result.cold else ""
    return f"{name_of(result)} {_verb(result, warm)} {cold}{seconds(warm.answer_s)} warm."


def _urgency(result: Result) -> tuple[int, float]:
    """Sort the worst outcome first, and among equals the slowest cold start."""
    ranks = [*FAILURES, *VERDICTS, "skipped"]
    word = (result.verdict or "skipped") if result.status == "ok" else result.status
    return ranks.index(word), -((result.cold and result.cold.ready_s) or 0)


def _next_step(result: Result, invoked: Invocation | None) -> tuple[str, str | None]:
    """Return the advice, and its command. A stored result lacks the options for a command."""
    again, end = "exec" if result.command else "run", ":" if invoked else "."

    def command(verb: str, options: list[str]) -> str | None:
        return invoked and shlex.join(_command(verb, options, result, invoked))

    serious = [each for each in concerns([result]) if each.is_serious and each.code != "host-busy"]
    if cures := [found for each in serious for found, _ in each.cases if found.env]:
        codes = listed(f"[{each.code}]" for each in cures)
        env = {name: value for each in cures for name, value in each.env.items()}
        words = invoked and _with_settings(again, env, result, invoked)
        return f"The cure for {codes} is a setting{end}", shlex.join(words) if words else None
    if options := [word for each in serious for word in each.cases[0][0].options]:
        advice = f"If that cache holds nothing that you need, have it emptied{end}"
        return advice, command(again, options)
    if serious:
        first = serious[0].cases[0][0]
        advice = f"For [{first.code}]: {first.advice}"
        if len(first.advice) > LONGEST_REPEATED_ADVICE:
            advice = f"Follow the advice for [{first.code}]."
        if result.verdict in ("hit", "none") or not invoked:
            return advice, None
        return f"{advice} Then check:", command(again, ["--require-hit"])
    if result.eager or result.verdict not in ("hit", "none") or not result.warm:
        return "", None
    advice, is_setting = remedy(result, result.warm)
    if not is_setting:
        return advice, None
    advice += " Search for a faster start" + (":" if invoked else " with coldwarm tune.")
    checks = ["--check-stdout"] if result.command and not result.warm.serving else []
    return advice.strip(), command("tune", checks)


def _with_settings(
    verb: str, env: Mapping[str, str | None], result: Result, invoked: Invocation
) -> list[str]:
    """Return a command with these variables, in place of the values that the user gave them."""
    pairs = _pairs(invoked.options)
    kept = [(k, v) for k, v in pairs if k != "--env" or v.partition("=")[0] not in env]
    kept += [("--env", f"{name}={value}") for name, value in env.items() if value is not None]
    unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
    changed = invoked._replace(options=[word for pair in kept for word in pair])
    return [*(["env", *unset] if unset else []), *_command(verb, [], result, changed)]


def _command(verb: str, options: list[str], result: Result, invoked: Invocation) -> list[str]:
    """Return the words of a coldwarm command that measures this one result again."""
    if result.command and result.image:  # The engine puts the entry point in front again.
        words = result.command[sum(word in result.command for word in result.image.entrypoint) :]
        subject = [] if words == result.image.command else ["--", *words]
    elif result.command:
        subject = ["--", *result.command]
    else:
        scenarios = invoked.scenarios
        is_one_file = len(scenarios) == 1 and scenarios[0].endswith((".py", result.scenario))
        subject = [*scenarios, "--only", result.name if is_one_file else result.id]
    pairs = _pairs(invoked.options)
    kept = [word for pair in pairs if verb == "exec" or pair[0] != "--warm-from" for word in pair]
    return ["coldwarm", verb, *kept, *options, *subject]


def _of_variant(result: Result, results: Sequence[Result], options: Sequence[str]) -> list[str]:
    """Turn this result's --variant into --env, and drop the other variants."""
    variants = {value.partition(":")[0] for flag, value in _pairs(options) if flag == "--variant"}
    names = {each.name for each in results}

    def siblings(variant: str) -> tuple[int, int]:
        """Count the results of the same command, supposing that this is the result's variant."""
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
