"""A network as one RNN operator for each layer and direction.

oneDNN's kernel ignores dropout and sequence lengths. Between single operators, both can be
applied outside it.
"""

from __future__ import annotations

from typing import Any, Sequence

from rnnbench.graph.ir.layout import PADDING_WEIGHTS, Layout


def operator_options(spec: Layout) -> dict[str, Any]:
    # With a projection, the operator crashes unless it also puts out its states.
    options = {
        "mode": spec.cell.replace("-", "_"),
        "state_size": spec.hidden,
        "state_outputs": True,
    }
    return {**options, "projection_size": spec.projection} if spec.projection else options


def cell_vectors(ops: Any, spec: Layout, flat: Any, padded: bool) -> list[Any]:
    """Cuts the whole network's flat parameter into one vector for each cell.

    A `padded` LSTM gets one more column of input weights, for a feature that marks the padding.
    """
    marked = padded and spec.cell == "lstm"
    if spec.layers == 1 and not spec.bidirectional and not marked:
        return [flat]
    # Every weight's size is a multiple of the hidden size. MXNet cuts and joins the rows of a
    # matrix several times faster than parts of a vector, and training does both in every call.
    cells, spans, width = list(spec.cells()), spec.weight_spans(), spec.hidden
    rows = flat.reshape((-1, width))
    # Each cell's weights lie together, and all biases follow. The slices are kept few, since the
    # gradient of each is as large as the whole parameter.
    firsts = [*(f"{cell}_i2h_weight" for cell, _ in cells), f"{cells[0][0]}_i2h_bias"]
    edges = [*(spans[name][0] // width for name in firsts), spec.parameters // width]
    *weights, all_biases = (ops.slice_axis(rows, 0, *ends) for ends in zip(edges, edges[1:]))
    biases = ops.split(all_biases, len(cells)) if len(cells) > 1 else [all_biases]
    vectors = []
    for (_, inputs), own, bias in zip(cells, weights, biases):
        parts = _with_padding_column(ops, own, bias, inputs, width) if marked else [own]
        vectors.append(ops.join([*parts, bias], 0).reshape((-1,)))
    return vectors


def _with_padding_column(ops: Any, weights: Any, bias: Any, inputs: int, hidden: int) -> list[Any]:
    """Returns an LSTM cell's input weights with the column for the padding, and its other weights.

    The arrays that it takes and returns have rows of `hidden` elements.
    """
    gates = len(PADDING_WEIGHTS)
    zeros = ops.split(ops.zeros_like(ops.slice_axis(bias, 0, 0, gates)), gates)
    column = ops.join([zero + weight for zero, weight in zip(zeros, PADDING_WEIGHTS)], 0)
    of_input = ops.slice_axis(weights, 0, 0, gates * inputs).reshape((-1, inputs))
    wider = ops.join([of_input, column.reshape((-1, 1))], 1)
    return [wider.reshape((-1, hidden)), ops.slice_axis(weights, 0, gates * inputs, None)]


def run_layers(
    ops: Any, spec: Layout, inputs: Any, states: list[Any], vectors: Sequence[Any], lengths: Any
) -> tuple[Any, list[Any]]:
    """Runs all layers and directions, and returns the output and the last states.

    `lengths` is None where nothing is padded.
    """
    sequence = ops.swapaxes(inputs, 0, 1) if spec.layout == "NTC" else inputs
    padded, marks = lengths is not None, []
    if padded:
        ones = ops.zeros_like(ops.slice_axis(sequence, 2, 0, 1)) + 1
        real = ops.mask(ones, ops.maximum(lengths.astype("float32"), 0))
        # Counting the real steps clips each length. Outside 1 to all, MXNet reads stray memory.
        lengths = ops.sum(real.astype("float32"), axis=(0, 2))
        at_least_one = ops.maximum(lengths, 1)
        sequence = ops.mask(sequence, lengths)
        if spec.cell == "lstm":
            marks.append(ones - real)

    def reverse(steps: Any) -> Any:
        return ops.reverse(steps, at_least_one) if padded else ops.flip(steps, 0)

    def unless_empty(final: Any, initial: Any) -> Any:
        return ops.expand_dims(ops.rows_where(lengths, final, ops.squeeze(initial, axis=0)), 0)

    # MXNet can infer the batch of zero states through a split, but not through a slice.
    initial = [ops.split(state, len(vectors)) if len(vectors) > 1 else [state] for state in states]
    finals: list[list[Any]] = []
    for layer in range(spec.layers):
        if layer and spec.dropout:
            sequence = ops.dropout(sequence, p=spec.dropout)
        sequence, sides = ops.join([sequence, *marks], 2) if marks else sequence, []
        for direction in spec.directions:
            cell = len(finals)
            results = ops.rnn(
                reverse(sequence) if direction == "r" else sequence,
                vectors[cell],
                *(kind[cell] for kind in initial),
                num_layers=1,
                **operator_options(spec),
            )
            output, *final = (results[index] for index in range(1 + len(states)))
            if padded:
                ends = [
                    ops.last(output, at_least_one),
                    *(ops.squeeze(x, axis=0) for x in final[1:]),
                ]
                final = [unless_empty(end, kind[cell]) for end, kind in zip(ends, initial)]
            sides.append(reverse(output) if direction == "r" else output)
            finals.append(final)
        sequence = ops.join(sides, 2) if spec.bidirectional else sides[0]
    # Between layers the padding needs no mask, since no real step reads it.
    sequence = ops.mask(sequence, lengths) if padded else sequence
    output = ops.swapaxes(sequence, 0, 1) if spec.layout == "NTC" else sequence
    return output, [ops.join(list(kind), 0) for kind in zip(*finals)]
