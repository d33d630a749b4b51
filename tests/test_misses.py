"""Each kind of miss, in unchanged programs on the real frameworks."""

import importlib.metadata
import importlib.util

import pytest
from measuring import layer, measure
from programs import CUPY, LEAN, MANY_FAULTS, NUMBA, TRITON
from recordings import replay
from test_outside_kernel import forbid


@pytest.fixture(scope="module", params=["recorded", pytest.param("live", marks=pytest.mark.sweep)])
def many_faults(request, shared_cli):
    if request.param == "live":
        return measure(shared_cli, MANY_FAULTS, *LEAN)
    (result,) = replay("torch-faults-cpu").values()
    return result, {finding["code"]: finding for finding in result["findings"]}


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("key-changed", ["stamped (app.py:5)", "in gm"]),
        ("bypassed", ["wrapped", "AOTAutograd", "allow_in_graph", "opaque"]),
        ("never-stored", ["trainable", "backward pass"]),
        ("recompiled", ["fickle", "mode == 'a'"]),
        ("recompile-limit", ["fickle", "runs eager"]),
        ("graph-breaks", ["1 graph break in broken"]),
        ("autotuned-again", ["again: 1, against 1"]),
    ],
)
def test_torch_faults_are_told_apart_in_one_program(many_faults, code, words):
    result, findings = many_faults
    assert (result["verdict"], len(findings)) == ("partial", 7)
    assert all(word in findings[code]["message"] for word in words), findings[code]


def test_a_changed_key_shows_only_the_lines_that_differ(many_faults):
    title, removed, added = many_faults[1]["key-changed"]["lines"]
    assert (title, removed[0], added[0]) == ("gm:", "-", "+")
    assert "mul" in removed and removed[1:] != added[1:]


CALL = "torch.compile(lambda x: x.tanh() * 3)(torch.ones(8))"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("setup", "env", "verdict", "code", "words"),
    [
        (
            "config.unbacked_symint_fallback = os.getpid()",
            {},
            "partial",
            "key-changed",
            "unbacked_symint_fallback",
        ),
        (
            "config.joint_custom_pre_pass = lambda graph: None",
            {},
            "partial",
            "bypassed",
            "custom pass",
        ),
        ("", {"TORCH_CACHING_PRECOMPILE": "1"}, "partial", "never-stored", "precompile"),
        (
            "os.environ['TORCHINDUCTOR_CACHE_DIR'] = tempfile.mkdtemp()",
            {},
            "miss",
            "not-loaded",
            "a new folder in each start",
        ),
    ],
    ids=["setting", "custom-pass", "precompile", "new-folder"],
)
def test_torch_settings_that_spoil_the_cache(cli, setup, env, verdict, code, words):
    program = f"import os, tempfile, torch\nfrom torch._inductor import config\n{setup}\n{CALL}"
    result, findings = measure(cli, program, *LEAN, env=env)
    assert (result["verdict"], list(findings)) == (verdict, [code])
    assert words in findings[code]["message"]


@pytest.mark.sweep
def test_a_trace_that_torch_throws_away_is_named_and_its_cure_works(cli):
    program = """
    import os, torch, torch._dynamo
    torch._dynamo.config.specialize_float = "CURED" in os.environ
    torch.compile(torch.nn.LayerNorm(8), dynamic=True)(torch.ones(4, 8)).sum().backward()
    """
    result, findings = measure(cli, program, *LEAN)
    assert (result["verdict"], list(findings)) == ("partial", ["never-stored"])
    assert "specialize_float" in findings["never-stored"]["advice"]
    assert measure(cli, program, *LEAN, env={"CURED": "1"})[0]["verdict"] == "hit"


@pytest.mark.sweep
def test_a_counted_hit_that_rebuilds_its_kernel_is_partial(cli):
    drop = (
        "for so in pathlib.Path(os.environ['TORCHINDUCTOR_CACHE_DIR']).rglob('*.so'): so.unlink()"
    )
    result, findings = measure(cli, f"import os, pathlib, torch\n{drop}\n{CALL}", *LEAN)
    assert (result["verdict"], list(findings)) == ("partial", ["rebuilt"])
    assert "counters say hit" in findings["rebuilt"]["message"]


@pytest.mark.sweep
def test_torchrun_ranks_hit_and_raise_no_finding(cli):
    cli.write("app.py", f"import torch\n{CALL}")
    torchrun = (
        "python",
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    )
    outcome = cli("exec", "--runs", "1", *LEAN, "--", *torchrun, "app.py")
    assert (outcome.result["verdict"], set(outcome.findings()) - {"no-bytecode"}) == ("hit", set())
    labels = [each["label"] for each in outcome.result["samples"][0]["warm"]["processes"]]
    assert labels == ["app.py (rank 0)", "app.py (rank 1)"]


@pytest.mark.sweep
def test_a_torch_extension_hits(cli):
    cli.write("add.cpp", 'extern "C" int add(int a, int b) { return a + b; }')
    load = "from torch.utils.cpp_extension import load\n"
    load += "load('add', ['add.cpp'], is_python_module=False)"
    result, findings = measure(cli, load, env={"TORCH_NO_COMPILER_WRAPPER": "1"})
    assert (result["verdict"], findings) == ("hit", {})
    assert result["samples"][0]["warm"]["layers"]["torch_extension"]["files_read"] == 1


