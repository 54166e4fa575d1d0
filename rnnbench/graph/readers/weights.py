"""Tells a graph's weights from its inputs, and gives each weight its values."""

from __future__ import annotations

import math
import re
from typing import Container

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array
from rnnbench.base.errors import ModelError

from ..ir import layout
from ..ir.nodes import VARIABLE, Graph, Loop, Node
from ..ir.operators import REARRANGING

_NORMS = ("BatchNorm", "BatchNorm_v1", "LayerNorm", "InstanceNorm", "GroupNorm")
_LAYERS = ("FullyConnected", "Convolution", "Deconvolution", "Embedding", "LeakyReLU", *_NORMS)
_WEIGHT_NAME = re.compile(r".*_(weight|bias|gamma|beta|parameters)", re.S)
_UNPACKED_GATES = (("_i", "_f", "_c", "_o"), ("_r", "_z", "_o"), ("",))


def likely_weights(graph: Graph) -> set[str]:
    """Returns the variables that are used, marked or named as weights."""
    found: set[Node] = set()
    for node in reversed(graph.nodes()):
        if node.op in _LAYERS or node.op == "RNN":
            found.update(each.node for each in node.inputs[1 : 2 if node.op == "RNN" else None])
        elif node in found and node.op in (*REARRANGING, "_rnn_param_concat"):
            found.update(each.node for each in node.inputs)
        elif node.op == "_foreach":
            loop = Loop(node)
            inner = likely_weights(loop.body)
            found.update(outer.node for each, outer in loop.shared.items() if each.name in inner)
        elif node.op == VARIABLE and (
            "__lr_mult__" in node.attrs or _WEIGHT_NAME.fullmatch(node.name)
        ):
            found.add(node)
    return {node.name for node in found if node.op == VARIABLE}


def match_weights(
    graph: Graph, saved: dict[str, Array], inputs: Container[str], path: str
) -> dict[str, Array]:
    """Picks the arrays of a file that the graph takes."""
    saved = {**_repacked(graph, saved), **saved}
    names, needed = (
        [name for name in graph.variables() if name not in inputs],
        likely_weights(graph),
    )
    if needed and not needed & set(saved):
        saved = {**saved, **_by_attribute_names(graph, saved, [x for x in names if x in needed])}
    if missing := [name for name in names if name in needed and name not in saved]:
        has = f"the file's first name is {next(iter(saved))}" if saved else "the file is empty"
        raise ModelError(
            f"{path} does not go with this graph: it lacks {len(missing)} of the weights, such as "
            f"{missing[0]} ({has}). If the file came from save_parameters, load it into "
            "the block, call it once hybridized, and use the two files of net.export('model')"
        )
    return {name: saved[name] for name in names if name in saved}


def _by_attribute_names(
    graph: Graph, saved: dict[str, Array], names: list[str]
) -> dict[str, Array]:
    """Matches what `save_parameters` wrote, such as `encoder.weight`, to `net0_dense0_weight`.

    Only shapes and kinds count. A block's name and number need not be those of its attribute.
    """

    def fits(name: str, key: str) -> bool:
        """Says whether a saved array has the weight's shape and kind, such as `bias`."""
        declared, shape = graph.variables()[name].integers("__shape__"), saved[key].shape
        is_alike = len(declared) == len(shape) and all(
            a in (0, -1, b) for a, b in zip(declared, shape)
        )
        return is_alike and f"_{name}".endswith(f"_{key.rpartition('.')[2]}")

    options = {name: [key for key in saved if fits(name, key)] for name in names}
    found: dict[str, Array] = {}
    while True:
        # A shared weight is saved once for each block that holds it.
        settled = {
            k: x
            for k, x in options.items()
            if x and all(np.array_equal(saved[x[0]], saved[y]) for y in x[1:])
        }
        taken = [key for keys in settled.values() for key in keys]
        # Blocks that were initialized alike may share all their candidates; others must not.
        if not settled or any(
            len(x) < sum(y == x for y in settled.values()) for x in settled.values()
        ):
            return found
        found.update({name: saved[keys[0]] for name, keys in settled.items()})
        options = {
            k: [x for x in keys if x not in taken] for k, keys in options.items() if k not in found
        }


def _repacked(graph: Graph, saved: dict[str, Array]) -> dict[str, Array]:
    """Joins the gates' weights of a checkpoint that stores them apart.

    `mx.rnn.save_rnn_checkpoint` stores each gate's weights under a name of their own.
    """

    def joined(name: str) -> Array | None:
        stem, _, kind = name.rpartition("_")
        for gates in _UNPACKED_GATES:
            names = [f"{stem}{gate}_{kind}" for gate in gates]
            if all(each in saved for each in names):
                return np.concatenate([saved[each] for each in names])
        return None

    found = {name: joined(name) for name in graph.variables() if name not in saved}
    for node in graph.nodes():
        if node.op == "RNN" and (name := node.inputs[1].node.name) in found:
            pieces = [
                joined(name[: -len("parameters")] + x)
                for x in layout.layer_of(node, 0).weight_shapes()
            ]
            flat = [each.ravel() for each in pieces if each is not None]
            found[name] = np.concatenate(flat) if len(flat) == len(pieces) else None
    return {name: array for name, array in found.items() if array is not None}


def seeded_weights(graph: Graph, seed: int) -> dict[str, Array]:
    """Draws weights of a size that neither saturates the gates nor lets rounding errors grow."""
    readers, found = graph.readers(), {}
    for name, node in graph.variables().items():
        if not node.is_weight:
            continue
        shape, reader = node.out().shape, readers[node.out()][0]
        fan_in = math.prod(shape[1:]) if len(shape) > 1 else 100
        fan_in = reader.integer("state_size", 1 if reader.op == "Embedding" else fan_in)
        low, high = -1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in)
        if reader.op in _NORMS and node.out() in reader.inputs[1::3]:  # a scale or a variance
            low, high = 0.5, 1.5
        found[name] = seeded.uniform(seed, name, shape, node.dtype, low, high)
    return found
