"""Watch what torch runs without Dynamo: TorchScript, packages, and eager code under a stance."""

import os
import sys
from typing import Any

from coldwarm import hook

RUNNERS = ("AOTIModelPackageLoader", "AOTIModelContainerRunnerCpu", "AOTIModelContainerRunnerCuda")

_built_a_package = False


def watch(torch: Any) -> None:
    for owner in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        _watch_first_call(owner)
    for name in RUNNERS:  # The public loaders use these too.
        if runner := getattr(torch._C._aoti, name, None):
            hook.observe(runner, "__init__", part="cache_load", returned=_loaded)
    hook.observe(torch.compiler, "load_compiled_function", part="cache_load", optional=True)


def _watch_first_call(owner: Any) -> None:
    """Report the first call, since libraries script many functions that never run."""
    original = vars(owner)["__call__"]

    def called(call: hook.Call) -> None:
        if "tracing" not in hook.inside():
            owner.__call__ = original  # Later calls cost nothing.
            hook.unwatched("TorchScript", "torch.torchscript")

    hook.observe(owner, "__call__", before=called)


def watch_stances(eval_frame: Any) -> None:
    """Notice a call that runs eager under eager_on_recompile. Only the guards' hook sees that."""

    def guards_checked(passed: bool) -> bool:
        if not passed and eval_frame._stance.stance == "eager_on_recompile":
            eval_frame.set_guard_complete_hook(None)  # Later calls cost nothing.
            hook.note("fell-back", "A compiled function", cause="torch.stance")
        return passed

    def chosen(call: hook.Call) -> None:
        if call["self"].stance == "eager_on_recompile" and (
            torchs_own := eval_frame.set_guard_complete_hook(guards_checked)
        ):
            eval_frame.set_guard_complete_hook(torchs_own)

    if hasattr(eval_frame, "DynamoStance"):
        hook.observe(eval_frame.DynamoStance, "__init__", after=chosen, optional=True)


def package_built(call: hook.Call) -> None:
    global _built_a_package
    _built_a_package = True


def _loaded(call: hook.Call) -> None:
    # A load inside another is reported by that one.
    if not _built_a_package and "cache_load" not in hook.inside():
        hook.lookup("package", "hit")


def report_error(name: str, error: Any) -> None:
    """Report a failed compile, and who lets the program go on after it."""
    cause = "torch.caught-error"
    if sys.modules["torch._dynamo.config"].suppress_errors:
        by_variable = os.environ.get("TORCHDYNAMO_SUPPRESS_ERRORS")
        cause = "torch.suppressed-error" if by_variable else "torch.suppressed-in-program"
    hook.compile_error(name, error, cause)
