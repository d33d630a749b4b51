"""Secrets are hidden by name, by form and by value, and all else stays as it is."""

import base64
import dataclasses
import json
import shlex
import string
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldwarm.evidence.model import Evidence, File
from coldwarm.hook.shorten import shorten
from coldwarm.protocol import events
from coldwarm.redact import HIDDEN, Secrets
from coldwarm.results.findings import Finding
from coldwarm.results.model import Check, Result, Run

VALUES = st.text(string.ascii_letters + string.digits + "_-", min_size=6).map("zq7{}x".format)
NAMED = [
    "prog --api-key @ --fast",
    "prog --api-key='@'",
    'prog --hf_token \\\n  "@"',
    "MY_TOKEN=@ prog",
    "export PGPASSWORD='@'; prog",
    "SECRET_KEY_BASE=@",
    "curl -H 'X-Api-Key: @' localhost",
    "curl -H X-Auth-Token:@ localhost",
    'curl -H "Authorization: Basic @" localhost',
    "curl -s -u me:@ localhost",
    "authorization: Bearer @",
    "Cookie: theme=dark; session=@",
    '{"model": "m", "api_key": "@"}',
    '{\\"clientSecret\\":\\"@\\"}',
    "{'password': '@', 'n': 1}",
    "Config(model='m', token='@')",
    "os.environ['HF_TOKEN'] = '@'",
    "Command '['prog', '--api-key', '@']' failed",
    "db.password: @",
    "http://localhost/v1?n=1&key=@&m=2",
    "http://localhost/v1?sig=@",
    "redis://user:@@localhost/0",
]
FORMS = [
    "hf_" + "aB" * 17,
    "sk-proj-" + "a1B_" * 10,
    "ghs_" + "a1" * 18,
    "glpat-" + "a1B" * 7,
    "AKIA" + "A1" * 8,
    "AIza" + "a1B-x" * 7,
    "eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2lnbg",
    "-----BEGIN RSA PRIVATE KEY-----\nbm90IGEga2V5\n-----END RSA PRIVATE KEY-----",
]
ORDINARY = [
    "prog --max-new-tokens 100 --max-new-token 100 --max-new-token=100 --token 64",
    "prog --cache-key-tag v1 --cache-key abcdef123456 --tokenizer gpt2 --sort-key latency",
    "prog --eos-token END --pad-token-id 50256 --token-file /run/t --no-auth serve.py",
    "prog --use-auth-token --model m",
    "python hf_Llama3_8B_instruct_bench.py",
    "python hf_transformers_benchmark.py http://auth:8080/health",
    'prog --api-key "$API_KEY" --token $(cat t) TOKEN=${T}',
    "TOKENIZERS_PARALLELISM=false MAX_TOKENS=7 SSH_AUTH_SOCK=/run/agent prog",
    """python -c 'sorted(x, key=len); f(token=os.environ["T"]); print("token:", 1, "x")'""",
    "key-changed: sort key=name",
    "cache key: f3xk2m5q7abcdefghijklmnop, post_grad_custom_post_pass: MyPass12345",
    "Unexpected token: name. InvalidTokenError: expired1234",
    """'{"key": "abcdef123456", "max_tokens": 16}'""",
]


@given(VALUES)
def test_a_named_secret_is_hidden_and_then_known(secret):
    for template in NAMED:
        text = template.replace("@", secret, 1)
        assert Secrets().text(text) == template.replace("@", HIDDEN, 1) or (
            template.startswith(("redis", "Cookie")) and secret not in Secrets().text(text)
        )
        words = ["sh", "-c", text, secret]
        shown = Secrets(commands=[words]).command(words)
        assert secret not in " ".join(shown) or (len(secret) < 12 and "Cookie" in text)


@pytest.mark.parametrize("secret", FORMS)
def test_a_secret_is_known_by_its_form(secret):
    assert Secrets().text(f"401 for {secret} here") == f"401 for {HIDDEN} here"
    assert secret not in Secrets().text(f"one\\n{secret}")


@pytest.mark.parametrize("line", ORDINARY)
def test_what_only_sounds_secret_stays(line):
    for words in (shlex.split(line), ["sh", "-c", line]):
        secrets = Secrets({"PWD": "/nowhere/prog", "TOKEN": "1"}, commands=[words])
        assert secrets.command(words) == words
    assert secrets.text(line) == line


@pytest.mark.parametrize(
    "line",
    [
        "serve --api-key <hidden> --password=<hidden> --port 1",
        "env HF_TOKEN=<hidden> serve redis://<hidden>@host/0",
        "curl -H 'Authorization: Bearer <hidden>' 'http://host/?token=<hidden>&n=1'",
        "sh -c 'TOKEN=<hidden> serve --fast'",
    ],
)
def test_a_command_that_was_hidden_rightly_keeps_its_id(line):
    """Each line is as the first release stored it."""
    words = shlex.split(line.replace("//<hidden>", "//u:pw9876").replace(HIDDEN, "abc123abc"))
    assert Secrets(commands=[words]).command(words) == shlex.split(line)


