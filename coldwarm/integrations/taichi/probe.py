"""Report whether Taichi compiles with its cache on, and where that cache is."""

from typing import Any

from coldwarm import hook


def watch(taichi: Any) -> None:
    arguments: set[str] = set()
    reported = False

    def configuring(call: hook.Call) -> None:
        arguments.update(call["kwargs"])

    def lowering(call: hook.Call) -> None:
        nonlocal reported
        config = taichi.lang.impl.current_cfg()
        if config.offline_cache:
            hook.folder("taichi", config.offline_cache_file_path)
        elif not reported:
            reported, given = True, "offline_cache" in arguments
            hook.unwatched("Taichi", "taichi.off-in-program" if given else "taichi.off-by-variable")

    hook.observe(taichi.lang.misc._EnvironmentConfigurator, "__init__", before=configuring)
    # This runs once for each kernel. The compile is requested at every launch, too often to watch.
    hook.observe(taichi.lang.kernel_impl, "transform_tree", part="tracing", before=lowering)
