"""What a stored case's `spec` must hold for reports and a resumed run to rely on it."""

from dataclasses import fields
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from rnnbench.worker.rnn.spec import GATES, RnnSpec

MAX_DIMENSION = 10_000_000
MAX_LAYERS = 1000
ITEM_BYTES = {"float16": 2, "float32": 4, "float64": 8}

_Size = Annotated[int, Meta(ge=1, le=MAX_DIMENSION)]
_Shape = list[Annotated[int, Meta(ge=0, le=2**62)]]
_Mode = Literal["inference", "training"]
_Dtype = Literal["float16", "float32", "float64"]


class _RnnRanges(Struct):
    mode: _Mode
    batch: _Size
    steps: _Size
    input: _Size
    hidden: _Size
    layers: Annotated[int, Meta(ge=1, le=MAX_LAYERS)]
    layout: Literal["TNC", "NTC"]
    dropout: Annotated[float, Meta(ge=0, lt=1)]
    dtype: _Dtype


class _Operator(Struct):
    operator: str
    registered: str
    mode: _Mode
    dtype: _Dtype
    params: dict[str, Any]
    inputs: list[str]
    outputs: list[_Shape]


class _MetricSizes(Struct):
    batch: _Size
    classes: _Size
    prediction_ctx: str
    label_ctx: str


class _Metric(Struct):
    metric: str
    batch: _Size
    dtype: _Dtype
    params: _MetricSizes


def check_spec(workload: str, spec: dict[str, Any]) -> None:
    """Raises ValueError, or msgspec's ValidationError, with what is wrong."""
    if workload == "rnn":
        msgspec.convert(spec, _RnnRanges)
        known = {each.name for each in fields(RnnSpec)}
        if msgspec.convert(spec, RnnSpec).cell not in GATES or spec.keys() - known:
            raise ValueError("it has an unknown cell or setting")
    elif workload == "ops":
        operator = msgspec.convert(spec, _Operator)
        msgspec.convert([operator.params.get(name) for name in operator.inputs], list[_Shape])
    elif workload == "metrics":
        msgspec.convert(spec, _Metric)
    else:
        raise ValueError(f"{workload!r} is not a workload")
