"""The text format of node_exporter's textfile collector, which refuses sample timestamps."""

from collections.abc import Mapping
from typing import get_args

from coldwarm.history.changes import Judgement
from coldwarm.report.exports.figures import figures
from coldwarm.report.result_text import name_of
from coldwarm.results.model import Result, Run, Status, Verdict
from coldwarm.results.source import parse_time
from coldwarm.value_text import printable

_HELP = {
    "run_timestamp_seconds": "When the run started.",
    "run_complete": "1 unless the run was interrupted or lacks a shard.",
    "regressions": "Regressions that coldwarm check reports for the run.",
    "check_passed": "1 if coldwarm check passes the run.",
    "status": "1 for the status that the result has.",
    "verdict": "1 for the verdict on the warm start.",
    "first_run_seconds": "Median time from the compile call to the first result.",
    "ready_seconds": "Median time from spawn to the first result.",
    "first_call_seconds": "Median time of the first call of a shape that recompiles.",
    "first_response_seconds": "Median time from spawn to the whole first good response.",
    "peak_tree_bytes": "Median peak of the memory that all processes held at once.",
    "peak_host_bytes": "Median peak of host memory.",
    "peak_device_bytes": "Median peak of device memory.",
    "cache_bytes": "Size of what the cold start stored.",
    "steady_wall_seconds": "Wall time per call in the steady state.",
    "steady_device_seconds": "Device time per call in the steady state.",
}


def prometheus(run: Run, judgement: Judgement | None = None) -> str:
    gauges: dict[str, dict[str, float]] = {name: {} for name in _HELP}
    gauges["run_timestamp_seconds"][""] = parse_time(run.started, f"Run {run.run_id}").timestamp()
    gauges["run_complete"][""] = int(run.complete)
    if judgement:
        gauges["regressions"][""] = len(judgement.regressions)
        gauges["check_passed"][""] = int(judgement.passed)
    for result in run.results:
        for status in get_args(Status):
            gauges["status"][_labels(result, {"status": status})] = int(result.status == status)
        for verdict in get_args(Verdict) if result.verdict else ():
            labels = _labels(result, {"verdict": verdict})
            gauges["verdict"][labels] = int(result.verdict == verdict)
    for figure in figures(run):
        state, _, name = figure.metric.name.rpartition(".")
        if state == "steady":
            state, name = "", f"steady_{name}"
        name += "econds" if figure.metric.unit == "s" else ""
        labels = _labels(figure.result, {"state": state, "shape": figure.metric.shape})
        gauges[name][labels] = figure.value
    lines = []
    for name, samples in gauges.items():
        if samples:
            lines += [f"# HELP coldwarm_{name} {_HELP[name]}", f"# TYPE coldwarm_{name} gauge"]
            lines += [f"coldwarm_{name}{labels} {value!r}" for labels, value in samples.items()]
    return "\n".join(lines) + "\n"


def _labels(result: Result, more: Mapping[str, str]) -> str:
    own = {"scenario": result.scenario, "implementation": name_of(result), "device": result.device}
    return "{" + ",".join(f'{k}="{_escape(v)}"' for k, v in {**own, **more}.items() if v) + "}"


def _escape(value: str) -> str:
    return printable(value).replace("\\", "\\\\").replace('"', '\\"')
