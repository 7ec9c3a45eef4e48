"""Which boxes the rescorer judges, and which pixels it sees of each.

The proof needs every rule here to read nothing but a box's own view.
"""

import numpy as np

from certify.defense.views import ViewBoxes
from detectors.boxes import Boxes, Flags, Ints

MIN_SCORE = 0.3  # weaker boxes would double the time, and certify no more
MAX_CANDIDATES_PER_VIEW = 32
_CONTEXT = 0.15  # of the box's width and height, on each side
_GRID_LINES = 8  # about this many across a box


def candidates(seen: ViewBoxes, labels: Ints) -> Flags:
    """Return the boxes to judge: the best few of each view, among those with one of `labels`."""
    chosen = (seen.found.scores > MIN_SCORE) & np.isin(seen.found.labels, labels)
    rects = crop_rects(seen.found.boxes, seen.rects)
    chosen &= (rects[:, :2] < rects[:, 2:]).all(axis=1)  # a box can lie outside its view
    # Boxes are ordered by view, and by falling score within one.
    views = seen.view[chosen]
    chosen[chosen] = np.arange(len(views)) - np.searchsorted(views, views) < MAX_CANDIDATES_PER_VIEW
    return chosen


def crop_rects(boxes: Boxes, views: Ints) -> Ints:
    """Return each box with some context, within its view.

    The corners are rounded to a grid, so that similar boxes of different views share one crop.
    """
    sizes = boxes[:, 2:] - boxes[:, :2]
    step = np.tile(2 ** np.rint(np.log2(np.maximum(sizes / _GRID_LINES, 2))), 2)
    rounded = step * np.rint((boxes + _CONTEXT * np.hstack([-sizes, sizes])) / step)
    within = np.clip(rounded, np.tile(views[:, :2], 2), np.tile(views[:, 2:], 2))
    return np.asarray(within, np.int64)
