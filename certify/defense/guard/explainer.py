"""Deciding from cell scores and output boxes whether to alert. The proof relies on these rules."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from certify.settings import Settings
from detectors.boxes import Boxes, Flags, Floats, Ints

FULL = 2**16 - 1  # the highest score of a cell
_BOXES_AT_ONCE = 1024


class AlertRule(Settings):
    """When unexplained objectness raises an alert: a cluster of windows must be "hot"."""

    window: Annotated[int, Field(ge=1, le=16)]  # the side of a window, in cells
    radius: Annotated[float, Field(ge=0, le=8)]  # DBSCAN's radius, in cells
    min_points: Annotated[int, Field(ge=1)]  # DBSCAN's minimum, including the point itself
    threshold: Annotated[float, Field(ge=0, le=1)]  # a window with a higher mean score is hot

    @property
    def hot_above(self) -> int:
        """The threshold, converted to a sum of a window's integer cell scores."""
        return int(self.threshold * FULL * self.window**2)


@dataclass(frozen=True, eq=False)
class Objectness:
    """The guard's scores for one image.

    Scores are integers, so their sums are exact, and raising a cell never lowers a sum.
    """

    cells: NDArray[np.uint16]  # (rows, columns, classes), without the background
    x_reach: Ints  # (columns, 2): the first and last image pixel that can change a column
    y_reach: Ints  # (rows, 2)
    seconds: float = 0

    def window_cells(self, window: int) -> NDArray[np.uint16]:
        """Return each window's cells, of shape (rows, columns, classes, window, window)."""
        if min(self.cells.shape[:2]) < window:
            return np.zeros((0, 0, self.cells.shape[2], window, window), np.uint16)
        return sliding_window_view(self.cells, (window, window), axis=(0, 1))

    def window_sums(self, window: int) -> Ints:
        """Return each window's score for each class, summed only from its own cells."""
        sums: Ints = self.window_cells(window).sum(axis=(3, 4), dtype=np.int64)
        return sums

    def anchors(self, window: int) -> tuple[Floats, Floats]:
        """Return the windows' centres: the x of each column and the y of each row."""
        rows, columns = self.window_cells(window).shape[:2]
        xs = (self.x_reach[:columns, 0] + self.x_reach[window - 1 :][:columns, 1] + 1) / 2
        ys = (self.y_reach[:rows, 0] + self.y_reach[window - 1 :][:rows, 1] + 1) / 2
        return xs, ys

    def anchored_in(self, boxes: Boxes, window: int) -> Flags:
        """Return which windows have their anchor strictly inside one of the boxes."""
        xs, ys = self.anchors(window)
        inside = np.zeros((len(ys), len(xs)), bool)
        for start in range(0, len(boxes), _BOXES_AT_ONCE):
            x1, y1, x2, y2 = boxes[start : start + _BOXES_AT_ONCE].T[:, :, None]
            inside |= ((y1 < ys) & (ys < y2)).T @ ((x1 < xs) & (xs < x2))
        return inside


def to_cells(scores: NDArray[np.floating]) -> NDArray[np.uint16]:
    """Convert scores from 0 to 1 to integers. An attacker controls some, so clip both ends."""
    finite = np.where(np.isfinite(scores), scores, 0).astype(np.float64)
    return (np.clip(finite, 0, 1) * FULL).astype(np.uint16)


def unexplained_scores(objectness: Objectness, boxes: Boxes, window: int) -> Ints:
    """Return each window's best class score, or 0 where a box explains the window."""
    best = objectness.window_sums(window).max(axis=2)
    return np.where(objectness.anchored_in(boxes, window), 0, best)


def disc(radius: float) -> Flags:
    """Return a square mask of the offsets that are within `radius` of its centre."""
    offsets = np.arange(-int(radius), int(radius) + 1)
    within: Flags = offsets[:, None] ** 2 + offsets**2 <= radius**2
    return within


def core_scores(scores: Ints, radius: float, min_points: int) -> Ints:
    """Return a level for each window. It is a DBSCAN core point at any threshold below that."""
    neighbours = disc(radius)
    if min_points > neighbours.sum() or not scores.size:
        return np.zeros_like(scores)
    around = sliding_window_view(np.pad(scores, int(radius)), neighbours.shape)[..., neighbours]
    return np.minimum(scores, np.sort(around, axis=2)[..., -min_points])


def alert_boxes(objectness: Objectness, boxes: Boxes, rule: AlertRule) -> Boxes:
    """Return the windows that raise an alert, in image pixels. No windows means no alert."""
    scores = unexplained_scores(objectness, boxes, rule.window)
    rows, columns = np.nonzero(core_scores(scores, rule.radius, rule.min_points) > rule.hot_above)
    x, y, last = objectness.x_reach, objectness.y_reach, rule.window - 1
    corners = [x[columns, 0], y[rows, 0], x[columns + last, 1] + 1, y[rows + last, 1] + 1]
    return np.stack(corners, axis=1).astype(np.float64)
