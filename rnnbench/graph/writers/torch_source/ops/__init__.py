"""MXNet's operators in PyTorch. Importing a module here adds its operators to `TRANSLATIONS`."""

from ..translator import TRANSLATIONS
from . import arithmetic, indexing, layers, loops, recurrent, reductions, samplers, shapes

__all__ = [
    "TRANSLATIONS",
    "arithmetic",
    "indexing",
    "layers",
    "loops",
    "recurrent",
    "reductions",
    "samplers",
    "shapes",
]
