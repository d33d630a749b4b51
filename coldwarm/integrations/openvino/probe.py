"""OpenVINO's model cache."""

from typing import Any

from coldwarm import hook


def watch(openvino: Any) -> None:
    core = openvino.Core
    hook.observe(core, "compile_model", part="compile", returned=_compiled)
    hook.observe(core, "import_model", part="cache_load", returned=_imported, optional=True)
    hook.watching("openvino")


def _compiled(call: hook.Call) -> None:
    core, model = call["self"], call.result
    options = [each for each in (*call.args, *call.kwargs.values()) if isinstance(each, dict)]
    folders = [each.get("CACHE_DIR") for each in options]
    devices = model.get_property("EXECUTION_DEVICES")
    for device in [devices] if isinstance(devices, str) else devices:
        folders.append(core.get_property(device.strip("()"), "CACHE_DIR"))
    if folder := next(filter(None, folders), None):
        hook.folder("openvino", folder)
        hook.lookup("openvino", "hit" if model.get_property("LOADED_FROM_CACHE") else "miss")
    else:
        hook.unwatched("OpenVINO", "openvino.no-folder")


def _imported(call: hook.Call) -> None:
    hook.lookup("package", "hit")
