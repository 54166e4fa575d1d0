"""The shapes that rnnbench knows by name."""

import itertools
from dataclasses import replace
from pathlib import Path

from rnnbench.base.values import MODES
from rnnbench.workloads.rnn.shapes_file import Shape, read_shapes

_CATALOG = Path(__file__).with_name("deepbench_shapes.csv")
"""The path of DeepBench's shapes. In a checkout it is a link, and a wheel holds a copy."""


def _gluon() -> list[Shape]:
    sizes = [(64, steps, 500) for steps in range(15, 51, 5)]
    sizes += itertools.product((16, 32, 64, 128), (25,), (512, 1024, 2048, 4096))
    return [
        Shape(batch, steps, hidden, hidden, cell, MODES, set="gluon")
        for cell in ("lstm", "gru")
        for batch, steps, hidden in sizes
    ]


def _quick() -> list[Shape]:
    shapes = [
        Shape(32, 25, 256, 256, "lstm", MODES),
        Shape(1, 25, 512, 512, "lstm"),
        Shape(1, 1, 512, 512, "gru"),
        Shape(1, 96, 64, 64, "rnn-relu"),
    ]
    return [replace(shape, set="quick", modes=shape.modes or ("inference",)) for shape in shapes]


def preset_shapes(preset: str) -> list[Shape]:
    if not preset.startswith("deepbench"):
        return {"gluon": _gluon, "quick": _quick}[preset]()
    wanted = preset.partition("-")[2]
    return [shape for shape in read_shapes(_CATALOG)[0] if wanted in ("", shape.set)]
