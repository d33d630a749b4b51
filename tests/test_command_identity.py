"""A command's history outlives a change of its id."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import cli, command_result, fill, gate, run

from coldwarm.history import identity
from coldwarm.history.comparison import compare
from coldwarm.history.gate import accept

SECRET = "s3cr3t"
# The name and the stored words, before and after the rules for secrets changed.
CHANGES = {
    "now hidden": (
        (f"serve-key-{SECRET}", f"serve X-Api-Key:{SECRET} -v"),
        ("serve-key-hidden", "serve X-Api-Key:<hidden> -v"),
    ),
    "now shown": (
        ("serve-max-new-token-hidden", "serve --max-new-token <hidden>"),
        ("serve-max-new-token-100", "serve --max-new-token 100"),
    ),
    "both": (
        (f"serve-hidden-{SECRET}", f"serve --max-new-token <hidden> {SECRET}"),
        ("serve-100-hidden", "serve --max-new-token 100 <hidden>"),
    ),
    "named": (("server", f"serve {SECRET}"), ("server", "serve <hidden>")),
}


def night(number, *commands, **more):
    return run(number, *(command_result(*each, **more) for each in commands))


@pytest.mark.parametrize("change", CHANGES)
def test_a_history_goes_on_when_secrets_are_hidden_otherwise(change):
    old, new = CHANGES[change]
    other = ("other", "other")
    past = [night(n, old, other) for n in range(8)]
    judgement = gate([*past, night(8, new, other)]).judge()
    assert not judgement.notes and {change.outcome for change in judgement.changes} == {"same"}
    assert compare(past[0], night(8, new, other)).passed
    slow = night(8, new, other, warm=3)
    for judgement in (gate([*past, slow]).judge(), compare(past[0], slow)):
        assert {c.id for c in judgement.regressions} == {f"exec/{new[0]}", "exec/other"}


@pytest.mark.parametrize("worse", [{"warm": 3}, {"verdict": "miss"}])
def test_what_was_accepted_under_the_old_id_holds(worse):
    old, new = CHANGES["now hidden"]
    runs = [night(n, old) for n in range(8)] + [night(8, old, **worse)]
    acceptance = accept(gate(runs).judge(), [f"exec/{old[0]}"], "")
    runs.append(night(9, new, **worse))
    assert not gate(runs).judge().passed and gate(runs, [acceptance]).judge().passed


def test_no_output_holds_an_old_id_or_flag(tmp_path):
    old, new = CHANGES["now hidden"]
    older = tuple(text.replace(SECRET, f"{SECRET}-rotated") for text in old)
    runs = [night(n, old if n > 3 else older, env={"HEADER": SECRET}) for n in range(8)]
    fill(tmp_path, [*runs, night(8, new, warm=3, env={"HEADER": "<hidden>"})])
    for words in (
        ["check", tmp_path, "--all"],
        ["check", tmp_path, "--accept", "exec/serve-key-s3"],
        ["compare", min(tmp_path.iterdir()), tmp_path, "--format", "json"],
        ["report", tmp_path, "--html", "-"],
        ["export", tmp_path, "--format", "csv"],
    ):
        done = cli(*words)
        assert new[0] in done.stdout + done.stderr and SECRET not in done.stdout + done.stderr


def test_each_variant_finds_its_own_history():
    def variants(name, words):
        return [
            command_result(f"{name}-{v}", words, warm=warm, env={"V": v})
            for v, warm in (("a", 2), ("b", 5))
        ]

    old, new = CHANGES["now hidden"]
    runs = [run(n, *variants(*old)) for n in range(8)] + [run(8, *variants(*new)[::-1])]
    assert {change.outcome for change in gate(runs).judge().changes} == {"same"}


def test_ids_that_run_side_by_side_or_differ_otherwise_stay_apart():
    old, new = CHANGES["now hidden"]
    assert gate([night(0, old), night(1, old, new)]).history.renamed == {}
    assert (
        gate([night(0, old), night(1, ("q", "serve X-Api-Key:<hidden> -q"))]).history.renamed == {}
    )
    hidden, shown = CHANGES["now shown"]
    either = night(1, shown, ("serve-200", "serve --max-new-token 200"))
    assert gate([night(0, hidden), either]).history.renamed == {}


@given(st.text("ab =", max_size=20), st.data())
def test_one_word_matches_itself_however_it_is_hidden(text, data):
    def hide(word):
        start = data.draw(st.integers(0, len(word)))
        return f"{word[:start]}<hidden>{word[data.draw(st.integers(start, len(word))) :]}"

    hidden = hide(text)
    assert identity.same_text(text, hidden) and identity.same_text(hidden, text)
    assert not identity.same_text(f"x{hidden}", f"y{text}")
    assert not identity.same_text(f"{hidden}x", f"{hide(text)}y")
    word = text.replace(" ", "")
    assert identity.same_text(hide(word), hide(word))


def test_an_edit_that_gives_a_command_a_new_id_does_not_hide_a_lost_hit():
    past = [night(n, ("serve.py", "python serve.py")) for n in range(3)]
    edited = ("serve.py---no-cache", "python serve.py --no-cache")
    runs = [*past, night(3, edited, verdict="miss"), night(4, edited, verdict="miss")]
    for judgement in (gate(runs[:4]).judge(), gate(runs).judge()):
        (change,) = judgement.regressions
        assert (change.detail, change.changed_with) == ("hit -> miss", ["an edit of the command"])
    assert gate([*past, night(3, edited, warm=9)]).judge().passed
    for another_job in (("train.py", "python train.py"), ("mine", edited[1])):
        assert gate([*past, night(3, another_job, verdict="miss")]).judge().passed
