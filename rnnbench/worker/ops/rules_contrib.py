"""Rules for the operators in `mx.nd.contrib`."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from rnnbench.base.arrays import Array

from .fills import CHOICES, DISTINCT_PLACES, POSITIVE, REGIONS, SMALL, Draw, Fill, Shape, indices
from .rule import Params, Rule, window_places

_MAPS = (4, 16, 32, 32)
_HEADS = 8
_rule = partial(Rule, "contrib")
_forward = partial(Rule, "contrib", gradient=False)


def _boxes(draw: Draw) -> Array:
    """Draws boxes as rows of any class and score, then four coordinates in the unit square."""
    values = draw.uniform(0.05, 0.45)
    values[..., -2:] += values[..., -4:-2]
    values[..., :-5] = np.floor(values[..., :-5] * 10)
    return values


def _labels(draw: Draw) -> Array:
    """Draws ground-truth boxes, all of class 0."""
    return np.concatenate([np.zeros((*draw.shape[:-1], 1), draw.dtype), _boxes(draw)[..., 1:]], -1)


def _anchors(shape: Shape) -> Shape:
    """Returns the shape of the anchor boxes for class scores of this shape."""
    return 1, shape[-1], 4


def _windows(shape: Shape, params: Params, per_position: int) -> Shape:
    """Returns the shape of a deformable convolution's offsets (2 per position) or mask (1)."""
    channels = math.prod(params["kernel"]) * params.get("num_deformable_group", 1) * per_position
    return (shape[0], channels, *window_places(shape[2:], params))


def _attention(shape: Shape, params: Params) -> list[Shape]:
    """Returns the shapes of the data and of the attention weights."""
    return [shape, (shape[1] * params["heads"], shape[0], shape[0])]


def _shifts(shape: Shape, params: Params) -> list[Shape]:
    """Returns the shapes of deformable pooling's data, regions and offsets."""
    side = params.get("part_size") or params["pooled_size"]
    return [shape, (16, 5), (16, 2, side, side)]


