"""Finds the RNN operator's options that its kernel ignores, by running it with and without them.

Which kernel runs depends on the type, the device, the build and the environment.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnbench.base.mxnet_api import mx

from ..ir import layout
from ..ir.nodes import Graph, Node

_STEPS, _BATCH, _SIZE = 3, 4, 8


def ignored_options(graph: Graph, training: bool, ctx: Any) -> list[str]:
    """Returns warnings about RNN operators that do not do what the graph asks of them."""
    where, found = "a CPU" if ctx.device_type == "cpu" else "this GPU", []
    for node in (each for each in graph.nodes() if each.op == "RNN"):
        ignored = [
            name
            for name, option in _options(node, training, ctx).items()
            if _changes_nothing(node, option, ctx)
        ]
        if ignored:
            warning = (
                f"On {where}, MXNet ignores the {' and '.join(ignored)} of {node.name}, in the "
                "original and in the fused model."
            )
            if "state clipping" not in ignored:
                warning += " rnnbench.gluon.layerwise(layer) makes a layer that applies it."
            found.append(warning)
    return found


def _options(node: Node, training: bool, ctx: Any) -> dict[str, dict[str, Any]]:
    """Lists the options that the node uses, each with a value that cannot go unnoticed."""
    found: dict[str, dict[str, Any]] = {}
    if node.flag("use_sequence_length"):
        lengths = mx.nd.ones(_BATCH, ctx, "int32")
        found["sequence lengths"] = {"use_sequence_length": True, "sequence_length": lengths}
    if training and node.number("p") and node.integer("num_layers") > 1:
        found["dropout"] = {"p": 0.5}
    if layout.clips_state(node):
        found["state clipping"] = {"lstm_state_clip_min": -1e-3, "lstm_state_clip_max": 1e-3}
    return found


def _changes_nothing(node: Node, option: dict[str, Any], ctx: Any) -> bool:
    """Says whether a small RNN of the node's kind gives the same with the option as without."""
    arguments = {"mode": node.attrs["mode"], "state_size": _SIZE, "num_layers": 2}
    small = layout.Layer(node.attrs["mode"].replace("_", "-"), _SIZE, _SIZE, layers=2)
    shapes = {"data": (_STEPS, _BATCH, _SIZE), "parameters": (small.parameters,)}
    shapes.update(zip(("state", "state_cell"), small.state_shapes(_BATCH)))
    arrays = {k: mx.nd.full(x, 0.1, ctx, node.dtype or "float32") for k, x in shapes.items()}
    try:
        with mx.autograd.pause(train_mode="p" in option):
            results = [mx.nd.RNN(**arrays, **arguments, **x).asnumpy() for x in ({}, option)]
    except (mx.MXNetError, AssertionError):
        return False  # this kernel refuses the option, and will say so itself
    return bool(np.allclose(*results))
