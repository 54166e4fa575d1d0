"""Bytes to rows of cells, however a person or a spreadsheet saved them."""

import codecs
import csv
import io
import re
from collections.abc import Iterator

from rnnbench.errors import UsageError

DELIMITERS = (",", ";", "\t", "|", " ")
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF")


def decode(content: bytes, source: str) -> list[str]:
    """The lines of the file, each with a newline."""
    if content.startswith(_NOT_TEXT):
        raise UsageError(f"{source} is a workbook, document or archive; save it as CSV")
    encodings = [name for mark, name in _MARKS if content.startswith(mark)][:1]
    if not encodings and content[:200].count(0) * 4 > len(content[:200]):
        big_endian = content[0:200:2].count(0) > content[1:200:2].count(0)
        encodings = ["utf-16-be" if big_endian else "utf-16-le"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            text = content.decode(encoding).replace("\ufeff", "").rstrip("\x1a\0")
        except UnicodeError:
            continue
        if "\0" not in text:
            return io.StringIO(text, newline=None).readlines()
    raise UsageError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV")


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(records([line], delimiter, 1, ""), (0, []))[1]
    except UsageError:
        return []


def records(
    lines: list[str], delimiter: str, first_line: int, source: str
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and trimmed cells. A quoted cell may span lines."""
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
    """A spreadsheet's `#N/A`, `#DIV/0!` or `####` is a broken value, not a comment."""
    return bool(re.match(r"\s*(#(?!N/A|[A-Z/0]+[!?]|#+[,;\t])|//)", text))
