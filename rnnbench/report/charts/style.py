"""The look that all charts share, and a figure that keeps it wherever it is shown or saved."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from rnnbench.report.charts.text import font_size

GREY = "#555555"
USUAL_FONT_SIZE = 9.0
_TEXT_STAYS_TEXT: dict[Any, Any] = {"svg.fonttype": "none", "pdf.fonttype": 42}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a user's `$` is a dollar sign
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.labelpad": 3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.unicode_minus": False,
    "grid.color": "#e4e4e4",
    "figure.dpi": 120,
    "svg.hashsalt": "rnnbench",
}


@contextlib.contextmanager
def house_style(size: float = USUAL_FONT_SIZE) -> Iterator[None]:
    """Applies our matplotlib settings in a `with` block, whatever the user's matplotlibrc says."""
    defaults: dict[Any, Any] = {
        k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"
    }
    ours = defaults | _STYLE | _TEXT_STAYS_TEXT | {"font.size": size}
    with matplotlib.rc_context(ours), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class ChartFigure(Figure):
    """A Figure that keeps our style wherever it is shown or saved.

    matplotlib reads some of its settings only when it draws or saves.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._font_size = font_size()
        self.usual_caption: list[str] = []
        """The paragraphs that stand under the chart, unless the user gave others."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style(self._font_size):
            super().savefig(*arguments, **options)

    @property
    def print_dpi(self) -> int:
        """Chooses a resolution that is fine enough to print, unless the image would be huge."""
        return 300 if max(self.get_size_inches()) <= 8 else 150

    def file_content(self, kind: str, dpi: float = 120) -> bytes:
        """Returns the chart as a `png`, `svg` or `pdf` file.

        It holds no date, so the same chart gives the same file.
        """
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        self.savefig(file := io.BytesIO(), format=kind, dpi=dpi, metadata=undated)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        """Renders the chart for a notebook, which shows a plain Figure only under pyplot."""
        return self.file_content("png")
