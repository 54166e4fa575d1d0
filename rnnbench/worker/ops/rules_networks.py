"""Rules for layers, losses and optimizers."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from rnnbench.base.arrays import Array

from .fills import (
    CLASSES,
    DISTINCT,
    HALF,
    MASK,
    NOTHING_MASKED,
    POSITIVE,
    REGIONS,
    SHORTER_LENGTHS,
    SMALL,
    Draw,
    Fill,
    Shape,
    as_int32,
    between,
    indices,
)
from .rule import Operator, Params, Rule, listed, window_places, without

_IMAGES = (32, 16, 32, 32)
_FEW_IMAGES = (4, 16, 32, 32)
_WINDOW = {"kernel": lambda s, _: (3,) * len(s[2:])}
_STEP = {"lr": 0.1, "wd": 0.01, "t": 1, "momentum": 0.9, "eta": 0.001, "eps": 1e-8}
_TWO_WEIGHTS = {
    "num_weights": 2,
    "num_arrays": 2,
    "lrs": lambda _, p: (0.1,) * p.get("num_weights", 2),
    "wds": lambda _, p: (0.01,) * p.get("num_weights", 2),
}
# Second moments stay above the squares of the first, as they do in training.
_MOMENTS = {"var n v d r? lrs wds *_sum_sq": between(1, 2)}


def _optimizer_inputs(operator: Operator, shape: Shape, params: Params) -> dict[str, Shape]:
    """Returns the shapes of an optimizer's inputs, by name.

    An optimizer that updates several weights takes a group of arrays for each.
    """
    if operator.arrays != ["data"]:
        return {name: (1,) if name in ("r1", "r2") else shape for name in operator.arrays}
    count, words = params.get("num_weights", params.get("num_arrays", 1)), operator.name.split("_")
    roles = {
        "weight": True,
        "grad": "sgd" in words,
        "mom": "mom" in words,
        "weight32": "mp" in words,
    }
    inputs = {f"{role}_{n}": shape for n in range(count) for role in roles if roles[role]}
    return {**inputs, "lrs": (count,), "wds": (count,)} if "preloaded" in words else inputs


def _is_bilinear(params: Params) -> bool:
    return bool(params["sample_type"] == "bilinear")


def _filters(shape: Shape, params: Params) -> int:
    """Returns the number of filters: 16, rounded up to a multiple of the number of groups."""
    groups = int(params.get("num_group", 1))
    return -(-16 // groups) * groups


def _columns(shape: Shape, params: Params) -> list[Shape]:
    """Returns the shape of `col2im`'s input, for images of the data's shape."""
    places = window_places(listed(params["output_size"]), params)
    return [(shape[0], shape[1] * math.prod(listed(params["kernel"])), math.prod(places))]


def _labelled(shape: Shape, params: Params) -> list[Shape]:
    """Returns the shapes of a loss's data and labels."""
    if params.get("multi_output"):
        return [shape, without(shape, 1)]
    return [shape, shape[:-1] if params.get("preserve_shape") else shape[:1]]


def _ctc_labels(draw: Draw) -> Array:
    """Draws CTC labels from all classes but the blank."""
    labels = indices(lambda _: draw.data[-1], low=1).make(draw)
    return labels - 1 if draw.params.get("blank_label") == "last" else labels


_optimizer = partial(
    Rule,
    "optimizer",
    inputs=_optimizer_inputs,
    params={**_STEP, **_TWO_WEIGHTS},
    fills=_MOMENTS,
    gradient=False,
    in_place=True,
)

