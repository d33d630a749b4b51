"""What this machine is. GPUs are read through NVML, and nothing is ever set."""

import contextlib
import functools
import os
import platform
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

import psutil

from coldwarm.errors import BadInput
from coldwarm.results.model import Gpu, Machine

VECTOR_FLAGS = ("avx512f", "avx2", "avx", "sve", "asimd")


@functools.cache
def nvidia() -> tuple[list[Gpu], str | None]:
    """Return the GPUs in PCI order and the driver's version, or nothing if there is no driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return [], None
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        gpus = []
        for handle in handles:
            gpu = Gpu(name=pynvml.nvmlDeviceGetName(handle), uuid=pynvml.nvmlDeviceGetUUID(handle))
            gpus.append(gpu)
            with contextlib.suppress(pynvml.NVMLError):  # Unified memory and MIG have no figure.
                gpu.memory_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).total
        return gpus, pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError:
        return [], None
    finally:
        pynvml.nvmlShutdown()


def gpu_uuid(device: str, env: Mapping[str, str]) -> str:
    """Return the UUID of "cuda:N", as a process with this environment would number the GPUs."""
    uuids = [gpu.uuid or "" for gpu in nvidia()[0]]
    if (visible := env.get("CUDA_VISIBLE_DEVICES")) is not None:
        named = []
        for word in filter(None, map(str.strip, visible.split(","))):
            if word.isdigit():
                named += uuids[int(word) : int(word) + 1]
            else:
                named += [uuid for uuid in uuids if uuid.startswith(word)][:1] or [word]
        uuids = named if uuids else []
    index = 0 if device == "auto" else int(device.partition(":")[2] or -1)
    if not 0 <= index < len(uuids):
        raise BadInput(
            f"There is no GPU for device {device!r}: this machine shows {len(uuids)}. "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )
    return uuids[index]


def describe() -> Machine:
    cpuinfo = Path("/proc/cpuinfo").read_text(errors="replace")
    model = re.search(r"^model name\s*:\s*(.+)", cpuinfo, re.MULTILINE)
    flags = set(cpuinfo.split())
    gpus, driver = nvidia()
    return Machine(
        hostname=platform.node(),
        os=f"{platform.system()} {platform.release()}",
        arch=platform.machine(),
        cpu=model[1].strip() if model else None,
        cpu_vector=next((flag for flag in VECTOR_FLAGS if flag in flags), None),
        cores=len(os.sched_getaffinity(0)),
        memory_bytes=psutil.virtual_memory().total,
        gpus=gpus,
        driver=driver,
        compilers=_compilers(),
    )


def _compilers() -> dict[str, str]:
    found = {}
    for name, program in (("c++", os.environ.get("CXX", "g++")), ("nvcc", "nvcc")):
        lines = (_output([program, "--version"]) or "").splitlines()
        if line := next((line for line in lines if re.search(r"\d+\.\d+\.\d+", line)), None):
            found[name] = line.strip()
    return found


def git_commit(folder: Path) -> str | None:
    return _output(["git", "-C", str(folder), "rev-parse", "--verify", "-q", "HEAD"])


def _output(argv: list[str]) -> str | None:
    try:
        done = subprocess.run(
            argv,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=10,
            stdin=subprocess.DEVNULL,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() if done.returncode == 0 else None
