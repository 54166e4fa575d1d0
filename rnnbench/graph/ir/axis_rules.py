"""How an axis passes through an operator that treats all its positions alike.

This is a list of what is allowed. An operator or an axis that is not in it does not pass.
"""

from __future__ import annotations

from typing import Callable, Container, Iterable, NamedTuple, Sequence

from . import attributes
from .nodes import Node
from .operator_table import BINARY, IDENTITIES, SAMPLERS, UNARY
from .operators import axis_of

ELEMENTWISE = frozenset(
    (
        *(*UNARY, *BINARY, *IDENTITIES, "add_n", "where", "Cast", "amp_cast", "clip", "Dropout"),
        *("hard_sigmoid", "zeros_like", "ones_like", "_contrib_div_sqrt_dim"),
    )
)
LAYERS = (
    *("FullyConnected", "Embedding", "Convolution", "Convolution_v1", "Deconvolution", "dot"),
    *("BatchNorm", "BatchNorm_v1", "LayerNorm", "InstanceNorm", "LeakyReLU"),
)
"""The operators whose inputs after the first are parameters."""


class AxisRule(NamedTuple):
    """Says how the axes of one input pass through an operator."""

    to: dict[int, int]
    """The axes that keep their size, each with its place in the result."""
    mixed: Container[int] = ()
    """The axes along which positions are combined, in the same way for any number of them."""


_RuleMaker = Callable[[Node, int], Sequence[AxisRule]]
"""Takes a node and the rank of its first input, and returns the rules of its first few inputs."""


def rules_for_inputs(node: Node) -> list[AxisRule] | None:
    """Returns how the axes of each input pass through the node, or None if it is not listed."""
    if node.op not in _RULES or not all(each.has_shape for each in node.inputs):
        return None
    found = list(_RULES[node.op](node, len(node.inputs[0].shape)))
    return found + [AxisRule({})] * (len(node.inputs) - len(found))


def _same(rank: int, but: Container[int] = (), mixed: Container[int] = ()) -> AxisRule:
    """Returns a rule that keeps each axis in its place, except those in `but`."""
    return AxisRule({n: n for n in range(rank) if n not in but}, mixed)


def _without(rank: int, axes: Container[int]) -> dict[int, int]:
    """Returns the new place of each axis that is left once `axes` are removed."""
    return {old: new for new, old in enumerate(n for n in range(rank) if n not in axes)}


def _elementwise(node: Node, _: int) -> list[AxisRule]:
    ranks = [len(each.shape) for each in node.inputs]
    found = [AxisRule({n: n + max(ranks) - rank for n in range(rank)}) for rank in ranks]
    # A condition with one axis chooses whole rows.
    return [_same(ranks[0]), *found[1:]] if node.op == "where" else found


def _product(node: Node, rank: int) -> list[AxisRule]:
    if node.flag("transpose_a"):
        return []
    return [_same(min(rank, 1) if node.flag("flatten") else rank - 1)]


def _batch_dot(node: Node, _: int) -> list[AxisRule]:
    rows, columns = 1 + node.flag("transpose_a"), 2 - node.flag("transpose_b")
    found = [AxisRule({0: 0, rows: 1}, [3 - rows]), AxisRule({0: 0, columns: 2}, [3 - columns])]
    return found if len(node.out().shape) == 3 else []


def _window(node: Node, rank: int) -> list[AxisRule]:
    if node.attrs.get("layout", "None")[:2] not in ("No", "NC"):
        return []
    if node.op == "Pooling":
        return [_same(2, mixed=range(2, rank) if node.flag("global_pool") else ())]
    strides = node.integers("stride") or [1] * rank
    sizes = zip(range(2, rank), strides, node.inputs[0].shape[2:], node.out().shape[2:])
    kept = [axis for axis, stride, before, after in sizes if stride == 1 and before == after]
    return [AxisRule({n: n for n in (0, *kept)}, kept)]


def _reduction(node: Node, rank: int) -> list[AxisRule]:
    axes = attributes.reduced_axes(node)
    return [AxisRule(_same(rank, axes).to if node.flag("keepdims") else _without(rank, axes), axes)]


