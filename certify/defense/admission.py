"""Which of the views' boxes the defence takes up.

The proof needs each rule here to read nothing but a box and its own view's rectangle.
"""

import numpy as np

from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from detectors.boxes import Flags


def clear_of_cuts(seen: ViewBoxes) -> Flags:
    """A box touches a cut within 4 px, and in proportion on images above 640 px."""
    views = seen.views
    clearance = (seen.found.boxes - seen.rects) * (1, 1, -1, -1)
    margin = max(4, max(views.width, views.height) / 160)
    return np.asarray(((clearance > margin) | (seen.rects == views.frame)).all(axis=1))


def admit(seen: ViewBoxes, defense: Defense) -> ViewBoxes:
    threshold = np.where(clear_of_cuts(seen), defense.inner_threshold, defense.edge_threshold)
    return seen.take(seen.found.scores > threshold)


def kept_tight(admitted: ViewBoxes, defense: Defense) -> Flags:
    """The admitted boxes that are never merged into an enclosing box."""
    if defense.tight_iou is None:
        return np.zeros(len(admitted.found), bool)
    return clear_of_cuts(admitted) | (admitted.found.scores > defense.tight_edge_threshold)
