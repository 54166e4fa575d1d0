"""Compares a block from `pack` or `layerwise` with the stock layer, before it is handed over."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.accuracy import TOLERANCES, difference
from rnnbench.base.arrays import Array
from rnnbench.base.errors import Mismatch
from rnnbench.base.mxnet_api import context_of, gluon_array, mx
from rnnbench.graph.ir.layout import Layout
from rnnbench.graph.readers.copying import copy_of, unhybridized_copy

# Steps and batch. The first gets a static graph, and the second runs as any other shape would.
_SIZES = ((2, 1), (5, 5))
_LENGTHS = (5, 1, 0, 3, 9)


def check_layer(block: Any, layer: Any, spec: Layout, takes_lengths: bool) -> None:
    """Raises Mismatch unless the block gives the stock layer's results on made-up inputs."""
    # Copies, so that no hook runs and no graph is left at these shapes. The weights are copied
    # too, since MXNet 2 ties an array to the first block that traces it.
    block, layer = copy_of(block), unhybridized_copy(layer)
    vars(layer).update(_use_sequence_length=False, _forward_hooks={}, _forward_pre_hooks={})
    ctx = context_of(block.rnn_param.list_data()[0])

    def call(function: Any, inputs: Array, states: list[Array], *lengths: Array) -> list[Array]:
        """Calls a layer on a sequence with time first, and returns its results likewise."""
        axes = (0, 1, 2) if spec.layout == "TNC" else (1, 0, 2)
        given = [
            gluon_array(np.ascontiguousarray(x), ctx) for x in (inputs.transpose(axes), *lengths)
        ]
        output, finals = function(given[0], [gluon_array(x, ctx) for x in states], *given[1:])
        return [output.asnumpy().transpose(axes), *(each.asnumpy() for each in finals)]

    def alone(inputs: Array, states: list[Array], row: int, length: int) -> list[Array]:
        """Returns what the stock layer gives for one sequence without its padding."""
        output = np.zeros((len(inputs), 1, spec.width), inputs.dtype)
        finals = [state[:, row : row + 1].copy() for state in states]
        if length:
            output[:length], *finals = call(layer, inputs[:length, row : row + 1], finals)
        return [output, *finals]

    with mx.autograd.pause():
        for steps, batch in _SIZES:
            shapes = [(steps, batch, spec.input), *spec.state_shapes(batch)]
            inputs, *states = (
                seeded.uniform(0, str(n), shape, spec.dtype, -1, 1)
                for n, shape in enumerate(shapes)
            )
            when = f"{steps} steps at batch {batch}"
            _compare(call(block, inputs, states), call(layer, inputs, states), spec, when)
        if takes_lengths:
            rows = [alone(inputs, states, *each) for each in enumerate(_LENGTHS)]
            wanted = [np.concatenate(each, axis=1) for each in zip(*rows)]
            got = call(block, inputs, states, np.array(_LENGTHS, "int32"))
            _compare(got, wanted, spec, f"lengths of {_LENGTHS}")


def _compare(got: list[Array], wanted: list[Array], spec: Layout, when: str) -> None:
    for name, a, b in zip(("output", *spec.state_names), got, wanted):
        gap, scale = difference(a, b, finite_only=True)
        if gap > TOLERANCES[spec.dtype] * scale:
            raise Mismatch(
                f"the new block does not compute what the layer does: its {name} differs by "
                f"{gap:.2g} on {when}"
            )
