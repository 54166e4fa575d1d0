"""Writes the list of operators in docs/convert.md from the ONNX writer's own table."""

import re
from pathlib import Path

from rnnbench.graph.writers.onnx_ops import operators_by_group

PAGE = Path(__file__).resolve().parents[1] / "docs" / "convert.md"


def with_operators(page: str) -> str:
    rows = [f"| {title} | `{'` `'.join(ops)}` |\n" for title, ops in operators_by_group().items()]
    table = "".join(["| Kind | Operators |\n|---|---|\n", *rows])
    return re.sub(r"(?<=<!-- operators -->\n)(\|.*\n)*", table, page, count=1)


if __name__ == "__main__":
    PAGE.write_text(with_operators(PAGE.read_text()))
