"""All that the parent knows of Numba."""

from coldwarm.plugin import Cache, Cause, Dependency, Integration, KeyRule, Layer, Rule

INSIDE_ONLY = (
    "Make and use the instance only inside a function that has cache=True, and that takes and "
    "returns plain values."
)
CAUSES = {
    "uncached": Cause(
        "it is compiled without cache=True",
        "Add cache=True to its Numba decorator.",
    ),
    "library": Cause(
        "a library compiles it without cache=True",
        "Call enable_caching() on each such function before its first use, unless the library has "
        "a setting for Numba's cache.",
    ),
    "library-import": Cause(
        "a library compiles it while it is imported, without cache=True",
        "Only the library can cache it: look for its setting, or ask its makers for cache=True. "
        "Until then, import that library only where it is needed.",
    ),
    "no-file": Cause(
        "its source is in no file, as with exec or sympy.lambdify, so Numba cannot cache it",
        "Write its source to a module once, import it from there, and compile it with cache=True.",
    ),
    "typed": Cause(
        "Numba compiles each method of a typed List or Dict that Python code calls, with no cache",
        "Make, fill and read the container only inside functions that have cache=True.",
    ),
    "jitclass": Cause("Numba has no cache for a jitclass that Python code uses", INSIDE_ONLY),
    "uncachable": Cause(
        "Numba cannot cache it, as with a large global array, a ctypes pointer or object mode",
        "Pass such values as arguments; Numba's warning on stderr names the one at fault.",
    ),
}
KEY_RULES = (
    KeyRule(
        Cause("it takes a jitclass, whose type differs from process to process", INSIDE_ONLY),
        "signature",
        "jitclass",
    ),
    KeyRule(
        Cause(
            "it takes a jitted function from the enclosing one, and that has a new id in each "
            "process",
            "Call that function by its global name, or decorate it with "
            "numba.extending.register_jitable in place of njit.",
        ),
        "jitted functions",
    ),
    KeyRule(
        Cause(
            "it takes a jitted function, whose type differs from process to process",
            "Give the function that takes it a signature, in which that argument is a "
            "numba.types.FunctionType, such as FunctionType(float64(float64)).",
        ),
        "signature",
        r"Dispatcher\(",
    ),
    KeyRule(
        Cause(
            "Numba drops a file's entries when its content changes",
            "Leave the source file as it is. If it is generated, make it the same in every start.",
        ),
        "stamp",
        r"""\bb['"]""",  # The stamp is a hash in Numba 0.68, and a time and a size in 0.66.
    ),
    KeyRule(
        Cause(
            "this Numba drops a file's entries when its modification time or size changes",
            "Leave the source file as it is, and keep its time when you copy it.",
        ),
        "stamp",
    ),
    KeyRule(
        Cause(
            "its code, or a value that it takes from the enclosing function, differs",
            "Pass such values as arguments.",
        ),
        "closure",
    ),
)
FUNCTIONS = Layer("numba", "Numba", key_rules=KEY_RULES)
ENTRY = Rule(r"\.nbc$", FUNCTIONS)

INTEGRATION = Integration(
    name="numba",
    caches=(
        Cache(
            "numba",
            move={"NUMBA_CACHE_DIR": "{}"},
            rules=(ENTRY,),
            switches=("NUMBA_DISABLE_JIT",),
        ),
    ),
    layers=(FUNCTIONS,),
    probes={
        "numba.core.dispatcher": "probe.watch_dispatcher",
        "numba.np.ufunc.ufuncbuilder": "probe.watch_ufuncs",
        "numba.core.ccallback": "probe.watch_callbacks",
        "numba.core.caching": "probe.watch_cache",
    },
    compiler_switches={"NUMBA_DISABLE_JIT": ("1",)},
    causes=CAUSES,
    on_recompile={
        "type": "Convert {subject} to one type before the call, as with float() or "
        "np.ascontiguousarray(..., dtype). If each signature is meant, list them in the decorator.",
        "function": "Hoist {function} ({where}) out of the function or loop that makes it anew, "
        "with its decorator, and pass what it closes over as arguments.",
    },
    depends_on=(
        Dependency("package", "llvmlite"),
        Dependency("variable", "NUMBA_BOUNDSCHECK"),
        Dependency("variable", "NUMBA_OPT"),
        Dependency("variable", "NUMBA_CPU_NAME", in_key=True),
        Dependency("variable", "NUMBA_CPU_FEATURES", in_key=True),
        Dependency("cpu model", in_key=True),
    ),
)