def _per_group(shape: Shape, params: Params) -> int:
    """Returns the output channels of position-sensitive pooling."""
    return int(shape[1] // (params.get("group_size") or params["pooled_size"]) ** 2)


BOXES = Fill(_boxes, differentiable=False)
SIGNS = Fill(lambda draw: 2 * CHOICES.make(draw) - 1, differentiable=False)
_pooled = partial(_rule, shape=_MAPS, shapes=lambda s, _: [s, (16, 5)], fills={"rois": REGIONS})
_deformable = partial(_rule, shape=_MAPS, params={"kernel": (3, 3), "num_filter": 16})
_attending = partial(_rule, params={"heads": _HEADS})
_proposing = partial(
    _forward,
    shapes=lambda s, _: [s, (s[0], 2 * s[1], *s[2:]), (s[0], 3)],
    params={"rpn_pre_nms_top_n": 600, "rpn_post_nms_top_n": 30},
    fill=POSITIVE,
    fills={
        "bbox_pred": SMALL,
        "im_info": Fill(
            lambda d: np.tile(
                np.array([16 * d.data[2], 16 * d.data[3], 1], d.dtype), (d.shape[0], 1)
            )
        ),
    },
)

RULES = [
    _rule("AdaptiveAvgPooling2D", shape=_MAPS, params={"output_size": (4, 4)}),
    _rule(
        "BilinearResize2D",
        shape=_MAPS,
        shapes=lambda s, _: [s, (*s[:2], 2 * s[2], 2 * s[3])],
        params={"height": lambda s, _: 2 * s[2], "width": lambda s, _: 2 * s[3]},
    ),
    _pooled("ROIAlign", params={"pooled_size": (4, 4), "spatial_scale": 1.0}),
    _pooled(
        "PSROIPooling", params={"spatial_scale": 1.0, "output_dim": _per_group, "pooled_size": 2}
    ),
    _pooled(
        "DeformablePSROIPooling",
        shapes=_shifts,
        params={
            "spatial_scale": 1.0,
            "output_dim": _per_group,
            "group_size": 2,
            "pooled_size": 2,
            "no_trans": True,
        },
    ),
    _deformable("DeformableConvolution", shapes=lambda s, p: [s, _windows(s, p, 2)]),
    _deformable(
        "ModulatedDeformableConvolution",
        shapes=lambda s, p: [s, _windows(s, p, 2), _windows(s, p, 1)],
        gradient=False,
    ),
    _rule("BatchNormWithReLU", shape=_MAPS, fills={"gamma moving_var": POSITIVE}, in_place=True),
    _attending("interleaved_matmul_selfatt_qk", shape=(64, 8, 768)),
    _attending("interleaved_matmul_selfatt_valatt", shape=(64, 8, 768), shapes=_attention),
    _attending(
        "interleaved_matmul_encdec_qk",
        shape=(64, 8, 256),
        shapes=lambda s, _: [s, (*s[:2], 2 * s[2])],
    ),
    _attending("interleaved_matmul_encdec_valatt", shape=(64, 8, 512), shapes=_attention),
    _forward("box_nms", shape=(4, 1000, 6), fill=BOXES),
    _forward("box_iou", shape=(512, 4), shapes=lambda s, _: [s, s], fill=BOXES),
    _forward("box_decode", shape=(4, 4096, 4), shapes=lambda s, _: [s, (1, *s[1:])], fill=BOXES),
    _forward(
        "box_encode",
        shape=(4, 4096),
        shapes=lambda s, _: [s, s, (*s, 4), (s[0], 2, 4), (4,), (4,)],
        fills={"samples matches": CHOICES, "anchors refs": BOXES, "stds": POSITIVE},
    ),
    _forward("bipartite_matching", shape=(4, 128, 64), params={"threshold": 0.1}, fill=POSITIVE),
    _forward("MultiBoxPrior", shape=_MAPS, params={"sizes": (0.5, 0.25), "ratios": (1, 2)}),
    _forward(
        "MultiBoxDetection",
        shape=(4, 5, 1024),
        shapes=lambda s, _: [s, (s[0], 4 * s[2]), _anchors(s)],
        fills={"cls_prob": POSITIVE, "anchor": BOXES},
    ),
    _forward(
        "MultiBoxTarget",
        shape=(1, 1024, 4),
        shapes=lambda s, _: [s, (4, 3, 5), (4, 2, s[1])],
        fills={"anchor": BOXES, "label": Fill(_labels)},
    ),
    _proposing("Proposal", shape=(1, 24, 16, 16)),
    _proposing("MultiProposal", shape=(2, 24, 16, 16)),
    _rule(
        "boolean_mask",
        inputs=lambda _, s, p: {"data": s, "index": (s[p.get("axis", 0)],)},
        fills={"index": indices(lambda _: 4)},
    ),
    _rule("index_copy", shapes=lambda s, _: [s, s[:1], s], fills={"index_vector": DISTINCT_PLACES}),
    _forward("index_array", shape=(256, 256)),
    _forward("arange_like allclose"),
    _rule("div_sqrt_dim round_ste sign_ste"),
    _rule("quadratic gradientmultiplier", params={"a": 1, "b": 2, "c": 3, "scalar": 0.5}),
    _forward("quantize_v2", params={"min_calib_range": -1, "max_calib_range": 1}),
    _forward("intgemm_maxabsolute"),
    _rule("fft ifft", needs_gpu=True),
    _rule(
        "count_sketch",
        shapes=lambda s, _: [s, (1, s[-1]), (1, s[-1])],
        params={"out_dim": 256},
        fills={"h": indices(lambda d: d.params["out_dim"]), "s": SIGNS},
        needs_gpu=True,
    ),
    _forward(
        "mrcnn_mask_target",
        shape=(2, 128, 4),
        inputs=lambda _, s, p: {
            "rois": s,
            "gt_masks": (s[0], 2, 32, 32),
            "matches": s[:2],
            "cls_targets": s[:2],
        },
        params={"num_rois": lambda s, _: s[1], "num_classes": 8, "mask_size": (14, 14)},
        fills={"rois": BOXES, "gt_masks matches cls_targets": CHOICES},
        needs_gpu=True,
    ),
]

LEFT_OUT = {
    "quantize* dequantize requantize intgemm_* calibrate_entropy": "it needs calibrated int8 data",
    "dgl_* edge_id getnnz SparseEmbedding group_adagrad_update": "it works on sparse arrays",
    "SyncBatchNorm": "it waits for other devices",
}
"""Why the operators of these patterns are not timed, if no rule covers them."""
