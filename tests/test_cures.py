"""A miss is given its true cause, and its advice, followed as written, gives a hit."""

import dataclasses

import pytest
from measuring import Pair, cured, measure
from programs import LEAN_ENV
from recordings import load, replay

from coldwarm.evidence.model import CompilerRun, Evidence
from coldwarm.integrations.torch.causes import ALLOW_CUSTOM_AUTOGRAD
from coldwarm.judge import key_diff, misses
from coldwarm.protocol.events import Lookup

JAX = "import os, jax, numpy\nx = numpy.ones(8, 'f')\n"
STORING = {"JAX_COMPILATION_CACHE_DIR": "theirs", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
SIZES = JAX + "for size in range(1, 9):\n    jax.jit(jax.numpy.cos)(x[:size])"
PARTITIONED = """
from jax.experimental.custom_partitioning import custom_partitioning
jax.config.update("jax_num_cpu_devices", 2)
split = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "n"), jax.P("n"))
negated = custom_partitioning(lambda x: -x)
negated.def_partition(
    partition=lambda mesh, *_: (mesh, lambda x: -x, split, (split,)), sharding_rule="n -> n"
)
jax.jit(negated)(jax.device_put(x, split))
"""
TORCH = "import torch\ntorch.compile(lambda x: x.cos() + 2)(torch.ones(8))"
SIGN = """
import torch

class Sign(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.sign())
    backward = staticmethod(lambda ctx, grad: %s)

torch.compile(lambda x: Sign.apply(x))(torch.ones(4, requires_grad=True)).sum().backward()
"""
CURED_BY_A_SETTING = {
    "jax-threshold": (
        SIZES,
        {**STORING, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "100"},
        ("never-stored", "too quickly"),
    ),
    "jax-size": (
        SIZES,
        {**STORING, "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "1000000"},
        ("never-stored", "size threshold"),
    ),
    "jax-cap": (
        SIZES,
        {**STORING, "JAX_COMPILATION_CACHE_MAX_SIZE": "7000"},
        ("never-stored", "jax_compilation_cache_max_size"),
    ),
    "jax-off": (
        SIZES,
        {**STORING, "JAX_ENABLE_COMPILATION_CACHE": "false"},
        ("cache-off", "switched off"),
    ),
    "jax-no-folder": (
        SIZES,
        {**STORING, "JAX_COMPILATION_CACHE_DIR": None},
        ("cache-off", "given a folder"),
    ),
    "jax-partitioning": (JAX + PARTITIONED, STORING, ("key-changed", "custom_partitioning")),
    "hash-seed": (
        JAX + "jax.jit(lambda x: x + hash('a') % 10**6)(x)",
        STORING,
        ("key-changed", "hash()"),
    ),
    "torch-off": (
        TORCH,
        {"TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1"},
        ("cache-off", "switched off"),
    ),
    "torch-precompile": (TORCH, {"TORCH_CACHING_PRECOMPILE": "1"}, ("never-stored", "precompile")),
    "torch-function": (SIGN % "grad / 2", {}, ("bypassed", "custom autograd.Function")),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", CURED_BY_A_SETTING)
def test_a_findings_settings_give_a_hit(cli, name):
    program, env, (code, words) = CURED_BY_A_SETTING[name]
    env = {**LEAN_ENV, **env}
    # Only `exec` makes the further starts that explain a key.
    explained = code == "key-changed"
    findings = measure(cli, program, env=env)[1] if explained else Pair(cli, program, env).findings
    assert words in findings[code]["message"]
    assert "tensor" not in findings[code]["advice"] and "not-loaded" not in findings
    assert Pair(cli, program, cured(env, findings[code])).summary == ("hit", [])


@pytest.mark.sweep
def test_bundling_cures_a_backward_pass_that_computes_nothing(cli):
    env = {**LEAN_ENV, ALLOW_CUSTOM_AUTOGRAD: "1"}
    finding = Pair(cli, SIGN % "grad", env).findings["never-stored"]
    assert "computes nothing" in finding["message"]
    setting = "torch._functorch.config.bundled_autograd_cache = True"
    assert setting in finding["advice"] and "2.11 or later" in finding["advice"]
    bundled = f"import torch._functorch.config\n{setting}" + SIGN % "grad"
    assert Pair(cli, bundled, env).summary == ("hit", [])


@pytest.mark.sweep
def test_no_variable_is_offered_against_the_programs_own_setting(cli):
    capped = "import jax\njax.config.update('jax_compilation_cache_max_size', 7000)\n"
    pair = Pair(cli, capped + SIZES, STORING)
    assert pair.summary == ("miss", ["never-stored"])
    finding = pair.findings["never-stored"]
    assert "program sets jax_compilation_cache_max_size" in finding["advice"] and not finding["env"]


@pytest.mark.sweep
def test_a_folder_that_jax_is_given_too_late_is_not_the_cache(cli):
    program = """
jax.jit(abs)(x)
jax.config.update("jax_compilation_cache_dir", "late")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(jax.numpy.cos)(x)
"""
    env = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "100"}
    assert Pair(cli, JAX + program, env=env).summary == ("partial", ["never-stored"])
    assert not (cli.folder / "late").exists()


TAKES_A_FUNCTION = """
import numba
from numba import float64
from numba.types import FunctionType

@numba.njit(cache=True)
def halve(x):
    return x / 2

@numba.njit(%scache=True)
def twice(step, x):
    return step(step(x))

halve(1.0), twice(halve, 1.0)
"""


@pytest.mark.sweep
def test_a_numba_function_that_takes_another_needs_a_signature(cli):
    result, findings = measure(cli, TAKES_A_FUNCTION % "")
    assert (result["verdict"], list(findings)) == ("partial", ["key-changed"])
    kind = "FunctionType(float64(float64))"
    assert kind in findings["key-changed"]["advice"]
    assert Pair(cli, TAKES_A_FUNCTION % f"float64({kind}, float64), ").summary == ("hit", [])


@pytest.mark.parametrize(
    ("name", "component", "line", "words"),
    [
        ("fx_graph", "gm", "mul = aten.mul.Tensor(arg0_1, 1{0}.5)", "as a tensor"),
        ("fx_graph", "gm", "f = __fn_1_{0}234abcd_12ab_4000_8000_0123456789ab(x, 2)", "you wrote"),
        ("fx_graph", "gm", "out = lib.op_v{0}(arg0_1)", "Make what differs"),
        ("fx_graph", "inductor_config[aot_inductor.output_path]", "run-{0}", "that setting"),
        ("xla", "computation", "%cst = stablehlo.constant dense<{0}>", "not static"),
        ("xla", "compile_options", "split_count = {0}", "Make what differs"),
        ("numba", "the source file's stamp", "({0}.0, 10)", "keep its time"),
        ("numba", "the source file's stamp", "b'\\x9c{0}a'", "If it is generated"),
        ("triton", "constants", "(1,): {0}", "plain argument"),
    ],
)
def test_the_layers_owner_advises_on_a_changed_key(name, component, line, words):
    cold, warm = (
        Evidence(
            lookups=(
                Lookup(
                    layer=name, outcome="miss", key=n, components={component: (n, line.format(n))}
                ),
            )
        )
        for n in "12"
    )
    (finding,) = misses.findings(cold, warm, misses.Explanation(key_diff.changes(cold, warm)))
    assert words in finding.advice and ("tensor" in finding.advice) == ("tensor" in words)


BATCHES = """import torch
model = torch.compile(torch.nn.Linear(4, 4), backend="eager")
for size in %s:
    x = torch.ones(size, 4)
    torch._dynamo.maybe_mark_dynamic(x, 0)
    model(x)
"""


@pytest.mark.sweep
def test_a_batch_of_one_is_named_by_the_users_line_and_cured_by_starting_at_two(cli):
    finding = Pair(cli, BATCHES % [1, 2, 3]).findings["recompiled"]
    assert "Linear (called at app.py:6)" in finding["message"]
    assert "size of 2 first" in finding["advice"]
    padded = BATCHES.replace("maybe_mark", "mark") % [2, 2, 3]
    assert "recompiled" not in Pair(cli, padded).findings


@pytest.mark.sweep
def test_a_lock_that_a_dead_start_left_is_named(cli):
    program = """
    import os, subprocess
    from torch.utils import cpp_extension
    cpp_extension._run_ninja_build = lambda *args, **kwargs: os._exit(0)
    cpp_extension.load_inline("left", "int one;", is_python_module=False)
    """
    result = cli(
        "exec", "--runs=1", "--timeout=60", "--", "python", cli.write("a.py", program)
    ).result
    assert result["status"] == "timeout" and "left/lock" in result["reason"]
    assert "--timeout" not in result["reason"]


@pytest.mark.sweep
def test_benchmarks_that_torch_stored_in_an_entry_are_not_counted_again(cli):
    program = """
import torch
from torch._inductor import compile_fx
from torch._inductor.runtime.benchmarking import benchmarker

def tuning(*args, lower=compile_fx.GraphLowering.run):
    benchmarker.benchmark_cpu(int, warmup=1, rep=1)
    return lower(*args)

compile_fx.GraphLowering.run = tuning
"""
    pair = Pair(cli, program + TORCH, LEAN_ENV)
    assert pair.summary == ("hit", []) and pair.warm["fx_graph"].hits == 1
    starts = (pair.case.cold, pair.case.warm)
    assert [len(start.covered_notes("autotune")) for start in starts] == [1, 0]


def test_a_search_that_max_autotune_repeats_is_not_blamed_on_a_setting():
    (result,) = replay("max-autotune-gpu").values()
    advice = {finding["code"]: finding["advice"] for finding in result["findings"]}
    assert result["verdict"] == "partial" and not {"rebuilt", "key-changed"} & advice.keys()
    assert "no setting is known" in advice["autotuned-again"]
    assert "autotune_local_cache" not in advice["autotuned-again"]


def test_a_launcher_that_the_first_warm_start_builds_needs_only_another_start():
    (warm,) = load("training-gpu")["warm"]
    launcher = CompilerRun(
        layer="triton_helpers", role="toolchain", program="gcc", source="/t/__triton_launcher.c"
    )
    (finding,) = misses.rebuilt(dataclasses.replace(warm, builds=(launcher,)), explained=False)
    assert "start the program twice" in finding.advice and "name" not in finding.advice


def test_an_entry_that_no_compiler_process_wrote_is_not_advised_as_a_build(cli):
    program = "import os, sys\nopen(f'{sys.argv[1]}/plan-{os.getpid()}', 'w').write('1')"
    advice = Pair(cli, program, arguments=["{cache}"]).findings["rebuilt"]["advice"]
    assert "differs by process" in advice and "compiler builds" not in advice
