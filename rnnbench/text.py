"""Bytes to text, for every file that a person may have saved."""

import re

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_NOT_PLAIN = re.compile(r"[^\t\n\r -~]")


def decode(content: bytes) -> str | None:
    """None if it is in none of the documented encodings."""
    # The library ranks by natural language, which misleads on tables and JSON: those are mostly
    # ASCII, so the right reading is the one with the fewest other characters.
    readings = map(str, from_bytes(content, cp_isolation=_ENCODINGS, threshold=10.0))
    return min(readings, key=lambda text: len(_NOT_PLAIN.findall(text)), default=None)
