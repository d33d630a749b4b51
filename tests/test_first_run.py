"""When a cold start is thrown away for work that a machine does only once."""

import dataclasses

import pytest
from recordings import load

from coldwarm.judge import first_run

MIB = 1 << 20


@pytest.fixture
def loss(monkeypatch):
    """Return the loss of a cold start of `cold_s` whose imports took `extra_s` longer."""
    real = load("numba-cpu")["cold"][0]

    def find(cold_s, extra_s, read=0, made_once=(), runs=1):
        ends = {"ready": real.spawned + cold_s, "exited": real.spawned + cold_s}
        cold = dataclasses.replace(real, disk_read_bytes=read, **ends)
        warm = dataclasses.replace(real, disk_read_bytes=0)
        monkeypatch.setattr(
            first_run, "parts", lambda start: {"imports_s": 1 + extra_s * (start is cold)}
        )
        found = first_run.largest_loss(cold, warm, made_once)
        return found and ("reported" if found.is_tolerated(cold, runs) else "discarded")

    return find


@pytest.mark.parametrize(
    ("start", "outcome"),
    [
        ({"cold_s": 10, "extra_s": 0.4, "read": 900 * MIB}, None),
        ({"cold_s": 10, "extra_s": 0.6, "read": 900 * MIB}, "discarded"),
        ({"cold_s": 10, "extra_s": 0.6}, None),  # noise, since nothing was read from disk
        ({"cold_s": 25, "extra_s": 3, "read": 900 * MIB}, "reported"),
        ({"cold_s": 25, "extra_s": 3, "read": 900 * MIB, "runs": 3}, "discarded"),
        ({"cold_s": 10, "extra_s": 0.1, "made_once": ["/w/model.bin"]}, None),
        ({"cold_s": 25, "extra_s": 9, "made_once": ["/w/model.bin"]}, "discarded"),
    ],
)
def test_only_measured_seconds_spoil_a_cold_start(loss, start, outcome):
    assert loss(**start) == outcome
