"""A torch package gives the program's own answer or none. A replayed trace plays the package."""

import concurrent.futures
import gc
import importlib
import random
import sys
import time
import types

import pytest

torch = pytest.importorskip("torch")

from coldwarm.integrations.torch import packages  # noqa: E402

PROGRAM = """
import contextvars, functools, itertools, os, random, threading, types, numpy, torch
torch.manual_seed(0)
SCALE, TABLE, ARRAY, SHIFT = 2.0, {"a": 1}, numpy.ones(4, "f"), torch.ones(4)
settings, local = types.ModuleType("settings"), threading.local()
variable = contextvars.ContextVar("variable")
settings.gain = settings.bias_1 = local.gain = 1.0
def helper(x, by=3): return x * by
def make(k):
    def closure(x): return x + k
    return closure
closure = make(1)

class Net(torch.nn.Module):
    POWER = 2
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.flag = torch.nn.Linear(4, 4), torch.nn.LayerNorm(4), True
        self.register_buffer("offset", torch.ones(4))
    def forward(self, x):
        x = self.norm(self.linear(x)) + self.offset + SHIFT + torch.tensor(ARRAY)
        x = closure(helper(x)) * SCALE * settings.gain * local.gain * variable.get(1)
        x = x + getattr(settings, f"bias_{len(TABLE)}") + TABLE.get("a", 9) + self.training
        return (x if self.flag else -x) + self.POWER + len(os.environ.get("GUARDED", ""))
model, x = Net().requires_grad_(False), torch.arange(8.0).view(2, 4)
"""
LIVE = [
    "model.linear.weight.mul_(-2)",
    "model.linear.weight.data.neg_()",
    "model.linear.weight.data = torch.randn(4, 4)",
    "model.linear.bias = torch.nn.Parameter(torch.randn(4), False)",
    "model.load_state_dict(Net().state_dict())",
    "model.linear = torch.nn.Linear(4, 4).requires_grad_(False)",
    "model.offset += 1",
    "SHIFT = SHIFT + 1",
    "ARRAY[0] += 5",
]
COMPILED_IN = [
    "SCALE += 1",
    "TABLE['b'] = TABLE.pop('a')",
    "settings.gain += 1",
    "settings.bias_1 += 1",
    "local.gain += 1",
    "variable.set(7)",
    "os.environ['GUARDED'] = 'yes'",
    "helper.__defaults__ = (4,)",
    "helper.__code__ = (lambda x, by: x - by).__code__",
    "helper = lambda x, by=0: x.sin()",
    "closure.__closure__[0].cell_contents = 5",
    "Net.POWER += 1",
    "model.POWER = 8",
    "model.flag = False",
    "model.eval()",
    "model.norm.eps = 0.5",
    "model.linear.forward = torch.cos",
    "model.linear.register_forward_hook(lambda module, args, y: -y)",
    "model.offset = torch.ones(2, 1) * 3",
]


class Replayed(packages.PackagedCompile):
    """While `building`, it adds to `built`. It notes each mismatch, and then runs uncompiled."""

    def __init__(self, model, built=None, **settings):
        super().__init__(model, settings)
        self.building, self.built = built is None, built or {}
        self.mismatches, self.traces = [], 0

    def open(self, stem, trace):
        if self.building:
            self.built[stem] = trace.replay
        return self.built.get(stem)

    def trace(self, *given):
        self.traces += 1
        return super().trace(*given)

    def mismatch(self, why):
        self.mismatches.append(why)
        self._compiled = self.model
        return self.model

    def __call__(self, *args, **kwargs):
        return self.call(args, kwargs)


@pytest.fixture(autouse=True)
def restore(monkeypatch):
    monkeypatch.setenv("GUARDED", "")


def program(more=""):
    module = types.ModuleType("program")
    exec(PROGRAM + more, vars(module))
    return module


def built_for(module, **settings):
    building = Replayed(module.model, **settings)
    building(module.x)
    assert building.built and not building.mismatches
    return building.built


