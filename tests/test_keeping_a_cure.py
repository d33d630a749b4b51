"""The rule that keeps a cure, on made-up timings."""

import random

import pytest

from coldwarm.experiments.tuning.decision import StartTimes, decide, noise


def start(done, ready=None, first=None, busy=None, call=None, exits=False):
    steady = {"shape": call} if call else {}
    ready = ready or done
    return StartTimes(done, ready, first or done, busy or ready, steady, exits)


def starts(count, done, **more):
    return [start(done, **more) for _ in range(count)]


TABLE = {
    "one round settles a large gain": (starts(1, 20), starts(1, 10), {}, "kept"),
    "one round does not settle a small gain": (starts(1, 10), starts(1, 8.5), {}, None),
    "nor does it keep one when time is up": (
        starts(1, 10),
        starts(1, 8.5),
        {"last": True},
        "no-gain",
    ),
    "three rounds settle it": (starts(3, 10), starts(3, 8.5), {}, "kept"),
    "a gain under 2% never counts": (starts(5, 100), starts(5, 98.5), {}, "no-gain"),
    "nor does one under 0.1 s": (starts(5, 0.3), starts(5, 0.22), {}, "no-gain"),
    "a loss ends the contest early": (starts(2, 10), starts(2, 10.1), {}, "no-gain"),
    "a cost that stays ends it at once": (
        starts(1, 10),
        starts(1, 9),
        {"cost_fell_s": 0},
        "no-gain",
    ),
    "a gain in doubt needs more rounds": (starts(2, 10), starts(2, 9.2), {}, None),
    "unless its cost fell too": (starts(2, 10), starts(2, 9.2), {"cost_fell_s": 0.8}, "kept"),
    "or time is up and its cost fell": (
        [start(9.4), start(10.6)],
        [start(8.6), start(9.8)],
        {"cost_fell_s": 1, "last": True},
        "kept",
    ),
    "but not if the start gained little of that": (
        [start(9.4), start(10.6)],
        [start(9.1), start(10.3)],
        {"cost_fell_s": 1, "last": True},
        "no-gain",
    ),
    "work that moves past ready": (starts(2, 10), starts(2, 10, ready=5), {}, "deferred"),
    "a later first response": (starts(2, 20, first=5), starts(2, 10, first=9), {}, "deferred"),
    "work that moves into the exit": (
        starts(3, 10, exits=True),
        starts(3, 5, ready=10, exits=True),
        {},
        "deferred",
    ),
    "a longer wait for idle workers": (
        starts(1, 10, exits=True),
        starts(1, 5, ready=10, busy=5, exits=True),
        {},
        "kept",
    ),
    "a shorter exit": (
        starts(2, 5, ready=10, exits=True),
        starts(2, 5, exits=True),
        {},
        "exit-only",
    ),
    "slower calls": (starts(3, 10, call=0.1), starts(3, 5, call=0.13), {}, "slower-steady"),
    "slower calls in one round": (starts(1, 10, call=0.1), starts(1, 5, call=0.13), {}, None),
    "calls that are a little slower": (
        starts(1, 10, call=0.1),
        starts(1, 5, call=0.11),
        {},
        "kept",
    ),
    "calls that can no longer be made": (
        starts(3, 10, call=0.1),
        starts(3, 5),
        {},
        "slower-steady",
    ),
}


@pytest.mark.parametrize("case", TABLE)
def test_the_rule(case):
    old, new, more, expected = TABLE[case]
    found = decide(old, new, noise([old, new]), **more)
    assert (found and found.outcome) == expected


def share_kept(gain, spread, names_its_cost, contests=1000, most_rounds=5):
    """Of simulated contests on starts of 10 s. The cure's own cost is 2 s, with the same noise."""
    rng, kept = random.Random(1), 0
    for _ in range(contests):
        old, new, fell, found = [], [], [], None
        while not found:
            slow = [rng.lognormvariate(0, spread) for _ in "12"]
            old.append(start(10 * slow[0])), new.append(start(10 * (1 - gain) * slow[1]))
            fell.append(2 * slow[0] - max(2 - 10 * gain, 0) * slow[1])
            fell_s = sum(fell) / len(fell) if names_its_cost else None
            found = decide(
                old, new, noise([old, new]), cost_fell_s=fell_s, last=len(old) == most_rounds
            )
        kept += found.outcome == "kept"
    return kept / contests


@pytest.mark.parametrize("names_its_cost", [False, True])
@pytest.mark.parametrize(("spread", "most"), [(0.03, 0.02), (0.08, 0.08)])
def test_a_placebo_is_seldom_kept(spread, most, names_its_cost):
    assert share_kept(0, spread, names_its_cost) <= most
    assert share_kept(0, spread, names_its_cost, most_rounds=3) <= most


@pytest.mark.parametrize(("spread", "least"), [(0.03, 0.99), (0.08, 0.9)])
def test_a_gain_of_a_fifth_is_nearly_always_kept(spread, least):
    assert share_kept(0.2, spread, names_its_cost=True, contests=300) >= least
