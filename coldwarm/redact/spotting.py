"""Where a text or a command holds a secret, by the name before it or by its form.

Each search takes time in proportion to the text's length.
"""

import os
import re
from collections.abc import Iterator, Sequence

from coldwarm.redact.names import could_be_secret, is_secret, secret_word

HIDDEN = "<hidden>"
Span = tuple[int, int]

_PREFIXED = re.compile(
    r"(?:(?<![A-Za-z_])|(?<=\\[nt]))"
    r"(?:hf_|sk-|[sr]k_(?:live|test)_|gh[opsur]_|github_pat_|glpat-|xox[abeprs]-|xapp-|npm_"
    r"|pypi-|nvapi-|gsk_|xai-|wandb_v1_|ya29\.)[\w-]{16,}+"
)
# A real token looks random, unlike the name hf_transformers_benchmark.py.
_RANDOM = re.compile(r"[^\W_]{16}|^(?!hf_)(?=.*\d)(?=.*[A-Z]).{24}|^xox")
_FORMS = tuple(
    re.compile(pattern)
    for pattern in (
        r"://([^/\s@\"]++(?:@[^/\s@\"',?]++(?=@))*+)@",  # A URL has a user and a password.
        r"(A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35})",
        r"(eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{2,}+(?:\.[\w-]++)*+)",  # This is a JSON web token.
        r"Bearer +(?![$<{]|tokens?\b|auth)([^\s\"'\\]+)",
        r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----.*?(?:-----END [A-Z ]+-----|\Z))",
        r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]+)",
        r"[?&](?:sig|[Ss]ignature|X-Amz-Signature|X-Goog-Signature)=([^\s&\"']+)",
        r"curl [^\n]{0,300}?(?<= )(?:-u|--user) +[\"']?[^\s:\"']{1,99}:(?!\$)([^\s\"']+)",
    )
)
_HINTS = ("key", "token", "secret", "pass", "auth", "cookie", "cred", "pat", "dsn", "hook", "pwd")
_NAME = re.compile(
    r"(?<![\w-])(?P<name>[\w-]{3,100}+)(?P<quote>\\?[\"']\]?)?"
    r"(?P<sign>[ \t]{0,8}(?:=(?!=)|==(?= ?[\"'])|:(?!:))[ \t]{0,8}"
    r"|(?<=[\"']), ?|[ \t]++(?:\\\n[ \t]*+)?)"
)
_QUOTED = re.compile(
    r"""\[?b?(?:"((?:[^"\\\n]|\\.)*+)|'((?:[^'\\\n]|\\.)*+)|\\"((?:[^\\\n]|\\[^"])*+))"""
)
_BARE = re.compile(r"[^\s&;\"'\\]++")
_REST_OF_HEADER = re.compile(r"[^\n\"'\\]++")
_SCHEME = re.compile(r"(?i:basic|bearer|token|digest|negotiate|api-?key) +")
# These match code that fetches a secret, and the port of a host that has a name such as "auth".
_CODE = re.compile(r"\$[({]|`|[{(]|\w{1,40}(?:\.\w{1,40}){1,5}[(\[]|\w{1,40}[(\[][\"')]")
_PORT = re.compile(r"\d{1,5}(?![\w-])")
_FLAG = re.compile(r"--[a-z][\w-]*(=.*)?|-[a-zA-Z]|:::|[|<>]+", re.DOTALL)
_PROSE = re.compile(r"is|was|must|and|or|to|in|for|with|not|needs|requires|takes|option|flag")
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)


def in_text(text: str) -> Iterator[Span]:
    for match in _PREFIXED.finditer(text):
        if _RANDOM.search(match[0]):
            yield match.span()
    for form in _FORMS:
        for match in form.finditer(text):
            yield match.span(1)
    lowered, done = text.lower(), 0
    if any(hint in lowered for hint in _HINTS):
        for match in _NAME.finditer(text):
            if match.end() > done and secret_word(match["name"]) and (span := _value(match)):
                done = span[1]
                yield span


def in_words(words: Sequence[str]) -> Iterator[list[Span]]:
    """Yield the secrets' spans in each word of a command. A value is hidden with its spaces."""
    curl = any(os.path.basename(word) == "curl" for word in words)
    for before, word in zip(["", *words], words, strict=False):
        follows_flag = re.fullmatch(r"-[\w.-]+", before) and not _FLAG.fullmatch(word)
        assigned = _ASSIGNMENT.fullmatch(word)
        if follows_flag and is_secret(before, word):
            yield [(0, len(word))]
        elif curl and before in ("-u", "--user") and word.partition(":")[2]:
            yield [(word.index(":") + 1, len(word))]
        elif assigned and _is_one_secret(before, *assigned.groups()):
            yield [assigned.span(2)]
        else:
            yield list(in_text(word))


def mistyped(words: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yield each secret's name in a command line that was refused, with whatever follows it."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        for name in re.finditer(r"([\w-]++)(?:\W++|$)", word):
            if secret_word(name[1], prose=name[1].isalpha() and not name[1].isupper()):
                yield {name[1]: word[name.end() :] or ("" if following[:1] == "-" else following)}
                break


def _is_one_secret(before: str, name: str, value: str) -> bool:
    """Return whether the whole value is a secret, not a script or query that begins with one."""
    flag = name.startswith("-")
    alone = flag or before in ("env", "-e", "--env") or not re.search(r"\s|[&;]\w+=", value)
    word = secret_word(name, not (flag or name.isupper()))
    script = re.fullmatch(r"-[a-z]?c", before) and re.search(r"[\s;|&]", value)
    return alone and not script and word is not None and could_be_secret(word, value)


def _value(match: re.Match[str]) -> Span | None:
    """Return the span of the secret after this name, if there is one."""
    text, name, sign, start = match.string, match["name"], match["sign"].strip()[:1], match.end()
    flag = name.startswith("-")
    header = sign == ":" and bool(re.match(r"[A-Z]\w*-|x-|(?i:authorization|cookie)$", name))
    query = sign == "=" and text[match.start() - 1 : match.start()] in ("?", "&")
    word = secret_word(name, not (flag or header or query or name.isupper()))
    if not word or (sign not in ("=", ":") and not flag) or _CODE.match(text, start):
        return None
    quoted = _QUOTED.match(text, start)
    if quoted:
        start, end = quoted.span(quoted.lastindex or 0)
        if text[start : start + 1] in " ,)+;":  # That quote closed a string.
            return None
    elif match["sign"] == "= " or (match["sign"] == ":" and _PORT.match(text, start)):
        return None
    scheme = _SCHEME.match(text, start)
    start = scheme.end() if scheme else start
    if not quoted:
        whole_line = word in ("authorization", "cookie") and match["sign"] == ": "
        if not (bare := (_REST_OF_HEADER if whole_line else _BARE).match(text, start)):
            return None
        end = start + len(bare[0].rstrip(",.)]} "))
    value = text[start:end]
    if len(value) > 64:
        return start, end
    if not could_be_secret(word, value) or _CODE.match(value) or _FLAG.fullmatch(value):
        return None
    if flag and sign != "=" and _PROSE.fullmatch(value):
        return None
    if sign == ":" and not (header or match["quote"]):  # "Unexpected token: name" is a sentence.
        setting = "_" in name and match["sign"] != ":"
        if not (setting or len(value) >= 16 or (len(value) >= 6 and re.search(r"\d", value))):
            return None
    return start, end
