"""The errors for a graph that a format cannot hold."""

import re

from rnnbench.base.errors import Unsupported

QUANTIZED = re.compile(r"quantize|^_sg_(mkldnn|onednn)")
IS_QUANTIZED = (
    "the graph is quantized or was rewritten for oneDNN; use the float model that it came from"
)


class CannotWrite(Unsupported):
    """A format cannot hold some nodes. Each problem is an operator, a node and a reason."""

    def __init__(self, title: str, problems: "list[tuple[str, str, str]]") -> None:
        self.nodes = {name for _, name, _ in problems}
        by_kind: dict[tuple[str, str], list[str]] = {}
        for op, name, why in problems:
            by_kind.setdefault((op, why), []).append(name)
        listed = [
            f"{op} (node {names[0]}"
            + (f" and {len(names) - 1} more" if len(names) > 1 else "")
            + (f": {why})" if why else ")")
            for (op, why), names in by_kind.items()
        ]
        is_quantized = any(QUANTIZED.search(op) for op, _ in by_kind)
        super().__init__(
            IS_QUANTIZED if is_quantized else f"{title} has no translation for {'; '.join(listed)}"
        )
        if is_quantized:
            self.nodes = set()
