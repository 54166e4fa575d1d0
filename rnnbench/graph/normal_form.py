"""An operator's attributes in one explicit form, which is all that rewrites and writers see.

MXNet itself resolves an operator's aliases, since every graph passes through it when it is read.
"""

from __future__ import annotations

import re
from typing import Any, Mapping

_DEFAULTS: dict[str, dict[str, Any]] = {
    **{op: {"axis": -1} for op in ("softmax", "log_softmax", "pick")},
    **{op: {"axis": 0} for op in ("stack", "take", "SequenceMask", "SequenceLast")},
    **{op: {"axis": 1} for op in ("SliceChannel", "_split_v2")},
    "Concat": {"dim": 1},
    "FullyConnected": {"flatten": True},
    "BatchNorm": {"fix_gamma": True},
    "Dropout": {"p": 0.5, "mode": "training"},
    "LeakyReLU": {"act_type": "leaky"},
    "LRN": {"knorm": 2},
    "one_hot": {"on_value": 1},
    "topk": {"ret_typ": "indices"},
}
"""MXNet's, for each attribute that this library reads and whose default is not 0 or false."""
_PYTHON_2_LONG = re.compile(r"(?<=\d)L\b")


def normal_attributes(op: str, given: Mapping[str, Any]) -> dict[str, str]:
    attrs = {key: str(value) for key, value in {**_DEFAULTS.get(op, {}), **given}.items()}
    for key in attrs.keys() & {"begin", "end", "shape"}:
        attrs[key] = _PYTHON_2_LONG.sub("", attrs[key])
    if op == "Reshape" and not re.search(r"\d", attrs.get("shape", "")):
        # The old spelling, in which 0 meant "infer this size".
        sizes = [int(size) or -1 for size in re.findall(r"\d+", attrs.pop("target_shape", ""))]
        keeps_first = attrs.pop("keep_highest", "").lower() in ("true", "1")
        attrs["shape"] = str((0, *sizes[1:]) if keeps_first else tuple(sizes))
    return attrs
