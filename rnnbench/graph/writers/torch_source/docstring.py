"""The generated class's docstring: what it takes, what it gives, and how to train it."""

from __future__ import annotations

import textwrap
from typing import Iterator, Mapping

from ...ir.inputs import valid_ranges
from ...ir.nodes import Axis, Graph
from .. import Interface
from .names import identifier
from .statements import INDENT, WIDTH

_CROSS_ENTROPY = "nn.CrossEntropyLoss, on the scores with their classes on axis 1"
_CTC = (
    "nn.CTCLoss, on the scores as (steps, batch, classes) after log_softmax(-1). Its blank is "
    "class 0 unless told otherwise, as in MXNet"
)
_LOSSES = {
    **dict.fromkeys(("SoftmaxOutput", "Softmax", "softmax_cross_entropy"), _CROSS_ENTROPY),
    **dict.fromkeys(
        ("WarpCTC", "CTCLoss", "ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"), _CTC
    ),
    "LogisticRegressionOutput": "nn.BCEWithLogitsLoss, on the scores",
    "LinearRegressionOutput": "half of nn.MSELoss",
    "MAERegressionOutput": "nn.L1Loss",
    "SVMOutput": "a hinge loss for each class: F.relu(1 - sign * output).square().sum()",
}
_TO_SCORES = {
    **dict.fromkeys(("SoftmaxOutput", "Softmax", "WarpCTC"), "log()"),
    "LogisticRegressionOutput": "logit()",
}
"""The method that undoes the softmax or the sigmoid by which each loss was replaced."""


def describe(
    graph: Graph,
    interface: Interface,
    arguments: Mapping[str, str],
    axes: Mapping[Axis, str],
    has_logits: bool,
) -> str:
    """Returns the generated class's docstring, with its quotes."""
    alike: dict[str, list[str]] = {}
    valid = valid_ranges(graph)
    for name, argument in arguments.items():
        shape = interface.sizes.example[name]
        sizes = (_size(axes.get((name, n)), size) for n, size in enumerate(shape))
        kind = valid[name].meaning if name in valid else graph.variables()[name].dtype
        alike.setdefault(f"({', '.join(sizes)}) {kind}", []).append(argument)
    inputs = [_filled(f"{', '.join(names)}: {form}", INDENT) for form, names in alike.items()]
    outputs = (identifier(name, (), "output") for name in interface.outputs)
    paragraphs = [
        "\n".join(["Takes these tensors. A size with a name is free.", "", *inputs]),
        _filled(f"Returns {', '.join(outputs)}."),
        *map(_filled, [_as_text(interface.untrainable)] * bool(interface.untrainable)),
        *map(_filled, _training(interface.losses, has_logits)),
    ]
    return '"""' + "\n\n".join(paragraphs) + '\n"""'


def _as_text(sentence: str) -> str:
    """Escapes a sentence, so that a node's name in it cannot end the docstring."""
    return "".join(c if c.isprintable() and c not in '"\\' else "'" for c in sentence)


def _size(name: str | None, size: int) -> str:
    return identifier(name, (), "size") if name else str(size)


def _filled(text: str, indent: str = "") -> str:
    """Wraps a paragraph to the width of the class's docstring."""
    width = WIDTH - len(INDENT)
    return textwrap.fill(text, width, initial_indent=indent, subsequent_indent=2 * indent)


def _training(losses: tuple[str, ...], has_logits: bool) -> Iterator[str]:
    """Yields a paragraph for each of the original's losses, on what to use in PyTorch."""
    known = [name for name in losses if name in _LOSSES]
    for name in known:
        if "scores" not in _LOSSES[name]:
            needs = ""
        elif has_logits:
            needs = " Pass logits=True to get the scores."
        elif name in _TO_SCORES:
            needs = f" The output holds probabilities, and its {_TO_SCORES[name]} gives scores."
        else:
            needs = " Scores are what comes before any softmax."
        yield f"The original's loss was {name}. In PyTorch that is {_LOSSES[name]}.{needs}"
    if losses and not known:
        yield "The original's loss was a formula under MakeLoss, which is not part of this module."
