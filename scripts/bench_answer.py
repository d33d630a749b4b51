"""How long a user waits for coldwarm's answer, beside an older copy of it, for docs/method.md.

    mkdir OLD && git archive COMMIT | tar -x -C OLD
    python scripts/bench_answer.py OLD [run] [exec]

It uses the GPU where there is one. Run nothing beside it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SMALL = [sys.executable, str(ROOT / "scripts" / "tune_subjects.py"), "torch"]
JOBS = {"run": ["run", "scenarios/rmsnorm.py"], "exec": ["exec", "--runs=1", "--", *SMALL]}


def measure(tree, words):
    """Seconds until it ends, the sum of `ready_s` over its timed starts, and its verdicts."""
    places = filter(None, [str(tree), os.environ.get("PYTHONPATH")])
    env = os.environ | {"PYTHONPATH": os.pathsep.join(places)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        command = [sys.executable, "-m", "coldwarm", words[0], f"--json={path}", *words[1:]]
        began = time.monotonic()
        subprocess.run(command, cwd=tree, env=env, stdout=sys.stderr, check=True)
        wall_s = time.monotonic() - began
        results = json.loads(path.read_text())["results"]
    samples = [sample for result in results for sample in result["samples"]]
    # Where nothing compiles, one start is stored as both the cold and the warm one.
    starts_s = sum(sum({each["cold"]["ready_s"], each["warm"]["ready_s"]}) for each in samples)
    return wall_s, starts_s, [result["verdict"] for result in results]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("old", type=Path, help="a folder that holds the older copy")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    args = parser.parse_args()
    print("| job | now | its timed starts | ratio | older copy | now against it |")
    for name in args.jobs or JOBS:
        old_s, _, old_verdicts = measure(args.old.resolve(), JOBS[name])
        new_s, starts_s, verdicts = measure(ROOT, JOBS[name])
        print(
            f"| {name} | {new_s:.1f} s | {starts_s:.1f} s | {new_s / starts_s:.2f}x "
            f"| {old_s:.1f} s | {new_s / old_s:.2f}x |"
            + f" THE VERDICTS DIFFER: {old_verdicts}, {verdicts}"
            * (verdicts != old_verdicts),
            flush=True,
        )


if __name__ == "__main__":
    main()
