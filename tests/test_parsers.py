"""The small readers and writers of the core."""

import json
import math
import os
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldwarm.hook import log
from coldwarm.judge.key_diff import LINE_WIDTH, differing_lines
from coldwarm.launch.builds import compilation
from coldwarm.launch.gather import read_events
from coldwarm.launch.supervisor import stream, tree
from coldwarm.protocol import events
from coldwarm.redact import Secrets
from coldwarm.results import files

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(VALUES)
def test_the_hook_writes_json_on_one_line(value):
    text = log._line(value)
    assert json.loads(text) == value and "\n" not in text


def test_the_hook_writes_what_json_cannot_hold():
    assert json.loads(log._line([math.nan, -math.inf, "a\udcff"])) == [None, None, "a\\udcff"]


def test_a_name_that_is_not_utf_8_has_one_spelling_in_which_a_secret_is_known():
    name = os.fsdecode(b"sesame\xff")
    spellings = {json.loads(log._line(name)), json.loads(files.encode(name)), tree.printable(name)}
    assert spellings == {tree.printable(b"sesame\xff")} == {"sesame\\udcff"}
    assert Secrets({"API_TOKEN": name}).text(*spellings) == "<hidden>"


def test_a_damaged_event_blinds_and_one_cut_by_a_kill_does_not(tmp_path):
    path = tmp_path / "events"
    path.write_text('{"event":"Mark","name":"done"}\n{"event":"Lookup"}\n{"event":"ma')
    mark, damaged = read_events(path)
    assert (mark.name, type(damaged)) == ("done", events.MissingEvidence)


@pytest.mark.parametrize(
    ("command", "built"),
    [
        ("g++ /k/a.main.cpp -shared -include /k/h.h -o /k/a.so", ("/k/a.main.cpp", "/k/a.so")),
        ("/usr/bin/x86_64-linux-gnu-gcc-12 -c a.c", ("/cwd/a.c", None)),
        ("g++ -x c++-header h.h -o h.h.gch", ("/cwd/h.h", "/cwd/h.h.gch")),
        ("ptxas --gpu-name=sm_90a /t/k.ptx -o /t/k.o", ("/t/k.ptx", "/t/k.o")),
        ("nvcc -c ../k.cu -o k.o", ("/k.cu", "/cwd/k.o")),
        ("g++ --version", None),
        ("g++ -v", None),
        ("g++ -E -P h.h -o h.i", None),
        ("gcc a.o b.o -o program.c", None),
        ("gcc -Wl,-t -o /t/x -lcuda", None),
        ("gcc -x c - -o /dev/null", None),
        ("which nvcc", None),
        ("cat g++ a.c", None),
    ],
)
def test_what_counts_as_a_build(command, built):
    assert compilation(shlex.split(command), "/cwd") == built


@given(st.lists(st.text()), st.sampled_from(["--version", "-E"]))
def test_asking_is_never_a_build(words, flag):
    assert compilation(["g++", *words, flag, "a.c"], "/") is None


@given(st.binary(max_size=300), st.binary(max_size=300), st.integers(1, 50))
def test_a_ready_line_is_found_however_output_is_cut(before, after, size):
    output = before + b"\nserver up\r\n" + after
    reader = stream.Stream(os.devnull, "^server up$", digest=False)
    assert any(reader.feed(output[i : i + size]) for i in range(0, len(output), size))


LINES = st.lists(st.text("abc ", min_size=1).map(lambda text: f"<{text}>"), max_size=30)


@given(LINES, LINES, st.integers(0, 400))
def test_a_diff_is_cut_down_to_what_differs(head, tail, padding):
    old, new = (
        "\n".join([*head, "p" * padding + word + "q" * padding, *tail]) for word in ("OLD", "NEW")
    )
    removed, added = differing_lines(old, new)
    assert removed.startswith("-") and "OLD" in removed and "NEW" in added
    assert len(removed) <= LINE_WIDTH + 2


@given(st.text("abcXYZ0189_", min_size=8).map("zq{}".format))
def test_secrets_are_hidden_wherever_they_stand(secret):
    redact = Secrets()
    shown = [
        redact.variable("AWS_SECRET_ACCESS_KEY", secret),
        redact.variable("db_password", secret),
        redact.variable("CACHE", f"redis://user:{secret}@host/0"),
        redact.variable("FLAGS", f"--fast --token={secret}"),
        Secrets({"WANDB_API_KEY": secret}).text(f"401 for {secret}"),
        *redact.command(["serve", "--api-key", secret, f"HF_TOKEN={secret}"]),
    ]
    assert secret not in " ".join(shown)


@pytest.mark.parametrize(
    "name",
    ["TORCH_COMPILE_CACHE_KEY_TAG", "TOKENIZERS_PARALLELISM", "TIKTOKEN_CACHE_DIR", "MAX_TOKENS"],
)
def test_settings_that_only_sound_secret_are_shown(name):
    assert Secrets().variable(name, "value") == "value"
