"""Result files with known figures, for the tests of everything that reads them."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from coldwarm.history import series as history
from coldwarm.history.gate import Gate
from coldwarm.results import store
from coldwarm.results.findings import Finding
from coldwarm.results.model import Machine, Result, Run, Sample, Shape, Start, Times
from coldwarm.results.source import Stamp
from coldwarm.results.steady import Steady

ROOT = Path(__file__).parents[1]
KEPT_FILE = ROOT / "tests/data/format-1.json"
KEPT_DEPLOYMENT = ROOT / "tests/data/format-1-deployment.json"  # drills and routes
HOSTILE = (
    "=1+1 <script>alert(1)</script><img src=x> [red]r[/red] | `c` *e* [l](http://a.example) "
    '@team "q" \\ \x1b[2J\nnext &amp; é'
)


def cli(*words, **options):
    command = [sys.executable, "-m", "coldwarm", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def times(first_run_s, kind=Times):
    phases = {"import_s": 1.0, "compile_call_s": 0.1, "first_call_s": first_run_s - 0.1}
    return kind(first_run_s=first_run_s, ready_s=1 + first_run_s, phases=phases)


def result(id="layer/torch", cold=6.0, warm=2.0, spread=(0.99, 1, 1.01), **more):
    samples = [Sample(cold=times(cold * s, Start), warm=times(warm * s, Start)) for s in spread]
    fields = {"verdict": "hit", "device": "cpu", "source_hash": "a", "samples": samples} | more
    return Result(id=id, cold=times(cold), warm=times(warm), **fields)


def busy_result(id="layer/torch", **more):
    load = Finding(code="host-busy", message="Other work took 60% of the CPUs.", advice="Wait.")
    return result(id, findings=[load], **more)


def command_result(name, words, **more):
    """Its hash follows its stored words, as that of a real command does."""
    return result(f"exec/{name}", command=words.split(), source_hash=words, **more)


def hostile_result(**more):
    return result(
        f"{HOSTILE}/{HOSTILE}",
        findings=[Finding(code="key-changed", message=HOSTILE, advice=HOSTILE, lines=[HOSTILE])],
        shapes=[Shape(name=HOSTILE, steady=Steady(wall_s=1e-4, device_s=1e-5, method=HOSTILE))],
        versions={HOSTILE: HOSTILE},
        env={HOSTILE: HOSTILE},
        **more,
    )


def day(night):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night)).strftime("%Y-%m-%d")


def run(night, *results, **more):
    fields = {"machine": Machine(hostname="one", cpu="A chip", cores=8)} | more
    return Run(
        run_id=f"night{night}", started=f"{day(night)}T02:00:00Z", results=list(results), **fields
    )


def fill(folder, runs):
    for each in runs:
        store.add(each, folder)
    return folder


def arrive(folder, each, night):
    """Store a run, as if its file had been written on that night."""
    path = store.add(each, folder)
    written_on(path, night)
    return path


def written_on(path, night):
    seconds = datetime.fromisoformat(f"{day(night)}T03:00:00Z").timestamp()
    os.utime(path, (seconds, seconds))


def next_year():
    return f"{datetime.now(UTC) + timedelta(days=365):%Y-%m-%dT%H:%M:%SZ}"


def gate(runs, acceptances=(), **options):
    stamped = [(Stamp(datetime.fromisoformat(each.started), 0, Path()), each) for each in runs]
    return Gate(history.build(stamped), acceptances, **options)
