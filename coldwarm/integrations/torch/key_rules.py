"""What stands behind each component of torch's keys. An earlier rule outranks a later one."""

from coldwarm.plugin import Cause, KeyRule
from coldwarm.protocol.events import Components

# A graph's code, and what torch derives from it and from its inputs.
GRAPH = r"^(gm|inputs_to_check|aot_config|fx_kwargs\[static_input_idxs\])"
GRAPH_AND_INPUTS = GRAPH + "|^example_inputs"
NUMBER = r"(?<=[ (\[])-?\d[\d.e+-]*(?![\w.])"  # It is among a call's arguments.
SAME_PLACE = "wherever the cache is filled and used"


def is_backward(components: Components) -> bool:
    return components.get("fx_kwargs[is_backward]", ("", ""))[1] == "True"


KEY_RULES = (
    KeyRule(
        Cause(
            "the model of the machine's GPU is in the key, even for a graph that runs on the CPU",
            "Fill the cache on the kind of machine that will use it. One folder can hold entries "
            "for several.",
        ),
        r"^system_info\[device\]",
        also=r"^system_info\[hash\]",
        behind=("gpu",),
    ),
    KeyRule(
        Cause(
            "an entry serves only the very build of torch that made it",
            f"Install the same build of torch {SAME_PLACE}, or fill the cache again.",
        ),
        "^torch_version",
        also=".",
        behind=("torch",),
    ),
    KeyRule(
        Cause(
            "the versions of CUDA and Triton are in the key",
            f"Install the same builds of torch and Triton {SAME_PLACE}.",
        ),
        r"^system_info\[version\]",
        also=r"^system_info\[hash\]",
        behind=("*triton",),
    ),
    KeyRule(
        Cause(
            "torch has put a name with a UUID of its own into the key",
            "Nothing that you wrote holds that value, and no setting removes it. Try another "
            "release of torch, or report these lines to its makers.",
        ),
        line=r"_[0-9a-f]{8}(_[0-9a-f]{4}){3}_[0-9a-f]{12}",
    ),
    KeyRule(
        Cause(
            "CPU kernels are built for one number of threads, by default that of the cores",
            f"Give OMP_NUM_THREADS, or torch.set_num_threads, the same value {SAME_PLACE}.",
        ),
        "^cpp_runtime_thread_count",
        r"^\d+$",
        behind=("OMP_NUM_THREADS", "MKL_NUM_THREADS", "cores"),
    ),
    KeyRule(
        Cause(
            "the name of the C++ compiler is in the key",
            f"Give CXX the same value {SAME_PLACE}.",
        ),
        r"^inductor_config\[cpp\.cxx\]",
        behind=("CXX",),
    ),
    KeyRule(
        Cause(
            "the tag is there to keep caches apart",
            f"Give TORCH_COMPILE_CACHE_KEY_TAG the same value {SAME_PLACE}.",
        ),
        "^cache_key_tag",
        behind=("TORCH_COMPILE_CACHE_KEY_TAG",),
    ),
    KeyRule(
        Cause(
            "torch puts its settings into the key, even those that this graph does not use",
            f"Give that setting the same value {SAME_PLACE}. It is set by a variable, by mode= or "
            "options= of torch.compile, or in torch._inductor.config or torch._functorch.config.",
        ),
        r"^(?!aot_config)\w*config\w*(\[(\w+\.)*(?P<setting>\w+)\])?",
        also=r"^(fx_kwargs\[(cudagraphs|cpp_wrapper)\]|precompile_enabled|cpp_runtime_thread)",
        behind=("TORCHINDUCTOR_*{setting}", "TORCH_COMPILE_*{setting}"),
    ),
    KeyRule(
        Cause(
            "the precision of matrix products is in the key",
            f"Make the same calls of torch.set_float32_matmul_precision, and the same settings in "
            f"torch.backends.cuda.matmul, {SAME_PLACE}.",
        ),
        "^cuda_matmul_settings",
        behind=("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",),
    ),
    KeyRule(
        Cause(
            "deterministic algorithms get other kernels",
            f"Make the same call of torch.use_deterministic_algorithms {SAME_PLACE}.",
        ),
        "^deterministic_algorithms",
    ),
    KeyRule(
        Cause(
            "torch's default type is in the key",
            f"Make the same call of torch.set_default_dtype {SAME_PLACE}.",
        ),
        "^default_dtype",
        also=GRAPH_AND_INPUTS,
    ),
    KeyRule(
        Cause("autocast changes the graph", f"Use the same torch.autocast {SAME_PLACE}."),
        "^autocast_state",
        also=GRAPH_AND_INPUTS,
    ),
    KeyRule(
        Cause(
            "gradients were on for one and off for the other",
            f"Call it under torch.no_grad(), or without, {SAME_PLACE}.",
        ),
        r"^(grad_enabled|fx_kwargs\[is_inference\])",
        also=GRAPH_AND_INPUTS + "|^fx_kwargs",
    ),
    KeyRule(
        Cause(
            "it has more or fewer inputs, as when its code changes or a size becomes dynamic",
            "Fill the cache with this version of the program, and with the inputs that will be "
            "used, in the same order.",
        ),
        "^example_inputs",
        r"^\(absent\)$",
        also=GRAPH_AND_INPUTS,
    ),
    KeyRule(
        Cause(
            "an input or a weight has another type",
            "Fill the cache with inputs and weights of the type that will be used, or convert them "
            "before the call.",
        ),
        "^example_inputs",
        "^dtype=",
        also=GRAPH,
    ),
    KeyRule(
        Cause(
            "its inputs are on another device, and even a GPU's number is in the key",
            "Fill the cache on that device too. CUDA_VISIBLE_DEVICES can make any GPU cuda:0.",
        ),
        "^example_inputs",
        "^device=",
        also=GRAPH + "|^cpp_runtime_thread",
    ),
    KeyRule(
        Cause(
            "its inputs have other sizes, strides or flags",
            "Fill the cache with the inputs that will be used, or mark the sizes that vary with "
            "torch._dynamo.mark_dynamic.",
        ),
        "^example_inputs",
        also=GRAPH,
    ),
    KeyRule(
        Cause(
            "a tensor that is a constant of the graph has other values",
            "Make that tensor the same in every process, or pass it in as an argument.",
        ),
        "^gm$",
        "^$",
    ),
    KeyRule(
        Cause(
            "a Python value is compiled into the graph",
            "Make that value the same in every process, or pass it in as a tensor.",
        ),
        "^gm$",
        NUMBER,
        only=NUMBER,
    ),
    KeyRule(
        Cause(
            "one graph converts its inputs to another type, as it does under autocast",
            f"Use the same torch.autocast, and the same conversions, {SAME_PLACE}.",
        ),
        "^gm$",
        r"convert_element_type\.default\((primals|arg)",
    ),
    KeyRule(
        Cause(
            "the graph has other operations, so the code differs, or the branch that it takes",
            "Make what differs the same, or fill the cache with this version of the program.",
        ),
        "^gm$",
        also=GRAPH,
    ),
)