def _softmax(node: Node, rank: int) -> list[AxisRule]:
    axis = axis_of(node)
    lengths = AxisRule({new: old for old, new in _without(rank, [axis]).items()})
    return [_same(rank, mixed=[axis]), lengths][: len(node.inputs)]


def _by_length(node: Node, rank: int) -> list[AxisRule]:
    axis, is_last = axis_of(node), node.op == "SequenceLast"
    data = AxisRule(_without(rank, [axis]), [axis]) if is_last else _same(rank, mixed=[axis])
    return [data, AxisRule({0: data.to[1 - axis]})][: len(node.inputs)]


def _with_new_axis(node: Node, rank: int) -> list[AxisRule]:
    axis = node.integer("axis") % (rank + 1)
    return [AxisRule({n: n + (n >= axis) for n in range(rank)})] * len(node.inputs)


def _split(node: Node, rank: int) -> list[AxisRule]:
    axes = [axis_of(node)]
    return [AxisRule(_without(rank, axes)) if node.flag("squeeze_axis") else _same(rank, axes)]


def _reshape(node: Node, _: int) -> list[AxisRule]:
    sizes = enumerate(attributes.target_sizes(node))
    return [AxisRule({x[0]: n for n, x in sizes if isinstance(x, tuple) and len(x) == 1})]


def _rnn(node: Node, _: int) -> list[AxisRule]:
    """Returns the rules for the RNN operator's output.

    Only axis 1, the batch, also passes to its final states.
    """
    states = [AxisRule({1: 1})] * (1 + (node.attrs["mode"] == "lstm"))
    lengths = [AxisRule({0: 1})] * node.flag("use_sequence_length")
    return [_same(2, mixed=[0]), AxisRule({}), *states, *lengths]


def _listed(node: Node, rank: int) -> list[int]:
    """Returns the axes that the node's `axis` names, or all axes if it names none."""
    return [axis % rank for axis in node.integers("axis")] or list(range(rank))


def _each(ops: Iterable[str], rule: _RuleMaker) -> dict[str, _RuleMaker]:
    return dict.fromkeys(ops, rule)


_RULES: dict[str, _RuleMaker] = {
    **_each(ELEMENTWISE, _elementwise),
    **_each(("Embedding", "one_hot", "LeakyReLU"), lambda _, rank: [_same(rank)]),
    **_each(("FullyConnected", "dot"), _product),
    **_each(("Convolution", "Convolution_v1", "Deconvolution", "Pooling"), _window),
    **_each(("BatchNorm", "BatchNorm_v1"), lambda x, n: [_same(n, [x.integer("axis", 1) % n])]),
    **_each(
        ("InstanceNorm", "L2Normalization", "LRN", "SoftmaxActivation"),
        lambda _, rank: [_same(rank, mixed=range(1, rank))],
    ),
    **_each(("sum", "mean", "max", "min", "prod", "norm", "argmax", "argmin"), _reduction),
    **_each(("softmax", "log_softmax", "softmin"), _softmax),
    **_each(("SequenceMask", "SequenceLast", "SequenceReverse"), _by_length),
    **_each(("expand_dims", "stack"), _with_new_axis),
    **_each(("slice", "slice_axis"), lambda x, rank: [_same(rank, attributes.slice_bounds(x))]),
    **_each(("repeat", "broadcast_axis", "topk"), lambda x, rank: [_same(rank, _listed(x, rank))]),
    **_each(
        ("transpose", "SwapAxis"),
        lambda x, _: [AxisRule({old: new for new, old in enumerate(attributes.permutation(x))})],
    ),
    **_each(
        (op for op in SAMPLERS if op.startswith("_sample")),
        lambda x, rank: [_same(rank)] * len(x.inputs),
    ),
    "LayerNorm": lambda x, rank: [_same(rank, [axis_of(x)])],
    "reverse": lambda x, rank: [_same(rank, mixed=_listed(x, rank))],
    "squeeze": lambda x, rank: [AxisRule(_without(rank, _listed(x, rank)))],
    "Concat": lambda x, rank: [_same(rank, [axis_of(x)])] * len(x.inputs),
    "Flatten": lambda _, rank: [_same(1)],
    "SliceChannel": _split,
    "Reshape": _reshape,
    "batch_dot": _batch_dot,
    "RNN": _rnn,
}