@given(st.text(min_size=4).map("Zq{}7x".format))
def test_a_known_value_is_hidden_in_each_spelling(secret):
    secrets = Secrets({"MY_TOKEN": secret})
    for spelt in (secret, repr(secret), json.dumps(secret), quote(secret), shlex.quote(secret)):
        assert "Zq" not in secrets.text(f"401 for {spelt}.")


def test_the_password_within_a_header_or_a_url_is_known():
    basic = "Basic " + base64.b64encode(b"me:hunter22").decode()
    secrets = Secrets({"Authorization": basic, "CACHE": "redis://me:p%40ssw0rd@host"})
    assert secrets.text("hunter22 and p@ssw0rd") == f"{HIDDEN} and {HIDDEN}"


PIECES = [*NAMED, *FORMS, *" =:'\"\\\n@-", HIDDEN, "...", "hidden", "abc123abc", "token", "://"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_hiding_twice_changes_nothing(text):
    secrets = Secrets({"A_TOKEN": "abc123abc", "B_TOKEN": "hidden"})
    assert secrets.text(secrets.text(text)) == secrets.text(text)


@given(st.integers(4, 27))
def test_what_a_cut_leaves_of_a_secret_is_hidden(size):
    secret = "correct horse battery staple"
    secrets = Secrets({"PASSWORD": secret})
    assert secrets.cut_text(f"got {secret[:size]}") == f"got {HIDDEN}"
    assert secrets.cut_text(f"{secret[-size:]} is wrong") == f"{HIDDEN} is wrong"
    assert secrets.text(f"({secret[:size]}...{secret[-size:]})") == f"({HIDDEN}...{HIDDEN})"
    assert secrets.text(shorten(f"got {secret} {'x ' * 200}", size + 4)).startswith(f"got {HIDDEN}")


@given(st.sampled_from([*FORMS, "redis://me:pw9876@host"]), st.integers(5, 60))
def test_the_worker_cuts_no_form_in_two(secret, width):
    shown = Secrets().text(shorten(f"got {secret.replace(chr(10), ' ')} {'x ' * 200}", width))
    assert shown.startswith((f"got {HIDDEN}", f"got redis://{HIDDEN}@", "got -----BEGIN"))
    assert "bm90" not in shown


@pytest.mark.parametrize(
    "piece",
    ["a", "token=", "token:", "--token ", "sk-", "eyJ-", "://a@", "curl ", 'token=" ', "abc1..."],
)
def test_a_long_text_of_near_misses_is_no_trouble(piece):
    """A search that went back over the text would take minutes."""
    text = piece * (2**18 // len(piece)) + "\nabc123abc"
    assert Secrets({"TOKEN": "abc123abc"}).text(text).endswith(HIDDEN)


def test_a_record_loses_its_secrets_and_keeps_what_is_matched():
    secrets = Secrets({"TOKEN": "abc123abc", "A_PASSWORD": "timeout", "B_PASSWORD": "different"})
    span = events.Span(part="imports", began=0)
    key = {"salt": ("1", "is abc123abc")}
    evidence = Evidence(
        status="timeout",
        error="401 for abc123abc",
        spans=(span,),
        processes=(events.ProcessStarted(ppid=1, argv=("prog", "--token", "two words")),),
        lookups=(events.Lookup(layer="l", outcome="hit", key="abc123abc", components=key),),
        written=(File(path="c/abc123abc", cache="c", layer="l"),),
        answers=events.Answers(
            checks=[{"against": "cold", "outcome": "different", "detail": "abc123abc"}]
        ),
    )
    hidden = secrets.tree(evidence)
    assert (hidden.status, hidden.error) == ("timeout", f"401 for {HIDDEN}")
    assert hidden.spans is evidence.spans and hidden.written is evidence.written
    assert hidden.processes[0].argv == ("prog", "--token", HIDDEN)
    components = {"salt": ("1", f"is {HIDDEN}")}
    assert hidden.lookups[0] == dataclasses.replace(evidence.lookups[0], components=components)
    assert hidden.answers.checks == [{"against": "cold", "outcome": "different", "detail": HIDDEN}]
    assert secrets.tree(hidden) is hidden

    result = Result(
        id="timeout/timeout",
        status="timeout",
        env={"API_KEY": "short", "GONE": None},
        checks=[Check(against="cold", outcome="different", detail="abc123abc")],
        findings=[Finding(code="key-changed", message="", advice="", lines=["- c/abc123abc"])],
    )
    run = secrets.tree(Run(run_id="1", started="", labels={"x": "abc123abc"}, results=[result]))
    (shown,) = run.results
    assert "abc123abc" not in repr(run) and shown.env == {"API_KEY": HIDDEN, "GONE": None}
    assert (shown.id, shown.name, shown.status) == ("timeout/timeout", "timeout", "timeout")
    assert shown.checks[0].outcome == "different" and result.env["API_KEY"] == "short"
