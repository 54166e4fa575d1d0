"""MXNet's operators in ONNX. Importing a module here adds its operators to `TRANSLATIONS`."""

from . import arithmetic, indexing, layers, recurrent, reductions, samplers, shapes
from .translator import TRANSLATIONS

__all__ = [
    "TRANSLATIONS",
    "arithmetic",
    "indexing",
    "layers",
    "recurrent",
    "reductions",
    "samplers",
    "shapes",
]
