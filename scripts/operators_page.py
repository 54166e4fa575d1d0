"""Writes the list of operators in docs/convert.md from the writers' own table."""

import re
from pathlib import Path

from rnnbench.graph.writers.operator_table import GROUPS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "convert.md"


def with_operators(page: str) -> str:
    listed = {title: "` `".join(sorted(ops, key=str.lower)) for title, ops in GROUPS.items()}
    rows = [f"| {title} | `{ops}` |\n" for title, ops in listed.items()]
    table = "".join(["| Kind | Operators |\n|---|---|\n", *rows])
    return re.sub(r"(?<=<!-- operators -->\n)(\|.*\n)*", table, page, count=1)


if __name__ == "__main__":
    PAGE.write_text(with_operators(PAGE.read_text()))
