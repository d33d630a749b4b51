"""Responses, warm against cold, and the start-up probe."""

import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from coldwarm.evidence.observed import Response
from coldwarm.judge.responses import compare_responses, describe_budget, probe_budget

FORMS = {
    "json": json.dumps,
    "events": lambda body: f": ping\r\n\r\ndata: {json.dumps(body)}\r\n\r\ndata: [DONE]\r\n\r\n",
    "lines": lambda body: f'{json.dumps(body)}\n{{"done": true}}\n',
}


def response(body, name="POST /a"):
    body = body if isinstance(body, bytes) else body.encode()
    times = dict.fromkeys(("began", "sent", "first_byte", "ended"), 0.0)
    return Response(name=name, body=body, sha256=hashlib.sha256(body).hexdigest(), **times)


def compared(warm, *colds, form=json.dumps):
    return compare_responses([response(form(warm))], [[response(form(cold))] for cold in colds])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_numbers_have_a_tolerance_and_what_varies_when_cold_raises_no_alarm(form):
    def body(n, y=0.5):
        return {"id": f"r{n}", "took_s": 2 + n * 1e-4 if n < 3 else 0.01, "y": [y + n * 1e-7, 3]}

    assert compared({"y": [0.50001, 3.0]}, {"y": [0.5, 3]}, form=form).check.outcome == "same"
    alone = compared(body(3), body(1), form=form)
    assert alone.needs_second_cold and alone.check.outcome == "unchecked"
    check, again = compared(body(3), body(1), body(2), form=form)
    assert check.outcome == "same" and "id and " in check.detail and not again
    check, again = compared(body(3, y=0.6), body(1), body(2), form=form)
    assert check.outcome == "different" and "y[0] is 0.6" in check.detail and not again


@pytest.mark.parametrize(
    ("warm", "cold", "words"),
    [
        ({"token": 50001}, {"token": 50000}, "token is 50001, not 50000"),
        ({"ok": 1}, {"ok": True}, "ok is 1, not true"),
        ({"y": float("nan")}, {"y": 1.0}, "y is NaN"),
        ({"y": 10**400}, {"y": 1.0}, "not 1.0"),
        ({"y": []}, {"y": [1]}, "y has a length of 0, not 1"),
        ({}, {"y": None}, "y is missing"),
        ({"text": "hush"}, {"text": "other"}, "text is different"),
    ],
)
def test_a_difference_is_named(warm, cold, words):
    check = compared(warm, cold, cold).check
    assert check.outcome == "different" and words in check.detail and "hush" not in check.detail


def test_text_is_compared_by_line_and_other_bytes_whole():
    def outcome(*bodies):
        return compared(*bodies, form=lambda body: body).check.outcome

    assert outcome("at 3\nyes", "at 1\nyes", "at 2\nyes") == "same"
    assert outcome("at 3\nno", "at 1\nyes", "at 2\nyes") == "different"
    assert outcome(b"\xff1", b"\xff2", b"\xff2") == "different"
    assert outcome(b"\xff1", b"\xff2", b"\xff3") == "unchecked"


def test_what_could_not_be_compared_is_never_the_same():
    one, other = response("1"), response("2", name="GET /b")
    assert compare_responses([one, other], [[one]]).check.outcome == "unchecked"
    assert compare_responses([], [[]]).check.outcome == "unchecked"
    large = replace(response("3"), body=None)
    assert compare_responses([large], [[one], [one]]).check.outcome == "unchecked"
    assert compare_responses([large], [[large]]).check.outcome == "same"


DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)


@given(DOCUMENTS, DOCUMENTS)
def test_an_answer_that_a_cold_start_gave_is_never_wrong(first, second):
    assert compared(second, first, second).check.outcome != "different"
    assert compared(second, first).check.outcome != "different"


@given(st.floats(0, 1e5))
def test_the_probe_outlasts_a_cold_start(cold_s):
    budget = probe_budget(cold_s)
    allowed_s = budget.period_s * (budget.failure_threshold - 1)
    assert 1.5 * cold_s <= allowed_s + 1e-9 <= 1.5 * cold_s + 11


def test_the_probe_is_given_in_the_words_of_kubernetes():
    assert "periodSeconds: 5 and failureThreshold: 29" in describe_budget(probe_budget(92))
