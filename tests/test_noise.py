"""The rule for a spoiled start, on the figures that two CPUs give."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldwarm.evidence.observed import HostLoad, LoadSlice
from coldwarm.judge.noise import host_busy, judge_noise


def second(ran, waited, others, idle, stolen=0.0, throttled=0.0, in_quota=None):
    return {
        "ran_s": ran,
        "waited_s": waited,
        "others_s": others,
        "idle_s": idle,
        "stolen_s": stolen,
        "throttled_s": throttled,
        "others_in_quota_s": in_quota,
    }


def judged(seconds, until=None, **load):
    slices = tuple(LoadSlice(began=n, ended=n + 1, **each) for n, each in enumerate(seconds))
    return judge_noise(HostLoad(slices=slices, **load), 0, until or len(seconds))


QUIET = second(1, 0.004, 0.02, 0.98)
BESIDE_SIX_HOGS = second(0.29, 0.71, 1.71, 0)
EIGHT_OF_ITS_OWN = second(1.94, 6.05, 0.05, 0)
BESIDE_ONE_HOG = second(0.99, 0.01, 1, 0)


@pytest.mark.parametrize(
    ("seconds", "quota"),
    [
        ([QUIET] * 4, None),
        ([EIGHT_OF_ITS_OWN] * 4, None),
        ([BESIDE_ONE_HOG] * 4, None),
        ([EIGHT_OF_ITS_OWN, BESIDE_ONE_HOG] * 2, None),
        ([second(0.001, 0.004, 2, 0)] * 4, None),  # asleep beside hogs
        ([second(0.5, 3.5, 1, 0.5, throttled=1.4, in_quota=0.01)] * 4, 0.5),
        ([second(0.25, 1.7, 1.7, 0, throttled=0.7, in_quota=0)] * 4, 0.5),  # in bursts
        ([BESIDE_SIX_HOGS, *[QUIET] * 59], None),
    ],
)
def test_what_is_no_one_elses_doing_or_too_small_spoils_nothing(seconds, quota):
    assert judged(seconds, quota_cores=quota).spoiled is False


@pytest.mark.parametrize(
    ("each", "quota", "lost_s", "words"),
    [
        (BESIDE_SIX_HOGS, None, 2.84, "other processes kept 1.7 CPUs busy"),
        (second(1, 3, 1, 0), None, 1.9, "other processes kept 1.0 CPUs busy"),
        (second(0.7, 0, 0, 1, stolen=0.3), None, 1.2, "the hypervisor took 1.20 s"),
        (second(0.25, 0.75, 0.75, 1, throttled=1, in_quota=0.75), 1, 2.9, "a quota of 1 CPUs"),
    ],
)
def test_other_peoples_load_is_found_with_its_size(each, quota, lost_s, words):
    noise = judged([each] * 4, quota_cores=quota)
    assert noise.spoiled and noise.lost_s == pytest.approx(lost_s, rel=0.05)
    assert words in host_busy(noise).message


def test_a_short_start_may_jitter_and_load_after_the_clock_does_not_count():
    assert judged([BESIDE_SIX_HOGS], until=0.03).spoiled is False
    assert judged([QUIET, BESIDE_SIX_HOGS], until=1, suspensions=((1, 2),)).spoiled is False


def test_suspensions_count_once_and_need_no_counters():
    unknown = [{"ran_s": 0.5}] * 4
    blind = judged(unknown)
    assert (blind.spoiled, blind.lost_s, blind.waited_s, blind.stolen_s) == (None,) * 4
    noise = judged(unknown, suspensions=((1, 3), (0.5, 2), (1.5, 2.5)), slept_s=0.5)
    assert noise.spoiled and host_busy(noise).message.endswith("it was suspended for 3.00 s.")
    assert judge_noise(HostLoad(), 0, 1).spoiled is None


FIGURE = st.floats(0, 64)


@given(st.lists(st.tuples(FIGURE, FIGURE, FIGURE, FIGURE), min_size=1, max_size=5))
def test_no_more_is_lost_than_the_start_took_and_nothing_when_it_is_alone(rows):
    assert 0 <= judged([second(*row) for row in rows]).lost_s <= len(rows)
    assert judged([second(ran, waited, 0, idle) for ran, waited, _, idle in rows]).lost_s == 0
