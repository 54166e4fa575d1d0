"""Bytes to rows of cells, however a person or a spreadsheet saved them."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

from rnnbench.base.errors import UsageError
from rnnbench.base.text import decode

DELIMITERS = (",", ";", "\t", "|", " ")
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF")


def read_lines(content: bytes, source: str) -> list[str]:
    """Decodes a file into lines that keep their newlines, and refuses one that is not text."""
    if content.startswith(_NOT_TEXT):
        raise UsageError(f"{source} is a workbook, document or archive; save it as CSV")
    # Old editors pad the end. In UTF-16 such bytes are halves of characters, and must stay.
    unpadded = content.rstrip(b"\x1a\0")
    text = decode(content if b"\0" in unpadded else unpadded)
    # Joined files keep a byte order mark in the middle.
    text = text and text.replace("\ufeff", "").rstrip("\x1a\0")
    if text is None or "\0" in text:
        raise UsageError(f"{source} is not text; save it as CSV in UTF-8")
    return io.StringIO(text, newline=None).readlines()


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(records([line], delimiter, 1, ""), (0, []))[1]
    except UsageError:
        return []


def records(
    lines: list[str], delimiter: str, first_line: int, source: str
) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's line number and trimmed cells. A quoted cell may span lines."""
    position = 0

    def rest() -> Iterator[str]:
        nonlocal position
        while position < len(lines):
            position += 1
            line = lines[position - 1]
            if delimiter == " ":
                yield line.replace("\t", " ").strip() + "\n"
            else:
                # Strict reading catches an unclosed quote, but must let padding pass.
                yield re.sub(rf'" +(?=[{re.escape(delimiter)}\n]|$)', '"', line)

    reader = csv.reader(rest(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while position < len(lines):
        number = first_line + position
        if is_comment(lines[position]):
            # Not left to the reader, where a quote in a comment would swallow the next rows.
            position += 1
            yield number, [lines[position - 1].strip()]
            continue
        try:
            yield number, [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise UsageError(f"{source}, line {number}: check the quotes ({error})") from None


def is_comment(text: str) -> bool:
    """Says whether a line is a comment.

    A spreadsheet's `#N/A`, `#DIV/0!` or `####` is a broken value, not a comment.
    """
    return bool(re.match(r"\s*(#(?!N/A|[A-Z/0]+[!?]|#+[,;\t])|//)", text))


def narrow_gaps(row: str, header: str) -> list[int]:
    """Returns the index of each word that one space joins to the next, between wider gaps.

    A row whose words line up with the headings has none.
    """
    words, headings = (list(re.finditer(r'"[^"]*"|\S+', x.expandtabs())) for x in (row, header))
    pairs = zip(words, headings, strict=False)
    if all(a.start() == b.start() or a.end() == b.end() for a, b in pairs):
        return []
    gaps = [b.start() - a.end() for a, b in itertools.pairwise(words)]
    return [
        place
        for place, gap in enumerate(gaps)
        if gap == 1
        and min(gaps[max(place - 1, 0) : place] + gaps[place + 1 : place + 2], default=1) > 1
    ]
