"""Records as CSV, JSON or a Markdown table, with users' text kept as text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rnnbench.report.view import printable

Record = Mapping[str, Any]


def plain(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _csv_cell(value: Any) -> str:
    # A spreadsheet would run these as formulas; the apostrophe is its own mark for text.
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return "'" * is_formula + printable(plain(value))


def csv_text(columns: Sequence[str], records: Iterable[Record]) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_csv_cell(record[column]) for column in columns] for record in records)
    return output.getvalue()


def json_text(content: Any) -> str:
    return json.dumps(content, indent=1) + "\n"


def escape_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]<>|$&~#]|:(?=//|\w+:)|(?<=www)\.)", r"\\\1", printable(text))
    return re.sub(r"^(\d*)([-+=.)])(?!\d)", r"\1\\\2", escaped)


def markdown_table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [headings, ["---"] * len(headings), *(list(map(escape_markdown, x)) for x in lines)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
