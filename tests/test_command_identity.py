"""A command's verdict outlives an edit that changes its id."""

import pytest
from made_runs import command_result, gate, run

SERVE = ("serve.py", "python serve.py")


def night(number, *commands, **more):
    return run(number, *(command_result(*each, **more) for each in commands))


def test_an_edit_that_gives_a_command_a_new_id_does_not_hide_a_lost_hit():
    past = [night(n, SERVE) for n in range(3)]
    edited = ("serve.py---no-cache", "python serve.py --no-cache")
    runs = [*past, night(3, edited, verdict="miss"), night(4, edited, verdict="miss")]
    for judgement in (gate(runs[:4]).judge(), gate(runs).judge()):
        (change,) = judgement.regressions
        assert (change.detail, change.changed_with) == ("hit -> miss", ["an edit of the command"])
    assert gate([*past, night(3, edited, warm=9)]).judge().passed
    for another_job in (("train.py", "python train.py"), ("mine", edited[1])):
        assert gate([*past, night(3, another_job, verdict="miss")]).judge().passed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SERVE, ("serve.py-a-1-b-2-c-3", "python serve.py -a 1 -b 2 -c 3")),
        (("vllm-serve-a", "vllm serve a"), ("env-A-1-vllm-serve-b", "env A=1 vllm serve b")),
        (("serve-key-s3cr3t", "serve key:s3cr3t"), ("serve-key-hidden", "serve key:<hidden>")),
    ],
)
def test_a_lost_hit_alarms_however_large_the_edit(old, new):
    runs = [night(0, old), night(1, new, verdict="miss", env={"ALSO": "new"})]
    assert [change.detail for change in gate(runs).judge().regressions] == ["hit -> miss"]


def test_each_variant_is_held_to_its_own_verdict():
    def variants(name, words):
        verdicts = {"a": "hit", "b": "miss"}.items()
        return [command_result(f"{name}-{v}", words, verdict=e, env={"V": v}) for v, e in verdicts]

    edited = variants("serve.py-v", "python serve.py -v")
    judgement = gate([run(0, *variants(*SERVE)), run(1, *edited)]).judge()
    assert not [change for change in judgement.changes if change.subject == "verdict"]


def test_a_command_that_runs_beside_another_is_no_edit_of_it():
    slow = command_result("serve.py---no-cache", "python serve.py --no-cache", verdict="miss")
    assert gate([night(0, SERVE), run(1, command_result(*SERVE), slow)]).judge().passed


def test_a_flag_that_is_hidden_now_is_not_shown_as_it_was():
    old = night(0, SERVE, env={"HEADER": "s3cr3t"})
    judgement = gate([old, night(1, SERVE, env={"HEADER": "<hidden>"}, verdict="miss")]).judge()
    assert judgement.regressions and "s3cr3t" not in repr(judgement)
