"""All that the parent knows of ONNX Runtime."""

from coldwarm.plugin import Cache, Cause, Integration, Layer, Rule

CAUSES = {
    "optimiser": Cause(
        "ONNX Runtime optimises the model in every start, and keeps nothing",
        "Save the result once with SessionOptions.optimized_model_filepath. Then load that file, "
        "with graph_optimization_level set to ORT_DISABLE_ALL.",
    ),
    "tensorrt": Cause(
        "its TensorRT provider has no cache until it is given a folder",
        "Set the provider options trt_engine_cache_enable and trt_engine_cache_path.",
    ),
    "openvino": Cause(
        "its OpenVINO provider has no cache until it is given a folder",
        "Set the provider option cache_dir.",
    ),
}

INTEGRATION = Integration(
    name="onnxruntime",
    caches=(
        Cache(
            "tensorrt",
            move={},
            move_if_set={"ORT_TENSORRT_CACHE_PATH": "{}"},
            rules=(Rule(r"\.(engine|timing)$", Layer("tensorrt", "TensorRT")),),
        ),
    ),
    probes={"onnxruntime.capi.onnxruntime_inference_collection": "probe.watch"},
    causes=CAUSES,
)
