"""Whether a name says that its value is a secret."""

import functools
import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These count at the end of a longer word too, as in PGPASSWORD.
_ENDINGS = ("password", "passwd", "passphrase", "secret", "apikey", "accesskey", "secretkey")
_STRONG = _set("authorization cookie credential credentials dsn webhook secrets")
# Programs use these for much else, so in running text they need a word of `_GRANTS` beside them.
_WEAK = _set("key keys pass pat auth pwd")
_GRANTS = _set("""access account admin api app auth aws basic client db deploy encryption github
    hmac license master mysql private redis secret service session signing smtp ssh subscription
    user x""")
# After a secret word, these mean that the value is only about a secret, as in TOKEN_FILE.
_ABOUT = _set("""budget cache changed column count dim dir enabled endpoint error exception field
    file filename format helper ids len length limit max method mode name names padding parallelism
    path paths prefix provider required scheme size sock socket stdin tag timeout ttl type value""")
# Before a secret word, these give it an ordinary meaning, as in EOS_TOKEN.
_ORDINARY = {
    "token": _set("""bos cls decoder end eod eos first image last mask max min new next num pad per
        sep special start stop think unk"""),
    "key": _set("""cache config data dict dispatch foreign graph group hash image index input json
        kernel label lookup metric output partition primary prng prompt pub public random rng shard
        sort text"""),
    "pass": _set("backward compiler custom forward fusion graph hlo llvm one post pre single two"),
}
_SWITCHES = _set("allow ask disable enable ignore no require skip use without")
_PLAIN_VALUES = _set("true false none null nil yes no on off auto 0 1") | {""}
_COUNT = re.compile(r"-?\d{1,5}(\.\d+)?[kKmM]?")
_VARIABLE = re.compile(r"\$[A-Z_][A-Z0-9_]*|\$\{\w+\}|\{\w*\}|\$\([\w/].*")


@functools.lru_cache(maxsize=4096)
def secret_word(name: str, prose: bool = False) -> str | None:
    """Return the word that marks this name as a secret's. `prose` is for names in running text."""
    words: list[str] = [word.lower() for word in _WORD.findall(name)]
    if not words or words[0] in _SWITCHES or name == "PWD":
        return None
    for index, word in enumerate(words):
        before, after = words[index - 1] if index else "", words[index + 1 :]
        if word.endswith("token") and word != "tiktoken":
            word = "token"
        elif not (word in _STRONG or word in _WEAK or word.endswith(_ENDINGS)):
            continue
        if before in _ORDINARY.get(word, ()) or (word == "token" and after == ["id"]):
            continue
        if _ABOUT.intersection(after) and (word == "key" or after != ["value"]):
            continue
        if word in _WEAK and (prose or word == "keys") and before not in _GRANTS:
            continue
        return word
    return None


def could_be_secret(word: str, value: str) -> bool:
    """Return False for a switch, a count or a reference. `word` comes from `secret_word`."""
    if value.lower() in _PLAIN_VALUES or _VARIABLE.fullmatch(value):
        return False
    return not (_COUNT.fullmatch(value) and word in ("token", "key", "pass"))


def is_secret(name: str, value: str) -> bool:
    word = secret_word(name)
    return word is not None and could_be_secret(word, value)
