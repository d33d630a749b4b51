"""The rule of --against at its defaults, on seeded noise. `pytest -s` prints the rates."""

import numpy as np
import pytest

from coldwarm.history.against import decide
from coldwarm.settings import Settings

TRIALS = 300
DEFAULTS = Settings()


def play(random, slowdown, noise, spikes, drift):
    """Return how one run ends, and its rounds. `slowdown` is for the warm start alone."""
    shape = 2, 2, DEFAULTS.max_runs  # These are the state, the side and the round.
    times = np.exp(random.normal(0, noise, shape) + drift * np.arange(DEFAULTS.max_runs))
    times *= np.where(random.random(shape) < spikes, 2, 1)
    times[1, 1] *= 1 + slowdown
    for rounds in range(DEFAULTS.runs, DEFAULTS.max_runs + 1):
        found = {decide(a[:rounds], b[:rounds], DEFAULTS.threshold / 100)[0] for a, b in times}
        if "slower" in found or "inconclusive" not in found:
            return "slower" if "slower" in found else "passed", rounds
    return "undecided", rounds


def rates(slowdown, noise=0.08, spikes=0.0, drift=0.0):
    random = np.random.default_rng(0)
    ends, rounds = zip(
        *(play(random, slowdown, noise, spikes, drift) for _ in range(TRIALS)), strict=True
    )
    found = {end: ends.count(end) / TRIALS for end in ("passed", "slower", "undecided")}
    print(f"\n{slowdown=} {noise=} {spikes=} {drift=}: {found}, {np.mean(rounds):.1f} rounds")
    return found


@pytest.mark.parametrize(
    "machine", [{}, {"noise": 0.02}, {"noise": 0.03, "spikes": 0.03, "drift": 0.02}]
)
def test_identical_code_passes_and_a_quarter_more_is_caught(machine):
    assert rates(0, **machine)["passed"] >= 0.98  # an undecided run counts as a failure
    assert rates(0.25, **machine)["slower"] >= 0.95  # and is not counted as a catch


def test_a_very_noisy_machine_leaves_it_undecided():
    found = rates(0.25, noise=0.4)
    assert found["undecided"] > 0.5 and found["passed"] <= 0.05


@pytest.mark.parametrize(
    ("new", "outcome"),
    [
        ([1.05, 1.05, 1.05], "same"),
        ([1.12, 1.12, 1.12], "slower"),
        ([0.5, 0.5, 0.5], "faster"),
        ([3.0], "inconclusive"),
        ([1.0, 1.0, 9.0], "inconclusive"),
        ([1.0, 1.0, 9.0, 1.0, 1.0], "same"),
    ],
)
def test_single_cases(new, outcome):
    assert decide([1.0] * len(new), new, 0.1)[0] == outcome
