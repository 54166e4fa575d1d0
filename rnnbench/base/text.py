"""Turns bytes into text, for every file that a person may have saved."""

import chardet


def decode(content: bytes) -> str | None:
    """Returns the bytes as text, or None if they are not text."""
    guess = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=max(len(content), 1),
        no_match_encoding=None,
    )
    return content.decode(guess["encoding"], "replace") if guess["encoding"] else None
