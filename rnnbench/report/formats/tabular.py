"""Records as CSV, JSON or a Markdown table, with users' text kept as text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rnnbench.report.content.records import plain
from rnnbench.report.content.view import printable

Record = Mapping[str, Any]


def _csv_cell(value: Any) -> str:
    if not isinstance(value, str):
        return plain(value)
    # A spreadsheet would run these as formulas; the apostrophe is its own mark for text.
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return ("'" if is_formula else "") + printable(value)


def csv_text(columns: Sequence[str], records: Iterable[Record]) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(columns)
    for record in records:
        # Most cells of a large run are empty, and the writer takes None as it is.
        writer.writerow(
            [x if x is None else _csv_cell(x) for x in map(record.__getitem__, columns)]
        )
    return output.getvalue()


def json_text(content: Any) -> str:
    return json.dumps(content, indent=1) + "\n"


def escape_markdown(text: str, starts_line: bool = True) -> str:
    escaped = re.sub(r"([\\`*_\[\]<>|$&~#]|:(?=//|\w+:)|(?<=www)\.)", r"\\\1", printable(text))
    return re.sub(r"^(\d*)([-+=.)])(?!\d)", r"\1\\\2", escaped) if starts_line else escaped


def around_commands(sentence: str) -> list[str]:
    """Splits a sentence so that plain text is at even places and quoted commands at odd ones.

    Only backticks around `rnnbench ...`, `pip ...` or an option count. Others stay text.
    """
    return re.split(r"`((?:rnnbench |pip |--)[^`]*)`", sentence)


def markdown_sentence(sentence: str) -> str:
    parts = around_commands(printable(sentence))
    return "".join(f"`{x}`" if n % 2 else escape_markdown(x, n == 0) for n, x in enumerate(parts))


def markdown_table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [headings, ["---"] * len(headings), *(list(map(escape_markdown, x)) for x in lines)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
