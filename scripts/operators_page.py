"""Writes the list of operators in docs/reference/convert.md from the writers' own table."""

import re
from pathlib import Path

from rnnbench.graph.ir.operator_table import BINARY, GROUPS, SAMPLERS

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/convert.md"


def with_operators(page: str) -> str:
    """An operator with several spellings is listed once, by what it computes."""
    rows = ["| Kind | Operators |\n|---|---|\n"]
    for title, ops in GROUPS.items():
        names = sorted({(BINARY | SAMPLERS).get(op, op) for op in ops}, key=str.lower)
        rows.append(f"| {title} | `{'` `'.join(names)}` |\n")
    return re.sub(r"(?<=<!-- operators -->\n)(\|.*\n)*", "".join(rows), page, count=1)


if __name__ == "__main__":
    PAGE.write_text(with_operators(PAGE.read_text()))
