"""Rules for operators that move, pick and sort elements."""

from __future__ import annotations

import math
from functools import partial

from .fills import (
    CHOICES,
    CLASSES,
    DISTINCT,
    DISTINCT_PLACES,
    LENGTHS,
    ROWS,
    Shape,
    as_int32,
    indices,
)
from .rule import Params, Rule, without

_IMAGES = (32, 16, 32, 32)
_VOCABULARY = 1000
_on_a_grid = partial(
    Rule,
    "indexing",
    params={"shape": (100, 100)},
    fill=indices(lambda draw: min(draw.params["shape"])),
    gradient=False,
)


def _one_axis(shape: Shape, _: Params) -> list[Shape]:
    """Returns the data's shape as the only input's, and refuses one with several axes.

    MXNet 1 does not check this, and writes past its output.
    """
    if len(shape) != 1:
        raise ValueError("it takes one axis")
    return [shape]


def _reshaped_like(shape: Shape, params: Params) -> list[Shape]:
    """Returns the shapes of `reshape_like`'s two inputs.

    The axes that are taken from the second input hold as many elements as those they replace.
    """
    taken = shape[params.get("lhs_begin") : params.get("lhs_end")][::-1]
    begin, end = params.get("rhs_begin") or 0, params.get("rhs_end")
    if begin < 0 or end is not None:
        like = [1] * max(len(shape), abs(begin), abs(end or 0))
        like[begin] = math.prod(taken)
        return [shape, tuple(like)]
    return [shape, (*[1] * begin, *taken)]


RULES = [
    Rule("shape", "Reshape", params={"shape": lambda s, _: (math.prod(s[1:]), s[0])}),
    Rule("shape", "reshape_like", shapes=_reshaped_like),
    Rule("shape", "SwapAxis", params={"dim1": 0, "dim2": 1}),
    Rule("shape", "Flatten", shape=_IMAGES),
    Rule("shape", "squeeze", shape=(1024, 1, 1024)),
    Rule("shape", "transpose identity diag"),
    Rule("shape", "expand_dims flip repeat", params={"axis": 0, "repeats": 2}),
    Rule("shape", "tile", params={"reps": (2,)}),
    Rule("shape", "Concat stack", params={"num_args": 2, "dim": 0, "axis": 0}),
    Rule(
        "shape",
        "SliceChannel",
        params={
            "num_outputs": lambda s, p: s[p["axis"]] if p.get("squeeze_axis") else 2,
            "axis": 0,
        },
    ),
    Rule("shape", "depth_to_space space_to_depth", shape=_IMAGES, params={"block_size": 2}),
    Rule(
        "shape",
        "Pad",
        shape=_IMAGES,
        params={"mode": "constant", "pad_width": lambda s, _: (0,) * 4 + (1, 1) * len(s[2:])},
    ),
    Rule("shape", "shape_array size_array", gradient=False),
    Rule(
        "indexing",
        "slice",
        params={"begin": lambda s, _: tuple(n // 4 for n in s), "end": lambda s, _: s},
    ),
    Rule(
        "indexing",
        "slice_axis",
        params={"axis": 0, "begin": 0, "end": lambda s, p: -(-s[p["axis"]] // 2)},
    ),
    Rule("indexing", "slice_like", shapes=lambda s, _: [s, tuple(-(-n // 2) for n in s)]),
    Rule(
        "indexing",
        "Crop",
        shape=_IMAGES,
        params={"num_args": 1, "h_w": lambda s, _: (s[2] // 2, s[3] // 2)},
    ),
    Rule("indexing", "take", shapes=lambda s, _: [s, s[:1]], fills={"indices": ROWS}),
    Rule(
        "indexing",
        "pick",
        shapes=lambda s, p: [s, without(s, p.get("axis", -1))],
        fills={"index": CLASSES},
    ),
    Rule(
        "indexing",
        "batch_take",
        shapes=lambda s, _: [s, s[:1]],
        fills={"indices": as_int32(CLASSES)},
        gradient=False,
    ),
    Rule(
        "indexing",
        "fill_element_0index",
        inputs=lambda _, s, __: {"lhs": s, "mhs": s[:1], "rhs": s[:1]},
        fills={"rhs": CLASSES},
        gradient=False,
    ),
    Rule(
        "indexing",
        "gather_nd scatter_nd",
        shapes=lambda s, p: [s, (len(p.get("shape", s)) - len(s) + 1, s[0])],
        params={"shape": lambda s, _: s},
        fills={"indices": DISTINCT_PLACES},
    ),
    Rule("indexing", "where", fills={"condition": CHOICES}),
    Rule(
        "indexing",
        "one_hot",
        shape=(1024,),
        params={"depth": _VOCABULARY},
        fill=indices(lambda draw: draw.params["depth"]),
        gradient=False,
    ),
    Rule(
        "indexing",
        "Embedding",
        shape=(64, 64),
        params={"input_dim": _VOCABULARY, "output_dim": 256},
        fills={"data": indices(lambda draw: draw.params["input_dim"])},
    ),
    _on_a_grid("ravel_multi_index", shape=(2, 65536), params={"shape": lambda s, _: (100,) * s[0]}),
    _on_a_grid("unravel_index", shape=(65536,), shapes=_one_axis),
    Rule(
        "sequence",
        "Sequence*",
        shape=(64, 64, 256),
        shapes=lambda s, p: [s, (s[1 - p.get("axis", 0)],)],
        params={"use_sequence_length": True},
        fills={"sequence_length": LENGTHS},
    ),
    Rule("sorting", "sort", shape=(256, 256), params={"axis": -1}, fill=DISTINCT),
    Rule(
        "sorting", "argsort topk", shape=(256, 256), params={"k": 2}, fill=DISTINCT, gradient=False
    ),
]
