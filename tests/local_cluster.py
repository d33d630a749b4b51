"""Run coldwarm on a real Ray cluster of two nodes, and kill one. test_cluster.py starts this.

It must run in a network namespace that has only loopback: by default Ray looks for outside
addresses.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

if subprocess.check_output(["ip", "-o", "link", "show", "up"]):
    sys.exit("This is no new network namespace: it has a link that is up.")
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes 127.0.0.1 the address of every node
    "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),
    "HOME": os.getcwd(),  # where Ray keeps the token that it makes for the cluster
    "WHERE": "node",
}
os.environ.pop("OMP_NUM_THREADS", None)

import ray  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

NODE = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 80 << 20, "include_dashboard": False}
SOON_DEAD = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
HOLD = Path("hold").absolute()


def start(name, *words):
    command = [sys.executable, "-m", "coldwarm", "run", *words, "--ray", cluster.address]
    command += ["--runs", "1", "--no-steady", "--lock", "none", "--json", f"{name}.json"]
    command += ["--env", f"TRIAL={Path.cwd()}"]
    with open(f"{name}.log", "w") as log:
        return subprocess.Popen(command, env=os.environ | {"WHERE": "driver"}, stderr=log)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline and run.poll() in (None, 130), "it never happened"
        time.sleep(0.05)


def holding(count):
    """Wait until that many warm starts hang, their cold starts having filled a cache."""
    until(lambda: len(list(Path().glob("held-*"))) == count)


def fresh_hold():
    for mark in Path().glob("held-*"):
        mark.unlink()
    HOLD.touch()


seen = {}
cluster = Cluster()
cluster.add_node(**NODE, _system_config=SOON_DEAD)
second = cluster.add_node(**NODE)
try:
    ray.init(address=cluster.address, log_to_driver=False)

    fresh_hold()
    run = start("killed", "suite")
    holding(2)
    seen["free_cpus_while_running"] = ray.available_resources().get("CPU", 0)
    cluster.remove_node(second, allow_graceful=False)
    until(lambda: "was lost" in Path("killed.log").read_text())
    HOLD.unlink()
    seen["killed"] = run.wait(120)

    seen["broken"] = start("broken", "broken/bad.py").wait(120)

    fresh_hold()
    run = start("stopped", "suite/a.py")
    holding(1)
    run.send_signal(signal.SIGTERM)
    seen["stopped"] = run.wait(120)
    until(lambda: ray.available_resources().get("CPU") == 2)
    seen["left"] = [path.name for path in Path(os.environ["TMPDIR"]).glob("coldwarm-run-*")]

    fresh_hold()
    run = start("stranded", "suite")
    holding(1)
    held = psutil.Process(int(next(Path().glob("held-*")).name.removeprefix("held-")))
    next(p for p in held.parents() if p.cmdline()[0].startswith("ray::")).kill()
    seen["stranded"] = run.wait(120)
    seen["start_outlived_its_node"] = bool(psutil.wait_procs([held], 30)[1])
finally:
    Path("seen.json").write_text(json.dumps(seen))
    ray.shutdown()
    cluster.shutdown()
