"""Writes a chain of steps as one RNN operator, on weights that the graph itself rearranges."""

from __future__ import annotations

import itertools
from typing import Sequence

from ..ir.layout import PADDING_WEIGHTS
from ..ir.nodes import Value, apply
from .affine import Block, Span
from .chains import Chain
from .patterns import rewrite


@rewrite("fuse cells")
def fuse_chain(chain: Chain) -> dict[Value, Value]:
    """Returns what replaces each step's output, and the last cell state."""
    first, last = chain.steps[0], chain.steps[-1]
    over_time = zip(*map(chain.inputs, chain.steps))
    sequences = [apply("stack", *map(as_rows, x), num_args=len(x), axis=0) for x in over_time]
    sequence = join(sequences, 2)
    operator = apply(
        "RNN",
        _with_padding_marked(sequence, chain.padding.lengths) if chain.padding else sequence,
        flat_parameters(chain),
        *(apply("expand_dims", state, axis=0) for state in chain.initial_states),
        name=f"{first.output.node.name}_fused",
        mode=first.mode,
        state_size=first.output.shape[1],
        num_layers=1,
        state_outputs=True,
    )
    whole = operator
    if first.output.op == "relu":
        whole = _with_nan_kept(operator, sequence, chain.initial_states[0])
    outputs = split_steps(whole, len(chain.steps))
    found = {step.output: output for step, output in zip(chain.steps, outputs)}
    if last.cell_states:
        finals = chain.padding.cell_states if chain.padding else last.cell_states[1:]
        found.update(dict.fromkeys(finals, apply("squeeze", operator.node.out(2), axis=0)))
    return found


def _with_nan_kept(outputs: Value, sequence: Value, state: Value) -> Value:
    """Returns the outputs with NaN from the first input or initial state that is not finite.

    A cell's `F.relu` keeps a NaN, and the RNN operator would go on as if it were 0.
    """

    def zero_or_nan(value: Value) -> Value:
        return apply("sum", apply("_mul_scalar", value, scalar=0), axis=-1, keepdims=True)

    marks = apply("_np_cumsum", zero_or_nan(sequence), axis=0)
    if state.op != "_zeros":  # MXNet could not infer the batch of zeros through a sum
        marks = apply("broadcast_add", marks, zero_or_nan(state))
    return apply("broadcast_add", outputs, apply("BlockGrad", marks))


def _with_padding_marked(sequence: Value, lengths: Value) -> Value:
    """Zeroes the padded steps, and adds an input that is 1 on them, for `PADDING_WEIGHTS`."""
    ones = apply("ones_like", apply("slice_axis", sequence, axis=2, begin=0, end=1))
    data, real = (
        apply("SequenceMask", x, lengths, use_sequence_length=True) for x in (sequence, ones)
    )
    return join([data, apply("_rminus_scalar", real, scalar=1)], 2)


def split_steps(sequence: Value, count: int) -> list[Value]:
    split = apply("SliceChannel", sequence, num_outputs=count, axis=0, squeeze_axis=True).node
    return [split.out(slot) for slot in range(count)]


def join(values: Sequence[Value], axis: int) -> Value:
    return (
        apply("Concat", *values, num_args=len(values), dim=axis) if len(values) > 1 else values[0]
    )


def as_rows(value: Value) -> Value:
    """Flattens the value to a matrix with one row for each sample."""
    return value if len(value.shape) == 2 else apply("Flatten", value)


def flat_parameters(chain: Chain) -> Value:
    """Returns the operator's flat vector: the input's weights, the state's, then the two biases."""
    step, state = chain.steps[0], chain.initial_states[0]
    hidden, dtype = step.output.shape[1], step.output.node.dtype or "float32"

    name = f"{step.output.node.name}_gate_constant"

    def filled(value: float) -> Value:
        return apply("_full", name=name, shape=(hidden,), value=value, dtype=dtype)

    # A forget bias goes where the original has no bias, so that weight decay leaves it alone.
    is_spare = step.mode == "lstm" and all(y != state for x in step.gates for y, _ in x.biases)

    def bias(of_state: bool) -> Value:
        by_gate = [[x for y, x in gate.biases if (y == state) == of_state] for gate in step.gates]
        terms = [_stacked(each, filled(0)) for each in itertools.zip_longest(*by_gate)]
        constants = [gate.constant if of_state == is_spare else 0.0 for gate in step.gates]
        if any(constants) or not terms:
            terms.append(join(list(map(filled, constants)), 0))
        return apply("add_n", *terms, num_args=len(terms)) if len(terms) > 1 else terms[0]

    inputs = [_stacked(step.blocks(operand)) for operand in chain.inputs(step)]
    if chain.padding:
        column = join(list(map(filled, PADDING_WEIGHTS)), 0)
        inputs.append(apply("expand_dims", column, axis=1))
    matrices = [join(inputs, 1), _stacked(step.blocks(state))]
    return join([*(apply("Reshape", x, shape=(-1,)) for x in matrices), bias(False), bias(True)], 0)


def _stacked(blocks: Sequence[Block | None], *missing: Value) -> Value:
    """Returns the gates' blocks one below the other, with `missing` in the place of a None.

    Neighbours in a weight are taken in one piece.
    """
    runs: list[Block | None] = []
    for block in blocks:
        last = runs[-1] if runs else None
        if block and last and block == last._replace(rows=(last.rows[1], block.rows[1])):
            runs[-1] = last._replace(rows=(last.rows[0], block.rows[1]))
        else:
            runs.append(block)
    return join([_piece(each) if each else missing[0] for each in runs], 0)


def _piece(block: Block) -> Value:
    """Returns the block as a value: cut out of its weight, transposed and scaled as needed."""
    value, shape = block.weight, block.weight.shape
    spans: list[Span] = [block.rows, block.columns] if block.columns else [block.rows]
    if block.transposed:
        value, shape = apply("transpose", value), shape[::-1]
    elif len(shape) > len(spans):
        value, shape = apply("Reshape", value, shape=(-1,)), shape[-1:]
    for axis, (begin, end) in enumerate(spans):
        if end - begin < shape[axis]:
            value = apply("slice_axis", value, axis=axis, begin=begin, end=end)
    return value if block.scale == 1 else apply("_mul_scalar", value, scalar=block.scale)
