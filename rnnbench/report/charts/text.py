"""Measures and wraps text, so that a chart can be laid out before it is drawn."""

import re
from functools import cache

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import FT2Font

from rnnbench.report.content.view import printable
from rnnbench.results.rows import Row

_SLACK = 1.06
"""The factor on a text's measured width, since other screens and fonts draw it a little wider."""


def font_size() -> float:
    """Returns the font size in points, under the style that is in force."""
    return float(matplotlib.rcParams["font.size"])


def line_inches(size: float | None = None) -> float:
    """Returns the height of one line of text."""
    return 1.25 * (size or font_size()) / 72


@cache
def _glyph_ems(character: str, weight: str) -> float:
    font: FT2Font = get_font(findfont(FontProperties(family="DejaVu Sans", weight=weight)))
    if not font.get_char_index(ord(character)):
        return 1.2  # drawn as a box here, and by another font in a browser
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


def text_inches(text: str, size: float | None = None, weight: str = "normal") -> float:
    """Measures the text's longest line."""
    ems = max(sum(_glyph_ems(each, weight) for each in line) for line in text.split("\n"))
    return _SLACK * ems * (size or font_size()) / 72


def shortened(text: str, length: int = 60) -> str:
    """Shortens a text to this length.

    Cuts in the middle, since both a label and the shape after it tell rows apart.
    """
    text = printable(text)
    return text if len(text) <= length else text[: length // 2 - 1] + "…" + text[-(length // 2) :]


def case_label(row: Row) -> str:
    """Returns a short label for the row's case.

    A long name is shortened before the title is, since the title holds the shape.
    """
    title = shortened(row.case.title, 70)
    return shortened(row.heading.removesuffix(row.case.title), max(50 - len(title), 16)) + title


def wrapped(
    text: str, inches: float, size: float | None = None, weight: str = "normal"
) -> list[str]:
    """Wraps a text to this width.

    A number stays on one line with the word before it, as in `hidden 512`, if both fit.
    """

    def fits(line: str) -> bool:
        return text_inches(line, size, weight) <= inches

    lines = [""]
    for pair in re.findall(r"\S+(?: \d\S*)?", " ".join(printable(text).split())):
        for word in [pair] if fits(pair) else pair.split():
            if lines[-1] and fits(f"{lines[-1]} {word}"):
                lines[-1] += f" {word}"
                continue
            if lines[-1]:
                lines.append("")
            # A word that is longer than a line is broken wherever the line ends.
            for character in word:
                if lines[-1] and not fits(lines[-1] + character):
                    lines.append("")
                lines[-1] += character
    return lines
