"""How near to eager does a program start from the recipe that `coldwarm routes` prints?

    python scripts/bench_packages.py FOLDER [--starts 5] [small] [server]

For each program it runs `coldwarm routes --route aot-direct --save`, unless FOLDER has that result
already. It then writes two copies of the program: one with the recipe above its first line, and one
with the compile call taken out of its text. These start in turns, without coldwarm, each with an
empty temp folder and compile cache. The clock runs from spawn to the line of output, or to the
server's first whole response, and the two answers must agree. The first round is not counted.
"""

import argparse
import json
import math
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

SMALL = """\
import torch
from torch import nn

torch.manual_seed(0)
layers = [nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 8), nn.LayerNorm(8)]
model = torch.compile(nn.Sequential(*layers).eval())
with torch.no_grad():
    print([round(x, 3) for x in model(torch.randn(32, 256))[0].tolist()], flush=True)
"""
SERVER = (Path(__file__).parents[1] / "examples" / "embedding_server.py").read_text()
PROGRAMS = {"small": SMALL, "server": SERVER}
DATA, JSON = '{"texts": ["Hello"]}', {"Content-Type": "application/json"}
PATIENCE_S = 300


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return int(listening.getsockname()[1])


def recipe_of(name: str, folder: Path) -> str:
    recipe = folder / f"exec-{name}" / "recipe.py"
    if not recipe.exists():
        program, port = folder / f"{name}.py", free_port()
        program.write_text(PROGRAMS[name])
        url, options, arguments = f"http://127.0.0.1:{port}", ["--check-stdout"], []
        if name == "server":
            options = [f"--ready-url={url}/health", f"--request={url}/embed", f"--data={DATA}"]
            options, arguments = [*options, "--header=Content-Type:application/json"], [port]
        routes = ["routes", "--route=aot-direct", "--runs=1", f"--name={name}", f"--save={folder}"]
        command = [sys.executable, str(program), *(f"--port={each}" for each in arguments)]
        subprocess.run([sys.executable, "-m", "coldwarm", *routes, *options, "--", *command])
    return recipe.read_text()


def first_response(server: subprocess.Popen[bytes], port: int) -> list[float]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(f"http://127.0.0.1:{port}/embed", DATA.encode(), JSON)
    deadline = time.monotonic() + PATIENCE_S
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with opener.open(request, timeout=PATIENCE_S) as response:
                return list(json.load(response)["embeddings"][0])
        except OSError:
            time.sleep(0.02)
    raise SystemExit("The server did not answer.")


def start(name: str, program: Path) -> tuple[float, list[float]]:
    port = free_port()
    with tempfile.TemporaryDirectory() as temp:
        env = {**os.environ, "TMPDIR": temp, "TORCHINDUCTOR_CACHE_DIR": f"{temp}/cache"}
        env |= {"AOT_STRICT": "1", "PYTHONPATH": ""}
        words = [sys.executable, str(program), f"--port={port}"]
        began = time.monotonic()
        with subprocess.Popen(
            words, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as p:
            try:
                assert p.stdout
                served = name == "server"
                answer = first_response(p, port) if served else json.loads(p.stdout.readline())
                return time.monotonic() - began, answer
            finally:
                p.kill()


def measure(name: str, folder: Path, starts: int) -> None:
    texts = {
        "eager": re.sub(r"torch\.compile\(", "(", PROGRAMS[name]),
        "aot": recipe_of(name, folder) + PROGRAMS[name],
    }
    times: dict[str, list[float]] = {way: [] for way in texts}
    for number in range(starts + 1):
        answers = []
        for way in sorted(texts, reverse=bool(number % 2)):
            program = folder / f"{name}_{way}.py"
            program.write_text(texts[way])
            took_s, answer = start(name, program)
            times[way] += [took_s] if number else []
            answers.append(answer)
        if not all(math.isclose(a, b, abs_tol=2e-3) for a, b in zip(*answers, strict=True)):
            raise SystemExit(f"{name}: the package and eager give different answers.")
    medians = {way: statistics.median(each) for way, each in times.items()}
    for way, each in times.items():
        print(f"{name} {way}: {medians[way]:.2f} s ({min(each):.2f} to {max(each):.2f})")
    print(f"{name}: {medians['aot'] / medians['eager']:.2f}x eager, medians of {starts} starts")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--starts", type=int, default=5)
    given = parser.parse_intermixed_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for each in given.programs:
        measure(each, given.folder.absolute(), given.starts)
