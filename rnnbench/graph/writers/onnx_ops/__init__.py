"""MXNet's operators in ONNX. Importing a module here adds its operators to `TRANSLATIONS`."""

from . import arithmetic, indexing, layers, recurrent, reductions, samplers, shapes
from .translator import TRANSLATIONS

GROUPS = {
    "Recurrent": recurrent,
    "Layers": layers,
    "Arithmetic": arithmetic,
    "Reductions": reductions,
    "Shapes": shapes,
    "Indexing": indexing,
    "Samplers": samplers,
}


def operators_by_group() -> "dict[str, list[str]]":
    """For the manual."""
    return {
        title: sorted(
            (k for k, x in TRANSLATIONS.items() if x.module == module.__name__), key=str.lower
        )
        for title, module in GROUPS.items()
    }
