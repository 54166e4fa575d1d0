"""A plain loop over changing shapes, as a user would write it, for scripts/mixed_traffic.py.

    changing_loop.py VARIANT CELL HIDDEN MODE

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
FROM_CELL = {"hoisted": "hoist"}


def network(variant: str, kind: str, hidden: int) -> Callable:
    is_layer = variant == "fused" or variant in FROM_LAYER
    block = getattr(gluon.rnn, kind.upper() + ("" if is_layer else "Cell"))(
        hidden, input_size=hidden
    )
    block.initialize(init.Uniform(hidden**-0.5))
    if variant == "fused":
        block.hybridize(static_alloc=True)
        return block
    if variant == "unfused":
        block.hybridize()
        return lambda x, states: block.unroll(len(x), x, states, layout="TNC", merge_outputs=True)
    return getattr(rnnbench.gluon, (FROM_LAYER | FROM_CELL)[variant])(block)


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


def main(variant: str, kind: str, hidden: str, mode: str) -> None:
    net = network(variant, kind, int(hidden))
    for line in sys.stdin:
        seconds = 0.0
        for batch, steps in json.loads(line):
            state = (batch, int(hidden)) if variant == "unfused" else (1, batch, int(hidden))
            states = [nd.zeros(state) for _ in range(2 if kind == "lstm" else 1)]
            seconds += call_seconds(net, (steps, batch, int(hidden)), states, mode == "training")
        print(json.dumps([seconds, psutil.Process().memory_info().rss / 2**20]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
