"""An operator's attributes in one explicit form, which is all that rewrites and writers see.

MXNet itself resolves an operator's aliases, since every graph passes through it when it is read.
"""

from __future__ import annotations

import re
from typing import Any, Mapping

_BATCH_NORMS = ("BatchNorm", "BatchNorm_v1")
_CONVOLUTIONS = ("Convolution", "Convolution_v1", "Deconvolution")
_DEFAULTS: dict[str, dict[str, Any]] = {
    **{op: {"axis": -1} for op in ("softmax", "log_softmax", "softmin")},
    **{op: {"axis": 0} for op in ("stack", "SequenceMask", "SequenceLast")},
    **{op: {"axis": 1} for op in ("SliceChannel", "_split_v2")},
    **{op: {"dim": 1} for op in ("Concat", "_rnn_param_concat")},
    **{op: {"fix_gamma": True, "eps": 1e-3, "momentum": 0.9} for op in _BATCH_NORMS},
    **{op: {"num_group": 1} for op in _CONVOLUTIONS},
    **{op: {"axis": -1, "is_ascend": True} for op in ("sort", "argsort")},
    **{op: {"step": 1, "repeat": 1} for op in ("_arange", "_contrib_arange_like")},
    "Dropout": {"p": 0.5, "mode": "training"},
    "FullyConnected": {"flatten": True},
    "hard_sigmoid": {"alpha": 0.2, "beta": 0.5},
    "InstanceNorm": {"eps": 1e-3},
    "L2Normalization": {"eps": 1e-10, "mode": "instance"},
    "LayerNorm": {"axis": -1, "eps": 1e-5},
    "LeakyReLU": {"act_type": "leaky", "slope": 0.25},
    "LRN": {"alpha": 1e-4, "beta": 0.75, "knorm": 2},
    "norm": {"ord": 2},
    "one_hot": {"on_value": 1},
    "pick": {"axis": -1, "mode": "clip"},
    "Pooling": {"pool_type": "max"},
    "SoftmaxActivation": {"mode": "instance"},
    "take": {"axis": 0, "mode": "clip"},
    "topk": {"axis": -1, "k": 1, "ret_typ": "indices"},
}
"""MXNet's defaults, for each attribute that we read and whose default is not 0 or false."""
_PYTHON_2_LONG = re.compile(r"(?<=\d)L\b")


def normal_attributes(op: str, given: Mapping[str, Any]) -> dict[str, str]:
    """Returns the attributes as texts, with defaults filled in and old spellings updated."""
    attrs = {key: str(value) for key, value in {**_DEFAULTS.get(op, {}), **given}.items()}
    # A sparse weight has the values of a dense one, and Gluon's SymbolBlock takes only those.
    attrs.pop("__storage_type__", None)
    for key in attrs.keys() & {"begin", "end", "shape"}:
        attrs[key] = _PYTHON_2_LONG.sub("", attrs[key])
    if op == "Reshape" and not re.search(r"\d", attrs.get("shape", "")):
        # The old spelling, in which 0 meant "infer this size".
        sizes = [int(size) or -1 for size in re.findall(r"\d+", attrs.pop("target_shape", ""))]
        keeps_first = attrs.pop("keep_highest", "").lower() in ("true", "1")
        attrs["shape"] = str((0, *sizes[1:]) if keeps_first else tuple(sizes))
    return attrs
