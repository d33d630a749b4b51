"""Record a cold and a warm start of vLLM by hand. No test runs this, and nothing installs vLLM.

Usage: python tests/record_vllm.py PYTHON MODEL NAME...

PYTHON is an interpreter with a CPU build of vLLM. MODEL is a folder with a small model's config and
tokenizer. vLLM looks up its address and sends statistics, so it gets a network of its own.
"""

import dataclasses
import gzip
import os
import re
import sys

import msgspec
from measuring import cold_and_warm
from programs import LEAN_ENV
from recordings import FOLDER, ROOT, SHORTEST_KEPT_SPAN_S

from coldwarm.settings import Settings

OFFLINE = ("unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-")
ENV = {
    **LEAN_ENV,
    **dict.fromkeys(("VLLM_NO_USAGE_STATS", "DO_NOT_TRACK", "HF_HUB_OFFLINE"), "1"),
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
PROGRAM = """
import sys, vllm
sizes = dict(max_model_len=128, max_num_seqs=2, max_num_batched_tokens=128)
model = vllm.LLM(sys.argv[1], load_format="dummy", dtype="bfloat16", **sizes)
model.generate("Hello", vllm.SamplingParams(max_tokens=2))
"""
SUBJECTS = {"vllm-default-cpu": {}, "vllm-pieces-cpu": {"VLLM_USE_AOT_COMPILE": "0"}}


def record(python, model, name):
    command = [*OFFLINE, python, "-c", PROGRAM, model]
    case, recording = cold_and_warm(command, Settings(env={**ENV, **SUBJECTS[name]})), {}
    for label, start in (("cold", case.cold), ("warm", case.warm)):
        spans = [each for each in start.spans if each.t - each.began >= SHORTEST_KEPT_SPAN_S]
        recording[label] = [dataclasses.replace(start, spans=tuple(spans))]
    text = re.sub(
        r"/[\w/.-]*coldwarm-run-\w+", "/workspace", msgspec.json.encode(recording).decode()
    )
    venv = os.path.dirname(os.path.dirname(python))
    places = {venv: "/venv", model: "/app/model", sys.base_prefix: "/python", ROOT: "/checkout"}
    for place, stand_in in places.items():
        text = text.replace(str(place), stand_in)
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    for each in sys.argv[3:]:
        record(sys.argv[1], sys.argv[2], each)