JAX = "import os, jax, numpy\nx = numpy.ones(8, 'f')\n"
STORING = {"JAX_COMPILATION_CACHE_DIR": "theirs", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


@pytest.mark.sweep
def test_jax_hits_only_where_it_was_given_a_folder(cli):
    program = JAX + "jax.jit(jax.numpy.tanh)(x)"
    result, findings = measure(cli, program, env=STORING)
    assert (result["verdict"], findings) == ("hit", {})
    assert not (cli.folder / "theirs").exists()
    slow = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "100", "JAX_COMPILATION_CACHE_DIR": None}
    result, findings = measure(cli, program, env=slow)
    assert (result["verdict"], list(findings)) == ("miss", ["cache-off", "never-stored"])
    assert "threshold of 100 s" in findings["never-stored"]["message"]


@pytest.mark.sweep
def test_a_default_folder_in_the_program_is_no_cache_off(cli):
    program = "import os\nos.environ.setdefault('JAX_COMPILATION_CACHE_DIR', 'mine')\n"
    env = STORING | {"JAX_COMPILATION_CACHE_DIR": None}
    result, findings = measure(cli, program + JAX + "jax.jit(abs)(x)", env=env)
    assert (result["verdict"], findings) == ("hit", {})


@pytest.mark.sweep
def test_a_jax_module_that_follows_the_hash_seed(cli):
    program = JAX + "def shifted(x):\n    return x + hash('a') % 10**6\njax.jit(shifted)(x)"
    result, findings = measure(cli, program, env=STORING)
    finding = findings["key-changed"]
    assert (result["verdict"], finding["lines"][0], len(finding["lines"])) == (
        "miss",
        "computation:",
        3,
    )
    assert "jit_shifted" in finding["message"] and "PYTHONHASHSEED cures" in finding["advice"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("program", "verdict", "code", "words"),
    [
        (
            "jax.jit(abs, compiler_options={'xla_cpu_parallel_codegen_split_count': "
            "os.getpid()})(x)",
            "miss",
            "key-changed",
            "xla_cpu_parallel_codegen_split_count",
        ),
        (
            "jax.jit(abs)(x)\njax.jit(lambda x: jax.debug.callback(id, x))(x)",
            "partial",
            "never-stored",
            "host callback",
        ),
        (
            "jax.config.update('jax_enable_compilation_cache', False)\njax.jit(abs)(x)",
            "miss",
            "cache-off",
            "switched off",
        ),
    ],
    ids=["option", "callback", "off"],
)
def test_jax_settings_that_spoil_the_cache(cli, program, verdict, code, words):
    if words == "host callback" and not importlib.metadata.version("jax").startswith("0.10."):
        pytest.skip("later versions of JAX store such a function")
    result, findings = measure(cli, JAX + program, env=STORING)
    assert (result["verdict"], list(findings)) == (verdict, [code])
    assert words in " ".join([findings[code]["message"], *findings[code]["lines"]])


OWN_FOLDER = {
    "xla": JAX + "jax.config.update('jax_compilation_cache_dir', 'mine')\njax.jit(abs)(x)",
    "fx_graph": f"import os, torch\nos.environ['TORCHINDUCTOR_CACHE_DIR'] = 'mine'\n{CALL}",
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", OWN_FOLDER)
def test_a_folder_of_the_programs_own_is_covered_or_else_reported(cli, name):
    result, findings = measure(cli, OWN_FOLDER[name], *LEAN, env=STORING)
    assert (result["verdict"], findings) == ("hit", {})
    cold, warm = (layer(result, start, name) for start in ("cold", "warm"))
    assert (cold["hits"], cold["misses"], warm["hits"], warm["misses"]) == (0, 1, 1, 0)

    cli.before_exec = lambda: forbid("unshare", "seccomp")
    result, findings = measure(cli, OWN_FOLDER[name], *LEAN, env=STORING)
    assert (result["verdict"], list(findings)) == ("unproven", ["not-cold"])
    assert "/mine" in findings["not-cold"]["message"]


@pytest.mark.sweep
def test_numba(cli):
    result, findings = measure(cli, NUMBA)
    assert (result["verdict"], findings) == ("hit", {})
    assert not list(cli.folder.rglob("*.nbi"))


@pytest.mark.sweep
def test_numba_ufuncs_and_callbacks_without_a_cache_spoil_a_hit(cli):
    more = """
@numba.vectorize(["f8(f8)"])
def ufunc(x):
    return x

@numba.cfunc("f8(f8)")
def callback(x):
    return x

@numba.vectorize(["f8(f8)"], cache=True)
def kept(x):
    return x
"""
    result, findings = measure(cli, NUMBA + more)
    assert (result["verdict"], list(findings)) == ("partial", ["never-stored"])
    assert findings["never-stored"]["message"].startswith("__main__.ufunc and __main__.callback w")
    assert "routes" not in (result["saving"] or {"advice": ""})["advice"]


@pytest.mark.sweep
def test_numba_faults(cli):
    program = NUMBA + "inner(numpy.ones(4, 'f'))\nimport os; open(__file__, 'a').write('#')"
    result, findings = measure(cli, program)
    assert (result["verdict"], list(findings)) == ("miss", ["never-stored", "key-changed"])
    assert "__main__.inner" in findings["never-stored"]["message"]
    assert "source file's stamp" in findings["key-changed"]["message"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("library", "program"), [("triton", TRITON), ("cupy", CUPY)], ids=["triton", "cupy"]
)
@pytest.mark.parametrize("value", ["7", "os.getpid()"])
def test_gpu_kernel_caches(cli, library, program, value):
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    result, findings = measure(cli, program % value)
    warm = result["samples"][0]["warm"]["layers"][library]
    if value == "7":
        assert (result["verdict"], findings, warm["misses"]) == ("hit", {}, 0) and warm["hits"]
    else:
        assert (list(findings), warm["misses"]) == (["key-changed"], 1)
        assert any(line.startswith("+") for line in findings["key-changed"]["lines"])
