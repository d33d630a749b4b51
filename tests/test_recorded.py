"""Evidence of real starts, on a CPU and on a GPU, judged again."""

import dataclasses
import re

import msgspec
import pytest
from recordings import SUBJECTS, load, replay

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.judge.verdict import Case, judge
from coldwarm.report.terminal.proof import activity
from coldwarm.results.model import Start

EXPECTED = {
    "rmsnorm-cpu": {
        "torch": ("hit", ["recompiled"]),
        "eager": ("none", []),
        "paddle": ("none", ["compiler-off"]),
        "jax": ("hit", []),
    },
    "rmsnorm-gpu": {
        "torch": ("hit", ["recompiled"]),
        "eager": ("none", []),
        "triton": ("hit", []),
        "jax": ("hit", []),
    },
    "numba-cpu": {"app.py": ("hit", [])},
    "triton-new-key-gpu": {"app.py": ("miss", ["key-changed"])},
    "cupy-gpu": {"app.py": ("hit", [])},
    "training-gpu": {"app.py": ("hit", [])},  # whose hit unpacks Triton's files
    "max-autotune-gpu": {"app.py": ("partial", ["autotuned-again"])},
    "cudnn-gpu": {"app.py": ("hit", [])},
    "jax-matmul-gpu": {"app.py": ("hit", [])},
}
OF_THE_MACHINE = {"launch-bound", "no-bytecode", "timers-disagree", "gpu-shared", "gpu-throttled"}


@pytest.mark.parametrize("name", EXPECTED)
def test_verdicts_and_findings(name):
    found = {
        key: (r["verdict"], [f["code"] for f in r["findings"] if f["code"] not in OF_THE_MACHINE])
        for key, r in replay(name).items()
    }
    assert found == EXPECTED[name]


@pytest.mark.parametrize("name", SUBJECTS)
def test_probes_and_tables_agree_and_events_keep_their_ids(name):
    for start in (each for starts in load(name).values() for each in starts):
        assert start.watched <= registry.layers().keys() and not start.blind
        causes = {event.cause for event in (*start.lookups, *start.notes)} - {None}
        assert causes <= registry.causes().keys()
        graphs = {(graph.pid, graph.graph) for graph in start.graphs}
        for event in (*start.lookups, *start.spans):
            assert event.tid and event.pid in {process.pid for process in start.processes}
            assert event.graph is None or (event.pid, event.graph) in graphs


def test_a_hit_in_the_drivers_cache_alone_names_what_was_loaded():
    (sample,) = replay("cudnn-gpu")["app.py"]["samples"]
    assert "CUDA driver 5 reused" in activity(msgspec.convert(sample["warm"], Start).layers)


def test_a_lookup_names_its_graph():
    warm = load("torch-faults-cpu")["warm"][0]
    names = {graph.graph: graph.name for graph in warm.graphs}
    assert warm.lookups and all(names[each.graph] == each.name for each in warm.lookups)


@pytest.mark.parametrize("name", SUBJECTS)
def test_no_path_of_a_machine_is_recorded(name):
    text = msgspec.json.encode(load(name)).decode()
    tops = set(re.findall(r'"/([\w.-]+)/', text))
    assert tops <= {"workspace", "app", "venv", "python", "checkout", "home", "usr", "bin", "sbin"}


def test_kept_evidence_is_frozen_and_can_be_judged_again(cli):
    outcome = cli("exec", "--runs=1", "--keep=kept", "--", "python", "-c", KERNEL)
    (logs,) = cli.folder.glob("kept/*/*-1/logs")
    kept = ((logs / f"{label}.evidence.json").read_bytes() for label in ("cold", "warm"))
    cold, warm = (msgspec.json.decode(data, type=Evidence) for data in kept)
    assert judge(Case(cold, warm)) == outcome.result["verdict"] == "hit"
    assert judge(Case(cold, cold)) == "miss"
    for frozen, field in ((warm, "lookups"), (warm.lookups[0], "outcome")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(frozen, field, None)


KERNEL = "import fakec; fakec.build('kernel')"
