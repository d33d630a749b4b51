"""Why torch did not cache something."""

from coldwarm.plugin import Cause

CAUSES = {
    "backward": Cause(
        "gradients were on, and torch saves the entry only after a backward pass, which never ran",
        "For inference, call it under torch.no_grad(); for training, run backward() once.",
    ),
    "restart": Cause(
        "torch throws its first trace away and starts over, in every start, as it does "
        "to fix the value of a Python float under dynamic=True",
        "Set torch._dynamo.config.specialize_float = True, or mark only the sizes that "
        "vary, with torch._dynamo.mark_dynamic.",
    ),
    "precompile": Cause(
        "precompile is on, but its entries are written only by a save, and none was made",
        "Call torch.compiler.save_cache_artifacts() after the first run, or unset "
        "TORCH_CACHING_PRECOMPILE.",
        changes_keys=True,
    ),
    "custom-pass": Cause(
        "a custom pass has no identity that could go into the key",
        "Make the pass a torch._inductor.custom_graph_pass.CustomGraphPass with a uuid().",
    ),
    "opaque-function": Cause(
        "the graph calls a function that torch cannot vouch for, as allow_in_graph makes it do",
        "Let Dynamo trace the function, or register it with torch.library.custom_op.",
    ),
    "unpicklable": Cause(
        "something in the graph or the settings cannot be pickled",
        "Replace lambdas and local classes there with importable ones.",
    ),
    "fx-cache-off": Cause(
        "it needs the FX graph cache, which is off",
        "Unset TORCHINDUCTOR_FX_GRAPH_CACHE.",
    ),
    "suppressed-error": Cause(
        "the compiler failed",
        "Mend the error, and unset TORCHDYNAMO_SUPPRESS_ERRORS so that it shows.",
    ),
    "no-kernels": Cause(
        "Dynamo captured graphs, but their backend builds no kernels",
        "Use the inductor backend.",
    ),
}
