"""Why objects are not certified."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from certify.evaluation.model import ByLocation, Cause, Failures, SideName
from certify.proof.certificate import NOT_CERTIFIED, common, location_bounds, unwitnessed_positions
from certify.proof.cover import Cover
from certify.proof.threat import LOCATIONS, Location
from detectors.boxes import Flags, Ints

CAUSES: tuple[Cause, ...] = get_args(Cause)
SIDES: tuple[SideName, ...] = get_args(SideName)


@dataclass(frozen=True)
class Causes:
    """Why each object fails at one location.

    Attributes:
        first: For each object, the index in `CAUSES` of the first one that applies.
        sides: (objects, `SIDES`): where witnesses are lacking, if the cause is `some_sides`.
    """

    first: Ints
    sides: Flags

    def totals(self) -> Failures:
        """Count the objects under each cause."""
        counts = np.bincount(self.first, minlength=len(CAUSES)).tolist()
        sides = dict(zip(SIDES, self.sides.sum(axis=0).tolist(), strict=True))
        return Failures(**dict(zip(CAUSES[1:], counts[1:], strict=True)), sides=sides)


def find_causes(
    cover: Cover, verdicts: Ints, found_clean: Flags, patch_wh: Ints
) -> dict[Location, Causes]:
    """Explain every verdict.

    Args:
        cover: The objects, and the cuts at which they have witnesses.
        verdicts: Each object's verdicts, by location.
        found_clean: Whether the defended detector finds each object without a patch.
        patch_wh: The size of the patch that each object faces.
    """
    objects, image_wh = cover.objects, cover.image_wh
    coverable = (objects[:, 2:] - objects[:, :2] <= patch_wh).all(axis=1)
    unwitnessed = (cover.cuts == np.hstack([np.zeros_like(image_wh), image_wh])).all(axis=1)
    over, near, everywhere = location_bounds(objects, image_wh, patch_wh)
    centred = np.tile((over[:, :2] + over[:, 2:]) // 2, 2)
    gap = unwitnessed_positions(cover.cuts, patch_wh)
    rings = [(near, everywhere), (over, near), (centred, over), (centred, everywhere)]
    causes = {}
    for location, verdict, (inner, outer) in zip(LOCATIONS, verdicts.T, rings, strict=True):
        applies = [
            verdict != NOT_CERTIFIED,
            ~found_clean,
            coverable & (location in ("over", "anywhere")),
            unwitnessed,
            np.ones_like(found_clean),
        ]
        first, unsafe = np.argmax(applies, axis=0), common(gap, outer)
        beyond = np.hstack([unsafe[:, :2] < inner[:, :2], unsafe[:, 2:] > inner[:, 2:]])
        causes[location] = Causes(first, beyond & (first == CAUSES.index("some_sides"))[:, None])
    return causes


def count_failures(causes: dict[Location, Causes]) -> ByLocation[Failures]:
    """Count the objects under each cause, at each location."""
    return ByLocation[Failures].of(causes[location].totals() for location in LOCATIONS)
