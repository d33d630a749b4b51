"""Settings that may shorten torch's start. Inductor's keys hold nearly all of its settings."""

from coldwarm.integrations.torch.caches import CPP_HEADER, CPU_PROBES, FX_GRAPH
from coldwarm.integrations.torch.causes import ALLOW_CUSTOM_AUTOGRAD
from coldwarm.plugin import Cure

CURES = (
    # Even on a hit, torch preprocesses and hashes the header, and builds it if it is not there.
    Cure(
        "no-header",
        "do without the precompiled header",
        {"TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0"},
        parts=("toolchain",),
        share=0.95,
        layers=(CPP_HEADER.name,),
        since={"torch": (2, 12)},
        fill="anew",
        harmless=True,
    ),
    Cure(
        "no-cpu-tests",
        "trust the compiler with this CPU's vector instructions",
        {"TORCHINDUCTOR_VEC_ISA_OK": "1"},
        parts=("toolchain",),
        share=0.7,  # The tests for bf16, VNNI and AMX still run.
        layers=(CPU_PROBES.name,),
        fill="anew",
        harmless=True,
    ),
    Cure(
        "custom-autograd",
        "cache graphs that hold a custom autograd.Function",
        {ALLOW_CUSTOM_AUTOGRAD: "1"},
        fill="anew",
        risk="stale code can hit after that Function is changed",
    ),
    Cure(
        "precompile",
        "cache Dynamo's tracing too",
        {"TORCH_CACHING_PRECOMPILE": "1"},
        parts=("tracing",),
        share=0.5,
        layers=(FX_GRAPH.name,),
        since={"torch": (2, 9)},
        fill="anew",
        changes_code=True,
        risk="guards that cannot be saved are dropped, so stale code can run",
    ),
)
