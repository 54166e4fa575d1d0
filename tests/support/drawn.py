"""Reads back what a matplotlib figure shows, from its artists alone."""

import itertools
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.text import Text


class Figures(NamedTuple):
    measured: list
    hollow: list
    intervals: list


def words_of(figure):
    return " ".join(text.get_text().replace("\n", " ") for text in figure.texts)


def tick_labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def figures_in(figure):
    """Each sorted. `figure` may also be one of its axes."""
    measured, hollow, intervals = [], [], []
    for axes in [figure] if isinstance(figure, Axes) else figure.axes:
        if axes.get_label() == "<colorbar>":
            continue
        along = 0 if axes.yaxis_inverted() else 1
        for line in axes.lines:
            if line.get_marker() != "None" and not line.get_label().startswith("_child"):
                is_hollow = line.get_markerfacecolor() == "white"
                (hollow if is_hollow else measured).extend(line.get_xydata()[:, along])
        for bar in itertools.chain(*axes.containers):
            axis, start = (axes.xaxis, axes.yaxis)[along], bar.get_xy()[along]
            is_log_ratio = axis.get_scale() == "log" and "1x" in tick_labels(axis)
            assert start == is_log_ratio, "a bar starts at zero, or at 1x on a log scale"
            is_hollow = to_hex(bar.get_facecolor()) == "#ffffff"
            length = (bar.get_width(), bar.get_height())[along]
            (hollow if is_hollow else measured).append(start + length)
        for each in axes.collections:
            if isinstance(each, LineCollection):
                intervals += [tuple(ends[:, along]) for ends in each.get_segments()]
            elif isinstance(each, QuadMesh):
                blanks = {tuple(np.rint(patch.get_center())) for patch in axes.patches}
                for (y, x), value in np.ma.ndenumerate(each.get_array()):
                    (hollow if (x, y) in blanks else measured).append(value)
    return Figures(*map(sorted, (measured, hollow, intervals)))


def assert_legible(figure, name=""):
    """No text is tiny, cut off, or on top of another."""
    canvas = FigureCanvasAgg(figure)
    figure.draw_without_rendering()
    texts = [x for x in figure.findobj(Text) if x.get_visible() and x.get_text()]
    boxes = [(x.get_text(), x.get_window_extent(canvas.get_renderer()).padded(-1)) for x in texts]
    assert min(text.get_fontsize() for text in texts) >= 7, name
    cut = [x for x, box in boxes if not all(figure.bbox.contains(*p) for p in box.corners())]
    assert cut == [], name
    pairs = itertools.combinations(boxes, 2)
    assert [(a, b) for (a, box), (b, other) in pairs if box.overlaps(other)] == [], name
