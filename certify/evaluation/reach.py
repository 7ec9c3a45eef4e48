"""The largest patch, and the least object height, at which a floor on certified recall is met."""

import math
from fractions import Fraction

import numpy as np

from certify.evaluation.model import ByLocation, Reach
from certify.proof.certificate import CERTIFIED, NO_POSITION
from certify.proof.cover import Cover
from detectors.boxes import Boxes, Floats, Ints

FLOORS = (25, 50, 75, 90)  # percent
FEWEST_OBJECTS = 10  # a height that fewer objects reach says too little


def reach(floor: Fraction, objects: Boxes, image_wh: Ints, verdicts: Ints, sides: Ints) -> Reach:
    """Find the conditions under which one location meets a floor.

    Args:
        floor: The certified recall to reach. It must be above 0.
        objects: The true boxes.
        image_wh: The size of each object's image.
        verdicts: Each object's verdict under the report's own patch.
        sides: The side of the largest patch that each object is certified against.
    """
    heights = np.floor((objects[:, 3] - objects[:, 1]).round(8))
    known, exposed = sides != NO_POSITION, verdicts != NO_POSITION
    side = _reached_by(sides[known].astype(float), floor)
    return Reach(
        largest_patch=None if side is None else int(side),
        largest_share=_reached_by(sides[known] ** 2 / image_wh[known].prod(axis=1), floor),
        least_height=_least_height(heights[exposed], verdicts[exposed], floor),
    )


def reach_of_floors(cover: Cover, verdicts: Ints, largest: Ints) -> dict[str, ByLocation[Reach]]:
    """Return the `reach` of each of `FLOORS`. The two arrays have a column for each location."""
    return {
        f"{floor}%": ByLocation[Reach].of(
            reach(Fraction(floor, 100), cover.objects, cover.image_wh, *columns)
            for columns in zip(verdicts.T, largest.T, strict=True)
        )
        for floor in FLOORS
    }


def _reached_by(sizes: Floats, floor: Fraction) -> float | None:
    """The largest size above 0 that this share of the objects reaches."""
    size = np.sort(sizes)[-math.ceil(floor * len(sizes))] if len(sizes) else 0
    return float(size) or None


def _least_height(heights: Floats, verdicts: Ints, floor: Fraction) -> int | None:
    distinct, group = np.unique(heights, return_inverse=True)
    hits, totals = (
        np.bincount(group, counts, len(distinct))[::-1].cumsum()[::-1]
        for counts in (verdicts == CERTIFIED, None)
    )
    met = (hits / totals >= float(floor)) & (totals >= FEWEST_OBJECTS)
    return int(distinct[met][0]) if met.any() else None
