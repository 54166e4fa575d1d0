"""The operators that can be converted. Every format that leaves MXNet translates all of them."""

from __future__ import annotations

from typing import Any, Callable, Dict, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_BASIC = ("add", "sub", "mul", "div")
_BINARY = (
    *(*_BASIC, "power", "maximum", "minimum", "mod", "hypot", "equal", "not_equal", "greater"),
    *("greater_equal", "lesser", "lesser_equal", "logical_and", "logical_or", "logical_xor"),
)
_IN_SCALAR_NAMES = {**{name: name for name in _BINARY}, "add": "plus", "sub": "minus"}
SCALAR_FIRST = {f"_r{_IN_SCALAR_NAMES[x]}_scalar": x for x in ("sub", "div", "power", "mod")}
BINARY = {
    **{f"broadcast_{name}": name for name in _BINARY},
    **{f"{'elemwise' if name in _BASIC else ''}_{name}": name for name in _BINARY},
    **{f"_{spelled}_scalar": name for name, spelled in _IN_SCALAR_NAMES.items()},
    **SCALAR_FIRST,
}
"""What each spelling of an operator with two operands computes."""

UNARY = (
    *("abs", "exp", "log", "sqrt", "reciprocal", "sign", "floor", "ceil", "erf", "relu", "sin"),
    *("cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh"),
    *("arctanh", "negative", "sigmoid", "softsign", "rsqrt", "square", "log2", "log10", "log1p"),
    *("logical_not", "expm1", "round", "rint", "fix", "trunc", "Activation"),
)
ROUNDING = ("floor", "ceil", "round", "rint", "fix", "trunc")
IDENTITIES = ("_copy", "BlockGrad", "make_loss", "MakeLoss")

SAMPLER_PARAMETERS: dict[str, dict[str, float]] = {
    "uniform": {"low": 0, "high": 1},
    "normal": {"loc": 0, "scale": 1},
    "exponential": {"lam": 1},
    "gamma": {"alpha": 1, "beta": 1},
    "poisson": {"lam": 1},
    "negative_binomial": {"k": 1, "p": 1},
    "generalized_negative_binomial": {"mu": 1, "alpha": 1},
}
"""Each sampler's parameters, with their defaults."""
SAMPLERS = {
    form.format(kind): kind
    for kind in SAMPLER_PARAMETERS
    for form in ("_random_{}", "_random_{}_like", "_sample_{}")
}

GROUPS = {
    "Recurrent": ("RNN", "_foreach"),
    "Layers": (
        *("FullyConnected", "dot", "batch_dot", "_linalg_gemm2", "Convolution", "Convolution_v1"),
        *("Deconvolution", "Pooling", "BatchNorm", "BatchNorm_v1", "LayerNorm", "InstanceNorm"),
        *("L2Normalization", "LRN", "softmax", "log_softmax", "softmin", "SoftmaxActivation"),
        "Dropout",
    ),
    "Arithmetic": (
        *(*UNARY, *BINARY, *IDENTITIES, "LeakyReLU", "hard_sigmoid", "clip", "Cast", "amp_cast"),
        *("_contrib_div_sqrt_dim", "add_n", "where"),
    ),
    "Reductions": (
        *("sum", "mean", "max", "min", "prod", "norm", "argmax", "argmin", "argmax_channel"),
        *("topk", "sort", "argsort", "_np_cumsum"),
    ),
    "Shapes": (
        *("Reshape", "reshape_like", "Flatten", "transpose", "SwapAxis", "expand_dims", "squeeze"),
        *("Concat", "_rnn_param_concat", "stack", "SliceChannel", "_split_v2", "reverse", "tile"),
        *("repeat", "UpSampling", "broadcast_axis", "broadcast_to", "broadcast_like", "Pad"),
        *("_zeros", "_ones", "_full", "zeros_like", "ones_like", "_arange", "_eye"),
        *("_contrib_arange_like", "shape_array", "size_array"),
    ),
    "Indexing": (
        *("slice", "slice_axis", "slice_like", "Embedding", "take", "pick", "batch_take"),
        *("gather_nd", "one_hot", "SequenceMask", "SequenceLast", "SequenceReverse"),
    ),
    "Samplers": (*SAMPLERS, "_sample_multinomial"),
}
OPERATORS = frozenset(op for group in GROUPS.values() for op in group)


class Translations(Dict[str, Callable[..., Any]]):
    """One format's function for each operator."""

    def register(self, *ops: str) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            self.update(dict.fromkeys(ops, function))
            return function

        return add
