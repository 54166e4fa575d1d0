"""The graph and weights that each variant makes of a model."""

from __future__ import annotations

from typing import Callable

from rnnbench.base.arrays import Array

from ..ir.nodes import Graph, Program
from .fold import fold_weights
from .fuse import fuse
from .unfuse import unfuse

Rewrite = Callable[[Program, bool], Program]
"""Makes a variant's program, given an annotated original and whether it will be trained."""


def original(program: Program, training: bool) -> Program:
    return Program(program.graph.copy(), program.weights)


def fused(program: Program, training: bool) -> Program:
    return _prepared(fuse(program.graph, training)[0], program.weights, training)


def unfused(program: Program, training: bool) -> Program:
    return _prepared(unfuse(program.graph), program.weights, training)


def _prepared(graph: Graph, weights: dict[str, Array], training: bool) -> Program:
    """Returns the graph with its weights, which for inference are folded.

    Training keeps the original weights, so that their gradients and names stay.
    """
    return Program(graph, weights if training else fold_weights(graph, weights))
