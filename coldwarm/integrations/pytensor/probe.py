"""Report where PyTensor keeps its C modules, and which of them it loads."""

from typing import Any

from coldwarm import hook


def watch(cmodule: Any) -> None:
    def loaded(call: hook.Call) -> None:
        hook.folder("pytensor", cmodule.config.compiledir)
        hook.loaded(call["fullpath"])

    hook.observe(cmodule, "dlimport", returned=loaded)
    hook.observe(cmodule.ModuleCache, "module_from_key", part="cache_load", optional=True)
    hook.observe(cmodule.GCC_compiler, "compile_str", part="compile", optional=True)
    hook.observe(cmodule.Compiler, "_try_compile_tmp", part="toolchain", optional=True)
