"""From the keywords of torch.compile to the options of AOTInductor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from coldwarm.scenario import Skip


def inductor_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    from torch._inductor import list_mode_options

    if keywords.get("backend") not in (None, "inductor"):
        raise Skip(f"AOTInductor cannot stand for the backend {keywords['backend']!r}")
    mode = list_mode_options(keywords.get("mode") or "default")
    # Without a fixed number, a machine with more cores would overrun a kernel's per-thread sums.
    options = {"cpp.threads": torch.get_num_threads(), **mode, **(keywords.get("options") or {})}
    options.pop("triton.cudagraphs", None)  # a package replays no CUDA graphs
    return options
