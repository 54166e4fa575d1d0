"""Compares a saved sampler's draws with MXNet's. No single draw can be compared."""

from __future__ import annotations

import math
from typing import Any, Callable, Iterator

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Mismatch

from ..ir.nodes import Graph, Node, Program, Runner, apply, variable
from ..ir.operators import is_sampler
from ..ir.shapes import annotate
from ..runtime.network import Network

DRAWS = 20_000
_FALSE_ALARM = 1e-9
_TAIL_LIMIT = 8
"""The largest gap in a tail, in standard deviations. It is high since each point is a test."""
# Each sampler is tried with all pairs at once. Each pair ascends, so that it can serve as bounds.
_PARAMETERS = ((0.2, 0.7), (0.5, 3.0), (4.0, 9.0), (0.05, 1e3), (1.0, 2.0), (11.0, 12.0))
_WIDE = {
    "_sample_gamma": ((1.001, 1e-3), (60.0, 0.1), (3e3, 5.0), (1e5, 1e-5)),
    "_sample_poisson": ((0.003, 0.0), (9.9, 0.0), (10.0, 0.0), (150.0, 0.0), (5e3, 0.0)),
}
_COUNTS_AND_CHANCES = ((1.0, 0.7), (3.0, 0.2), (9.0, 0.5), (40.0, 0.05))
_PROBABILITIES = ((0.9, 0.05, 0.05, 0.0), (0.1, 0.2, 0.3, 0.4), (0.0, 0.0, 0.5, 0.5))


def check_samplers(graph: Graph, ctx: Any, load: Callable[[Program], Runner]) -> int:
    """Raises Mismatch if a sampler, run alone through `load`, has another distribution than MXNet.

    Returns the number of kinds of sampler that were tried.
    """
    kinds = {(node.op, *sorted(node.arguments.items())): node for node in _samplers(graph)}
    for node in kinds.values():
        program, inputs = _alone(node)
        wanted, got = Network(program, ctx, False).run(inputs), load(program)(inputs)
        for right, drawn in zip(wanted, got):
            if drawn.shape != right.shape:
                raise Mismatch(f"{node.name} draws shape {drawn.shape}, and should {right.shape}")
            columns = zip(*(x.reshape(DRAWS, -1).T[:64] for x in (drawn, right)))
            gap, surprise = map(max, zip(*(distances(*pair) for pair in columns)))
            # The bound of the two-sample Kolmogorov-Smirnov test.
            if gap > math.sqrt(math.log(2 / _FALSE_ALARM) / DRAWS):
                raise Mismatch(f"{node.name} draws from another distribution, by {gap:.0%}")
            if surprise > _TAIL_LIMIT:
                raise Mismatch(f"{node.name} draws from another distribution, in a tail")
    return len(kinds)


def distances(a: Array, b: Array) -> tuple[float, float]:
    """Returns the largest and the least likely gap between two samples' distributions.

    The second is in standard deviations, which are small in the tails.
    """
    # To 16 bits, since a discrete value may differ in its last digit between two runtimes.
    mantissas, exponents = np.frexp(np.stack([a, b]).astype("float64"))
    rounded = np.ldexp(np.round(mantissas * 2**16), exponents - 16)
    # Kernels differ in whether they flush a value that is this small to zero.
    a, b = np.sort(np.where(np.abs(rounded) < 1e-30, 0, rounded))
    below_a, below_b = (np.searchsorted(each, np.concatenate([a, b]), "right") for each in (a, b))
    gaps, both = np.abs(below_a - below_b), below_a + below_b
    rarer = np.maximum(np.minimum(both, 2 * a.size - both), 1)
    return float(gaps.max() / a.size), float((gaps / np.sqrt(rarer)).max())


def _samplers(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes():
        if is_sampler(node):
            yield node
        for body in node.subgraphs:
            yield from _samplers(Graph.from_json(body))


def _alone(node: Node) -> tuple[Program, dict[str, Array]]:
    """Returns the sampler as a graph that draws many times, and its inputs."""
    if node.op == "_sample_multinomial":
        rows = [np.array(_PROBABILITIES)]
    else:
        table = _COUNTS_AND_CHANCES if node.op == "_sample_negative_binomial" else _PARAMETERS
        rows = list(np.array([*table, *_WIDE.get(node.op, ())]).T)
    inputs = {}
    for number, (value, row) in enumerate(zip(node.inputs, rows)):
        inputs[f"data{number}"] = np.stack([row] * DRAWS).astype(value.node.dtype or "float32")
    if node.op == "_shuffle":
        inputs["data0"] = np.arange(DRAWS, dtype=inputs["data0"].dtype)
    sampler = node.copy([variable(name, x.shape, x.dtype.name) for name, x in inputs.items()])
    if not inputs:
        # A block needs an input, so the sampler's draws are multiplied by ones.
        sampler.attrs["shape"], dtype = f"({DRAWS},)", node.dtype or "float32"
        inputs["data0"] = np.ones(DRAWS, dtype)
        sampler = Node(
            "elemwise_mul", "scaled", {}, [sampler.out(), variable("data0", (DRAWS,), dtype)]
        )
    elif node.integers("shape"):
        sampler.attrs["shape"] = str(tuple(min(size, 2) for size in node.integers("shape")))
    graph = Graph(apply("BlockGrad", sampler.out(x)) for x in range(1 + node.flag("get_prob")))
    annotate(graph)
    return Program(graph, {}), inputs
