"""Cut a text so that the parent can still hide the secrets in it."""

LONGEST_WORD = 200


def shorten(text: str, width: int) -> str:
    """Only between words, since a secret is known by its whole form; "..." marks the cut."""
    if len(text) <= width:
        return text
    end = text.find(" ", width, width + LONGEST_WORD)
    if end < 0 and len(text) <= width + LONGEST_WORD:
        return text
    return text[: end if end >= 0 else max(text.rfind(" ", 0, width), 0)] + "..."
