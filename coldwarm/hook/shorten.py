"""Cut texts and errors short, in such a way that the parent can still hide their secrets."""

from coldwarm.hook.table import ERROR_FOOTERS

LONGEST_WORD = 200


def without_footer(text: str) -> str:
    for footer in ERROR_FOOTERS:
        text = text.partition(footer)[0]
    return text


def first_line(error: BaseException, plain: type[Exception]) -> str:
    """Return the first line of an error, after the name of its class unless that is `plain`."""
    line = shorten(without_footer(str(error)).strip().partition("\n")[0], 300)
    return line if isinstance(error, plain) else f"{type(error).__name__}: {line}"


def shorten(text: str, width: int) -> str:
    """Cut a text between words, since only a whole secret is recognised, and add "..."."""
    if len(text) <= width:
        return text
    end = text.find(" ", width, width + LONGEST_WORD)
    if end < 0 and len(text) <= width + LONGEST_WORD:
        return text
    return text[: end if end >= 0 else max(text.rfind(" ", 0, width), 0)] + "..."