@pytest.mark.parametrize("when", ["before", "between"])
@pytest.mark.parametrize("change", LIVE + COMPILED_IN)
def test_a_change_gives_the_new_answer_and_only_tensors_keep_the_package(change, when):
    built, now = built_for(program()), program()
    old, compiled = now.model(now.x), Replayed(now.model, built)
    if when == "between":
        assert all(compiled(now.x).equal(old) for _ in range(3)) and compiled.traces == 1
    exec(change, vars(now))
    new = now.model(now.x)
    assert not new.equal(old)
    assert compiled(now.x).equal(new) and compiled(now.x).equal(new)
    assert bool(compiled.mismatches) == (change in COMPILED_IN)


@pytest.mark.parametrize("seed", range(5))
def test_any_series_of_changes_gives_the_uncompiled_answers(seed):
    now = program()
    compiled = Replayed(now.model)
    for change in random.Random(seed).sample(LIVE + COMPILED_IN, 12):
        exec(change, vars(now))
        for _ in range(2):
            x = torch.randn(2, 4)
            assert compiled(x).equal(now.model(x)), change
    assert not compiled.mismatches and compiled.traces <= 12


def test_what_a_garbage_collection_runs_is_no_side_effect_of_the_call():
    def note_the_time(phase, info):
        time.perf_counter()

    now = program()
    compiled = Replayed(now.model)
    gc.callbacks.append(note_the_time)
    try:
        assert all(compiled(now.x).equal(now.model(now.x)) for _ in range(3))
    finally:
        gc.callbacks.remove(note_the_time)
    assert compiled.traces == 1 and gc.isenabled()


def test_a_package_is_found_by_its_code_and_not_by_name_or_order():
    x, built = torch.ones(2), {}
    for each in (lambda x: x + 1, lambda x: x * 5):
        building = Replayed(each)
        building(x)
        built |= building.built
    later = [Replayed(each, built) for each in (lambda y: y * 5, lambda y: y + 1, lambda y: y + 2)]
    assert [(each(x)[0], len(each.mismatches)) for each in later] == [(5, 0), (2, 0), (3, 1)]


def test_other_compile_options_are_a_mismatch():
    now = program()
    compiled = Replayed(now.model, built_for(now), mode="max-autotune")
    compiled(now.x)
    assert compiled.mismatches


def test_gradients_that_are_wanted_later_are_computed():
    now = program()
    compiled = Replayed(now.model)
    compiled(now.x)
    now.model.requires_grad_(True)
    compiled(now.x).sum().backward()
    assert now.model.linear.weight.grad is not None and "no_grad" in compiled.mismatches[0]


def test_an_argument_that_is_also_a_global_is_not_taken_for_it_later():
    shift = torch.ones(2)
    compiled = Replayed(lambda x: x + shift)
    assert [compiled(x)[0] for x in (shift, shift, torch.zeros(2))] == [2, 2, 1]


def test_autocast_does_not_keep_the_cast_of_an_old_weight():
    model, x = torch.nn.Linear(2, 2), torch.ones(1, 2)
    compiled = Replayed(model)
    for _ in range(2):
        with torch.no_grad(), torch.autocast("cpu"):
            model.weight += 1
            assert model(x).equal(compiled(x))
    assert compiled.traces == 1 and not compiled.mismatches


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("x * x.sum().item()", "reads a tensor's values"),
        ("x * x.tolist()[0][0]", "tolist"),
        ("x * float(x.numpy().sum())", "numpy"),
        ("x + SHIFT.add_(1)", "changes a weight"),
        ("x + SHIFT[:1].add_(1)", "changes a weight"),
        ("norm(x) + norm.running_mean", "changes a weight"),
        ("x * (TABLE.update(a=TABLE['a'] + 1) or TABLE['a'])", "side effects"),
        ("x * next(counter)", "side effects"),
        ("x * random.random()", "side effects"),
        ("x * numpy.random.rand()", "side effects"),
        ("x * generator.random()", "side effects"),
        ("x * (setattr(SHIFT, 'data', SHIFT + 1) or SHIFT)", "side effects"),
        ("print('called') or x", "side effects"),
        ("(x * weight).sum().backward() or weight.grad.clone()", "run_backward"),
        ("x.to_sparse().to_dense() + sparse", "sparse"),
    ],
)
def test_what_a_package_cannot_do_happens_once_a_call_and_is_named(body, said, capsys):
    more = (
        "random.seed(0); numpy.random.seed(0); generator = numpy.random.default_rng(0)\n"
        "norm, counter = torch.nn.BatchNorm1d(4, affine=False), itertools.count()\n"
        "norm.num_batches_tracked, sparse = None, x.to_sparse()\n"
        f"weight = torch.ones(4, requires_grad=True)\nmodel = lambda x: {body}"
    )
    outcomes = []
    for wrap in (lambda model: model, Replayed):
        now = program(more)
        call = wrap(now.model)
        outcomes.append(([call(now.x + n).tolist() for n in range(12)], capsys.readouterr().out))
    assert outcomes[0] == outcomes[1]
    assert said in call.mismatches[0]


