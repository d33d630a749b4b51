"""The rules by which `explain` pairs keys and names causes, on keys that are made by hand."""

import hashlib

import pytest

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.explaining import keys
from coldwarm.integrations.torch import key_lines
from coldwarm.judge import explanation
from coldwarm.protocol.events import Lookup
from coldwarm.redact import HIDDEN, Secrets
from coldwarm.results import files
from coldwarm.results.model import Gpu, Machine

THREADS, INPUT = "cpp_runtime_thread_count", "example_inputs[0]"
TUNING = "inductor_config[max_autotune]"
USUAL = {"gm": "aten.sin.default(x)", INPUT: "dtype=float32", THREADS: "2", TUNING: "False"}


def graph(name="f", changed=(), layer="fx_graph", outcome="miss", **more):
    values = {**USUAL, **dict(changed)}
    key = hashlib.sha256(repr((layer, values)).encode()).hexdigest()
    components = {k: (v, v) for k, v in values.items()}
    return Lookup(layer=layer, outcome=outcome, name=name, key=key, components=components, **more)


def start(*lookups, env=(), stored=True, gpu="H100", **more):
    on_disk = frozenset(each.key for each in lookups if stored)
    evidence = Evidence(lookups=lookups, stored_keys=on_disk, **more)
    return keys.of_start(evidence, Machine(gpus=[Gpu(name=gpu)]), dict(env), Secrets(dict(env)))


def code(number):
    return {"gm": f"aten.op{number}.default(x)"}


def test_one_cause_is_said_once_for_all_its_graphs_and_layers():
    def side(threads):
        changed = [code(n) | {THREADS: threads} for n in range(40)]
        layers = ("aot_autograd", "fx_graph")
        lookups = [graph(f"f{n}", each, k) for n, each in enumerate(changed) for k in layers]
        return start(*lookups, env={"OMP_NUM_THREADS": threads})

    (finding,) = explanation.findings(side("2"), side("1"))
    assert finding.message.startswith(
        "B's 40 keys for f0, f1, f2 and 37 more in the FX graph cache"
    )
    assert "OMP_NUM_THREADS is 2 for A, and 1 for B." in finding.message
    assert finding.lines == [f"{THREADS}:", "- 2", "+ 1"]
    assert finding.env == {"OMP_NUM_THREADS": "2"}


def test_two_causes_in_one_key_are_both_said():
    found = explanation.findings(start(graph()), start(graph("f", {THREADS: "1", TUNING: "True"})))
    assert [each.lines[0] for each in found] == [f"{THREADS}:", f"{TUNING}:"]


