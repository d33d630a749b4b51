"""The steady-state options and findings, through the real command line."""

import pytest

SLEEPER = """
    import time
    import coldwarm

    scenario = coldwarm.Scenario()

    @scenario.python(name="nap", compile=False)
    def nap(ctx):
        return coldwarm.Workload(lambda: time.sleep(0.001) or 1, tokens=5)
"""


def test_options_override_the_settings_file_and_reach_the_worker(cli):
    cli.write("coldwarm.toml", "[steady]\ncalls = 9\nwarmup = 4\nsync_each = true\n")
    scenario = cli.write("nap.py", SLEEPER)
    outcome = cli("run", scenario, "--runs", 2, "--calls", 6, "--method", "loop", "-v")
    assert outcome.code == 0, outcome
    (shape,) = outcome.result["shapes"]
    for steady in (shape["steady"], shape["cold_steady"]):
        assert (steady["wall"]["calls"], steady["warmup_calls"], steady["sync_each"]) == (
            12,
            4,
            True,
        )
    assert outcome.findings()["not-timed"]["lines"] == [
        "loop: it needs a GPU, and this ran on the CPU"
    ]
    assert "tokens/s" in outcome.stdout


def test_no_steady_measures_none(cli):
    outcome = cli("run", cli.write("nap.py", SLEEPER), "--runs", 1, "--no-steady")
    assert outcome.code == 0 and outcome.result["shapes"][0]["steady"] is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--trace", "nap.py/traces"), "Cannot write traces in"),
        (("--method", "graph", "--sync-each"), "a graph cannot hold a synchronise"),
        (("--method", "fast"), "held-events"),
        (("--calls", 0), "--calls"),
        (("--max-time", "nan"), "max-time"),
    ],
)
def test_bad_options_stop_the_run_before_it_measures(cli, options, words):
    outcome = cli("run", cli.write("nap.py", SLEEPER), *options)
    assert outcome.code == 2 and words in outcome.stderr and "cold start" not in outcome.stderr


@pytest.mark.sweep
def test_a_real_compile_in_the_window_is_found_and_profiles_are_written_once(cli):
    scenario = cli.write(
        "late.py",
        """
        import itertools
        import coldwarm

        scenario = coldwarm.Scenario(shapes={"a/b": {}})

        @scenario.jax(compile={"static_argnums": 1})
        def late(ctx):
            calls = itertools.count()
            return coldwarm.Workload(
                lambda x, late: x @ x + late,
                ctx.randn("x", 64, 64),
                call=lambda fn, x: fn(x, next(calls) > 8),
            )
        """,
    )
    options = ("--runs", 1, "--device", "cpu", "--calls", 20, "--warmup", 0)
    outcome = cli("run", scenario, *options, "--top", 1, "--trace", "out")
    assert outcome.code == 0 and outcome.result["verdict"] == "hit", outcome
    assert "compiled-again" in outcome.findings()
    (shape,) = outcome.result["shapes"]
    assert len(shape["steady"]["profile"]["top"]) == 1 and shape["cold_steady"]["files"] == []
    written = sorted(path.name for path in (cli.folder / "out").iterdir())
    assert written == ["late-jax.a-b.host.folded", "late-jax.a-b.trace.json"]


@pytest.mark.gpu
def test_a_triton_kernel_that_tunes_itself_in_every_start_is_found(cli):
    scenario = cli.write(
        "tuned.py",
        """
        import coldwarm
        import triton
        import triton.language as tl

        scenario = coldwarm.Scenario()

        @triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 2)], key=[])
        @triton.jit
        def double(x, y):
            places = tl.arange(0, 256)
            tl.store(y + places, 2 * tl.load(x + places))

        @scenario.torch(compile=lambda fn: fn)
        def tuned(ctx):
            def call(x):
                y = x.new_empty(256)
                double[(1,)](x, y)
                return y

            return call, ctx.randn("x", 256)
        """,
    )
    forgetful = ("--env", "TRITON_CACHE_AUTOTUNING=0")  # Triton's default, which `run` overrides
    outcome = cli("run", scenario, "--runs", 1, "--device", "cuda", *forgetful)
    assert outcome.code == 0 and "autotuned-again" in outcome.findings(), outcome
