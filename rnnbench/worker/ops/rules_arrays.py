"""Rules for operators that move, pick and sort elements."""

from __future__ import annotations

import math
from functools import partial

from .fills import CHOICES, CLASSES, DISTINCT, DISTINCT_PLACES, LENGTHS, ROWS, indices
from .rule import Rule

_IMAGES = (32, 16, 32, 32)
_VOCABULARY = 1000
_on_a_grid = partial(
    Rule,
    "indexing",
    params={"shape": (100, 100)},
    fill=indices(lambda draw: min(draw.params["shape"])),
    gradient=False,
)

RULES = [
    Rule("shape", "Reshape", params={"shape": lambda s: (math.prod(s[1:]), s[0])}),
    Rule("shape", "reshape_like", shapes=lambda s: [s, s[::-1]]),
    Rule("shape", "SwapAxis", params={"dim1": 0, "dim2": 1}),
    Rule("shape", "Flatten", shape=_IMAGES),
    Rule("shape", "squeeze", shape=(1024, 1, 1024)),
    Rule("shape", "transpose identity diag"),
    Rule("shape", "expand_dims flip repeat", params={"axis": 0, "repeats": 2}),
    Rule("shape", "tile", params={"reps": (2,)}),
    Rule("shape", "Concat stack", params={"num_args": 2, "dim": 0, "axis": 0}),
    Rule("shape", "SliceChannel", params={"num_outputs": 2, "axis": 0}),
    Rule("shape", "depth_to_space space_to_depth", shape=_IMAGES, params={"block_size": 2}),
    Rule(
        "shape",
        "Pad",
        shape=_IMAGES,
        params={"mode": "constant", "pad_width": lambda s: (0,) * 4 + (1, 1) * len(s[2:])},
    ),
    Rule("shape", "shape_array size_array", gradient=False),
    Rule(
        "indexing",
        "slice",
        params={"begin": lambda s: tuple(n // 4 for n in s), "end": lambda s: s},
    ),
    Rule("indexing", "slice_axis", params={"axis": 0, "begin": 0, "end": lambda s: -(-s[0] // 2)}),
    Rule("indexing", "slice_like", shapes=lambda s: [s, tuple(-(-n // 2) for n in s)]),
    Rule(
        "indexing",
        "Crop",
        shape=_IMAGES,
        params={"num_args": 1, "h_w": lambda s: (s[2] // 2, s[3] // 2)},
    ),
    Rule("indexing", "take", shapes=lambda s: [s, s[:1]], fills={"indices": ROWS}),
    Rule("indexing", "pick", shapes=lambda s: [s, s[:-1]], fills={"index": CLASSES}),
    Rule(
        "indexing",
        "batch_take",
        shapes=lambda s: [s, s[:1]],
        fills={"indices": CLASSES._replace(make=lambda d: CLASSES.make(d).astype("int32"))},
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
        shapes=lambda s: [s, (1, s[0])],
        params={"shape": lambda s: s},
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
    _on_a_grid("ravel_multi_index", shape=(2, 65536)),
    _on_a_grid("unravel_index", shape=(65536,)),
    Rule(
        "sequence",
        "Sequence*",
        shape=(64, 64, 256),
        shapes=lambda s: [s, s[1:2]],
        params={"use_sequence_length": True},
        fills={"sequence_length": LENGTHS},
    ),
    Rule("sorting", "sort", shape=(256, 256), params={"axis": -1}, fill=DISTINCT),
    Rule(
        "sorting", "argsort topk", shape=(256, 256), params={"k": 2}, fill=DISTINCT, gradient=False
    ),
]
