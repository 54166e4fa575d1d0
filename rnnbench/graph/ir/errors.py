"""What the library raises, and how it words an error."""

import re

QUANTIZED = re.compile(r"quantize|^_sg_(mkldnn|onednn)")
IS_QUANTIZED = (
    "the graph is quantized or was rewritten for oneDNN; use the float model that it came from"
)
WITHOUT_STATIC_SHAPE = "a graph with a loop runs without static_shape, which would make it wrong"


class ModelError(ValueError):
    """The model cannot be used as it was given; the message says why."""


class Mismatch(ModelError):
    """A rewritten model differs from its original."""


class Unsupported(Exception):
    """This variant or format cannot compute this; the message says why."""


class CannotWrite(Unsupported):
    """Lists all that a format lacks at once. Each problem is an operator, a node and a reason."""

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


def summarize(error: BaseException) -> str:
    """Returns one line of an error.

    MXNet puts a C++ traceback before or after what it has to say.
    """
    frames = re.compile(r"Traceback|Stack trace|File \"|\[bt\]|\d+: ")
    lines = [line.strip() for line in str(error).splitlines()]
    text = " ".join(line for line in lines if line and not frames.match(line))
    text = re.sub(r"\[\d\d:\d\d:\d\d\] \S+:\d+: ", "", text)
    name = type(error).__name__
    return (text if text.startswith(name) else f"{name}: {text}")[:400]


def error_text(share: float) -> str:
    """Words an approximation's error. It never reads as 0, which would look exact."""
    percent = 100 * share
    if percent < 0.001:
        return "<0.001%"
    return f"{percent:.1f}%" if percent >= 1 else f"{percent:.2g}%"
