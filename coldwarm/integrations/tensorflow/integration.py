"""All that the parent knows of TensorFlow.

Its counters cannot be read from Python, so files are the proof. They suffice: TensorFlow stores
each cluster that it compiles or fails, and it reads an entry only to load it or fail.
"""

from coldwarm.plugin import Cache, Cause, Dependency, Flag, Framework, Integration, Layer, Rule

FOLDER = Flag("TF_XLA_FLAGS", "--tf_xla_persistent_cache_directory", may_name_file=True)
READ_ONLY = Flag("TF_XLA_FLAGS", "--tf_xla_persistent_cache_read_only", may_name_file=True)
CLUSTERS = Layer(
    "tf_xla",
    "TensorFlow XLA",
    switch_on=f"Keep {FOLDER.name} in TF_XLA_FLAGS, without {READ_ONLY.name}. A program that "
    "sets that variable must add to it, not replace it.",
    if_rebuilt="TensorFlow names an entry by its graph and its inputs' shapes, so one of those "
    "differs by process. A Python value is part of the graph: pass it in as a tensor.",
)

INTEGRATION = Integration(
    name="tensorflow",
    framework=Framework(
        "tensorflow", "adapter.TensorFlowAdapter", ("2.22.",), gpu_build="'tensorflow[and-cuda]'"
    ),
    packages={"tensorflow": "tensorflow"},
    caches=(
        Cache(
            "tensorflow",
            move={FOLDER: "{}"},
            rules=(Rule(r"\.pb$", CLUSTERS),),
            on={READ_ONLY: None},
            framework="tensorflow",
            off={FOLDER: None},
            no_default=Cause(
                "TensorFlow has no XLA cache until it is given a folder",
                f"Add {FOLDER.name}=DIR to TF_XLA_FLAGS.",
                env={FOLDER: "{cache}"},
            ),
        ),
    ),
    probes={"tensorflow.python.eager.polymorphic_function.tracing_compilation": "probe.watch"},
    downloads=("~/tensorflow_datasets", "$TFDS_DATA_DIR"),
    sharing={"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
    depends_on=(Dependency("package", "tensorflow-*pu"),),
)
