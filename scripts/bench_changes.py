"""How near the change that `coldwarm tune` advises comes to the best by hand, for the manual.

    python scripts/bench_changes.py FOLDER blocks
    python scripts/bench_changes.py FOLDER bert vit llama --jobs 4

For each subject it runs `tune --goal cold`, and makes the printed change in a copy of the program.
Then it times a cold and a warm start of that copy and of each change by hand, without coldwarm.
Each start has its clock from spawn to the program's first line of output.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SUBJECTS = Path(__file__).with_name("change_subjects")
EACH = "[block.compile({}) for block in BLOCKS]"
NESTED = "type(BLOCKS[0]).forward = torch.compiler.nested_compile_region(type(BLOCKS[0]).forward)"
# Each of these replaces the subject's line `model = torch.compile(model)`.
BY_HAND = {
    "unchanged": "model = torch.compile(model)",
    "each block": EACH.format(""),
    "each block, dynamic=True": EACH.format("dynamic=True"),
    "dynamic=True": "model = torch.compile(model, dynamic=True)",
    "nested_compile_region": f"{NESTED}; model = torch.compile(model)",
}
WAYS = {
    "blocks": ["unchanged", "each block", "nested_compile_region"],
    "bert": list(BY_HAND),
    "vit": ["unchanged", "each block", "nested_compile_region"],
    "llama": ["unchanged", "each block"],
}


def by_hand(source, lines):
    """Make the printed change in a program's text, as its user would."""
    rows = source.splitlines()
    for number, added in re.findall(r"# Before the statement at .+:(\d+), add:\n(.+)", lines):
        rows[int(number) - 1] = re.sub(r"^( *)", rf"\1{added}\n\1", rows[int(number) - 1], count=1)
    for old, new in re.findall(r"# At .+, replace\n#   (.+)\n# with\n(.+)", lines):
        rows = [row.replace(old, new) for row in rows]
    functions = re.findall(r"(?s)# Define this function:\n(.+?)\n\n#", lines)
    rows.insert(rows.index("import torch") + 1, "\n".join(functions))
    return "\n".join(rows) + "\n"


def variant(name, way):
    source = (SUBJECTS / f"{name}.py").read_text()
    if name == "llama" and way != "unchanged":  # transformers makes the compile call.
        line = f"model.generation_config.disable_compile = True; {BY_HAND[way]}"
        return source.replace("\nprompt =", f"\n{line}\nprompt =")
    return source.replace(BY_HAND["unchanged"], BY_HAND[way])


def cold_and_warm(folder, source):
    """Return the seconds of a cold and of a warm start, or the error."""
    home = Path(tempfile.mkdtemp(dir=folder))
    (program := home / "program.py").write_text(source)
    env = os.environ | {"TMPDIR": str(home), "TRITON_HOME": str(home), "PYTHONUNBUFFERED": "1"}
    times = []
    for _ in range(2):
        with open(home / "log", "w+") as log:
            began = time.monotonic()
            with subprocess.Popen(
                [sys.executable, program], env=env, stdout=subprocess.PIPE, stderr=log
            ) as process:
                process.stdout.readline()
                times.append(f"{time.monotonic() - began:.1f} s")
                process.communicate()
            if process.returncode:
                log.seek(0)
                return f"failed | {log.read().strip().splitlines()[-1][:100]}"
    return " | ".join(times)


def advised(name, folder):
    """Return the advised change's title and the changed program. An earlier result is reused."""
    program, result = SUBJECTS / f"{name}.py", folder / f"{name}.json"
    options = ["--goal=cold", "--time-limit=1", "--runs=1", "--lock=none", f"--json={result}"]
    command = [sys.executable, "-m", "coldwarm", "tune", *options, "--", sys.executable, program]
    if not result.exists():
        with open(folder / f"{name}.txt", "w") as log:
            subprocess.run(command, stdout=log, stderr=log, check=False)
    trades = [each["trade"] for each in json.loads(result.read_text())["results"] if each["trade"]]
    best = next((each for each in trades if each["advised"]), {"title": "nothing", "lines": ""})
    return f"advised: {best['title']}", by_hand(program.read_text(), best["lines"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("subjects", nargs="+", choices=WAYS)
    parser.add_argument("--jobs", type=int, default=1, help="programs at once, for many cores")
    args = parser.parse_args()
    (folder := args.folder.resolve()).mkdir(parents=True, exist_ok=True)

    def row(name, title, source):
        print(f"| {name} | {title} | {cold_and_warm(folder, source)} |", flush=True)

    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = []
        for name, best in list(pool.map(lambda name: (name, advised(name, folder)), args.subjects)):
            jobs += [(name, *best), *((name, way, variant(name, way)) for way in WAYS[name])]
        print("| program | change | cold | warm |")
        list(pool.map(row, *zip(*jobs, strict=True)))


if __name__ == "__main__":
    main()