@pytest.mark.sweep
def test_an_operator_that_holds_other_code_is_refused_and_still_works():
    compiled = Replayed(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))
    assert [compiled(torch.zeros(1)).item() for _ in range(2)] == [1, 1]
    assert compiled.mismatches and not compiled.built


def test_a_trace_uses_up_no_random_numbers():
    def noisy(x):
        return x + torch.rand(2)

    answers = []
    for call in (noisy, Replayed(noisy)):
        torch.manual_seed(0)
        answers.append([call(torch.ones(2)).tolist() for _ in range(3)])
    assert answers[0] == answers[1] and call.traces == 1


def test_threads_that_make_the_first_call_together_share_one_trace():
    model, x = torch.nn.Linear(2, 2).requires_grad_(False), torch.ones(2)
    compiled = Replayed(model)
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        assert all(each.equal(model(x)) for each in pool.map(compiled, [x] * 32))
    assert (compiled.traces, compiled.mismatches, sys.getprofile()) == (1, [], None)


@pytest.fixture(
    params=[
        "torch._C._DisableAutocast",
        "torch._C._len_torch_function_stack",
        "torch._C._dynamo.guards.GlobalStateGuard",
        "torch.utils._python_dispatch.TorchDispatchMode",
        "torch.utils._pytree.tree_map_only",
        "torch.ops.aten.add_.Tensor._schema",
    ]
)
def import_without_an_api(request, monkeypatch):
    """Import a fresh copy of a shipped module, while torch lacks one private API."""
    copy = types.ModuleType(f"aot_{request.param_index}")
    copy.__path__ = [packages.FOLDER]
    monkeypatch.setitem(sys.modules, copy.__name__, copy)

    def load(name):
        owner, _, attribute = request.param.rpartition(".")
        with monkeypatch.context() as patch:
            patch.delattr(eval(owner), attribute)
            return importlib.import_module(f"{copy.__name__}.{name}")

    yield load
    for name in [name for name in sys.modules if name.startswith(f"{copy.__name__}.")]:
        del sys.modules[name]


def test_a_missing_private_api_leads_to_a_warning_and_a_plain_compile(import_without_an_api):
    shipped = import_without_an_api("packages")
    shipped.eager._compile = lambda model, **settings: lambda x: ("compiled", model(x).item())
    call = shipped.PackagedCompile(torch.neg, {}).replacement()
    with pytest.warns(UserWarning, match="torch compiles neg: packages need a private API"):
        assert call(torch.ones(1)) == ("compiled", -1)


def test_a_missing_private_api_is_the_reason_for_skipping_a_build(
    import_without_an_api, monkeypatch
):
    capture, notes = import_without_an_api("capture"), []
    monkeypatch.setattr(capture.captures, "_refused", False)
    monkeypatch.setattr(capture.captures, "note", lambda *note: notes.append(note))
    assert capture.CapturingCompile(torch.neg, {}).replacement()(torch.ones(1)).item() == -1
    ((kind, _, why),) = notes
    assert kind == "not-packaged" and "private API" in why
