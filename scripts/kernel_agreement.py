"""Compiles random cells, and compares each with the cell's own `unroll` on arrays.

    .venv/bin/python scripts/kernel_agreement.py FIRST_SEED COUNT [--jobs 2]

It compares outputs, states and all gradients: at odd sizes, with lengths, and on large values.
The judge is the cell in float64. A float32 kernel may err ten times as much as MXNet's float32
does. In float64 the gradients are also held to finite differences, with dropout at work.
It exits with 1 if a cell is refused or differs.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from random_cells import random_cell

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon import compile_cell

LIMITS = {"float32": 2e-5, "float64": 1e-6}
"""Some of MXNet's float64 operators round through float32."""
LARGE = 300


class Call(NamedTuple):
    inputs: list[np.ndarray]
    """The sequence, and then the states."""
    lengths: list[int] | None
    name: str


def _calls(cell, width: int, seed: int) -> Iterator[Call]:
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    for name, scale in (("at odd sizes", 1), ("with lengths", 1), ("on large values", LARGE)):
        steps, batch = draw.choice((1, 2, 5, 11)), draw.choice((1, 2, 3, 7, 13, 29))
        steps = min(steps, 2) if scale == LARGE else steps
        shapes = [(steps, batch, width), *((1, *x["shape"]) for x in cell.state_info(batch))]
        inputs = [numbers.normal(0, scale, shape).astype("float32") for shape in shapes]
        lengths = [draw.randint(1, steps) for _ in range(batch)]
        yield Call(inputs, lengths if name == "with lengths" else None, name)


def _unrolled(cell, x, states, lengths):
    output, last = cell.unroll(len(x), x, [each[0] for each in states], "TNC", True, lengths)
    return output, last


def results(run: Callable, cell, call: Call, dtype: str, noisy: bool = False) -> list[np.ndarray]:
    """Returns the loss, the output, the states, and the gradients of the inputs and the weights."""
    inputs = [mx.nd.array(each, dtype=dtype) for each in call.inputs]
    for each in inputs:
        each.attach_grad()
    cell.collect_params().zero_grad()
    lengths = call.lengths and mx.nd.array(call.lengths, dtype=dtype)
    mx.random.seed(1)
    with mx.autograd.record(train_mode=noisy):
        output, states = run(inputs[0], inputs[1:], lengths)
        flat = [each.reshape(-1) for each in (output, *states)]
        slopes = (mx.nd.arange(each.size, dtype=dtype).cos() for each in flat)
        loss = mx.nd.add_n(
            *((each * slope).sum() for each, slope in zip(flat, slopes, strict=True))
        )
    loss.backward(train_mode=noisy)
    gradients = [each.grad for each in inputs] + [x.grad() for x in cell.collect_params().values()]
    return [each.asnumpy().ravel().astype(float) for each in (loss, *flat, *gradients)]


def _errors(got: list[np.ndarray], wanted: list[np.ndarray]) -> np.ndarray:
    pairs = list(zip(got, wanted, strict=True))[1:]
    return np.array([np.abs(a - b).max() / max(np.abs(b).max(), 1) for a, b in pairs])


def _slope_error(layer, cell, call: Call, seed: int) -> float:
    """Compares the gradient along a random direction with the change of the loss."""
    parameters, numbers = list(cell.collect_params().values()), np.random.default_rng(seed)
    start = [*call.inputs, *(each.data().asnumpy() for each in parameters)]
    direction = [numbers.normal(size=each.shape) for each in start]

    def at(distance: float) -> list[np.ndarray]:
        moved = [x + distance * way for x, way in zip(start, direction, strict=True)]
        for parameter, values in zip(parameters, moved[len(call.inputs) :], strict=True):
            parameter.set_data(mx.nd.array(values, dtype="float64"))
        inputs = moved[: len(call.inputs)]
        return results(layer, cell, call._replace(inputs=inputs), "float64", noisy=True)

    # A kink may lie within one distance, and rounding spoils the other.
    slopes = [(at(step)[0] - at(-step)[0]).item() / (2 * step) for step in (1e-6, 1e-8)]
    gradients = at(0)[-len(start) :]
    claimed = sum(x @ way.ravel() for x, way in zip(gradients, direction, strict=True))
    return min(abs(slope - claimed) for slope in slopes) / max(abs(claimed), 1)


def faults(seed: int, make_layer: Callable = compile_cell) -> list[str]:
    (cell, width), dtype = random_cell(seed), ("float32", "float64")[seed % 2]
    mx.random.seed(seed)
    cell.initialize()
    cell.cast("float64")
    calls, unrolled = list(_calls(cell, width, seed)), partial(_unrolled, cell)
    truths = [results(unrolled, cell, call, "float64") for call in calls]
    cell.cast(dtype)
    try:
        layer, found = make_layer(cell), []
        for call, truth in zip(calls, truths, strict=True):
            ours, theirs = (
                _errors(results(x, cell, call, dtype), truth) for x in (layer, unrolled)
            )
            if not (ours <= np.maximum(10 * theirs.max(), LIMITS[dtype])).all():
                found.append(f"{call.name}, result {np.argmax(ours)} errs by {ours.max():.2g}")
        if dtype == "float64" and not (error := _slope_error(layer, cell, calls[1], seed)) < 1e-5:
            found.append(f"its gradient is {error:.2g} from finite differences")
    except ValueError as error:
        return [f"refused: {error}"]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    seeds, wrong = range(options.first_seed, options.first_seed + options.count), 0
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        with ProcessPoolExecutor(options.jobs, context) as pool:
            for seed, found in zip(seeds, pool.map(faults, seeds), strict=True):
                wrong += bool(found)
                for fault in found:
                    print(f"seed {seed}: {fault}", flush=True)
    print(f"{len(seeds) - wrong} of {len(seeds)} cells agree.")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
