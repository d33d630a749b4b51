"""vLLM 0.32 on a CPU, from the evidence that record_vllm.py kept of its real starts."""

import pytest
from record_vllm import SUBJECTS
from recordings import load

from coldwarm.evidence import layers
from coldwarm.judge.findings import for_sample
from coldwarm.judge.verdict import Case, judge


def recorded(name):
    recording = load(name)
    return Case(*recording["cold"], *recording["warm"])


def test_a_rejected_artifact_is_a_miss_with_its_reason_and_its_cure():
    case = recorded("vllm-default-cpu")
    counted = layers.count(case.warm)["vllm"]
    assert (counted.hits, counted.misses, counted.files_written) == (0, 1, 1)
    (finding,) = for_sample(case)
    assert (judge(case), finding.code) == ("partial", "not-loaded")
    assert "LlamaModel" in finding.message and "finalize_loading" in finding.message
    assert finding.env == SUBJECTS["vllm-pieces-cpu"]


def test_with_that_cure_it_hits():
    case = recorded("vllm-pieces-cpu")
    assert (judge(case), for_sample(case)) == ("hit", [])


@pytest.mark.parametrize("name", SUBJECTS)
def test_its_tracing_is_booked(name):
    assert sum(s.t - s.began for s in recorded(name).warm.spans if s.part == "tracing") > 0.5
