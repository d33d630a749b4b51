"""Why torch did not cache something."""

from coldwarm.plugin import Cause

ALLOW_CUSTOM_AUTOGRAD = "TORCHINDUCTOR_AUTOGRAD_CACHE_ALLOW_CUSTOM_AUTOGRAD"

CAUSES = {
    "backward": Cause(
        "gradients were on, and torch saves the entry only after a backward pass, which never ran",
        "For inference, call it under torch.no_grad(); for training, run backward() once.",
    ),
    "empty-graph": Cause(
        "torch saves it only if its forward and backward graphs each have an entry, "
        "and one has none, as happens to a graph that computes nothing",
        "On torch 2.11 or later, set torch._functorch.config.bundled_autograd_cache = True, which "
        "stores them together. On an older one upgrade first: 2.9 and 2.10 can crash with it.",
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
        env={"TORCH_CACHING_PRECOMPILE": None},
        changes_keys=True,
    ),
    "custom-pass": Cause(
        "a custom pass has no identity that could go into the key",
        "Make the pass a torch._inductor.custom_graph_pass.CustomGraphPass with a uuid().",
    ),
    "autograd-function": Cause(
        "the graph holds a custom autograd.Function, which torch does not cache by default",
        f"Set {ALLOW_CUSTOM_AUTOGRAD}=1. A stale entry may then hit, so empty the cache when you "
        "change that Function.",
        env={ALLOW_CUSTOM_AUTOGRAD: "1"},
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
        env={"TORCHINDUCTOR_FX_GRAPH_CACHE": None},
    ),
    "guards": Cause(
        "its guards rule it out",
        "Fill the cache with the shapes that will be used, in the same order.",
        rejects=True,
    ),
    "ahead-of-time": Cause(
        "torch keeps no graph of a model that it compiles ahead of time",
        "Compile it once, save the result, and let each start only load that.",
    ),
    "suppressed-error": Cause(
        "the compiler failed",
        "Mend the error, and unset TORCHDYNAMO_SUPPRESS_ERRORS so that it shows.",
    ),
    "suppressed-in-program": Cause(
        "the compiler failed",
        "Mend the error. The program hides it, with torch._dynamo.config.suppress_errors.",
    ),
    "caught-error": Cause("the compiler failed", "Mend the error, which the program catches."),
    "skipped-frame": Cause(
        "Dynamo met a graph break after which it cannot resume, as in a loop or a try block",
        "Move what breaks the graph out of that function, or compile only the functions that it "
        "calls. TORCH_LOGS=graph_breaks shows the line.",
    ),
    "stance": Cause(
        "no graph fitted its inputs, and the stance eager_on_recompile forbids a new one",
        "Warm up with such inputs before torch.compiler.set_stance, or mark their sizes dynamic.",
    ),
    "no-kernels": Cause(
        "Dynamo captured graphs, but their backend builds no kernels",
        "Use the inductor backend.",
    ),
    "torchscript": Cause(
        "TorchScript optimises its graphs during the first calls of every start, and has no cache",
        "No setting gives it one. Use torch.compile, which has a cache, or export the model and "
        "build a package with torch._inductor.aoti_compile_and_package.",
    ),
}
