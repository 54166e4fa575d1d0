"""A graph that also puts out its inner values, and the tensors on which variants must agree."""

from __future__ import annotations

import zlib
from typing import Any, Callable, Iterator, Mapping, Sequence, Tuple
from urllib.parse import quote

import numpy as np

from rnnbench.base.arrays import Array

from ..ir.nodes import Graph, Program, apply
from ..ir.shapes import annotate
from ..readers.loading import Model
from ..rewrite.fuse import fuse
from ..rewrite.variants import Rewrite
from ..runtime.network import Network
from .choices import fix_choices, heads_after_choices
from .randomness import is_random_node, make_repeatable, stop_operator_dropout

Tensors = Iterator[Tuple[str, Array]]
DRAWS = 3
_GRADIENT_FLOOR = 0.01

Runner = Callable[[Mapping[str, Array]], "tuple[Sequence[Array], Mapping[str, Array]]"]
"""Runs a model: takes its inputs, and returns its outputs and the gradients by weight."""


def output_names(graph: Graph) -> list[str]:
    return [f"output {n + 1} ({_file_safe(x.node.name)})" for n, x in enumerate(graph.heads)]


def in_timed_call(
    graph: Graph, training: bool, outputs: Sequence[Array], gradients: Mapping[str, Array]
) -> Tensors:
    """Yields the named results of a timed call that neither chance nor a near-tie can change."""
    if any(is_random_node(node, training) for node in graph.nodes()):
        return
    chosen, names = heads_after_choices(graph), output_names(graph)
    kept = [index for index in range(len(names)) if index not in chosen]
    names, outputs = [names[index] for index in kept], [outputs[index] for index in kept]
    yield from named(names, outputs, {} if chosen else gradients, "in the timed call")


def checked_program(
    model: Model, rewrite: Rewrite, training: bool, inner: bool = True
) -> tuple[Program, list[str]]:
    """Returns the variant's graph without randomness, and the names of its outputs.

    It also puts out the scores of each choice. With `inner`, it puts out each recurrent part's
    results too, since a later softmax could hide an error in them.
    """
    graph, names = model.graph.copy(), output_names(model.graph)
    stop_operator_dropout(graph, training)
    for number, part in enumerate(fuse(graph, training)[1] if inner else (), 1):
        for index, values in enumerate(part.outputs):
            probe = (
                apply("stack", *values, num_args=len(values), axis=0)
                if len(values) > 1
                else values[0]
            )
            graph.heads.append(apply("BlockGrad", probe))
            names.append(f"result {index + 1} of recurrent part {number} ({_file_safe(part.name)})")
    for number, (node, scores) in enumerate(fix_choices(graph).items(), 1):
        graph.heads.append(apply("BlockGrad", scores))
        names.append(f"the scores for choice {number} ({_file_safe(node.name)})")
    annotate(graph)
    program = rewrite(Program(graph, model.weights), training)
    make_repeatable(program.graph, training)
    return program, names


def mxnet_runner(program: Program, ctx: Any, training: bool, static: bool = False) -> Runner:
    network = Network(program, ctx, training, static)

    def run(inputs: Mapping[str, Array]) -> tuple[Sequence[Array], Mapping[str, Array]]:
        return network.run(inputs), network.gradients()

    return run


def on_each_draw(model: Model, run: Runner, names: Sequence[str]) -> Tensors:
    """Runs the model on each of a few sets of inputs, and yields its results by name."""
    for draw in range(DRAWS):
        inputs = model.inputs(draw)
        outputs, gradients = run(inputs)
        if not all(np.isfinite(each).all() for each in inputs.values()):
            # The user's own NaN may rightly reach a result, as at a padded step.
            outputs = [np.where(np.isfinite(each), each, 0) for each in outputs]
        yield from named(names, outputs, gradients, f"on input {draw + 1}")


def named(
    names: Sequence[str], outputs: Sequence[Array], gradients: Mapping[str, Array], when: str
) -> Tensors:
    """Yields each output and gradient under a name that ends with `when`."""
    yield from ((f"{name} {when}", array) for name, array in zip(names, outputs))
    # Some gradients are zero but for rounding, such as that of a shift before a softmax. An
    # added element gives each a scale that its errors are measured against.
    sizes = (np.abs(each[np.isfinite(each)]).max(initial=0) for each in gradients.values())
    floor = _GRADIENT_FLOOR * max(sizes, default=0)
    for name, gradient in gradients.items():
        scaled = np.append(gradient, np.array(floor, gradient.dtype))
        yield f"gradient of {_file_safe(name)} {when}", scaled


def _file_safe(name: str) -> str:
    """Returns a name that can be part of a file's name.

    A tensor's name becomes a file's, and a graph's names may hold anything.
    """
    safe = quote(name, safe="")
    return safe if len(safe) <= 120 else f"{safe[:110]}-{zlib.crc32(name.encode()):x}"
