"""Where an image is cut, and what each cut leaves visible."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from certify.defense.settings import Defense
from detectors.boxes import Flags, Floats, Ints
from detectors.detections import Detections
from detectors.protocol import Crop, Grid, Pixels

_WIDE_RATIO = 1.6  # 16:10 and wider, in either orientation
# Shares of the usual depth. Fine cuts matter only for small objects, which need little context.
_WIDE_DEPTH, _FINE_DEPTH = 5 / 8, 3 / 8


@dataclass(frozen=True, eq=False)
class Views:
    """An image's views. Each row of `rects` is the `x1 y1 x2 y2` that one leaves visible."""

    width: int
    height: int
    rects: Ints

    def __len__(self) -> int:
        return len(self.rects)

    @property
    def frame(self) -> Ints:
        """The whole image, as a rectangle."""
        return np.array([0, 0, self.width, self.height])

    def take(self, rows: Flags | Ints) -> "Views":
        """Some of the views, in the given order."""
        return Views(self.width, self.height, self.rects[rows])

    def crops(self, image: Pixels, masked: bool) -> Iterator[Crop]:
        """Cut in original pixels, so that no later resize can carry a hidden one across."""
        for left, top, right, bottom in self.rects.tolist():
            crop = Crop(image[top:bottom, left:right], left, top, self.width, self.height)
            yield crop.on_black() if masked else crop


@dataclass(frozen=True, eq=False)
class ViewBoxes:
    """The boxes of all an image's views.

    Attributes:
        views: The views.
        found: Their boxes, ordered by view, and by falling score within one.
        view: The row in `views` that each box came from.
        adjustments: The log-odds that a rescorer adds to each box, or None without a rescorer.
    """

    views: Views
    found: Detections
    view: Ints
    adjustments: Floats | None = None

    @staticmethod
    def gather(views: Views, per_view: Sequence[Detections]) -> "ViewBoxes":
        """Put each view's boxes together."""
        origin = np.repeat(np.arange(len(views)), [len(found) for found in per_view])
        return ViewBoxes(views, Detections.join(per_view), origin)

    @cached_property
    def rects(self) -> Ints:
        """The rectangle of each box's view."""
        return self.views.rects[self.view]

    def take(self, rows: Flags) -> "ViewBoxes":
        """The same views, with only these boxes."""
        adjustments = None if self.adjustments is None else self.adjustments[rows]
        return ViewBoxes(self.views, self.found.take(rows), self.view[rows], adjustments)


def is_wide(width: int, height: int) -> bool:
    """Whether `fine_cuts: wide` applies to an image of this size."""
    return max(width, height) >= _WIDE_RATIO * min(width, height)


def plan_views(width: int, height: int, defense: Defense, grids: tuple[Grid, Grid] | None) -> Views:
    """Return the views of an image. They follow from its size, never from its content."""
    long_side = max(width, height)
    wide = is_wide(width, height)
    fine = defense.fine_cuts == "always" or (defense.fine_cuts == "wide" and wide)
    reach = (defense.depth or 1) * long_side
    # On a wide frame, shallower views pay for the fine cuts.
    main_reach = reach * _WIDE_DEPTH if fine and wide else reach
    found = []
    for axis, length in enumerate((width, height) if defense.views != "none" else ()):
        grid = grids[axis] if grids else None
        cuts = _cuts(length, long_side, defense, grid)
        spans = _spans([0, *cuts, length], main_reach)
        if fine:
            halfway = {(low + high) // 2 for low, high in pairwise([0, *cuts, length])}
            spans += _spans([0, *sorted(halfway - {0, *cuts}), length], reach * _FINE_DEPTH)
        for start, end in spans:
            rect = [0, 0, width, height]
            rect[axis], rect[axis + 2] = start, end
            found.append(rect)
    rects = np.array(found, np.int64).reshape(-1, 4)
    return Views(width, height, _intersections(rects) if defense.views == "pairs" else rects)


def _cuts(length: int, long_side: int, defense: Defense, grid: Grid | None) -> list[int]:
    if defense.views == "mask":
        cuts = math.ceil(length / (defense.lines + 1)) * np.arange(1, defense.lines + 1)
    elif grid:
        cuts = _cuts_on_grid(length, long_side, defense.lines, grid)
    else:
        cuts = np.rint(np.linspace(0, length, defense.lines + 2))
    return sorted({int(cut) for cut in cuts if 0 < cut < length})


def _spans(edges: list[int], reach: float) -> list[tuple[int, int]]:
    """Each side of each cut, as far as the first edge that is `reach` away, or else the border.

    Between even cuts, one's right side is another's left, and is run once.
    """
    least, spans = 0.99 * reach - 1, []  # allows for the rounding of sides and cuts
    for cut in edges[1:-1]:
        end = next((edge for edge in edges if edge > cut and edge - cut >= least), edges[-1])
        start = next((edge for edge in edges[::-1] if edge < cut and cut - edge >= least), 0)
        spans += [(cut, end), (start, cut)]
    return list(dict.fromkeys(spans))


def _intersections(rects: Ints) -> Ints:
    """Of every two, each with itself included."""
    lows = np.maximum(rects[:, None, :2], rects[:, :2])
    highs = np.minimum(rects[:, None, 2:], rects[:, 2:])
    return np.unique(np.concatenate([lows, highs], axis=2)[(lows < highs).all(axis=2)], axis=0)


def _cuts_on_grid(length: int, long_side: int, lines: int, grid: Grid) -> Ints:
    """Even cuts, each moved to the nearest grid line. Those that meet there become one."""
    step = grid.step
    # Where the grid is too coarse for the lines asked for, half steps are worth their padding.
    # The 1% allows for the rounding of the resized image's sides.
    while step > 1.01 * min(long_side, 2 * length) / lines:
        step /= 2
    even = np.linspace(0, length, lines + 2)[1:-1]
    on_grid = grid.origin + step * np.rint((even - grid.origin) / step)
    return np.rint(on_grid).astype(np.int64)
