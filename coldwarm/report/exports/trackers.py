"""The JSON formats of benchmark trackers. Speed-ups are left out, since smaller must be better."""

import json
from typing import Any

from coldwarm.report.exports.figures import Figure, required_figures
from coldwarm.report.result_text import name_of
from coldwarm.results.model import Run
from coldwarm.results.source import parse_time
from coldwarm.value_text import printable

_BENCHER_NAME_BYTES = 1024


def github_benchmark(run: Run) -> str:
    """Write the input of benchmark-action/github-action-benchmark for `customSmallerIsBetter`."""
    entries = []
    for figure in required_figures(run):
        entry = {"name": figure.name, "unit": figure.metric.unit, "value": figure.value}
        if len(figure.samples) > 1:
            entry["range"] = f"± {(max(figure.samples) - min(figure.samples)) / 2:.3g}"
        details = {"verdict": figure.result.verdict, "method": figure.metric.how}
        extra = "\n".join(printable(f"{key}: {value}") for key, value in details.items() if value)
        entries.append(entry | {"extra": extra})
    return _json(entries)


def bencher(run: Run) -> str:
    """Write Bencher Metric Format. It has no units, so each measure's name ends in its unit."""
    benchmarks: dict[str, dict[str, dict[str, float]]] = {}
    for figure in required_figures(run):
        name = printable(f"{figure.result.id} {figure.metric.shape}".strip())
        name = name.encode()[:_BENCHER_NAME_BYTES].decode(errors="ignore")
        measure = figure.metric.name.replace(".", "-").replace("_", "-")
        metric = {"value": figure.value}
        if len(figure.samples) > 1:
            metric |= {"lower_value": min(figure.samples), "upper_value": max(figure.samples)}
        slug = measure + "econds" if figure.metric.unit == "s" else measure
        benchmarks.setdefault(name, {})[slug] = metric
    return _json(benchmarks)


def pytorch_v3(run: Run) -> str:
    """Write records for PyTorch's oss_ci_benchmark_v3. Its uploader adds the CI job's identity."""
    return _json([_v3_record(run, figure) for figure in required_figures(run)])


def pyperf(run: Run) -> str:
    """Write one pyperf run for each process. pyperf refuses a value of 0, and empty metadata."""
    started = parse_time(run.started, f"Run {run.run_id}")
    benchmarks = []
    for figure in required_figures(run):
        if min(figure.samples) <= 0:
            continue
        machine = run.machine_of(figure.result)
        metadata = {
            "name": figure.name.strip(),
            "unit": "second" if figure.metric.unit == "s" else "byte",
            "date": started.replace(tzinfo=None).isoformat(" "),
            "hostname": printable(machine.hostname or "").strip(),
            "cpu_model_name": printable(machine.cpu or "").strip(),
            "cpu_count": max(machine.cores or 0, 0),
            "coldwarm_verdict": figure.result.verdict,
            "coldwarm_method": printable(figure.metric.how).strip(),
        }
        benchmarks.append(
            {
                "metadata": {key: value for key, value in metadata.items() if value},
                "runs": [{"values": [value]} for value in figure.samples],
            }
        )
    return _json({"version": "1.0", "benchmarks": benchmarks})


def _v3_record(run: Run, figure: Figure) -> dict[str, Any]:
    result, machine = figure.result, run.machine_of(figure.result)
    runner = {
        "name": machine.hostname,
        "cpu_info": machine.arch,
        "cpu_count": machine.cores,
        "avail_mem_in_gb": machine.memory_bytes and machine.memory_bytes >> 30,
        "gpu_info": machine.gpus[0].name if machine.gpus else None,
        "gpu_count": len(machine.gpus),
    }
    about = {"device": result.device, "verdict": result.verdict, "shape": figure.metric.shape}
    return {
        "benchmark": {"name": "coldwarm", "extra_info": run.labels | _known(about)},
        "model": {
            "name": result.scenario,
            "type": result.framework or "command",
            "backend": name_of(result),
            "origins": ["coldwarm"],
        },
        "runners": [_known(runner)],
        "dependencies": {key: {"version": value} for key, value in result.versions.items()},
        "metric": {
            "name": figure.metric.subject,
            "benchmark_values": figure.samples,
            "extra_info": _known({"unit": figure.metric.unit, "method": figure.metric.how}),
        },
    }


def _known(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value not in (None, "")}


def _json(document: object) -> str:
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"
