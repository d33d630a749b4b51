"""What `watch` adds to a warm torch start, for docs/watch.md.

    python scripts/bench_watch.py [--pairs N] [-- COMMAND...]

It fills a cache, and then starts the command alone and under `watch` in turns. Each is timed from
its spawn to its exit, so the report and the result file are inside the clock. The exit status is 1
unless `watch` adds under 0.3 s and 4%. Run nothing beside it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH = [sys.executable, str(ROOT / "scripts" / "tune_subjects.py"), "torch"]
MOST_S, MOST_SHARE = 0.3, 0.04


def timed(words, env):
    began = time.monotonic()
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=16)
    parser.add_argument("command", nargs="*", default=TORCH)
    args = parser.parse_args()
    alone, added, outside = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "start.json")
        env = {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/cache", **os.environ}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), env.get("PYTHONPATH")]))
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        watch = [sys.executable, "-m", "coldwarm", "watch", f"--json={path}"]
        timed([*watch, "--", *args.command], env)
        sides = {"alone": args.command, "watched": [*watch, "--require-hit", "--", *args.command]}
        for pair in range(args.pairs):
            took = {side: timed(sides[side], env) for side in sorted(sides, reverse=pair % 2 == 1)}
            alone.append(took["alone"])
            added.append(took["watched"] - took["alone"])
            (result,) = json.loads(path.read_text())["results"]
            outside.append(took["watched"] - result["warm"]["exit_s"])
    alone_s, added_s, outside_s = map(statistics.median, (alone, added, outside))
    low, _, high = statistics.quantiles(added, n=4) if added[1:] else added * 3
    print(f"alone: {alone_s:.2f} s, the median of {args.pairs} starts")
    print(f"watch adds {added_s:.3f} s, or {added_s / alone_s:.1%}")
    print(f"the middle half of the pairs: {low:.3f} s to {high:.3f} s")
    print(f"of that, before the program's spawn and after its exit: {outside_s:.3f} s")
    sys.exit(added_s >= min(MOST_S, MOST_SHARE * alone_s))


if __name__ == "__main__":
    main()
