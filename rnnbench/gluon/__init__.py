"""Speeds up your own Gluon blocks. Unlike the rest of rnnbench, importing this loads MXNet."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from rnnbench.base.mxnet_api import IS_V2, gluon_array, mx, release_openmp_team
from rnnbench.graph.ir.layout import Layer

from .layer_check import check_layer
from .user_blocks import LayerwiseLayer, PackedLayer

__all__ = ["compile_cell", "fuse", "hoist", "layerwise", "pack"]


def fuse(block: Any, *example_inputs: Any, training: bool = False, free: Sequence[str] = ()) -> Any:
    """Returns a block that is called as `block` is, with its cells replaced by the RNN operator.

    For inference it holds a copy of the weights, prepared once, and raises if it is trained. With
    `training` it shares the original's parameters, so a `Trainer` and checkpoints go on working.
    Raises ValueError unless it gives the original's results on `example_inputs`, at other sizes
    and on awkward values. Its `checked` says what was tried, and which sizes are fixed.
    The length of unrolled cells stays fixed, unless you assert with `free=["data:1"]` that your
    code treats every length alike. The block raises once a Python value in its graph has changed.
    """
    from .fusing import fuse_block  # a timed worker needs only this package's blocks

    fused = fuse_block(block, example_inputs, training, free)
    release_openmp_team()
    return fused


def compile_cell(cell: Any, layout: str = "TNC") -> Any:
    """Returns a layer that runs the cell's whole loop in C, which is generated for this CPU.

    It is called as `layer(x)`, `layer(x, states)` or `layer(x, states, lengths)`, has the cell's
    own parameters, and follows its Python values. Its `source` is the C. Raises ValueError for a
    cell that it cannot compile, and unless it gives the cell's outputs, states and gradients.
    """
    from .compiled_layer import CompiledLayer

    return CompiledLayer(cell, layout)


def hoist(cell: Any, layout: str = "TNC") -> Any:
    """Returns a layer that does the work on the cell's input once for all steps.

    It is used as `compile_cell`'s layer is. It gains less, but takes any hybridizable cell, runs on
    a GPU and needs no compiler.
    """
    from .hoisted_layer import HoistedLayer

    return HoistedLayer(cell, layout)


def pack(layer: Any) -> Any:
    """Copy a trained `gluon.rnn.LSTM`, `GRU` or `RNN` into a block with one flat parameter.

    MXNet 1.9's layers join and reorder their weights on every call; the block does it once, also
    when shapes change. It is called as the layer is. Its parameter, `rnn_param`, is a copy: train,
    save or load that from here on. Raises ValueError for a layer that the block cannot reproduce.
    """
    _check_reproducible(layer, "pack")
    return _copied(layer, PackedLayer)


def layerwise(layer: Any) -> Any:
    """Copies a layer as `pack` does, into a block with one operator per layer and direction.

    On a CPU the stock layer ignores its dropout and sequence lengths. This block applies both; it
    is called as `block(x)`, `block(x, states)` or `block(x, states, sequence_length)`.
    """
    _check_reproducible(layer, "layerwise")
    return _copied(layer, LayerwiseLayer)


def _copied(layer: Any, make: Any) -> Any:
    """Builds a `make` block with the layer's weights, and checks it against the layer."""
    parameters = list(layer.collect_params().values())
    try:
        devices = parameters[0].list_device() if IS_V2 else parameters[0].list_ctx()
        first = parameters[0].data(devices[0])
    except (RuntimeError, mx.gluon.parameter.DeferredInitializationError):
        raise ValueError("the layer has no weights yet: load them, or call it once") from None
    spec = Layer(
        cell=layer._mode.replace("_", "-"),
        input=layer._input_size if IS_V2 else layer.l0_i2h_weight.shape[1],
        hidden=layer._hidden_size,
        layers=layer._num_layers,
        bidirectional=layer._dir == 2,
        layout=layer._layout,
        dropout=layer._dropout,
        dtype=np.dtype(first.dtype).name,
        projection=layer._projection_size or 0,
    )
    ordered = parameters if IS_V2 else [getattr(layer, name) for name in spec.weight_shapes()]
    flat = np.concatenate([each.data(devices[0]).asnumpy().ravel() for each in ordered])
    block = make(spec)
    block.replaces, block.replaced_names = type(layer), frozenset(layer.collect_params().keys())
    block.rnn_param.grad_req, block.rnn_param.lr_mult, block.rnn_param.wd_mult = _training(
        ordered[0]
    )
    block.initialize(mx.init.Zero(), devices)
    block.rnn_param.set_data(gluon_array(flat, devices[0]))
    block.hybridize()
    check_layer(block, layer, spec, takes_lengths=make is LayerwiseLayer)
    release_openmp_team()
    return block


def _training(parameter: Any) -> tuple[str, float, float]:
    """Returns the settings that decide how a parameter is trained."""
    return parameter.grad_req, parameter.lr_mult, parameter.wd_mult


def _check_reproducible(layer: Any, function: str) -> None:
    """Raises ValueError for a layer that `pack` or `layerwise` cannot reproduce."""
    rnn = mx.gluon.rnn
    if type(layer) not in (rnn.LSTM, rnn.GRU, rnn.RNN):
        raise ValueError(
            f"{function} takes a gluon.rnn.LSTM, GRU or RNN, not a {type(layer).__name__}; for "
            "cells or a whole network, use rnnbench.gluon.fuse(block, *example_inputs)"
        )
    obstacles = {
        "sequence lengths (layerwise can)": layer._use_sequence_length and function == "pack",
        "state clipping": (layer._lstm_state_clip_min, layer._lstm_state_clip_max) != (None, None),
        "parameters that differ in grad_req, lr_mult or wd_mult": (
            len(set(map(_training, layer.collect_params().values()))) > 1
        ),
        "weights that it shares with another layer": not IS_V2 and layer.params._shared is not None,
        "npx.set_np() under MXNet 1": mx.util.is_np_array() and not IS_V2,
    }
    if found := [name for name, present in obstacles.items() if present]:
        raise ValueError(f"the packed block cannot reproduce a layer with {' or '.join(found)}")
