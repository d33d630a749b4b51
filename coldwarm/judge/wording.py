"""Names and lists, as findings word them."""

from collections.abc import Iterable

LAYER_NAMES = {
    "dynamo": "Dynamo",
    "aot_autograd": "AOTAutograd",
    "fx_graph": "FX graph",
    "cpp_kernel": "C++ kernel",
    "cpp_header": "precompiled header",
    "cpu_probes": "CPU probe",
    "triton": "Triton",
    "triton_helpers": "Triton helper",
    "torch_extension": "C++ extension",
    "cuda_driver": "CUDA driver",
    "xla": "XLA",
    "xla_autotune": "XLA autotune",
    "cinn": "CINN",
    "numba": "Numba",
    "cupy": "CuPy",
    "tmp": "temp folder",
    "own": "{cache}",
}


def layer_name(layer: str) -> str:
    return LAYER_NAMES.get(layer, layer.removeprefix("var_"))


def listed(items: Iterable[str | None], most: int = 3, nothing: str = "a function") -> str:
    """Join without repeats, as in "a, b and 4 more"."""
    names = [item for item in dict.fromkeys(items) if item]
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or nothing


def layers_named(layers: Iterable[str]) -> str:
    return listed(map(layer_name, layers))


def caches_named(layers: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(layers))
    return f"the {layers_named(distinct)} cache{'s' if len(distinct) > 1 else ''}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
