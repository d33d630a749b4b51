"""All that the parent knows of OpenVINO. No variable names its folder: only the program can."""

from coldwarm.plugin import Cache, Cause, Integration, Layer, Rule

NO_FOLDER = Cause(
    "OpenVINO has no cache until it is given a folder",
    'Call core.set_property({"CACHE_DIR": DIR}) before compile_model.',
)

INTEGRATION = Integration(
    name="openvino",
    caches=(
        Cache(
            "openvino",
            move={},
            rules=(Rule(r"\.(blob|cl_cache)$", Layer("openvino", "OpenVINO")),),
        ),
    ),
    probes={"openvino": "probe.watch"},
    causes={"no-folder": NO_FOLDER},
)
