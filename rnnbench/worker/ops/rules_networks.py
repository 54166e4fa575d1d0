"""Rules for layers, losses and optimizers."""

from __future__ import annotations

from functools import partial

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
    Shape,
    between,
    indices,
)
from .rule import Operator, Params, Rule

_IMAGES = (32, 16, 32, 32)
_FEW_IMAGES = (4, 16, 32, 32)
_WINDOW = {"kernel": lambda s: (3,) * len(s[2:])}
_STEP = {"lr": 0.1, "wd": 0.01, "t": 1, "momentum": 0.9, "eta": 0.001, "eps": 1e-8}
_TWO_WEIGHTS = {"num_weights": 2, "num_arrays": 2, "lrs": (0.1, 0.1), "wds": (0.01, 0.01)}
# Second moments stay above the squares of the first, as they do in training.
_MOMENTS = {"var n v d r? lrs wds *_sum_sq": between(1, 2)}


def _optimizer_inputs(operator: Operator, shape: Shape, params: Params) -> dict[str, Shape]:
    """Those that update several weights take a group of arrays for each."""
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
    Rule("convolution", "*onvolution*", shape=_IMAGES, params={**_WINDOW, "num_filter": 16}),
    Rule("convolution", "im2col", shape=_FEW_IMAGES, params=_WINDOW),
    Rule(
        "convolution",
        "col2im",
        shape=_FEW_IMAGES,
        shapes=lambda s: [(s[0], s[1] * 9, (s[2] - 2) * (s[3] - 2))],
        params={**_WINDOW, "output_size": lambda s: s[2:]},
    ),
    Rule("convolution", "Correlation", shape=_FEW_IMAGES, shapes=lambda s: [s, s]),
    Rule(
        "pooling",
        "ROIPooling",
        shape=_FEW_IMAGES,
        shapes=lambda s: [s, (16, 5)],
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
        params={"scale": 2, "sample_type": "nearest", "num_args": 1},
    ),
    Rule("spatial", "BilinearSampler", shape=_FEW_IMAGES, shapes=lambda s: [s, (s[0], 2, *s[2:])]),
    Rule(
        "spatial",
        "SpatialTransformer",
        shape=_FEW_IMAGES,
        shapes=lambda s: [s, (s[0], 6)],
        params={
            "transform_type": "affine",
            "sampler_type": "bilinear",
            "target_shape": lambda s: s[2:],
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
        shapes=lambda s: [s, (s[1], max(s[0] // 4, 1))],
        fills={"label": indices(lambda draw: draw.data[-1], low=1)},
    ),
    Rule(
        "loss",
        "SoftmaxOutput SVMOutput softmax_cross_entropy",
        shapes=lambda s: [s, s[:1]],
        fills={"label": CLASSES},
    ),
    Rule("loss", "*RegressionOutput MakeLoss make_loss smooth_l1", params={"scalar": 1.0}),
    _optimizer("multi_lars", shape=(1024,)),
    _optimizer("mp_lamb_update_phase1", fills={**_MOMENTS, "weight grad": HALF}),
    # MXNet 2.0, which has `rho`, takes the mean as `n` and the mean square as `g`.
    _optimizer("rmspropalex_update", "rho", fills={"g": between(1, 2)}),
    _optimizer("*_update *_update_phase? reset_arrays"),
]
