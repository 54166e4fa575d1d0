"""Rules for arithmetic, reductions, linear algebra and random numbers."""

from __future__ import annotations

from functools import partial

from .fills import (
    COUNTS,
    DISTINCT,
    LOWER_TRIANGULAR,
    POSITIVE,
    POSITIVE_DEFINITE,
    SIMPLEX,
    Shape,
    between,
    untied,
)
from .rule import Params, Rule, listed, with_sizes

_MATRICES = (8, 128, 128)
_DRAWS = (256, 256)


def _against_a_row(shape: Shape, params: Params) -> list[Shape]:
    """Returns the shapes of two operands: the data, and one row that is broadcast over it."""
    return [shape, (1, *shape[1:])]


def _to_broadcast(shape: Shape, params: Params) -> list[Shape]:
    """Returns two shapes: the data's with size 1 on the axes to broadcast, and the data's own.

    Only `broadcast_like` has an input for the second.
    """
    axes = listed(params.get("lhs_axes") or params.get("axis", 0))
    return [with_sizes(shape, dict.fromkeys(axes, 1)), shape]


def _sizes_along(shape: Shape, params: Params) -> int | Shape:
    """Returns the data's size along `axis`, or a tuple of sizes if that names several axes."""
    axis = params["axis"]
    return tuple(shape[each] for each in axis) if isinstance(axis, tuple) else shape[axis]


def _product(shape: Shape, params: Params) -> list[Shape]:
    """Returns the shapes of A, B and C in the matrix product A B + C, whose result is square.

    A has the data's shape. Only `linalg_gemm` has an input for C.
    """
    axis = params.get("axis", -2)
    rows, inner = (shape[axis], shape[-1])[:: -1 if params.get("transpose_a") else 1]
    second = (inner, rows)[:: -1 if params.get("transpose_b") else 1]
    return [shape, *(with_sizes(shape, dict(zip((axis, -1), x))) for x in (second, (rows, rows)))]


def _dot(shape: Shape, params: Params) -> list[Shape]:
    """Returns the shapes of `dot`'s two operands, which fit each other after any transposes."""
    is_swapped = bool(params.get("transpose_a")) != bool(params.get("transpose_b"))
    return [shape, shape if is_swapped else shape[::-1]]


_density = partial(
    Rule, "random", shape=_DRAWS, shapes=lambda s, _: [s, s[:-1], s[:-1]], fill=POSITIVE
)
_sampler = partial(Rule, "random", shape=_DRAWS, fill=POSITIVE, gradient=False, random=True)
_BOUNDS = {"low": between(0, 0.09), "high": between(1, 2), "k": COUNTS}

RULES = [
    Rule("unary", "arccosh", fill=between(1.1, 3)),
    Rule("unary", "abs arc* cos cosh sin sinh tan tanh erf* exp expm1 negative square"),
    Rule(
        "unary",
        "ceil floor fix rint round trunc sign logical_not zeros_like ones_like BlockGrad",
        fill=untied(between(-9, 9)),
        gradient=False,
    ),
    Rule("unary", "clip", params={"a_min": -0.5, "a_max": 0.5}),
    Rule("unary", "Cast amp_cast", params={"dtype": "float16"}),
    Rule("unary", "amp_multicast", params={"num_outputs": 2}),
    Rule("unary", "cast_storage", params={"stype": "csr"}, gradient=False),
    Rule(
        "broadcast",
        "broadcast_*equal broadcast_greater broadcast_lesser broadcast_logical_*",
        shapes=_against_a_row,
        gradient=False,
    ),
    Rule("broadcast", "broadcast_like", shapes=_to_broadcast),
    Rule(
        "broadcast",
        "broadcast_axis broadcast_to",
        shapes=_to_broadcast,
        params={"axis": 0, "size": _sizes_along, "shape": lambda s, _: s},
    ),
    Rule("broadcast", "broadcast_m*imum", shapes=_against_a_row, fill=untied(POSITIVE)),
    Rule("broadcast", "broadcast_*", "lhs rhs", shapes=_against_a_row, fill=POSITIVE),
    Rule("elementwise", "elemwise_*", fill=POSITIVE),
    Rule("elementwise", "add_n", params={"num_args": 4}),
    # A long product of smaller numbers would end in denormals, which are slow.
    Rule("reduction", "*prod", params={"axis": -1}, fill=between(0.99, 1.01)),
    Rule("reduction", "argm* *all_finite", params={"axis": -1, "num_arrays": 2}, gradient=False),
    Rule("reduction", "max min", params={"axis": -1}, fill=DISTINCT),
    Rule("reduction", "multi_sum_sq", params={"num_arrays": 2}, gradient=False),
    Rule("reduction", "moments cumsum", params={"axes": (0,), "axis": 0}),
    Rule("reduction", takes="axis keepdims", arrays=1, params={"axis": -1}),
    Rule("linear-algebra", "dot", shape=(512, 512), shapes=_dot),
    Rule("linear-algebra", "batch_dot linalg_gemm*", shape=_MATRICES, shapes=_product),
    Rule(
        "linear-algebra",
        "khatri_rao",
        shape=(64, 128),
        inputs=lambda _, s, __: {"left": s, "right": s},
        gradient=False,
    ),
    Rule("linear-algebra", "linalg_makediag", shape=_MATRICES[:2]),
    Rule("linear-algebra", "linalg_maketrian", shape=(8, 128 * 129 // 2)),
    Rule(
        "linear-algebra",
        "linalg_potri linalg_tr?m",
        shape=_MATRICES,
        fills={"A": LOWER_TRIANGULAR},
        square=True,
    ),
    Rule("linear-algebra", "linalg_*", shape=_MATRICES, fill=POSITIVE_DEFINITE, square=True),
    # In many dimensions the density overflows, where its log does not.
    _density(
        "random_pdf_dirichlet",
        shapes=lambda s, _: [s, s],
        params={"is_log": True},
        fills={"sample": SIMPLEX},
    ),
    _density("random_pdf_poisson random_pdf_*binomial", fills={"sample k": COUNTS}),
    _density("random_pdf_*", fills=_BOUNDS),
    _sampler(
        "sample_multinomial",
        "n p",
        shapes=lambda s, _: [s[:-1], s],
        fill=SIMPLEX,
        fills={"n": COUNTS},
    ),
    _sampler("sample_multinomial sample_categorical", fill=SIMPLEX),
    _sampler("sample_*", fills={**_BOUNDS, "n": COUNTS}),
    _sampler("random_randint", params={"shape": lambda s, _: s, "low": 0, "high": 100}),
    _sampler("random_* shuffle", params={"shape": lambda s, _: s}),
]

# For whatever no other rule claims, such as an operator that is new in this build.
FALLBACKS = [
    Rule("unary", arrays=1, fill=POSITIVE),
    Rule("elementwise", takes="lhs rhs", arrays=2, fill=POSITIVE),
]
