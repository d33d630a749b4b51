"""All that the parent knows of CuPy."""

from coldwarm.plugin import Cache, Dependency, Integration, Layer, Rule

KERNELS = Layer(
    "cupy",
    "CuPy",
    switched_on_by={"CUPY_CACHE_IN_MEMORY": None},
)

INTEGRATION = Integration(
    name="cupy",
    caches=(
        Cache(
            "cupy",
            move={"CUPY_CACHE_DIR": "{}"},
            default_folder="~/.cupy/kernel_cache",
            rules=(Rule(r"(?P<key>[^/.]+)[^/]*\.(cubin|hsaco|ltoir)$", KERNELS),),
            switches=("CUPY_CACHE_IN_MEMORY",),
            off={"CUPY_CACHE_IN_MEMORY": "1"},
        ),
    ),
    probes={"cupy.cuda.compiler": "probe.watch"},
    depends_on=(Dependency("package", "cupy-*"),),
)