def test_only_the_variable_of_the_setting_is_named():
    env = {"TORCHINDUCTOR_MAX_AUTOTUNE": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    a, b = start(graph()), start(graph("f", {TUNING: "True"}), env=env)
    (finding,) = explanation.findings(a, b)
    assert finding.env == {"TORCHINDUCTOR_MAX_AUTOTUNE": None}
    assert finding.advice.startswith("For B, unset TORCHINDUCTOR_MAX_AUTOTUNE. ")


def test_no_variable_is_named_for_a_component_that_names_no_setting():
    a = start(graph("f", {"autograd_config": "1"}), env={"TORCHINDUCTOR_CACHE_DIR": "/ci"})
    b = start(graph("f", {"autograd_config": "2"}), env={"TORCHINDUCTOR_CACHE_DIR": "/srv"})
    (finding,) = explanation.findings(a, b)
    assert not finding.env and "CACHE_DIR" not in finding.message


def test_a_changed_key_is_named_though_b_did_not_store_it():
    a = start(Lookup(layer="xla", outcome="miss", name="f", key="1"))
    b = start(
        Lookup(layer="xla", outcome="miss", name="f", key="2", cause="threshold"), stored=False
    )
    assert [each.code for each in explanation.findings(a, b)] == ["key-changed"]


@pytest.mark.parametrize("outcomes", [("hit", "miss"), ("miss", "hit")])
def test_a_hit_hides_no_miss_of_the_same_key(outcomes):
    (group,) = start(*(graph(outcome=each) for each in outcomes)).groups
    assert [key.outcome for key in group.keys] == ["miss"]


def test_values_that_were_cut_at_other_places_are_compared_as_far_as_both_go(monkeypatch):
    def side(number, room):
        monkeypatch.setattr(keys, "ROOM", room)
        return start(graph("f", {"gm": f"mul(x, {number})\n" + "aten.sin.default(x)\n" * 500}))

    (finding,) = explanation.findings(side(2, 2000), side(3, 5000))
    assert "a Python value is compiled into the graph" in finding.message


def test_a_long_line_that_was_cut_is_still_compared(monkeypatch):
    monkeypatch.setattr(keys, "ROOM", 2000)
    (finding,) = explanation.findings(*(start(graph("f", {TUNING: n})) for n in ("A" * 5000, "B")))
    assert "+ B" in finding.lines


def test_a_graph_with_a_triton_kernel_is_stored_without_its_weights():
    fields = """{'_frozen_param0': tensor([0.125,\n 0.5]), '_code': "x = f('a');  y = None\\n"}"""
    found = key_lines.components([f"[h] gm: ({fields}, 'import torch')"])
    assert found == {"gm": ("h", "x = f('a')\n")}


def test_another_gpu_is_named_beside_another_release():
    a = start(graph("f", {"system_info[device]": "H100", "torch_version": "1"}))
    changed = {"system_info[device]": "L4", "torch_version": "2", TUNING: "True"}
    gpu, release = explanation.findings(a, start(graph("f", changed), gpu="L4"))
    assert "gpu is H100 for A, and L4 for B" in gpu.message
    assert "build of torch" in release.message and f"also change {TUNING}" in release.message


def test_a_graph_is_paired_with_the_nearest_of_its_function_whatever_the_order_and_names():
    half = {INPUT: "dtype=half"}
    a = start(graph(None, code(1) | half), graph(None, code(2)), graph(None, code(2) | half))
    (finding,) = explanation.findings(a, start(graph("g", code(2) | half | {THREADS: "1"})))
    assert finding.lines == [f"{THREADS}:", "- 2", "+ 1"]


def test_a_function_that_a_never_compiled_is_not_blamed_on_its_inputs():
    b = start(graph(outcome="hit"), graph("g", code(1) | {INPUT: "dtype=half"}))
    (finding,) = explanation.findings(start(graph()), b)
    assert finding.message.startswith("For g, A has no entry") and not finding.lines
    assert explanation.count(start(graph()), b) == (2, 1)


def test_a_cause_that_only_the_outer_layer_holds_outranks_the_changed_graph():
    def side(graphs, autocast):
        return start(graph("f", autocast, "aot_autograd"), graph("f", graphs))

    b = side({"gm": "aten.sin.default(cast)"}, {"autocast_state[cpu]": "bfloat16"})
    (finding,) = explanation.findings(side({}, {}), b)
    assert "autocast changes the graph" in finding.message


def test_a_backward_graph_has_a_cause_of_its_own_only_if_no_other_graph_changed():
    backward = code(1) | {"fx_kwargs[is_backward]": "True"}
    a, half = start(graph(), graph(None, backward)), graph(None, backward | {INPUT: "dtype=half"})
    (finding,) = explanation.findings(a, start(graph("f", {TUNING: "True"}), half))
    assert TUNING in finding.message
    (finding,) = explanation.findings(a, start(graph(outcome="hit"), half))
    assert "has another type" in finding.message


@pytest.mark.parametrize(
    ("layer", "old", "new", "words"),
    [
        ("fx_graph", "aten.mul(x, 3)", "aten.mul(x, -2.5e-05)", "a Python value"),
        ("fx_graph", "aten.mul(x, 3)", "aten.add(x, 3)", "other operations"),
        ("fx_graph", "f(arg0, 1)", "f(convert_element_type.default(arg0), 1)", "under autocast"),
        ("xla", "stablehlo.constant dense<3>", "stablehlo.constant dense<4>", "compiled into it"),
        ("xla", "stablehlo.tanh", "stablehlo.constant dense<4>", "other operations"),
    ],
)
def test_a_constant_is_blamed_only_if_nothing_else_in_the_code_differs(layer, old, new, words):
    name = "gm" if layer == "fx_graph" else "computation"
    (finding,) = explanation.findings(*(start(graph("f", {name: x}, layer)) for x in (old, new)))
    assert words in finding.message


def test_the_kernels_of_a_changed_graph_are_not_a_second_cause():
    kernel = graph("triton_poi_0", layer="triton")
    (finding,) = explanation.findings(start(graph()), start(graph("f", {TUNING: "True"}), kernel))
    assert TUNING in finding.message
    (finding,) = explanation.findings(start(graph()), start(graph(outcome="hit"), kernel))
    assert "For triton_poi_0, A has no entry" in finding.message


def test_a_miss_on_the_same_key_names_the_folder_in_which_b_looked():
    b = start(graph(), folders={"inductor": frozenset(["/tmp/torchinductor_app"])})
    (finding,) = explanation.findings(start(graph()), b)
    assert finding.code == "not-loaded" and "looked in /tmp/torchinductor_app." in finding.message
    (finding,) = explanation.findings(start(graph()), start(graph(cause="torch.guards")))
    assert "its guards rule it out" in finding.message


def test_a_key_that_a_looked_up_but_never_stored_is_not_held():
    quick = graph(layer="xla", cause="jax.threshold")
    a, b = start(quick, stored=False), start(quick)
    (finding,) = explanation.findings(a, b)
    assert (finding.code, explanation.count(a, b)) == ("never-stored", (1, 0))
    assert finding.env == {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


@pytest.mark.parametrize(("outcome", "expected"), [("off", "cache-off"), ("bypass", "bypassed")])
def test_a_cache_that_b_did_not_ask_is_the_cause(outcome, expected):
    b = start(Lookup(layer="fx_graph", outcome=outcome, name="f"))
    assert [each.code for each in explanation.findings(start(graph()), b)] == [expected]


def test_a_hit_in_a_cache_that_a_cannot_list_is_no_miss():
    b = start(graph(outcome="hit"), graph(layer="numba", outcome="hit"))
    assert explanation.findings(start(graph()), b) == []


def test_stored_keys_hold_no_secret_and_no_unrelated_variable():
    env = {
        "API_TOKEN": "s3cr3t-value",
        "TORCH_COMPILE_CACHE_KEY_TAG": "s3cr3t-value",
        "EDITOR": "ed",
    }
    changed = {"cache_key_tag": "s3cr3t-value", "inductor_config[password]": "unlearnt"}
    a = start(graph("f", changed), env=env)
    stored = files.encode(a).decode()
    assert not [word for word in ("s3cr3t", "unlearnt", "EDITOR", "API_TOKEN") if word in stored]
    finding = explanation.findings(a, start(graph("f", {"cache_key_tag": ""})))[0]
    assert f"- {HIDDEN}" in finding.lines and not finding.env


def test_many_large_graphs_stay_small_and_are_still_told_apart():
    settings = {f"inductor_config[s{n}]": "False" for n in range(600)}
    lookups = [
        graph(f"f{n}", settings | {"gm": f"aten.op{n}.default(x)\n" * 2000}) for n in range(120)
    ]
    stored = start(*lookups)
    assert len(files.encode(stored)) < 1.2 * keys.ROOM
    assert len({key.components["gm"][0] for key in stored.groups[0].keys}) == 120
