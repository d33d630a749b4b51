"""Each format goes through its real reader, where there is a package of one."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import cmarkgfm
import junitparser
import pyperf
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st
from made_runs import (
    HOSTILE,
    KEPT_DEPLOYMENT,
    KEPT_FILE,
    busy_result,
    cli,
    fill,
    hostile_result,
    result,
    run,
)
from prometheus_client.parser import text_string_to_metric_families

from coldwarm.cli.export import FORMATS
from coldwarm.report.exports import figures, junit, markdown, prometheus
from coldwarm.results.model import Result
from coldwarm.value_text import printable


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    failed = Result(id="layer/jax", status="error", reason=HOSTILE)
    wrong = result("layer/wrong", status="wrong-output")
    skipped = Result(id="layer/paddle", status="skipped", reason="not installed")
    runs = [run(night, result(), hostile_result(cache_bytes=0)) for night in range(8)]
    last = run(8, result(warm=3), hostile_result(cache_bytes=0), failed, wrong, skipped)
    last.labels = {HOSTILE: HOSTILE}
    return fill(tmp_path_factory.mktemp("store"), [*runs, last])


def export(source, form, *more):
    done = cli("export", source, "--format", form, *more)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_only_a_compiled_result_shows_a_speed_up():
    rows = [line.split("|") for line in export(KEPT_FILE, "markdown").splitlines()]
    shown = {row[1].strip(): "x (" in row[5] for row in rows if len(row) > 7}
    assert [name for name in shown if shown[name]] == ["rmsnorm/torch", "rmsnorm/jax"]


class Rendered(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(cmarkgfm.github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data.replace("\u2060", "")


OUR_TAGS = {"h2", "h3", "p", "ul", "li", "b", "strong", "code", "details", "summary"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


def test_markdown_in_githubs_parser(store):
    for text in (export(store, "markdown"), cli("check", store, "--format", "markdown").stdout):
        page = Rendered(text)
        assert "table" in page.tags and page.tags <= OUR_TAGS
        assert printable(HOSTILE) in page.text and "@team" not in text
        assert "cache load + run: 2.00 s -> 3.00 s" in page.text


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(max_size=3) | st.sampled_from([*"\\|`*_<>&[]()~\"'@.:", "www.", "//"])))
def test_any_name_stays_text(pieces):
    name = f"a{''.join(pieces)}z"
    made = run(0, result(f"s/{name}"))
    page = Rendered(markdown.markdown(made))
    assert printable(name).replace("\u2060", "") in page.text and page.tags <= OUR_TAGS
    (suite,) = junitparser.JUnitXml.fromstring(junit.junit(made).encode())
    assert [case.name for case in suite] == [printable(name)]
    families = {f.name: f for f in text_string_to_metric_families(prometheus.prometheus(made))}
    assert families["coldwarm_ready_seconds"].samples[0].labels["implementation"] == printable(name)


def test_csv_holds_every_run_and_no_formula(store):
    rows = list(csv.DictReader(io.StringIO(export(store, "csv"))))
    warm = [r["value"] for r in rows if (r["id"], r["metric"]) == ("layer/torch", "warm.ready_s")]
    assert warm == ["3.0"] * 8 + ["4.0"]
    assert not any(cell.startswith(tuple("=+-@\t\r")) for row in rows for cell in row.values())
    (failed,) = (row for row in rows if row["status"] == "error")
    assert (failed["value"], failed["reason"]) == ("", "'" + printable(HOSTILE))


def test_junit_in_junitparser(store):
    report = junitparser.JUnitXml.fromstring(export(store, "junit").encode())
    assert (report.tests, report.failures, report.errors, report.skipped) == (5, 2, 1, 1)
    kinds = {case.name: case.result[0].type for suite in report for case in suite if case.result}
    assert kinds == {"torch": "regression", "jax": "error", "wrong": "wrong-output"} | {
        "paddle": "skipped"
    }


def test_junit_fails_a_miss_only_when_a_hit_is_required():
    made = run(0, result(verdict="miss"), result("layer/eager", verdict="none", eager=True))
    for required in (False, True):
        text = junit.junit(made, require_hit=required)
        assert junitparser.JUnitXml.fromstring(text.encode()).failures == int(required)


def test_prometheus_in_its_python_parser(store):
    families = {
        f.name: f.samples for f in text_string_to_metric_families(export(store, "prometheus"))
    }
    about = {"scenario": "layer", "implementation": "torch", "device": "cpu", "state": "warm"}
    assert [s.value for s in families["coldwarm_ready_seconds"] if s.labels == about] == [4.0]
    assert families["coldwarm_regressions"][0].value == 4
    samples = [sample for family in families.values() for sample in family]
    assert all(sample.timestamp is None for sample in samples)
    assert len({(s.name, *s.labels.items()) for s in samples}) == len(samples)


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_prometheus_in_promtool(store):
    for source in (store, KEPT_FILE, KEPT_DEPLOYMENT):
        text = export(source, "prometheus")
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_pyperf_in_pyperf(store, tmp_path):
    export(store, "pyperf", "-o", new := tmp_path / "new.json")
    export(store, "pyperf", "-o", old := tmp_path / "old.json", "--run", "night7")
    benchmark = pyperf.BenchmarkSuite.load(str(new)).get_benchmark("layer/torch warm.first_run_s")
    assert benchmark.get_values() == pytest.approx((2.97, 3, 3.03))
    command = [sys.executable, "-m", "pyperf", "compare_to", old, new]
    assert "1.50x slower" in subprocess.check_output(command, text=True)


def test_github_benchmark(store):
    entries = {entry["name"]: entry for entry in json.loads(export(store, "github-benchmark"))}
    entry = entries["layer/torch warm.first_run_s"]
    assert (entry["unit"], entry["value"], entry["range"]) == ("s", 3, "± 0.03")
    assert not any(name.startswith("layer/wrong") for name in entries)


def test_bencher(store):
    benchmarks = json.loads(export(store, "bencher"))
    expected = {"value": 3, "lower_value": 2.97, "upper_value": 3.03}
    assert benchmarks["layer/torch"]["warm-first-run-seconds"] == pytest.approx(expected)
    slugs = {slug for measures in benchmarks.values() for slug in measures}
    assert all(re.fullmatch("[a-z-]{1,64}", slug) for slug in slugs)


def test_pytorch_v3(store):
    records = json.loads(export(store, "pytorch-v3"))
    (record,) = (
        r
        for r in records
        if (r["model"]["backend"], r["metric"]["name"]) == ("torch", "warm.first_run_s")
    )
    assert record["metric"]["benchmark_values"] == pytest.approx([2.97, 3, 3.03])
    maps = [r[column]["extra_info"] for r in records for column in ("benchmark", "metric")]
    assert all(isinstance(value, str) for table in maps for value in table.values())


@pytest.mark.parametrize("form", FORMATS)
def test_a_real_result_goes_into_every_format(form, tmp_path):
    (path := tmp_path / "out").write_text(export(KEPT_FILE, form))
    assert "rmsnorm" in path.read_text()
    export(KEPT_FILE, form, "-o", path)  # it knows its own format, whatever the file's name


def test_a_busy_machines_times_do_not_reach_a_dashboard():
    made = run(0, busy_result(cache_bytes=5))
    assert [figure.metric.name for figure in figures.figures(made)] == ["cache_bytes"]


def test_an_export_never_replaces_its_source(store):
    stored = min(store.iterdir())
    done = cli("export", store, "--format", "csv", "-o", stored)
    assert done.returncode == 2 and json.loads(stored.read_text())["run_id"] == "night0"
