"""How long a user waits for coldwarm's answer, for docs/method.md.

    python scripts/bench_answer.py [run] [exec]

It uses the GPU where there is one. Run nothing beside it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SMALL = [sys.executable, str(ROOT / "scripts" / "tune_subjects.py"), "torch"]
JOBS = {"run": ["run", "scenarios/rmsnorm.py"], "exec": ["exec", "--runs=1", "--", *SMALL]}


def measure(words):
    """Seconds until it ends, the sum of `ready_s` over its timed starts, and its verdicts."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        command = [sys.executable, "-m", "coldwarm", words[0], f"--json={path}", *words[1:]]
        began = time.monotonic()
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
        wall_s = time.monotonic() - began
        results = json.loads(path.read_text())["results"]
    samples = [sample for result in results for sample in result["samples"]]
    # Where nothing compiles, one start is stored as both the cold and the warm one.
    starts_s = sum(sum({each["cold"]["ready_s"], each["warm"]["ready_s"]}) for each in samples)
    return wall_s, starts_s, [each["verdict"] or each["status"] for each in results]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    args = parser.parse_args()
    print("| job | answer | its timed starts | ratio | verdicts |")
    for name in args.jobs or JOBS:
        wall_s, starts_s, verdicts = measure(JOBS[name])
        print(
            f"| {name} | {wall_s:.1f} s | {starts_s:.1f} s | {wall_s / starts_s:.2f}x "
            f"| {', '.join(verdicts)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
