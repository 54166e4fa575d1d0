"""A plain loop over changing shapes, as a user would write it, for scripts/mixed_traffic.py.

    changing_loop.py VARIANT CELL HIDDEN LAYERS MODE

Each line of standard input is a JSON list of [batch, steps]. It makes a call at each, and answers
with their total seconds and its resident megabytes. It shares no code with rnnbench's engine, and
takes from rnnbench only the functions that users call. As in the engine, each call is given its
first states.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy
import psutil

numpy.bool = bool  # MXNet needs the alias

from mxnet import autograd, gluon, init, nd  # noqa: E402

import rnnbench.gluon  # noqa: E402

FROM_LAYER = {"packed": "pack", "layerwise": "layerwise"}


def network(variant: str, kind: str, hidden: int, layers: int) -> Callable:
    if variant == "fused" or variant in FROM_LAYER:
        layer = getattr(gluon.rnn, kind.upper())(hidden, layers, input_size=hidden)
        layer.initialize(init.Uniform(hidden**-0.5))
        if variant != "fused":
            return getattr(rnnbench.gluon, FROM_LAYER[variant])(layer)
        layer.hybridize(static_alloc=True)
        return layer
    make = getattr(gluon.rnn, kind.upper() + "Cell")
    cells = [make(hidden, input_size=hidden) for _ in range(layers)]
    stack = gluon.rnn.HybridSequentialRNNCell()
    for cell in cells:
        stack.add(cell)
    block = stack if layers > 1 else cells[0]
    block.initialize(init.Uniform(hidden**-0.5))
    if variant == "hoisted":
        return rnnbench.gluon.hoist(block)
    for cell in cells:
        cell.hybridize()
    return lambda x, states: block.unroll(len(x), x, states, layout="TNC", merge_outputs=True)


def first_states(variant: str, kind: str, batch: int, hidden: int, layers: int) -> list:
    """Returns zero states. Cells take them for each layer, and a layer takes them stacked."""
    count = 2 if kind == "lstm" else 1
    if variant == "fused" or variant in FROM_LAYER:
        return [nd.zeros((layers, batch, hidden)) for _ in range(count)]
    shape = (batch, hidden) if variant == "unfused" else (1, batch, hidden)
    return [nd.zeros(shape) for _ in range(count * layers)]


def call_seconds(net: Callable, shape: tuple[int, int, int], states: list, trains: bool) -> float:
    inputs = nd.random.uniform(-1, 1, shape)
    if trains:
        inputs.attach_grad()
        head = nd.random.uniform(-1, 1, shape)
    nd.waitall()
    start = time.perf_counter()
    if trains:
        with autograd.record():
            output, _ = net(inputs, states)
        output.backward(head)
    else:
        output, _ = net(inputs, states)
    nd.waitall()
    return time.perf_counter() - start


def main(variant: str, kind: str, hidden: str, layers: str, mode: str) -> None:
    net = network(variant, kind, int(hidden), int(layers))
    for line in sys.stdin:
        seconds = 0.0
        for batch, steps in json.loads(line):
            states = first_states(variant, kind, batch, int(hidden), int(layers))
            seconds += call_seconds(net, (steps, batch, int(hidden)), states, mode == "training")
        print(json.dumps([seconds, psutil.Process().memory_info().rss / 2**20]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
