"""How fast `check` and `report` are on a large store, and how often `check` is right.

    python scripts/bench_store.py speed [--runs 365 3650]
    python scripts/bench_store.py alarms [--trials 1000]

Stores are seeded. `speed` copies tests/data/format-1.json's compiled results, real files with
their samples, and adds noise and steps to the medians.
"""

import argparse
import gc
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from coldwarm.history import series as history
from coldwarm.history.gate import Gate
from coldwarm.results import files
from coldwarm.results.model import Result, Run, Shape, Times
from coldwarm.results.source import Stamp
from coldwarm.results.steady import Steady

SERIES = 50
FIRST_NIGHT = datetime(2016, 1, 1, 2, tzinfo=UTC)
KEPT_FILE = Path(__file__).parents[1] / "tests/data/format-1.json"


def stamped(night: int, results: list[Result], like: Run | None = None) -> Run:
    started = (FIRST_NIGHT + timedelta(days=night)).strftime("%Y-%m-%dT%H:%M:%SZ")
    run = like or Run(run_id="", started="")
    return replace(run, run_id=f"night{night}", started=started, results=results)


def noisy(result: Result, level: float, rng: np.random.Generator) -> Result:
    def scaled(struct, *names):
        known = {name: value for name in names if (value := getattr(struct, name)) is not None}
        noise = np.exp(rng.normal(0, 0.03, len(known))).tolist()
        return replace(struct, **{k: known[k] * level * n for k, n in zip(known, noise)})  # noqa: B905

    return replace(
        result,
        cold=scaled(result.cold, "first_run_s", "ready_s"),
        warm=scaled(result.warm, "first_run_s", "ready_s"),
        shapes=[replace(s, steady=scaled(s.steady, "wall_s", "device_s")) for s in result.shapes],
    )


def fill(folder: Path, runs: int) -> None:
    """Each series steps by a quarter, up or down, about every 120 runs."""
    kept, rng = files.read(KEPT_FILE), np.random.default_rng(0)
    models = [r for r in kept.results if r.verdict == "hit" and r.shapes and "@" not in r.id]
    levels = np.ones(SERIES)
    for night in range(runs):
        levels = np.where(rng.random(SERIES) < 1 / 120, 2.25 - levels, levels)
        results = [
            replace(noisy(models[n % len(models)], float(levels[n]), rng), id=f"s{n // 2}/i{n % 2}")
            for n in range(SERIES)
        ]
        run = replace(stamped(night, results, kept), git_commit=rng.bytes(20).hex())
        (folder / f"{night}.json").write_bytes(msgspec.json.encode(run))


def timed(*words: str) -> str:
    """The median of three."""
    rows = []
    for _ in range(3):
        start = time.perf_counter()
        command = [sys.executable, "-m", "coldwarm", *words]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 3)
        cpu = usage.ru_utime + usage.ru_stime
        rows.append((time.perf_counter() - start, cpu, usage.ru_maxrss * 1024 / 1e6))
    return "{:.1f} s, {:.1f} s of CPU, {:.0f} MB".format(*sorted(rows)[1])


def speed(sizes: list[int]) -> None:
    for runs in sizes:
        with tempfile.TemporaryDirectory() as folder:
            fill(store := Path(folder), runs)
            size = sum(path.stat().st_size for path in store.iterdir())
            print(f"{runs} runs of {SERIES} series, {size / 1e6:.0f} MB of JSON")
            print("  check ", timed("check", folder))
            print("  report", timed("report", folder, "--html", f"{folder}/page.html"), end="")
            print(f"; a page of {(store / 'page.html').stat().st_size / 1e6:.1f} MB", flush=True)


def result_of(number: int, values: list[float]) -> Result:
    """A series with one figure, or with seventeen, as a GPU run with four shapes has."""
    if len(values) == 1:
        return Result(id=f"s/{number}", warm=Times(ready_s=values[0]))
    cold, warm = (
        Times(
            first_run_s=a, ready_s=b, peak_host_bytes=int(c * 1e9), peak_device_bytes=int(d * 1e9)
        )
        for a, b, c, d in (values[:4], values[4:8])
    )
    shapes = [
        Shape(name=str(n), steady=Steady(wall_s=values[n], device_s=values[n + 4]))
        for n in range(8, 12)
    ]
    size = int(values[16] * 1e6)
    return Result(id=f"s/{number}", cold=cold, warm=warm, shapes=shapes, cache_bytes=size)


def history_of(logs: np.ndarray) -> history.History:
    """`logs` is nights x series x figures."""
    runs = [
        stamped(night, [result_of(n, values) for n, values in enumerate(table)])
        for night, table in enumerate(np.exp(logs).tolist())
    ]
    stamps = (Stamp(datetime.fromisoformat(run.started), 0, Path()) for run in runs)
    return history.build(zip(stamps, runs, strict=True))


def alarms(trials: int) -> None:
    rng = np.random.default_rng(1)
    nights = np.arange(31).reshape(-1, 1, 1)

    def noise(sigma: float | np.ndarray = 0.03, figures: int = 1) -> np.ndarray:
        return rng.normal(size=(31, SERIES, figures)) * sigma

    def spikes() -> np.ndarray:
        return (rng.random((31, SERIES, 1)) < 0.05) * (nights < 29) * math.log(1.5)

    unlike = np.geomspace(0.03, 0.005, SERIES).reshape(1, -1, 1)
    cases: list[tuple[str, Callable[[], np.ndarray], float, int]] = [
        ("3% noise", noise, 1.25, 1),
        ("1% noise", lambda: noise(0.01), 1.10, 1),
        ("3% noise, 17 figures a series", lambda: noise(figures=17), 1.25, 3),
        ("noise from 0.5% to 3%", lambda: noise(unlike), 1.25, 1),
        ("3% noise, old spikes of 50%", lambda: noise() + spikes(), 1.25, 1),
        ("3% noise, a step down", lambda: noise() + (nights >= 20) * math.log(0.7), 1.25, 1),
        ("3% noise, drift of 0.3% a night", lambda: noise() + 0.003 * nights, 1.25, 1),
        ("2% noise on a 1% random walk", lambda: noise(0.02) + noise(0.01).cumsum(0), 1.25, 1),
        ("heavy tails (t, 4 df)", lambda: rng.standard_t(4, (31, SERIES, 1)) * 0.021, 1.25, 1),
    ]
    print("30 nights of 50 series             trials  step  caught   false  --confirm 2")
    for name, draw, step, fewer in cases:
        caught = false = confirmed = 0
        count = trials // fewer
        for _ in range(count):
            # The last night is judged as it is, and again with a step in five of the series.
            logs = draw()
            quiet = history_of(logs)
            if Gate(quiet).judge().regressions:
                false += 1
                confirmed += bool(Gate(quiet, confirm=2).judge().regressions)
            logs[-1, :5] += math.log(step)
            found = {(c.id, c.subject) for c in Gate(history_of(logs)).judge().regressions}
            caught += sum((f"s/{n}", "warm.ready_s") in found for n in range(5))
        rates = f"{caught / count / 5:8.1%}{false / count:8.1%}{confirmed / count:13.1%}"
        print(f"{name:34}{count:7}{step - 1:6.0%}{rates}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "alarms"])
    parser.add_argument("--runs", type=int, nargs="+", default=[365, 3650])
    parser.add_argument("--trials", type=int, default=1000)
    arguments = parser.parse_args()
    gc.set_threshold(1_000_000)
    speed(arguments.runs) if arguments.what == "speed" else alarms(arguments.trials)
