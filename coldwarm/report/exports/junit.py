"""JUnit XML: a suite per scenario, a test case per result."""

from xml.etree import ElementTree as xml

from coldwarm.history import metrics
from coldwarm.history.changes import Change, Judgement
from coldwarm.judge.gate import why_no_hit
from coldwarm.report import change_text
from coldwarm.report.result_text import grouped, name_of, warm_word
from coldwarm.results.model import Result, Run
from coldwarm.value_text import amount, printable

_TAGS = {"error": "error", "timeout": "error", "wrong-output": "failure", "skipped": "skipped"}


def junit(run: Run, judgement: Judgement | None = None, require_hit: bool = False) -> str:
    regressions = grouped(judgement.regressions if judgement else [], lambda change: change.id)
    results = {result.id: result for result in run.results}
    root = xml.Element("testsuites", name="coldwarm")
    suites: dict[str, xml.Element] = {}
    for result_id in {**results, **regressions}:
        result = results.get(result_id) or Result(id=result_id)
        scenario, name = printable(result.scenario), printable(name_of(result))
        if scenario not in suites:
            stamp = printable(run.started.removesuffix("Z"))
            suites[scenario] = xml.SubElement(root, "testsuite", name=scenario, timestamp=stamp)
        case = xml.SubElement(
            suites[scenario], "testcase", classname=scenario, name=name or scenario
        )
        _fill(case, result, regressions.get(result_id, []), require_hit and result_id in results)
    doubts = {} if run.complete else {"complete": "The run was interrupted, or lacks a shard."}
    if judgement and judgement.undecided:
        doubts["conclusive"] = " ".join(judgement.undecided)
    if doubts:
        suites[""] = xml.SubElement(root, "testsuite", name="coldwarm")
    for name, why in doubts.items():
        case = xml.SubElement(suites[""], "testcase", classname="coldwarm", name=name, time="0")
        xml.SubElement(case, "error", message=printable(why))
    for element in (*suites.values(), root):
        _count(element)
    xml.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml.tostring(root, "unicode")}\n'


def _fill(case: xml.Element, result: Result, regressions: list[Change], require_hit: bool) -> None:
    starts = [start for sample in result.samples for start in (sample.cold, sample.warm) if start]
    case.set("time", f"{sum(start.exit_s or start.ready_s or 0 for start in starts):.3f}")
    findings = [f"{f.code}: {f.message} {f.advice}" for f in result.findings]
    alarms: list[str] = []
    for _, group, changed_with in change_text.by_result(regressions):
        for change in group:
            alarms += filter(None, [change_text.sentence(change), change_text.cause(change)])
        alarms += [f"with {difference}" for difference in changed_with]
    word = why_no_hit(result) if require_hit else None
    if alarms and result.status in ("ok", "skipped"):
        _outcome(case, "failure", "regression", alarms[0], alarms)
    elif result.status != "ok" and word != "skipped":
        reason = result.reason or next(iter(findings), result.status)
        _outcome(case, _TAGS[result.status], result.status, reason, reason.splitlines() + alarms)
    elif word:
        _outcome(case, "failure", word, f"A hit was required, and this is {word}.", findings)
    figures = [
        f"{metric.title.replace('warm', warm_word(result))}: {amount(value, metric.unit)}"
        for metric, value in metrics.medians(result).items()
    ]
    lines = [f"verdict: {result.verdict or '-'}", *figures, *findings]
    xml.SubElement(case, "system-out").text = "\n".join(map(printable, lines))


def _outcome(case: xml.Element, tag: str, kind: str, message: str, lines: list[str]) -> None:
    element = xml.SubElement(case, tag, message=printable(message), type=kind)
    element.text = "\n".join(map(printable, lines))


def _count(element: xml.Element) -> None:
    cases = list(element.iter("testcase"))
    element.set("tests", str(len(cases)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(attribute, str(sum(case.find(tag) is not None for case in cases)))
    element.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")
