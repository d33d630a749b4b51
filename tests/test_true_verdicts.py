"""Programs on which a verdict, a baseline or a ranking could be plausible and wrong."""

import pytest

KERNEL = "import fakec; fakec.build('kernel')"
QUICK = ("--runs=1", "--no-steady")


def proof(outcome):
    return " ".join(outcome.stdout.partition("Proof")[2].split())


def test_an_entry_from_a_process_without_the_hook_is_no_hit(cli):
    hidden = "COLDWARM_EVENTS= FAKE_SALT=pid python -c \"import fakec; fakec.build('other')\""
    outcome = cli("exec", "--runs=1", "--", "sh", "-c", f'python -c "{KERNEL}"; {hidden}')
    assert (outcome.result["verdict"], list(outcome.findings())) == ("partial", ["rebuilt"])
    assert "without coldwarm's hook" in outcome.findings()["rebuilt"]["message"]
    assert "Warm: fake 1 hit, 1 written" in proof(outcome)


def test_a_hit_and_then_a_miss_fails_the_gate(cli):
    later = "test -e {cache}/b.lock && export FAKE_SALT=late; test -e {cache}/a.lock && "
    script = later + f'touch {{cache}}/b.lock; touch {{cache}}/a.lock; python -c "{KERNEL}"'
    options = ("--runs=1", "--warm-runs=2", "--require-hit", "--no-explain")
    outcome = cli("exec", *options, "--", "sh", "-c", script)
    (sample,) = outcome.result["samples"]
    assert (sample["verdict"], sample["later_verdicts"], outcome.code) == ("hit", ["miss"], 3)
    assert (outcome.result["verdict"], list(outcome.findings())) == ("miss", ["key-changed"])


IN_TEMP = """
import os, pathlib, sys, tempfile
folder = pathlib.Path(tempfile.gettempdir(), "jit")
folder.mkdir(exist_ok=True)
for name in ("a", sys.argv[1].replace("pid", str(os.getpid()))):
    entry = folder / f"{name}.bin"
    entry.read_text() if entry.exists() else entry.write_text("code")
pathlib.Path(tempfile.mkstemp(".txt")[1]).write_text("a scratch file")
"""


@pytest.mark.parametrize(("second", "verdict"), [("b", "hit"), ("pid", "partial")])
def test_a_cache_in_the_temp_folder_is_judged_as_one(cli, second, verdict):
    cli.write("app.py", IN_TEMP)
    outcome = cli("exec", "--runs=1", "--", "python", "app.py", second)
    assert outcome.result["verdict"] == verdict, outcome


def test_bookkeeping_earns_nothing_and_costs_nothing(cli):
    marks = "cat {cache}/run.log {cache}/done; echo $$ >> {cache}/run.log; : > {cache}/done"
    plan = "cat {cache}/plan || echo plan > {cache}/plan"
    words = ("sh", "-c", marks, ":::", "sh", "-c", f"{marks}; {plan}")
    outcome = cli("exec", "--runs=1", "--name=marks", "--name=plan", "--", *words)
    assert (outcome["marks"]["verdict"], outcome["plan"]["verdict"]) == ("none", "hit")


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("cat {cache}/plan || echo plan > {cache}/plan", "nothing switches the {cache} cache off"),
        (f'FAKE_FAULT= python -c "{KERNEL}"', "the fake cache stayed on"),
    ],
)
def test_there_is_no_baseline_where_the_cache_stays_on(cli, script, why):
    outcome = cli("exec", "--runs=1", "--baseline", "--", "sh", "-c", script)
    assert (outcome.result["baseline"], outcome.result["why_no_baseline"]) == (None, why)
    said = " ".join(outcome.stdout.split())
    assert why in said and "With the disk cache off" not in said


TWO_MODELS = """
import time, coldwarm, fakec
scenario = coldwarm.Scenario()

def sleeper(eager_s, compiled_s):
    def compile(function):
        fakec.build("model")
        return lambda: time.sleep(compiled_s)

    return compile, lambda ctx: (lambda: time.sleep(eager_s), ())

for name, times in {"small": (0.02, 0.002), "large": (0.04, 0.002), "same": (0.03, 0.03)}.items():
    compile, build = sleeper(*times)
    scenario.python(build, name=name, compile=compile)
    scenario.python(build, name=f"{name}-eager", compile=False)
"""


@pytest.mark.sweep
def test_break_even_is_against_the_models_own_twin_and_outside_the_noise(cli):
    outcome = cli("run", cli.write("two.py", TWO_MODELS), "--runs=1", "--calls=9", "--warmup=0")
    for name in ("small", "large"):
        assert outcome[name]["break_even"]["against"] == f"two/{name}-eager"
    assert outcome["same"]["break_even"] is None and "never" not in outcome.stdout


@pytest.mark.sweep
def test_the_racers_of_a_stampede_have_their_output_checked(cli):
    script = "test -e $0/plan || { : > $0/plan; sleep 1.5; echo 42 > $0/plan; }; cat $0/plan"
    command = ("sh", "-c", script, "{cache}")
    outcome = cli("rehearse", "--drill=stampede", "--check-stdout", "--", *command)
    assert (outcome.code, outcome.run["results"][1]["status"]) == (1, "wrong-output")


def test_a_route_whose_output_is_unchecked_has_no_rank(cli):
    text = cli.fake_scenario().read_text().replace("x * 2", "x * random.SystemRandom().random()")
    scenario = cli.write("noisy.py", f"import random\n{text}")
    outcome = cli("routes", scenario, *QUICK, "--route=folder")
    route = outcome["fake@folder"]
    assert (route["verdict"], route["route"]["rank"], route["route"]["recipe"]) == (
        "hit",
        None,
        None,
    )
    assert "unchecked" in outcome.findings("fake@folder") and "Fastest" not in outcome.stdout
