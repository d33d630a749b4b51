"""All that the parent knows of Paddle."""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.plugin import Cache, Cause, Dependency, Framework, Integration, Layer, Rule

# A warm start reads these beside an entry's library, and aborts if one is missing.
ENTRY_FILES = ("cinn_cache.meta", "cinn_cuda_kernel.meta", "cinn_cuda_kernel.fatbin")
CINN = Layer(
    "cinn",
    "CINN",
    switched_on_by={"FLAGS_enable_cinn_kernel_cache": "true"},
    switch_on="Set FLAGS_enable_cinn_kernel_cache=true. It needs Paddle 3.3 or later, and nvcc.",
)
TOO_OLD = Cause(
    "this Paddle has no kernel cache",
    "The kernel cache needs Paddle 3.3 or later: upgrade paddlepaddle-gpu.",
)
NEEDS_TOOLKIT = (
    "CINN's kernel cache needs a CUDA toolkit, since it builds each entry with nvcc and g++"
)


def _missing_tools() -> str | None:
    missing = [name for name in ("nvcc", "g++") if not shutil.which(name)]
    return f"{' and '.join(missing)} cannot be found on PATH" if missing else None


def _warnings(versions: Mapping[str, str]) -> Iterator[str]:
    release = tuple(map(int, re.findall(r"\d+", versions.get("paddle", ""))[:2]))
    if (0, 0) < release < (3, 3):  # A build from source calls itself 0.0.0.
        yield f"CINN's kernel cache needs Paddle 3.3 or later, and this is {versions['paddle']}."
    elif "cinn" in versions and (missing := _missing_tools()):
        yield f"{NEEDS_TOOLKIT}; {missing}."


def _diagnose(failed: Evidence) -> str | None:
    """Recognise a missing toolkit. Paddle does not check for one, and fails later with no code."""
    if "Can't find kernel function" not in (failed.error or ""):
        return None
    found = _missing_tools() or "the compile_*.log files in the cache say why they failed"
    return f"{NEEDS_TOOLKIT}; {found}"


def _is_whole(library: Path) -> bool:
    return all(library.with_name(name).is_file() for name in ENTRY_FILES)


INTEGRATION = Integration(
    name="paddle",
    framework=Framework(
        "paddle",
        "adapter.PaddleAdapter",
        ("3.3.",),
        if_not_compiled="CINN needs a GPU and paddlepaddle-gpu 3.3 or later, from Paddle's own "
        "index; point --python paddle=PATH at it.",
        gpu_build="'paddlepaddle-gpu>=3.3' --index-url INDEX (Paddle's installation guide has the "
        "INDEX for your CUDA version. Beside torch, use another environment, and name it with "
        "--python paddle=PATH)",
        warnings=_warnings,
    ),
    packages={"paddle": "paddlepaddle"},
    caches=(
        Cache(
            "cinn",
            move={"FLAGS_cinn_kernel_cache_save_path": "{}"},
            default_folder="/tmp/cinn",
            rules=(Rule(r"^[^/]+/(?P<key>[^/]+)/cinn_cache\.so$", CINN, only_if=_is_whole),),
            switches=("ENABLE_CINN_IN_DY2ST", "FLAGS_enable_cinn_compile_cache"),
            on={
                "FLAGS_prim_all": "true",
                "FLAGS_prim_enable_dynamic": "true",
                "FLAGS_use_cinn": "1",
                "FLAGS_enable_cinn_kernel_cache": "true",
            },
            framework="paddle",
            off={"FLAGS_enable_cinn_kernel_cache": "false"},
            made_in_advance=False,
            home="/tmp/cinn (FLAGS_cinn_kernel_cache_save_path)",
        ),
        Cache(
            "paddle_extensions",
            move={"PADDLE_EXTENSION_DIR": "{}"},
            default_folder="~/.cache/paddle_extensions",
            rules=(Rule(r"\.so$", Layer("paddle_extension")),),
        ),
    ),
    probes={
        "paddle": "probe.watch",
        "paddle.jit.dy2static.program_translator": "probe_inputs.watch_programs",
        "paddle.jit.sot.opcode_translator.executor.executor_cache": "probe_inputs.watch_frames",
        "paddle.jit.dy2static.pir_partial_program": "probe.watch_passes",
    },
    downloads=tuple(f"~/.cache/paddle/{name}" for name in ("hub", "dataset", "hapi")),
    causes={"too-old": TOO_OLD},
    on_recompile={
        "size": "Give paddle.jit.to_static full_graph=True and an input_spec with None for "
        "{subject}.",
        "number": "Make {subject} a tensor, as with paddle.to_tensor({argument}).",
        "function": "Call paddle.jit.to_static on {function} ({where}) once, and keep its result.",
    },
    diagnose=_diagnose,
    depends_on=(Dependency("package", "paddlepaddle*"),),
)
