"""Report each session of ONNX Runtime that compiles with no cache."""

from typing import Any

from coldwarm import hook

TENSORRT, OPENVINO = "TensorrtExecutionProvider", "OpenVINOExecutionProvider"


def watch(module: Any) -> None:
    session = module.InferenceSession
    hook.observe(session, "_create_inference_session", part="compile", returned=_made)


def _made(call: hook.Call) -> None:
    session, cause = call["self"], None
    providers, options = session.get_providers(), session.get_provider_options()
    if TENSORRT in providers:
        if options[TENSORRT].get("trt_engine_cache_enable") in ("1", "True", "true"):
            hook.folder("tensorrt", options[TENSORRT].get("trt_engine_cache_path") or None)
        else:
            cause = "onnxruntime.tensorrt"
    elif OPENVINO in providers:  # This provider does not report its options.
        if "cache_dir" not in repr((call["providers"], call["provider_options"])):
            cause = "onnxruntime.openvino"
    elif session.get_session_options().graph_optimization_level.name != "ORT_DISABLE_ALL":
        optimised = str(session._model_path).endswith(".ort")  # That format is saved optimised.
        cause = None if optimised else "onnxruntime.optimiser"
    if cause:
        hook.unwatched("ONNX Runtime", cause)
