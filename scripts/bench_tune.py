"""How near `coldwarm tune` comes to the best settings by hand. It prints docs/tune.md's table.

    python scripts/bench_tune.py FOLDER server gunicorn torch jax
    python scripts/bench_tune.py FOLDER llama flax

For each subject it runs the search, fills a cache under the settings chosen by hand, and then
times starts in turn, without coldwarm: each has a new home and temp folder, and its clock runs
from spawn to its line of output or its first response. `--only STEP` does one of the three steps.
`gunicorn` is the same server under gunicorn, with two workers.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
OWN = [sys.executable, str(ROOT / "scripts" / "tune_subjects.py")]
DATA = '{"texts": ["How long does a start take?"]}'
PATIENCE_S = 600
CALM = "import gc\ngc.set_threshold(200_000, 50, 1000)\n"
UNUSED = "import sys\nsys.modules.update(dict.fromkeys({}))\n"
SCIENCE = ["sklearn", "scipy", "pandas"]
INDUCTOR = {"TORCHINDUCTOR_CACHE_DIR": "{}/inductor", "TRITON_HOME": "{}/triton"}
INDUCTOR_CPU = INDUCTOR | {
    "TORCHINDUCTOR_VEC_ISA_OK": "1",
    "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",
}
XLA = {
    "JAX_COMPILATION_CACHE_DIR": "{}/jax",
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
}
GPU = {"PYTHONPYCACHEPREFIX": "{}/bytecode", "CUDA_CACHE_PATH": "{}/cuda"}


class Subject(NamedTuple):
    command: list[str]
    by_hand: dict[str, str]  # "{}" is the folder that is kept
    startup: str = CALM  # its sitecustomize
    port: tuple[str, ...] = ()  # the words that give a server its port

    @property
    def serves(self):
        return bool(self.port)

    def words(self, port):
        return [*self.command, *(word.format(port) for word in self.port)]


SERVER = Subject(
    [sys.executable, str(ROOT / "examples" / "embedding_server.py")],
    INDUCTOR_CPU | {"HF_HUB_OFFLINE": "1"},
    CALM + UNUSED.format(SCIENCE),
    port=("--port", "{}"),
)
SUBJECTS = {
    "server": SERVER,
    "gunicorn": SERVER._replace(
        command=[
            *(sys.executable, "-m", "gunicorn", "embedding_server:app", "--workers", "2"),
            *("--pythonpath", str(ROOT / "examples"), "--timeout", str(PATIENCE_S)),
            *("--worker-class", "uvicorn.workers.UvicornWorker"),
        ],
        port=("--bind", "127.0.0.1:{}"),
    ),
    "torch": Subject([*OWN, "torch"], INDUCTOR_CPU),
    "jax": Subject([*OWN, "jax"], XLA),
    "llama": Subject(
        [sys.executable, str(ROOT / "scripts" / "timeline_subjects.py"), "generate"],
        INDUCTOR | GPU | {"TRITON_CACHE_AUTOTUNING": "1"},
        CALM + UNUSED.format([*SCIENCE, "torchvision"]),
    ),
    "flax": Subject([*OWN, "flax"], XLA | GPU),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def search(subject, folder, options):
    words, checks = subject.command, ["--check-stdout"]
    if subject.serves:
        url = f"http://127.0.0.1:{(port := free_port())}"
        words = subject.words(port)
        checks = ["--ready-url", f"{url}/health", "--request", f"{url}/embed", "--data", DATA]
        checks += ["--header", "Content-Type: application/json"]
    outputs = ["--save", str(folder / "tuned"), "--json", str(folder / "result.json")]
    coldwarm = [sys.executable, "-m", "coldwarm", "tune"]
    subprocess.run([*coldwarm, *checks, *outputs, *options, "--", *words], check=False)


def hand_env(subject, folder):
    env = {name: value.format(folder / "hand") for name, value in subject.by_hand.items()}
    places = str(folder / "hand"), os.environ.get("PYTHONPATH")
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, places))}


def fill_by_hand(subject, folder):
    (folder / "hand").mkdir()
    (folder / "hand" / "sitecustomize.py").write_text(subject.startup)
    writes = {"PYTHONDONTWRITEBYTECODE": ""} if "PYTHONPYCACHEPREFIX" in subject.by_hand else {}
    for _ in range(2):
        start(subject, [], hand_env(subject, folder) | writes, to_the_end=True)


def start(subject, through, settings, to_the_end=False):
    """Seconds to the answer, and the answer."""
    home, port = Path(tempfile.mkdtemp(prefix="bench-tune-")), free_port()
    downloads = os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
    env = os.environ | {"HOME": str(home), "TMPDIR": str(home), "HF_HOME": downloads}
    env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", **settings}
    words = [*through, *subject.words(port)]
    with open(home / "log", "w+") as log:
        began = time.monotonic()
        process = subprocess.Popen(
            words, env=env, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
        )
        try:
            answer = response(process, port) if subject.serves else process.stdout.readline()
            spent_s = time.monotonic() - began
            if to_the_end and not subject.serves:
                process.wait(PATIENCE_S)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        said = log.read()
    shutil.rmtree(home, ignore_errors=True)
    if not answer or "run: warning" in said:
        sys.exit(f"{words} went wrong:\n{said[-2000:]}")
    return spent_s, answer.strip()


def response(process, port):
    """The first numbers of the embedding."""
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/embed", DATA.encode(), {"Content-Type": "application/json"}
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + PATIENCE_S
    while process.poll() is None and time.monotonic() < deadline:
        try:
            numbers = json.load(opener.open(request, timeout=PATIENCE_S))["embeddings"][0]
            return " ".join(f"{number:.3f}" for number in numbers[:4])
        except OSError:
            time.sleep(0.02)
    return ""


def compare(name, subject, folder, runs, cold_runs):
    ways = {
        "as deployed": ([], {}),
        "run": ([str(folder / "tuned" / "run")], {}),
        "by hand": ([], hand_env(subject, folder)),
    }
    times, answers = {way: [] for way in ways}, set()
    for number in range(runs):
        for way in list(ways)[number >= cold_runs :][:: -1 if number % 2 else 1]:
            spent_s, answer = start(subject, *ways[way])
            times[way].append(spent_s)
            answers.add(answer)
            print(f"{name}, {way}: {spent_s:.2f} s, {answer}", file=sys.stderr, flush=True)
    deployed_s, run_s, hand_s = map(statistics.median, times.values())
    results = json.loads((folder / "result.json").read_text())["results"]
    search_s = next(each["tuning"]["search_s"] for each in results if each["tuning"])
    cells = [name, *(f"{each:.2f} s" for each in (deployed_s, run_s, hand_s))]
    cells += [f"{run_s / hand_s:.2f}", f"{search_s:.0f} s", f"{search_s / deployed_s:.1f}"]
    print("| " + " | ".join(cells) + " |" + " THE ANSWERS DIFFER" * (len(answers) > 1), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("subjects", nargs="+", choices=SUBJECTS)
    parser.add_argument("--only", choices=["search", "hand", "compare"])
    parser.add_argument("--runs", type=int, default=5, help="starts of DIR/run, and by hand")
    parser.add_argument("--cold-runs", type=int, default=1, help="starts as deployed")
    parser.add_argument("--tune", default="", help="more options for `coldwarm tune`")
    args = parser.parse_args()
    folders = {name: args.folder.resolve() / name for name in args.subjects}
    for name, folder in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        if args.only in (None, "search"):
            search(SUBJECTS[name], folder, args.tune.split())
        if args.only in (None, "hand"):
            fill_by_hand(SUBJECTS[name], folder)
    if args.only in (None, "compare"):
        print("| program | as deployed | `DIR/run` | by hand | ratio | search | in cold starts |")
        for name, folder in folders.items():
            compare(name, SUBJECTS[name], folder, args.runs, args.cold_runs)


if __name__ == "__main__":
    main()
