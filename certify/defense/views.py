"""Where an image is cut, and what each cut leaves visible."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from certify.defense.settings import Defense
from detectors.boxes import Flags, Ints
from detectors.detections import Detections
from detectors.protocol import Crop, Grid, Pixels


class Side(IntEnum):
    """The side that a view hides. Its value is the box coordinate that faces the cut."""

    LEFT, TOP, RIGHT, BOTTOM = range(4)


@dataclass(frozen=True, eq=False)
class Views:
    """An image's views. `LEFT` at line 40 hides `x < 40`, and `RIGHT` at 40 hides `x >= 40`."""

    width: int
    height: int
    sides: Ints
    lines: Ints

    def __len__(self) -> int:
        return len(self.sides)

    @property
    def borders(self) -> Ints:
        """For each `Side`, the line that would hide nothing."""
        return np.array([0, 0, self.width, self.height])

    def take(self, rows: Flags | Ints) -> "Views":
        return Views(self.width, self.height, self.sides[rows], self.lines[rows])

    def crops(self, image: Pixels, masked: bool) -> Iterator[Crop]:
        """Cut in original pixels, so that no later resize can carry a hidden one across."""
        for side, line in zip(self.sides, self.lines, strict=True):
            visible = self.borders
            visible[side] = line
            left, top, right, bottom = visible.tolist()
            crop = Crop(image[top:bottom, left:right], left, top, self.width, self.height)
            yield crop.on_black() if masked else crop


@dataclass(frozen=True, eq=False)
class ViewBoxes:
    """The boxes of all an image's views, and for each the `view` that it came from."""

    views: Views
    found: Detections
    view: Ints

    @staticmethod
    def gather(views: Views, per_view: Sequence[Detections]) -> "ViewBoxes":
        origin = np.repeat(np.arange(len(views)), [len(found) for found in per_view])
        return ViewBoxes(views, Detections.join(per_view), origin)

    @cached_property
    def sides(self) -> Ints:
        return self.views.sides[self.view]

    @cached_property
    def lines(self) -> Ints:
        return self.views.lines[self.view]

    def take(self, rows: Flags) -> "ViewBoxes":
        return ViewBoxes(self.views, self.found.take(rows), self.view[rows])


def plan_views(width: int, height: int, defense: Defense, grids: tuple[Grid, Grid] | None) -> Views:
    """The views of an image. They follow from its size, never from its content."""
    planned = []
    for axis, length in enumerate((width, height) if defense.views != "none" else ()):
        if defense.views == "mask":
            step = math.ceil(length / (defense.lines + 1))
            cuts = step * np.arange(1, defense.lines + 1)
        elif grids:
            cuts = _cuts_on_grid(length, max(width, height), defense.lines, grids[axis])
        else:
            cuts = np.rint(np.linspace(0, length, defense.lines + 2))
        inside = sorted({int(cut) for cut in cuts if 0 < cut < length})
        planned += [(side, cut) for cut in inside for side in (axis, axis + 2)]
    sides, lines = np.array(planned, np.int64).reshape(-1, 2).T
    return Views(width, height, sides, lines)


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