RULES = [
    Rule("activation", "Activation", params={"act_type": "relu"}),
    Rule("activation", "masked_softmax", fills={"mask": MASK}),
    # A masked element's log is infinite.
    Rule("activation", "masked_log_softmax", fills={"mask": NOTHING_MASKED}),
    Rule(
        "activation",
        "softmax",
        shapes=lambda s, p: [s, without(s, p.get("axis", -1))],
        fill=between(-3, 3),
        fills={"length": as_int32(indices(lambda draw: draw.along(-1) + 1, low=1))},
    ),
    Rule(
        "activation",
        "LeakyReLU relu *sigmoid softsign mish *softmax softmin SoftmaxActivation",
        fill=between(-3, 3),
    ),
    Rule("layer", "Dropout", random=True),
    Rule("layer", "FullyConnected", shape=(256, 1024), params={"num_hidden": 512}),
    Rule(
        "layer",
        "RNN",
        shape=(25, 32, 128),
        params={"state_size": 128, "num_layers": 1, "mode": "lstm"},
        fills={"parameters": SMALL, "sequence_length": SHORTER_LENGTHS},
    ),
    Rule("convolution", "*onvolution*", shape=_IMAGES, params={**_WINDOW, "num_filter": _filters}),
    Rule("convolution", "im2col", shape=_FEW_IMAGES, params=_WINDOW),
    Rule(
        "convolution",
        "col2im",
        shape=_FEW_IMAGES,
        shapes=_columns,
        params={**_WINDOW, "output_size": lambda s, _: s[2:]},
    ),
    Rule("convolution", "Correlation", shape=_FEW_IMAGES, shapes=lambda s, _: [s, s]),
    Rule(
        "pooling",
        "ROIPooling",
        shape=_FEW_IMAGES,
        shapes=lambda s, _: [s, (16, 5)],
        params={"pooled_size": (4, 4), "spatial_scale": 1.0},
        fills={"rois": REGIONS},
    ),
    Rule("pooling", "Pooling*", shape=_IMAGES, params=_WINDOW, fill=DISTINCT),
    # Spelled out, since `nd` and `npx` default to different values.
    Rule("normalisation", "GroupNorm", shape=_IMAGES, params={"eps": 1e-5}),
    Rule(
        "normalisation",
        "*Norm L2Normalization LRN",
        shape=_IMAGES,
        params={"nsize": 3},
        fills={"gamma moving_var": POSITIVE},
        in_place=True,
    ),
    Rule(
        "spatial",
        "UpSampling",
        shape=_FEW_IMAGES,
        shapes=lambda s, p: [s] * (p["num_args"] if p["sample_type"] == "nearest" else 1),
        params={
            "scale": 2,
            "sample_type": "nearest",
            "num_args": lambda _, p: 1 + _is_bilinear(p),
            "num_filter": lambda s, p: s[1] if _is_bilinear(p) else None,
        },
    ),
    Rule(
        "spatial", "BilinearSampler", shape=_FEW_IMAGES, shapes=lambda s, _: [s, (s[0], 2, *s[2:])]
    ),
    Rule(
        "spatial",
        "SpatialTransformer",
        shape=_FEW_IMAGES,
        shapes=lambda s, _: [s, (s[0], 6)],
        params={
            "transform_type": "affine",
            "sampler_type": "bilinear",
            "target_shape": lambda s, _: s[2:],
        },
    ),
    Rule(
        "spatial",
        "GridGenerator",
        shape=(32, 6),
        params={"transform_type": "affine", "target_shape": (64, 64)},
    ),
    Rule(
        "loss",
        "CTCLoss",
        shape=(64, 32, 32),
        shapes=lambda s, _: [s, (s[1], max(s[0] // 4, 1)), s[1:2], s[1:2]],
        fills={
            "label": Fill(_ctc_labels, differentiable=False),
            "data_lengths": Fill(lambda draw: np.full(draw.shape, draw.data[0], draw.dtype), False),
            "label_lengths": indices(lambda draw: draw.params["label"][1] + 1, low=1),
        },
    ),
    Rule(
        "loss",
        "SoftmaxOutput SVMOutput softmax_cross_entropy",
        shapes=_labelled,
        fills={"label": CLASSES},
    ),
    Rule("loss", "*RegressionOutput MakeLoss make_loss smooth_l1", params={"scalar": 1.0}),
    _optimizer("multi_lars", shape=(1024,)),
    _optimizer("mp_lamb_update_phase1", fills={**_MOMENTS, "weight grad": HALF}),
    # MXNet 2.0, which has `rho`, takes the mean as `n` and the mean square as `g`.
    _optimizer("rmspropalex_update", "rho", fills={"g": between(1, 2)}),
    _optimizer("*_update *_update_phase? reset_arrays"),
]
