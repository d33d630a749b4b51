"""The rules of the first release. The ids and hashes in its stores come from them."""

import re
from collections.abc import Mapping, Sequence

HIDDEN = "<hidden>"
SECRET_NAME = re.compile(
    r"((?<!TIK)TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|COOKIE|APIKEY)(?![A-Z])"
    r"|(^|[_-])(AUTH|AUTHORIZATION|PASS|PAT|DSN|WEBHOOK)($|[_-])|(^|[_-])KEY($|[_-](?!TAG))",
    re.IGNORECASE,
)
SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s@]+(?=@)"  # the user and password of a URL
    r"|\b(hf_|sk-|ghp_|github_pat_|xox[bp]-)[\w-]{16,}"
    r"|(?<=Bearer )\S+"
)
ASSIGNMENT = re.compile(r"([\w-]+)=([^\s&;]+)")
SHORTEST_SECRET = 6


def text(value: str, env: Mapping[str, str] | None = None) -> str:
    """Hide what looks like a secret, and the values of the secret variables in `env`."""
    for name, secret in (env or {}).items():
        if len(secret) >= SHORTEST_SECRET and secret in value and SECRET_NAME.search(name):
            value = value.replace(secret, HIDDEN)
    value = ASSIGNMENT.sub(
        lambda m: f"{m[1]}={HIDDEN}" if SECRET_NAME.search(m[1]) else m[0], value
    )
    return SECRET_TEXT.sub(HIDDEN, value)


def variable(name: str, value: str | None) -> str | None:
    if value is None:
        return None
    return HIDDEN if SECRET_NAME.search(name) else text(value)


def command(words: Sequence[str], env: Mapping[str, str]) -> list[str]:
    def follows_secret_flag(index: int) -> bool:
        flag = words[index - 1] if index else ""
        return flag.startswith("-") and "=" not in flag and bool(SECRET_NAME.search(flag))

    return [HIDDEN if follows_secret_flag(i) else text(word, env) for i, word in enumerate(words)]
