"""The benchmark that a person would write, which scripts/instrument.py measures rnnbench against.

It shares no code with rnnbench. It warms a variant up and times it, then does the same with the
next, and prints each one's step times in milliseconds as JSON.
"""

import argparse
import json
import time

import numpy

numpy.bool = bool  # MXNet needs the alias

from mxnet import autograd, gluon, init, nd  # noqa: E402


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell: gluon.HybridBlock, steps: int) -> None:
        super().__init__()
        self.cell, self.steps = cell, steps

    def hybrid_forward(self, F: object, inputs: object, states: list) -> tuple:
        return self.cell.unroll(self.steps, inputs, states, layout="TNC", merge_outputs=True)


def step_times(variant: str, mode: str, options: argparse.Namespace) -> list[float]:
    batch, steps, hidden = map(int, options.shape.split(","))
    kind = options.cell.upper()
    if variant == "fused":
        net, state_shape = getattr(gluon.rnn, kind)(hidden, input_size=hidden), (1, batch, hidden)
    else:
        cell = getattr(gluon.rnn, kind + "Cell")(hidden, input_size=hidden)
        net, state_shape = Unrolled(cell, steps), (batch, hidden)
    net.initialize(init.Uniform(hidden**-0.5))
    net.hybridize(static_alloc=True, static_shape=True)
    inputs, head = (nd.random.uniform(-1, 1, (steps, batch, hidden)) for _ in range(2))
    states = [nd.random.uniform(-1, 1, state_shape) for _ in range(2 if kind == "LSTM" else 1)]
    if mode == "training":
        inputs.attach_grad()
    times = []
    for _ in range(options.warmup + options.runs):
        start = time.perf_counter()
        if mode == "training":
            with autograd.record():
                output, _ = net(inputs, states)
            output.backward(head)
        else:
            net(inputs, states)
        nd.waitall()
        times.append(1000 * (time.perf_counter() - start))
    return times[options.warmup :]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", default="lstm")
    parser.add_argument("--shape", required=True)
    parser.add_argument("--mode", default="inference,training")
    parser.add_argument("--warmup", type=int, default=20)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    measured = {
        mode: {variant: step_times(variant, mode, options) for variant in ("fused", "unfused")}
        for mode in options.mode.split(",")
    }
    print(json.dumps(measured))
