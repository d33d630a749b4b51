"""TensorFlow's tracer, and where its XLA cache is."""

import os
import re
from typing import Any

from coldwarm import hook


def watch(tracing: Any) -> None:
    hook.observe(tracing, "_create_concrete_function", part="tracing", before=_began, after=_traced)


def _began(call: hook.Call) -> None:
    hook.enter_graph(call["tracing_options"].name)


def _traced(call: hook.Call) -> None:
    options, flags = call["tracing_options"], os.environ.get("TF_XLA_FLAGS", "")
    if call.error is None and (options.attributes or {}).get("_XlaMustCompile"):
        folders = re.findall(r"--tf_xla_persistent_cache_directory=['\"]?([^\s'\"]+)", flags)
        read_only = re.search(r"--tf_xla_persistent_cache_read_only(=true|=1|\s|$)", flags, re.I)
        if folders:
            hook.folder("tensorflow", folders[-1])
        if read_only or not folders:  # The sandbox's folder is empty, and would stay so.
            hook.lookup("tf_xla", "off", name=options.name)
    hook.leave_graph()
