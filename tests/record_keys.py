"""Record real cache folders and results of `watch`, each with one planted cause.

To record again: python tests/record_keys.py NAME... A name that begins with "gpu" needs one, and
a name that holds a version needs that release of torch.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from programs import LEAN_ENV

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "tests" / "data" / "keys"
TORCH = """\
import os

import torch


@torch.compile
def predict(x):
    return torch.tanh(x) * 3


dtype = getattr(torch, os.environ.get("DTYPE", "float32"))
with torch.no_grad():
    print(predict(torch.ones(8, dtype=dtype, device=os.environ.get("DEVICE", "cpu"))).sum().item())
"""
JAX = """\
import os

import jax
import numpy as np

SCALE = float(os.environ.get("SCALE", 3))
WEIGHTS = np.arange(8, dtype="float32") + float(os.environ.get("WEIGHT", 1234.5))


@jax.jit
def predict(x):
    return jax.numpy.tanh(x * WEIGHTS) * SCALE


print(predict(np.ones(8, "float32")).sum())
"""
ON_CPU = {**LEAN_ENV, "OMP_NUM_THREADS": "2"}
STORING = {"JAX_PLATFORMS": "cpu", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
SUBJECTS = {
    "torch": (TORCH, ON_CPU),
    "torch-setting": (TORCH, ON_CPU | {"TORCHINDUCTOR_MAX_AUTOTUNE": "1"}),
    "torch-threads": (TORCH, ON_CPU | {"OMP_NUM_THREADS": "1"}),
    "torch-double": (TORCH, ON_CPU | {"DTYPE": "float64"}),
    "torch-2.11": (TORCH, {"OMP_NUM_THREADS": "2"}),
    "gpu": (TORCH, {"DEVICE": "cuda"}),
    "gpu-setting": (TORCH, {"DEVICE": "cuda", "TORCHINDUCTOR_COORDINATE_DESCENT_TUNING": "1"}),
    "gpu-half": (TORCH, {"DEVICE": "cuda", "DTYPE": "float16"}),
    "jax": (JAX, STORING),
    "jax-flag": (JAX, STORING | {"XLA_FLAGS": "--xla_cpu_enable_fast_math=true"}),
    "jax-constant": (JAX, STORING | {"SCALE": "4"}),
    "jax-weights": (JAX, STORING | {"WEIGHT": "4321.5"}),
    "jax-moved": (JAX, STORING | {"JAX_COMPILATION_CACHE_DIR": "moved"}),
}
ENTRIES = ("fxgraph/*/*/*", "aotautograd/*/*", "triton/**/*.cubin", "*-cache")


def watch(name, work, result):
    """Start a subject in `work`, and return its cache folder."""
    program, env = SUBJECTS[name]
    (work / "model.py").write_text(program)
    variable = "JAX_COMPILATION_CACHE_DIR" if program == JAX else "TORCHINDUCTOR_CACHE_DIR"
    env = {variable: "cache", **env}
    words = ["coldwarm", "watch", "--json", result, "--", "python", "model.py"]
    subprocess.run([sys.executable, "-m", *words], cwd=work, env=os.environ | env, check=True)
    return work / env[variable]


def record(name, work):
    """Keep NAME/ with the entries, NAME.json of the start that made them, and NAME-hit.json."""
    if name.startswith("jax-"):  # It starts on the cache that "jax" left, as production would.
        watch("jax", work, "filling.json")
    with tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as archive:
        for result in [f"{name}.json", *[f"{name}-hit.json"] * ("-" not in name)]:
            cache = watch(name, work, result)
            text = (work / result).read_text().replace(sys.prefix, "/venv")
            (work / result).write_text(text.replace(str(ROOT), "/coldwarm"))
            archive.add(work / result, result)
        for path in sorted(path for glob in ENTRIES for path in cache.glob(glob)):
            archive.add(path, Path(name, path.relative_to(cache)))
    for entries in {glob.partition("/")[0] for glob in ENTRIES}:  # the toolchain's files stay
        for path in work.glob(f"*/{entries}"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for each in sys.argv[1:]:
            record(each, Path(folder))
