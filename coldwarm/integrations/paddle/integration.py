"""All that the parent knows of Paddle."""

from pathlib import Path

from coldwarm.plugin import Cache, Framework, Integration, Layer, Rule

# A warm start reads these beside an entry's library, and aborts if one is missing.
ENTRY_FILES = ("cinn_cache.meta", "cinn_cuda_kernel.meta", "cinn_cuda_kernel.fatbin")
CINN = Layer(
    "cinn",
    "CINN",
    switch_on="Set FLAGS_enable_cinn_kernel_cache=true; it needs Paddle 3.3 or later.",
)


def _is_whole(library: Path) -> bool:
    return all(library.with_name(name).is_file() for name in ENTRY_FILES)


INTEGRATION = Integration(
    name="paddle",
    folder=Path(__file__).parent,
    framework=Framework(
        "paddle",
        "adapter.PaddleAdapter",
        ("3.3.",),
        if_not_compiled="CINN needs a GPU and paddlepaddle-gpu 3.3 or later, from Paddle's own "
        "index; point --python paddle=PATH at it.",
    ),
    packages={"paddle": "paddlepaddle"},
    caches=(
        Cache(
            "cinn",
            move={"FLAGS_cinn_kernel_cache_save_path": "{}"},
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
        ),
        Cache(
            "paddle_extensions",
            move={"PADDLE_EXTENSION_DIR": "{}"},
            rules=(Rule(r"\.so$", Layer("paddle_extension")),),
        ),
    ),
    probes={
        "paddle": "probe.watch",
        "paddle.jit.dy2static.program_translator": "probe.watch_tracer",
        "paddle.jit.dy2static.pir_partial_program": "probe.watch_passes",
    },
)
